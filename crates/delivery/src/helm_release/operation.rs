//! An action under way: a list of steps, taken as far as each pass can.
//!
//! The list follows from the record alone, and the record says which step to go on from. So an
//! action that was cut off is finished with the same objects, and with no further revision.

use std::collections::HashMap;

use serde_json::Value;
use tokio::time::Instant;
use weir_api::ObjectId;
use weir_api::helm_release::WaitStrategyName;
use weir_apply::{Awaited, Ledger, Method, Stale, Wanted, summarize};
use weir_helm::record::{Record, State};
use weir_plan::Inventory;
use weir_plan::health::{Rules, Standard};
use weir_reconcile::{Halt, Severity};
use weir_render::Ignored;
use weir_render::helm::Target;

use super::history::{self, Head};
use super::objects::OnRecord;
use super::policy::{Action, Options};
use super::storage::Stored;
use super::{Memory, Pass, Site, inventory, outcome};
use crate::base::Applier;
use crate::telling::tell_undeclared;
use crate::waiting::{Verdict, Wait};

/// A hook is known by its place in the record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Deletes what an earlier run of the hook left.
    ClearHook(usize),
    StartHook(usize),
    AwaitHook(usize),
    /// Deletes those of the hooks just run that ask for it.
    SweepHooks,
    /// Applies the manifest, and prunes what has left it.
    Apply,
    AwaitHealth,
    /// Deletes the manifest's objects.
    Remove,
    AwaitRemoval,
}

/// Why a step did not end.
pub(super) enum Stop {
    /// The action has failed, for this cause.
    Failed(String),
    /// It goes on from this step in a later pass.
    Halted(Halt),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<weir_cluster::Error> for Stop {
    fn from(error: weir_cluster::Error) -> Self {
        Self::Halted(error.into())
    }
}

/// What the revisions before this one have left.
#[derive(Default)]
pub(super) struct Earlier {
    pub had: Inventory,
    /// Each object as it was written, by its id as written.
    pub manifests: HashMap<ObjectId, Value>,
    /// The revision that is being upgraded from.
    pub base: Option<Record>,
    pub newest: Option<Stored>,
}

pub(super) struct Operation {
    pub action: Action,
    pub target: Target,
    pub stored: Stored,
    pub steps: Vec<Step>,
    pub at: usize,
    /// When the present step began.
    pub since: Instant,
    began: Instant,
    /// What preparing has worked out already.
    prepared: Option<(Vec<Wanted>, Earlier)>,
    /// The CRDs of the chart's `crds` folders, if they are known.
    defined: Option<Inventory>,
    /// What the present wait is for. For a hook, it has a ledger of its own.
    pub awaited: Vec<Awaited>,
    pub hook_ledger: Ledger,
    /// What has been created, or for an uninstall, deleted.
    pub touched: Inventory,
    /// An uninstall that undoes a failure.
    pub is_remedy: bool,
}

impl Operation {
    pub fn new(site: &Site<'_>, action: Action, stored: Stored) -> Self {
        let hooks = |event: Option<_>| {
            let places = event.map(|event| stored.record.hooks_for(event)).unwrap_or_default();
            let sweep = (!places.is_empty()).then_some(Step::SweepHooks);
            let each = |at| [Step::ClearHook(at), Step::StartHook(at), Step::AwaitHook(at)];
            places.into_iter().flat_map(each).chain(sweep).collect::<Vec<_>>()
        };
        let middle = match action {
            Action::Test => vec![],
            Action::Uninstall => vec![Step::Remove, Step::AwaitRemoval],
            _ => vec![Step::Apply, Step::AwaitHealth],
        };
        let [before, after] = action.events().map(hooks);
        let note = stored.note.as_ref().filter(|_| stored.record.info.status.is_under_way());
        let (steps, now) = ([before, middle, after].concat(), Instant::now());
        // Another program that was cut off while uninstalling had run the first hooks.
        let begun = (stored.record.info.status == State::Uninstalling)
            .then(|| steps.iter().position(|step| *step == Step::Remove));
        Self {
            at: note.map(|note| note.step).max(begun.flatten()).unwrap_or(0),
            action,
            target: site.target.clone(),
            stored,
            steps,
            since: now,
            began: now,
            prepared: None,
            defined: None,
            awaited: Vec::new(),
            hook_ledger: Ledger::default(),
            touched: Inventory::default(),
            is_remedy: false,
        }
    }

    pub fn remedy_if(self, is_remedy: bool) -> Box<Self> {
        Box::new(Self { is_remedy, ..self })
    }

    pub fn with(self, objects: Vec<Wanted>, earlier: Earlier, defined: Inventory) -> Self {
        let earlier = Earlier { base: None, newest: None, ..earlier };
        Self { prepared: Some((objects, earlier)), defined: Some(defined), ..self }
    }

    /// Whether all that is left is to wait for health, so that giving up skips no hook.
    pub fn only_waits(&self) -> bool {
        self.action.as_release().is_some()
            && self.steps.get(self.at..) == Some(&[Step::AwaitHealth])
    }

    pub fn options(&self, site: &Site<'_>) -> Options {
        Options::of(self.action, &site.object.spec)
    }

    /// Stores the record, so that this step is where a new process would go on from.
    pub async fn save(&mut self, site: &Site<'_>, pass: &mut Pass) -> Result<(), Halt> {
        if let Some(note) = &mut self.stored.note {
            note.step = self.at;
        }
        site.storage().write(&mut self.stored).await?;
        history::refresh(&mut pass.status, &self.stored.record);
        Ok(())
    }
}

impl Site<'_> {
    /// Takes the action in memory as far as it can go. Returns once it has ended, well or not.
    pub(super) async fn advance(&self, pass: &mut Pass, memory: &mut Memory) -> Result<(), Halt> {
        let Some(mut operation) = memory.operation.take() else { return Ok(()) };
        let ended = match self.take_steps(pass, memory, &mut operation).await {
            Ok(()) => self.conclude(pass, memory, &mut operation, None).await,
            Err(Stop::Failed(cause)) => {
                self.conclude(pass, memory, &mut operation, Some(&cause)).await
            }
            Err(Stop::Halted(halt)) => Err(halt),
        };
        // After a conflict the record is read afresh.
        if ended.as_ref().is_err_and(|halt| !matches!(halt, Halt::Superseded))
            && !operation.steps.is_empty()
        {
            memory.operation = Some(operation);
        }
        ended
    }

    async fn take_steps(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        operation: &mut Operation,
    ) -> Result<(), Stop> {
        while let Some(&step) = operation.steps.get(operation.at) {
            match step {
                Step::ClearHook(_) | Step::StartHook(_) | Step::AwaitHook(_) | Step::SweepHooks => {
                    Box::pin(self.hook_step(pass, operation, step)).await?;
                }
                Step::Apply => Box::pin(self.apply(pass, memory, operation)).await?,
                Step::AwaitHealth => self.await_health(pass, memory, operation).await?,
                Step::Remove => Box::pin(self.remove(pass, operation)).await?,
                Step::AwaitRemoval => Box::pin(self.await_removal(pass, operation)).await?,
            }
            (operation.at, operation.since) = (operation.at + 1, Instant::now());
        }
        Ok(())
    }

    /// Whether health is judged as Helm 3 judges it.
    fn waits_as_helm3(&self) -> bool {
        let by_default = self.controller.base.options.gates.helm3_defaults;
        self.object
            .spec
            .wait_strategy
            .map_or(by_default, |strategy| strategy.name == WaitStrategyName::Legacy)
    }

    pub(super) fn rules(&self) -> Result<Rules, Halt> {
        let standard = if self.waits_as_helm3() { Standard::Helm3 } else { Standard::Usual };
        Ok(self.object.spec.health_rules()?.with_standard(standard))
    }

    async fn apply(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        operation: &mut Operation,
    ) -> Result<(), Stop> {
        let (options, record) = (operation.options(self), &operation.stored.record);
        let (objects, Earlier { mut had, manifests, .. }) = match operation.prepared.take() {
            Some(prepared) => prepared,
            None => {
                let mut revisions = self.storage().revisions().await?;
                revisions.retain(|revision| revision.number < record.version);
                let objects =
                    self.objects(&record.manifest, &Ignored::default()).map_err(Stop::Failed)?;
                (objects, self.earlier(&revisions).await?)
            }
        };
        let (rivals, rules, listed) = (self.rivals(), self.rules()?, inventory(pass)?);
        // With the chart not at hand, a CRD that no manifest had is taken to be from its crds folder.
        let defined = operation.defined.clone().unwrap_or_else(|| {
            let mut defined = listed.without(&had);
            defined.retain(ObjectId::is_crd);
            defined
        });
        had.extend(&listed);
        let mut job = self.job(&rivals, &rules, options.timeout);
        job.manner.strict = !options.preparation.disable_open_api_validation;
        job.manner.method = match (record.is_server_side(), options.revising.force) {
            (true, _) => Method::ServerSide,
            (false, true) => Method::Replace,
            (false, false) => Method::ClientSide(&manifests),
        };
        if !std::mem::replace(&mut memory.delivered, record.is_server_side())
            || !record.is_server_side()
        {
            memory.ledger = Ledger::default();
        }
        let (report, applied) = job.apply(&objects, &had, &mut memory.ledger, &mut OnRecord).await;
        pass.status.inventory = Some(report.inventory.to_stored());
        let mut created = report.inventory.without(&had);
        created.retain(|id| report.changes.contains(&(id.clone(), weir_apply::Action::Created)));
        operation.touched.extend(&created);
        tell_undeclared(pass, &report);
        let applied = applied.map_err(|problems| Stop::Failed(summarize(problems)))?;

        let stale = applied.stale(&had.without(&defined));
        let mut kept = applied.inventory;
        kept.extend(&defined);
        self.prune(pass, memory, &job, &stale, kept).await.map_err(Stop::Failed)?;
        let is_paused = |id: &ObjectId| {
            let mut named = objects.iter().filter(|object| object.id == *id);
            id.is("apps", "Deployment")
                && named.any(|object| object.to_json()["spec"]["paused"] == true)
        };
        let skips = |id: &ObjectId| {
            is_paused(id) || (options.rollout.disable_wait_for_jobs && id.is("batch", "Job"))
        };
        operation.awaited = applied.awaited;
        operation.awaited.retain(|object| !options.rollout.disable_wait && !skips(&object.id));
        // Verdicts on objects that were left untouched may be old.
        job.unready(&operation.awaited, &mut memory.ledger).await;
        Ok(())
    }

    async fn await_health(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        operation: &mut Operation,
    ) -> Result<(), Stop> {
        let (rivals, rules) = (self.rivals(), self.rules()?);
        let mut job = self.job(&rivals, &rules, operation.options(self).timeout);
        job.repair = false;
        let fail_fast = self.controller.base.options.gates.fail_fast && !self.waits_as_helm3();
        let wait = Wait {
            objects: &operation.awaited,
            unfindable: Vec::new(),
            since: operation.since,
            fail_fast,
        };
        match wait.look(pass, &job, &mut memory.ledger).await {
            Verdict::Healthy => Ok(()),
            Verdict::Over(how) => Err(Stop::Failed(format!("health check {how}"))),
            Verdict::Waiting { message, until } => Err(Halt::Waiting {
                message: format!("Helm {} is {message}", operation.action.word()),
                until,
            }
            .into()),
        }
    }

    /// Ends an install or an upgrade that has not failed, and so costs no try and is not cleaned up.
    pub(super) async fn cancel(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        operation: &mut Operation,
        cause: &str,
    ) -> Result<(), Halt> {
        operation.touched = Inventory::default();
        self.conclude(pass, memory, operation, Some(cause)).await?;
        pass.status.clear_failures();
        memory.pause = None;
        Ok(())
    }

    /// Ends an action, for the given cause if it has failed.
    async fn conclude(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        operation: &mut Operation,
        failure: Option<&str>,
    ) -> Result<(), Halt> {
        match operation.action {
            Action::Uninstall => {
                return self.conclude_uninstall(pass, memory, operation, failure).await;
            }
            Action::Test => {
                operation.save(self, pass).await?;
                self.account_for_tests(pass, memory, &operation.stored.record, failure);
            }
            _ => self.conclude_revision(pass, memory, operation, failure).await?,
        }
        memory.head = Some(Head::of(&operation.stored, self));
        Ok(())
    }

    async fn conclude_revision(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        operation: &mut Operation,
        failure: Option<&str>,
    ) -> Result<(), Halt> {
        let (action, mut ended) = (operation.action, operation.stored.clone());
        let info = &mut ended.record.info;
        match (failure, action) {
            (Some(cause), _) => {
                info.description = outcome::describe_failure(action, &self.target.name, cause)
            }
            (None, Action::Install) => info.description = "Install complete".into(),
            (None, Action::Upgrade) => info.description = "Upgrade complete".into(),
            (None, _) => {}
        }
        info.status = if failure.is_some() { State::Failed } else { State::Deployed };
        if failure.is_none() {
            self.supersede(pass, ended.record.version).await?;
        } else if operation.options(self).revising.cleanup_on_fail {
            self.clean_up(pass, operation).await?;
        }
        self.storage().write(&mut ended).await?;
        operation.stored = ended;
        if action.as_release().is_some() {
            pass.status.last_attempted_release_action_duration =
                Some(weir_api::Duration(operation.began.elapsed()).to_string());
        }
        let Stored { record, note, .. } = &operation.stored;
        note.iter().for_each(|note| self.account_for(pass, memory, record, note));
        Ok(())
    }

    /// Marks each deployed revision before this one as superseded.
    pub(super) async fn supersede(&self, pass: &mut Pass, number: u32) -> Result<(), Halt> {
        let (storage, revisions) = (self.storage(), self.storage().revisions().await?);
        for revision in
            revisions.iter().filter(|old| old.number < number && old.state == State::Deployed)
        {
            let mut stored = storage.read(revision).await?;
            stored.record.info.status = State::Superseded;
            storage.write(&mut stored).await?;
            history::refresh(&mut pass.status, &stored.record);
        }
        Ok(())
    }

    /// Deletes what a failed action created.
    async fn clean_up(&self, pass: &mut Pass, operation: &Operation) -> Result<(), Halt> {
        let (rivals, rules) = (self.rivals(), Rules::default());
        let job = self.job(&rivals, &rules, operation.options(self).timeout);
        let pruned =
            job.prune(&Stale::all_of(operation.touched.clone()), &self.object.metadata).await;
        pass.status.inventory = Some(inventory(pass)?.without(&pruned.terminating).to_stored());
        if !pruned.problems.is_empty() {
            pass.event(Severity::Warning, "PruneFailed", &summarize(&pruned.problems));
        }
        Ok(())
    }
}
