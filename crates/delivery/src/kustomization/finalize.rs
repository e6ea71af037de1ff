//! What becomes of a deleted Kustomization's objects.

use std::time::Duration;

use tokio::time::Instant;
use weir_api::kustomization::{DeletionPolicy, KustomizationSpec};
use weir_api::{Metadata, ObjectId, Spec};
use weir_apply::{Stale, summarize};
use weir_plan::health::Rules;
use weir_reconcile::{Halt, Interest, Severity};

use super::claims::Rivals;
use super::depends::needed_by;
use super::{Controller, Memory, Pass, inventory, source_id};

/// Deletions this close together count as one.
const TOGETHER: Duration = Duration::from_secs(2);
/// The backstop for objects whose end no watch tells of.
const POLL: Duration = Duration::from_secs(5);

impl Controller {
    pub(super) async fn tear_down(&self, pass: &mut Pass, memory: &mut Memory) -> Result<(), Halt> {
        let object = pass.object.clone();
        if !object.spec.deletes_its_objects() || pass.status.inventory_entries().is_empty() {
            return Ok(());
        }
        if let Some(why) = self.reason_to_orphan(pass).await? {
            pass.event(
                Severity::Warning,
                "PruneSkipped",
                &format!("its objects are left in place, because {why}"),
            );
            return Ok(());
        }
        let Some(cluster) = self.cluster(pass, memory).await? else {
            pass.event(
                Severity::Warning,
                "PruneSkipped",
                "its objects are left in place, because what spec.kubeConfig names does not exist",
            );
            return Ok(());
        };
        self.wait_for_dependents(pass, *memory.leaving_since.get_or_insert_with(Instant::now))?;

        let source = self.sources.get(&source_id(pass.namespace(), &object.spec)).await?;
        let (rivals, rules) = (
            Rivals::new(self, &object, &cluster, source.as_deref(), self.baseline(pass, memory)),
            Rules::default(),
        );
        let stale = Stale::of_deleted_owner(inventory(pass)?);
        let mut pruned = self.job(&rivals, &rules, true).prune(&stale, &object.metadata).await;
        pruned.remaining.extend(&pruned.terminating);
        self.record_prune(pass, memory, &pruned)?;
        if let Some((_, account)) = super::prune::approval_in(&pass.status.common.conditions) {
            return Err(Halt::blocked("PruneHeld", account));
        }

        // What this one depends on, such as an operator, must outlast the finalizers of its objects.
        let needed = needed_by(&object)
            .iter()
            .filter_map(|id| self.store.get(id))
            .any(|other| other.metadata.is_terminating());
        if pruned.terminating.is_empty()
            || !(needed || object.spec.deletion_policy == Some(DeletionPolicy::WaitForTermination))
        {
            return Ok(());
        }
        let list = summarize(pruned.terminating.in_apply_order().iter().map(|(id, _)| id));
        let (now, deadline) = (
            Instant::now(),
            *memory.terminating_since.get_or_insert_with(Instant::now) + object.spec.timeout(),
        );
        if now >= deadline {
            pass.event(
                Severity::Warning,
                "PruneFailed",
                &format!("gave up waiting for the end of {list}"),
            );
            return Ok(());
        }
        // A first look at once finds what had no finalizer gone.
        let pause = if pruned.deleted.is_empty() { POLL } else { Duration::from_millis(50) };
        Err(Halt::Waiting {
            message: format!("waiting for the end of {list}"),
            until: deadline.min(now + pause),
        })
    }

    /// Removing Weir or its CRD must not take workloads along, and a tenant that is gone has no stand-in.
    async fn reason_to_orphan(&self, pass: &Pass) -> Result<Option<String>, Halt> {
        let kind = KustomizationSpec::KIND;
        let definition = ObjectId::new(
            "apiextensions.k8s.io",
            "CustomResourceDefinition",
            "",
            &format!("{}.{}", kind.plural, kind.group),
        );
        for id in [definition, ObjectId::namespace(&self.runtime.settings.namespace)] {
            if pass
                .client
                .find(&id, "v1")
                .await?
                .is_some_and(|found| Metadata::of(&found).is_terminating())
            {
                return Ok(Some(format!("{id} is being deleted")));
            }
        }
        let account = self
            .options
            .account(pass.namespace(), pass.object.spec.service_account_name.as_deref());
        let Some(id) = account
            .map(|account| ObjectId::new("", "ServiceAccount", &account.namespace, &account.name))
        else {
            return Ok(None);
        };
        Ok(pass.client.find(&id, "v1").await?.is_none().then(|| format!("{id} does not exist")))
    }

    /// Among Kustomizations that are deleted together, those that depend on this one go first.
    fn wait_for_dependents(&self, pass: &mut Pass, since: Instant) -> Result<(), Halt> {
        let id = pass.object.id();
        let dependents: Vec<ObjectId> = self
            .store
            .all()
            .iter()
            .filter(|other| needed_by(other).contains(&id))
            .map(|other| other.id())
            .collect();
        if self.cycle_through(&id).is_some() {
            return Ok(());
        }
        dependents.iter().for_each(|dependent| pass.follow(dependent, Interest::Hint));
        let dependents: Vec<_> =
            dependents.iter().filter_map(|dependent| self.store.get(dependent)).collect();
        let leaving = dependents.iter().find(|other| {
            other.metadata.is_terminating()
                && other.metadata.finalizers.iter().any(|f| f == weir_api::keys::FINALIZER)
        });
        match leaving {
            Some(other) => Err(Halt::blocked(
                "DependentNotDeleted",
                format!("waiting for {}, which depends on this one, to go first", other.id()),
            )),
            None if !dependents.is_empty() && since.elapsed() < TOGETHER => Err(Halt::Waiting {
                message: "waiting to see whether its dependents are deleted too".into(),
                until: since + TOGETHER,
            }),
            None => Ok(()),
        }
    }
}
