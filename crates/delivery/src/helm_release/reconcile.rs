//! One pass over a HelmRelease that is not being deleted.

use jiff::Timestamp;
use tokio::time::Instant;
use weir_api::helm_release::{ChartNameChange, ReleaseAction};
use weir_api::keys;
use weir_helm::record::State;
use weir_reconcile::{Halt, Interest, Severity, Success};
use weir_render::helm::Target;

use super::catalog::{Catalog, Revision};
use super::decide::{Next, Situation, Standing};
use super::goal::Goal;
use super::history::{self, Head};
use super::operation::Operation;
use super::policy::{Action, Options, or_default};
use super::prepare::Start;
use super::{Controller, Memory, Pass, Site};
use crate::base::{Applier, missing_kubeconfig};
use crate::telling::{DRIFTED, UNDONE_LATER};

impl Controller {
    pub(super) async fn sync(&self, pass: &mut Pass, memory: &mut Memory) -> Result<Success, Halt> {
        let object = pass.object.clone();
        let generation = std::mem::replace(&mut memory.generation, object.metadata.generation);
        memory.settling.begin_pass(generation != object.metadata.generation);
        if generation != object.metadata.generation || pass.is_requested {
            (memory.written_chart, memory.repair) = (None, true);
            let preserves = or_default(&object.spec.upgrade).preserve_values;
            memory.head.take_if(|head| pass.is_requested || head.preserved.is_some() != preserves);
            take_requests(pass, memory);
            // An adoption that came to nothing may be of a release that the spec no longer names.
            if pass.status.storage_namespace.is_none() {
                pass.status.history.clear();
            }
            let rules =
                serde_json::json!([object.spec.health_check_exprs, object.spec.wait_strategy]);
            let rules = blake3::hash(rules.to_string().as_bytes());
            if memory.judged_by.replace(rules) != Some(rules) || pass.is_requested {
                memory.ledger = Default::default();
            }
        }
        memory.repair |= pass.is_due;
        object.spec.health_rules()?;

        // An action under way goes on whether or not there is a chart to be had just now.
        let goal = Box::pin(self.goal(pass, memory)).await;
        let cluster = match self.base.cluster(pass).await {
            Ok(Some(cluster)) => cluster,
            unreached => return Err(goal.and(unreached).err().unwrap_or_else(missing_kubeconfig)),
        };
        let site = self.site(pass, memory, cluster);
        pass.follow(&Catalog::topic(&site.target.storage, &site.target.name), Interest::Hint);
        if pass.is_requested {
            site.storage().list().await?;
        }
        loop {
            let revisions = site.observe(pass, memory).await?;
            if memory.operation.is_some() {
                Box::pin(site.go_on(pass, memory, goal.as_ref().ok())).await?;
            } else if object.spec.suspend {
                return site.summary(pass);
            } else if Box::pin(site.act(
                pass,
                memory,
                goal.as_ref().map_err(Halt::clone)?,
                &revisions,
            ))
            .await?
            {
                memory.repair = false;
                return site.summary(pass);
            }
        }
    }
}

/// A force or a reset counts once, and only if it came with the request for this pass.
fn take_requests(pass: &mut Pass, memory: &mut Memory) {
    let (metadata, status) = (&pass.object.metadata, &mut pass.status);
    let take = |key, handled: &mut Option<String>| {
        let Some(token) = metadata.annotation(key) else { return false };
        handled.replace(token.to_owned()).as_deref() != Some(token)
            && metadata.annotation(keys::REQUESTED_AT) == Some(token)
    };
    memory.force |= take(keys::FORCE_AT, &mut status.last_handled_force_at);
    if take(keys::RESET_AT, &mut status.last_handled_reset_at) {
        status.clear_failures();
    }
    if pass.is_requested {
        memory.pause = None;
    }
}

impl Site<'_> {
    /// Learns the newest revision. One of ours that a crash left unfinished is taken up again, and
    /// one that it left untold is accounted for.
    async fn observe(&self, pass: &mut Pass, memory: &mut Memory) -> Result<Vec<Revision>, Halt> {
        let revisions = self.storage().revisions().await?;
        let is_newest = |uid: &str, version: &str| {
            revisions
                .last()
                .is_some_and(|newest| newest.uid == uid && newest.resource_version == version)
        };
        memory
            .operation
            .take_if(|it| !is_newest(&it.stored.secret.uid, &it.stored.secret.resource_version));
        memory.head.take_if(|head| !is_newest(&head.revision.uid, &head.revision.resource_version));
        let Some(newest) = revisions.last().filter(|_| memory.operation.is_none()) else {
            return Ok(revisions);
        };
        if memory.head.is_some() && !newest.state.is_under_way() {
            return Ok(revisions);
        }
        let stored = self.storage().read(newest).await?;
        let head = Head::of(&stored, self);
        match (stored.note_of(&self.object.metadata), Action::under_way(stored.record.info.status))
        {
            (Some(_), Some(action)) => {
                let is_remedy =
                    history::recorded_target(&pass.status) == Some(Target::of(&self.object));
                memory.operation = Some(Operation::new(self, action, stored).remedy_if(is_remedy));
                memory.rest.needs_stock = true;
            }
            (Some(note), None)
                if !head.is_known(&pass.status)
                    && note.action != Action::Uninstall
                    && matches!(head.revision.state, State::Deployed | State::Failed) =>
            {
                self.account_for(pass, memory, &stored.record, note);
                memory.rest.needs_stock = true;
            }
            _ => {}
        }
        memory.head = Some(head);
        Ok(revisions)
    }

    /// Goes on with the action under way. A wait for the health of what is no longer wanted is cut short.
    async fn go_on(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        goal: Option<&Goal>,
    ) -> Result<(), Halt> {
        let is_outdated = |operation: &Operation| {
            operation.only_waits()
                && goal.is_some_and(|goal| {
                    let (stored, head) = (&operation.stored, Head::of(&operation.stored, self));
                    let digests = stored
                        .note
                        .as_ref()
                        .map(|note| (&note.post_renderers, &note.common_metadata));
                    head.chart_version != goal.chart.version
                        || !goal.has_values_of(&head)
                        || digests != Some((&goal.post_renderers, &goal.common_metadata))
                })
        };
        let waited = self.advance(pass, memory).await;
        let waits = matches!(waited, Err(Halt::Waiting { .. }));
        match memory.operation.take_if(|operation| waits && is_outdated(operation)) {
            Some(mut operation) => {
                let cause = "its health check was cancelled by a newer chart or newer values";
                self.cancel(pass, memory, &mut operation, cause).await
            }
            None => waited,
        }
    }

    /// Starts the next action, or sees to a release that needs none. Returns true in that case.
    async fn act(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        goal: &Goal,
        revisions: &[Revision],
    ) -> Result<bool, Halt> {
        let head = memory.head.clone();
        note_attempt(pass, memory, goal);
        if self.has_moved(pass, goal) {
            self.controller.settle(pass, memory, goal).await?;
            if head.is_some_and(|head| head.revision.state != State::Uninstalled) {
                Box::pin(self.rehearse_move(pass, goal)).await?;
            }
            self.let_go(pass, memory).await?;
            forget_release(pass);
            memory.repair = true;
            return Err(Halt::Superseded);
        }
        self.check_sole_owner(pass, head.as_ref()).await?;
        if !memory.repair && !head.as_ref().is_some_and(|head| head.is_known(&pass.status)) {
            let change = head.map_or("uninstalled".into(), |head| {
                format!("taken to revision {}", head.revision.number)
            });
            let trouble = format!("The release was {change} by another hand. {UNDONE_LATER}");
            pass.report(DRIFTED, "DriftDetected", Some(trouble));
            return Ok(true);
        }
        if let Some(head) = head
            .as_ref()
            .filter(|head| !head.is_known(&pass.status) || head.revision.state.is_under_way())
            && self.take_in(pass, memory, goal, head).await?
        {
            return Ok(false);
        }
        let (spec, gates) = (&self.object.spec, self.controller.base.options.gates);
        let standing = self.standing(pass, goal, head.as_ref());
        let ignores_tests = self.ignores_tests(pass);
        history::trim(&mut pass.status, ignores_tests);
        let next =
            Situation { spec, status: &pass.status, gates, standing, forced: memory.force }.next();
        let operation = match (next, revisions.last()) {
            (Next::Rest, Some(newest)) => {
                self.mark_released(pass);
                return self.rest(pass, memory, goal, newest).await.map(|()| true);
            }
            (Next::Test, Some(newest)) => {
                self.mark_released(pass);
                let mut stored = self.storage().read(newest).await?;
                for place in stored.record.hooks_for(weir_helm::manifests::HookEvent::Test) {
                    stored.record.hooks[place].last_run = Default::default();
                }
                Box::new(Operation::new(self, Action::Test, stored))
            }
            (Next::Uninstall, Some(newest)) => self.begin_uninstall(newest, true).await?,
            (Next::RollBackTo(number), _)
                if let Some(good) = revisions.iter().find(|it| it.number == number) =>
            {
                Box::new(self.begin_rollback(pass, good, revisions).await?)
            }
            (Next::RollBackTo(_) | Next::NothingToRollBackTo, _) => {
                return Err(self.give_up(
                    pass,
                    "MissingRollbackTarget",
                    "There is no good revision to roll back to".into(),
                ));
            }
            (Next::OutOfTries(action), _) => {
                let (word, tries) = match action {
                    ReleaseAction::Install => ("install", pass.status.install_failures),
                    ReleaseAction::Upgrade => ("upgrade", pass.status.upgrade_failures),
                };
                return Err(self.give_up(
                    pass,
                    "RetriesExceeded",
                    format!("Failed to {word} after {tries} attempt(s)"),
                ));
            }
            (Next::Upgrade, _) => {
                return self
                    .release(pass, memory, Action::Upgrade, goal, revisions)
                    .await
                    .map(|()| false);
            }
            _ => {
                return self
                    .release(pass, memory, Action::Install, goal, revisions)
                    .await
                    .map(|()| false);
            }
        };
        memory.operation = Some(operation);
        Ok(false)
    }

    async fn release(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        action: Action,
        goal: &Goal,
        revisions: &[Revision],
    ) -> Result<(), Halt> {
        if let Some(time) = memory.pause.filter(|time| *time > Instant::now()) {
            return Err(self.pause_until(pass, time));
        }
        self.controller.settle(pass, memory, goal).await?;
        let decided = std::time::Instant::now();
        let loaded = self.controller.load(pass, &goal.artifact).await?;
        let _turn = self.cluster.turns.acquire(pass.namespace()).await;
        let operation =
            self.begin_release(pass, Start { action, goal, loaded, revisions, decided }).await?;
        (memory.operation, memory.force) = (Some(Box::new(operation)), false);
        pass.remove_condition(DRIFTED);
        pass.begin_new_wait();
        self.advance(pass, memory).await
    }

    /// Whether the spec names another release than the one that there is.
    fn has_moved(&self, pass: &Pass, goal: &Goal) -> bool {
        let in_place = or_default(&self.object.spec.upgrade).chart_name_change_strategy
            == Some(ChartNameChange::InPlaceUpdate);
        let latest = pass.status.latest().filter(|_| pass.status.storage_namespace.is_some());
        self.target != Target::of(&self.object)
            || latest.is_some_and(|latest| latest.chart_name != goal.chart.name && !in_place)
    }

    /// Of two HelmReleases that mean one release, the one whose labels it has keeps it.
    async fn check_sole_owner(&self, pass: &mut Pass, head: Option<&Head>) -> Result<(), Halt> {
        let Some(labelled) =
            head.and_then(|head| head.labelled.as_ref()).filter(|it| **it != self.owner())
        else {
            return Ok(());
        };
        pass.follow(&labelled.0, Interest::Hint);
        let Some(other) = self.controller.base.store.get(&labelled.0) else { return Ok(()) };
        let leaving = other.metadata.is_terminating() && Target::of(&other) == self.target;
        if leaving || self.is_shared_with(&other).await {
            let Target { storage, name, .. } = &self.target;
            return Err(Halt::blocked(
                "OwnershipConflict",
                format!("the release {storage}/{name} belongs to {}", labelled.0),
            ));
        }
        Ok(())
    }

    /// Deals with a revision that another hand made. Returns true if the pass should look again.
    async fn take_in(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        goal: &Goal,
        head: &Head,
    ) -> Result<bool, Halt> {
        let Some(action) = Action::under_way(head.revision.state) else {
            // With another chart it is upgraded in place: on record, that would mean an uninstall.
            let fits = head.revision.state == State::Deployed && head.chart_name == goal.chart.name;
            if fits {
                self.adopt(pass, &self.storage().read(&head.revision).await?, goal);
                memory.rest.needs_stock = true;
                (memory.ledger, memory.delivered) = Default::default();
            }
            return Ok(fits);
        };
        // It may be alive: helm or Flux could be waiting for a hook or for health.
        let (number, word) = (head.revision.number, action.word());
        let quiet = Timestamp::now().duration_since(head.touched).unsigned_abs();
        let left = Options::of(action, &self.object.spec).timeout.saturating_sub(quiet);
        if !left.is_zero() {
            let message =
                format!("waiting for another program's {word} of revision {number} to end");
            return Err(Halt::Waiting { message, until: Instant::now() + left });
        }
        if action == Action::Uninstall {
            memory.operation = Some(self.begin_uninstall(&head.revision, false).await?);
            return Ok(true);
        }
        let mut stored = self.storage().read(&head.revision).await?;
        let message =
            format!("The {word} of revision {number} was abandoned, and is marked as failed");
        (stored.record.info.status, stored.record.info.description) =
            (State::Failed, message.clone());
        self.storage().write(&mut stored).await?;
        pass.status.history.retain(|snapshot| snapshot.version != number);
        pass.event(Severity::Warning, "PendingRelease", &message);
        Ok(true)
    }

    fn standing(&self, pass: &Pass, goal: &Goal, head: Option<&Head>) -> Standing {
        let Some(head) = head.filter(|head| head.revision.state != State::Uninstalled) else {
            return Standing::Absent;
        };
        let (status, chart) = (&pass.status, &goal.chart);
        let Some(latest) = status.latest().filter(|_| head.is_known(status)) else {
            return Standing::Foreign;
        };
        if head.revision.state != State::Deployed {
            return Standing::Failed;
        }
        // One that helm made has no digest in its version; its snapshot has it.
        let same_version = head.chart_version == chart.version
            || (head.chart_version == chart.own_version && latest.oci_digest == chart.oci_digest);
        // Flux can be told to use another hash, and then only a new generation can mean a change.
        let observed = status.common.observed_generation == Some(self.object.metadata.generation);
        let agrees = |wanted: &Option<String>, was: &Option<String>| {
            wanted == was
                || (observed && was.as_ref().is_some_and(|was| !was.starts_with("sha256:")))
        };
        let is_current = head.chart_name == chart.name
            && latest.namespace == self.target.namespace
            && same_version
            && goal.has_values_of(head)
            && agrees(&goal.post_renderers, &status.observed_post_renderers_digest)
            && agrees(&goal.common_metadata, &status.observed_common_metadata_digest)
            && head.labelled.as_ref().is_none_or(|labelled| *labelled == self.owner());
        if is_current { Standing::Current } else { Standing::Outdated }
    }
}

/// Failures are counted afresh for a new spec, a new chart or new values.
fn note_attempt(pass: &mut Pass, memory: &mut Memory, goal: &Goal) {
    let status = &mut pass.status;
    let before = (
        status.last_attempted_generation.replace(pass.object.metadata.generation),
        status.last_attempted_revision.replace(goal.chart.version.clone()),
        status.last_attempted_config_digest.replace(goal.config_digest.clone()),
    );
    if before
        != (
            status.last_attempted_generation,
            status.last_attempted_revision.clone(),
            status.last_attempted_config_digest.clone(),
        )
    {
        status.clear_failures();
        (memory.pause, memory.repair) = (None, true);
    }
    status.last_attempted_revision_digest = goal.chart.oci_digest.clone();
    (status.last_attempted_values_checksum, status.last_release_revision) = (None, None);
}

fn forget_release(pass: &mut Pass) {
    let status = &mut pass.status;
    status.history.clear();
    status.clear_failures();
    (status.storage_namespace, status.inventory) = (None, None);
}
