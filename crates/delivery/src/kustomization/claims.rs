//! Answers the apply engine's questions about what other Kustomizations want.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use weir_api::ObjectId;
use weir_api::kustomization::{Kustomization, KustomizationSpec};
use weir_apply::{Claims, Survey};
use weir_cluster::Resource;
use weir_plan::Owner;

use super::build::Build;
use super::prune::Baseline;
use super::siblings::{Sibling, Siblings, Variables, without_namespace};
use super::{Controller, source_id};
use crate::base::Applier;
use crate::clusters::{Cluster, Route};
use crate::source::Source;

/// The other Kustomizations, as one of them sees them.
pub(super) struct Rivals<'a> {
    controller: &'a Controller,
    pub own: &'a Kustomization,
    pub cluster: &'a Cluster,
    source: Option<&'a Source>,
    baseline: Option<Baseline>,
    /// A reason to doubt the prune that has nothing to do with the others.
    pub own_doubt: Option<&'static str>,
    /// Where each route met so far leads.
    addresses: tokio::sync::Mutex<HashMap<Route, Option<String>>>,
    /// What each rival met so far declares.
    declared: tokio::sync::Mutex<HashMap<ObjectId, Option<HashSet<ObjectId>>>>,
}

impl Claims for Rivals<'_> {
    fn keeps<'a>(
        &'a self,
        rival: &'a Owner,
        resource: &'a Resource,
        id: &'a ObjectId,
    ) -> BoxFuture<'a, bool> {
        async move {
            let rival = self
                .controller
                .base
                .store
                .get(&rival.0)
                .filter(|rival| !rival.metadata.is_terminating());
            let Some(rival) = rival else { return false };
            if !self.shares_cluster(&rival.id(), &rival.spec).await {
                return false;
            }
            let declares = match self.declares(&rival, id).await {
                Some(declares) => declares,
                None => self.controller.index.other_holders(id, self.own).contains(&rival.id()),
            };
            declares && self.may_write(&rival.id(), &rival.spec, resource, id).await
        }
        .boxed()
    }

    fn survey<'a>(&'a self, objects: &'a [(Arc<Resource>, ObjectId)]) -> BoxFuture<'a, Survey> {
        async move {
            let siblings = match self.controller.siblings(self.source).await {
                Ok(siblings) => siblings,
                Err(halt) => {
                    return Survey {
                        doubt: Some(halt.explain().1.to_owned()),
                        ..Survey::default()
                    };
                }
            };
            let mut survey = Survey { doubt: self.doubt(&siblings).await, ..Survey::default() };
            for (resource, id) in objects {
                if let Some(owner) = self.next_owner(&siblings, resource, id).await {
                    survey.wanted_by.insert(id.clone(), Owner(owner));
                }
            }
            survey
        }
        .boxed()
    }
}

impl<'a> Rivals<'a> {
    pub fn new(
        controller: &'a Controller,
        own: &'a Kustomization,
        cluster: &'a Cluster,
        source: Option<&'a Source>,
        baseline: Option<Baseline>,
    ) -> Self {
        Self {
            controller,
            own,
            cluster,
            source,
            baseline,
            own_doubt: None,
            declared: Default::default(),
            addresses: Default::default(),
        }
    }

    /// A remote cluster whose address cannot be read may be this one.
    async fn shares_cluster(&self, other: &ObjectId, spec: &KustomizationSpec) -> bool {
        let (theirs, ours) = match (spec.route(&other.namespace), &self.cluster.address) {
            (Some(theirs), Some(ours)) => (theirs, ours),
            (theirs, ours) => return theirs.is_none() && ours.is_none(),
        };
        let mut addresses = self.addresses.lock().await;
        if !addresses.contains_key(&theirs) {
            addresses
                .insert(theirs.clone(), theirs.address(&self.controller.base.runtime.client).await);
        }
        addresses[&theirs].as_ref().is_none_or(|theirs| theirs == ours)
    }

    /// Whether the rival's build has the object; nothing if it cannot be built.
    async fn declares(&self, rival: &Kustomization, id: &ObjectId) -> Option<bool> {
        let mut declared = self.declared.lock().await;
        let ids = match declared.entry(rival.id()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.ids_of(rival).await),
        };
        Some(ids.as_ref()?.contains(id))
    }

    async fn ids_of(&self, rival: &Kustomization) -> Option<HashSet<ObjectId>> {
        let source = self
            .controller
            .base
            .sources
            .get(&source_id(&rival.metadata.namespace, &rival.spec))
            .await
            .ok()??;
        let sibling = Sibling { id: rival.id(), spec: rival.spec.clone(), declared_by: None };
        let (build, complete) = self
            .controller
            .build_for(&sibling, source.status.artifact.as_ref()?, &mut Variables::default())
            .await
            .ok()?;
        let built = build.result.as_ref().ok().filter(|_| complete)?;
        Some(
            built
                .objects
                .iter()
                .flat_map(|object| [object.id.clone(), without_namespace(&object.id)])
                .collect(),
        )
    }

    /// A question that goes unanswered counts as yes, which keeps the object.
    async fn may_write(
        &self,
        owner: &ObjectId,
        spec: &KustomizationSpec,
        resource: &Resource,
        id: &ObjectId,
    ) -> bool {
        let tenant = self.controller.base.tenant(self.cluster, &owner.namespace, spec);
        tenant.account().is_none() || tenant.may("patch", resource, id).await.unwrap_or(true)
    }

    /// Leaves out this Kustomization as it is, and any that is going.
    fn counts(&self, siblings: &Siblings, sibling: &Sibling) -> bool {
        let is_own = sibling.id == self.own.id()
            && (sibling.declared_by.is_none() || self.own.metadata.is_terminating());
        !is_own
            && !siblings.leaving.contains(sibling.root())
            && self
                .controller
                .base
                .store
                .get(sibling.root())
                .is_some_and(|root| !root.metadata.is_terminating())
    }

    async fn next_owner(
        &self,
        siblings: &Siblings,
        resource: &Resource,
        id: &ObjectId,
    ) -> Option<ObjectId> {
        let wanting: Vec<&Arc<Sibling>> =
            siblings.wanting(id).filter(|sibling| self.counts(siblings, sibling)).collect();
        for sibling in wanting {
            if self.shares_cluster(&sibling.id, &sibling.spec).await
                && (self.may_write(&sibling.id, &sibling.spec, resource, id).await
                    || self.rights_may_come(siblings, sibling))
            {
                return Some(sibling.id.clone());
            }
        }
        // One on another source, which has been leaving the object to this one.
        for holder in self.controller.index.other_holders(id, self.own) {
            if !siblings.leaving.contains(&holder)
                && self.keeps(&Owner(holder.clone()), resource, id).await
            {
                return Some(holder);
            }
        }
        None
    }

    /// The commit that moves an object may also be the one that lets its new owner write it.
    fn rights_may_come(&self, siblings: &Siblings, claimant: &Sibling) -> bool {
        let revision = self
            .source
            .and_then(|source| source.status.artifact.as_ref())
            .map(|artifact| &artifact.revision);
        let others = siblings
            .granting
            .iter()
            .filter(|other| other.id != claimant.id && self.counts(siblings, other));
        others.into_iter().any(|other| {
            let live =
                self.controller.base.store.get(&other.id).filter(|_| other.declared_by.is_none());
            live.is_none_or(|live| {
                !live.spec.suspend
                    && revision.is_some()
                    && live.status.last_applied_revision.as_ref() != revision
            })
        })
    }

    /// Why an object that no sibling is known to want may be wanted all the same.
    /// A sibling's own error is not repeated: it may be another tenant's.
    async fn doubt(&self, siblings: &Siblings) -> Option<String> {
        if let Some(doubt) = self.own_doubt {
            return Some(doubt.into());
        }
        for (sibling, source) in &siblings.lagging {
            if self.counts(siblings, sibling)
                && self.shares_cluster(&sibling.id, &sibling.spec).await
            {
                return Some(format!(
                    "{} may want them, and its source {source} is not at the same revision",
                    sibling.id
                ));
            }
        }
        let unbuilt: Vec<_> =
            siblings.unbuilt.iter().filter(|(sibling, _)| self.counts(siblings, sibling)).collect();
        for (sibling, build) in unbuilt {
            if self.shares_cluster(&sibling.id, &sibling.spec).await
                && !self.was_so_before(sibling, build.as_deref()).await
            {
                return Some(format!("{} may want them, and cannot be built just now", sibling.id));
            }
        }
        None
    }

    async fn was_so_before(&self, sibling: &Sibling, build: Option<&Build>) -> bool {
        let Some(Baseline { artifact, since }) = &self.baseline else { return false };
        let seen =
            self.controller.index.seen(&sibling.id).filter(|_| sibling.declared_by.is_none());
        if seen.is_none_or(|seen| seen.spec > *since) {
            return false;
        }
        match (artifact, build) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(artifact), Some(build)) => self
                .controller
                .builds
                .artifacts
                .load(artifact)
                .await
                .is_ok_and(|tree| build.reads.unchanged_in(&tree)),
        }
    }
}
