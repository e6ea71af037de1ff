//! The steps that run a hook.

use std::collections::HashMap;

use weir_api::Metadata;
use weir_apply::{Method, Wanted, summarize};
use weir_cluster::Error;
use weir_helm::manifests::DeletePolicy;
use weir_helm::record::{Hook, Phase, Run};
use weir_plan::Inventory;
use weir_plan::health::{Rules, Standard};
use weir_reconcile::Halt;

use super::objects::{OnRecord, is_short_lived};
use super::operation::{Operation, Step, Stop};
use super::policy::Action;
use super::prepare::now;
use super::{Pass, Site};
use crate::waiting::{Verdict, Wait, next_poll};

/// How often a delete is tried on an object that changes between the read and the delete.
const TRIES: usize = 4;

/// Only these are waited for, and only these do something that must not be done twice.
fn runs(hook: &Hook) -> bool {
    matches!(hook.kind.as_str(), "Job" | "Pod")
}

/// A refusal fails the action, since asking again would leave it under way for ever.
fn not_deleted(what: &str, error: Error) -> Stop {
    match error.refusal() {
        Some(_) => Stop::Failed(format!("cannot delete {what}: {error}")),
        None => error.into(),
    }
}

impl Site<'_> {
    pub(super) async fn hook_step(
        &self,
        pass: &mut Pass,
        operation: &mut Operation,
        step: Step,
    ) -> Result<(), Stop> {
        let (Step::ClearHook(place) | Step::StartHook(place) | Step::AwaitHook(place)) = step
        else {
            return self.sweep(pass, operation).await;
        };
        if !self.is_chosen(operation, place) {
            return Ok(());
        }
        let taken = match (step, self.hook_objects(&operation.stored.record, place)) {
            (_, Err(cause)) => Err(Stop::Failed(cause)),
            (Step::ClearHook(_), Ok(objects)) => self.clear(operation, place, &objects).await,
            (Step::StartHook(_), Ok(objects)) => self.start(pass, operation, place, &objects).await,
            _ => self.await_hook(pass, operation, place).await,
        };
        let Err(Stop::Failed(cause)) = taken else { return taken };
        let named = self.name(operation, place);
        let run = &mut operation.stored.record.hooks[place].last_run;
        (run.phase, run.completed_at) = (Phase::Failed, now());
        // The failure is what matters now, so one in tidying up is passed over.
        for other in self.hooks_so_far(operation) {
            let when =
                if other == place { DeletePolicy::HookFailed } else { DeletePolicy::HookSucceeded };
            let _ = self.delete_hook(operation, other, &when).await;
        }
        Err(Stop::Failed(format!("{named}: {cause}")))
    }

    fn is_chosen(&self, operation: &Operation, place: usize) -> bool {
        match (operation.action, &self.object.spec.test) {
            (Action::Test, Some(test)) => test.chooses(&operation.stored.record.hooks[place].name),
            _ => !operation.options(self).rollout.disable_hooks,
        }
    }

    /// Such as `the pre-upgrade hook Job/migrate (shop/templates/migrate.yaml)`.
    fn name(&self, operation: &Operation, place: usize) -> String {
        let Hook { kind, name, path, .. } = &operation.stored.record.hooks[place];
        let is_after = operation.steps[..operation.at]
            .iter()
            .any(|step| matches!(step, Step::Apply | Step::Remove));
        let event = serde_json::json!(operation.action.events()[usize::from(is_after)]);
        format!("the {} hook {kind}/{name} ({path})", event.as_str().unwrap_or_default())
    }

    /// The hooks of the present event that have been started, the last first.
    fn hooks_so_far(&self, operation: &Operation) -> Vec<usize> {
        let before = operation.steps[..=operation.at].iter().rev();
        let of_event = before.take_while(|step| !matches!(step, Step::Apply | Step::Remove));
        let started = of_event
            .filter_map(|step| if let Step::StartHook(place) = step { Some(*place) } else { None });
        started.filter(|place| self.is_chosen(operation, *place)).collect()
    }

    async fn clear(
        &self,
        operation: &Operation,
        place: usize,
        objects: &[Wanted],
    ) -> Result<(), Stop> {
        let refused = |error| not_deleted("its last run", error);
        self.delete_hook(operation, place, &DeletePolicy::BeforeHookCreation)
            .await
            .map_err(refused)?;
        for object in objects {
            if self
                .live(object)
                .await
                .map_err(refused)?
                .is_some_and(|(_, live)| live.is_terminating())
            {
                if operation.since.elapsed() > operation.options(self).timeout {
                    return Err(Stop::Failed(format!(
                        "{} of its last run has not gone",
                        object.id
                    )));
                }
                let message =
                    format!("waiting for the end of {}, from the last run of its hook", object.id);
                return Err(Halt::Waiting { message, until: next_poll(operation.since) }.into());
            }
        }
        Ok(())
    }

    async fn start(
        &self,
        pass: &mut Pass,
        operation: &mut Operation,
        place: usize,
        objects: &[Wanted],
    ) -> Result<(), Stop> {
        let hook = &mut operation.stored.record.hooks[place];
        hook.last_run = Run { started_at: now(), phase: Phase::Running, ..Run::default() };
        if runs(hook) {
            operation.save(self, pass).await?;
        }
        let (rivals, rules, none) = (self.rivals(), Rules::by(Standard::Hook), HashMap::new());
        let mut job = self.job(&rivals, &rules, operation.options(self).timeout);
        if !operation.stored.record.is_server_side() {
            job.manner.method = Method::ClientSide(&none);
        }
        operation.hook_ledger = Default::default();
        let (_, applied) = job
            .apply(objects, &Inventory::default(), &mut operation.hook_ledger, &mut OnRecord)
            .await;
        operation.awaited = applied.map_err(|problems| Stop::Failed(summarize(problems)))?.awaited;
        operation.awaited.retain(|object| object.id.is("batch", "Job") || object.id.is("", "Pod"));
        // A Job that has vanished may have failed.
        operation.awaited.iter_mut().for_each(|object| object.expires = false);
        Ok(())
    }

    /// A hook fails early only when its Job or its Pod has ended for good.
    async fn await_hook(
        &self,
        pass: &mut Pass,
        operation: &mut Operation,
        place: usize,
    ) -> Result<(), Stop> {
        let (rivals, rules) = (self.rivals(), Rules::by(Standard::Hook));
        let job = self.job(&rivals, &rules, operation.options(self).timeout);
        let wait = Wait {
            objects: &operation.awaited,
            unfindable: Vec::new(),
            since: operation.since,
            fail_fast: true,
        };
        match wait.look(pass, &job, &mut operation.hook_ledger).await {
            Verdict::Healthy => {
                let run = &mut operation.stored.record.hooks[place].last_run;
                (run.phase, run.completed_at) = (Phase::Succeeded, now());
                Ok(())
            }
            Verdict::Over(how) => Err(Stop::Failed(how)),
            Verdict::Waiting { message, until } => {
                let message = format!(
                    "Helm {} is running {}, {message}",
                    operation.action.word(),
                    self.name(operation, place)
                );
                Err(Halt::Waiting { message, until }.into())
            }
        }
    }

    /// The hooks' success is stored first: once they are deleted, nothing else shows it.
    async fn sweep(&self, pass: &mut Pass, operation: &mut Operation) -> Result<(), Stop> {
        let places = self.hooks_so_far(operation);
        if places.iter().any(|place| runs(&operation.stored.record.hooks[*place])) {
            operation.save(self, pass).await?;
        }
        for place in places {
            let deleted = self.delete_hook(operation, place, &DeletePolicy::HookSucceeded).await;
            deleted.map_err(|error| not_deleted(&self.name(operation, place), error))?;
        }
        Ok(())
    }

    /// Deletes the hook's objects if its policy says so now. One of the same name that is neither a
    /// hook nor this release's is someone else's. A CRD is never deleted, and a Namespace not just
    /// to be made again, since all that is in them would go too.
    async fn delete_hook(
        &self,
        operation: &Operation,
        place: usize,
        when: &DeletePolicy,
    ) -> Result<(), Error> {
        let record = &operation.stored.record;
        let (is_due, makes_room) =
            (record.hooks[place].is_deleted(when), *when == DeletePolicy::BeforeHookCreation);
        let spared = |object: &Wanted| {
            let goes = is_due || (makes_room && is_short_lived(object));
            !goes || object.id.is_crd() || (object.id.is_namespace() && makes_room)
        };
        let is_ours = |live: &Metadata| {
            live.annotation("helm.sh/hook").is_some()
                || self.deed.iter().all(|(key, value)| live.annotation(key) == Some(value))
        };
        for object in self
            .hook_objects(record, place)
            .unwrap_or_default()
            .iter()
            .filter(|object| !spared(object))
        {
            for tries in 1..=TRIES {
                let live = self
                    .live(object)
                    .await?
                    .filter(|(_, live)| is_ours(live) && !live.is_terminating());
                let Some((resource, live)) = live else { break };
                match self.tenant.delete(&resource, &live).await {
                    Err(error) if error.is_conflict() && tries < TRIES => {}
                    deleted => {
                        deleted?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    async fn live(
        &self,
        object: &Wanted,
    ) -> Result<Option<(std::sync::Arc<weir_cluster::Resource>, Metadata)>, Error> {
        let resource = match self.tenant.resolve(&object.api_version, &object.id.kind).await {
            Err(error) if error.is_not_found() => return Ok(None),
            resource => resource?,
        };
        let live = self.tenant.get(&resource, &object.id.namespace, &object.id.name).await?;
        Ok(live.map(|live| (resource, Metadata::of(&live))))
    }
}
