//! Accounting for an action that has ended: history, failure counts, conditions and events.
//! It works from the stored record alone, so an action that a crash cut off is counted the same.

use tokio::time::Instant;
use weir_api::Truth;
use weir_api::helm_release::{ReleaseAction, Snapshot, TestHook};
use weir_helm::manifests::HookEvent;
use weir_helm::record::{Phase, Record, State};
use weir_reconcile::{Halt, Severity, Success};
use weir_render::helm::digests;

use super::goal::Goal;
use super::policy::{Action, Recovery};
use super::storage::{Note, Stored};
use super::{Memory, Pass, Site, history};

pub(super) const RELEASED: &str = "Released";
pub(super) const REMEDIATED: &str = "Remediated";
const TESTED: &str = "TestSuccess";

/// How a failed record's description begins.
pub(super) fn describe_failure(action: Action, release: &str, cause: &str) -> String {
    let subject = match action {
        Action::Upgrade => "Upgrade",
        Action::Rollback => "Rollback",
        _ => "Release",
    };
    format!("{subject} {release:?} failed: {cause}")
}

fn subject(snapshot: &Snapshot) -> String {
    let Snapshot { namespace, name, version, chart_name, chart_version, .. } = snapshot;
    format!("release {namespace}/{name}.v{version} with chart {chart_name}@{chart_version}")
}

/// Sets the action's condition, with an event. `result` holds a detail or the cause of failure.
fn tell(
    pass: &mut Pass,
    condition: &str,
    action: Action,
    subject: &str,
    result: Result<&str, &str>,
) {
    let ([succeeded, failed], word) = (action.reasons(), action.word());
    match result {
        Ok(detail) => {
            let message = format!("Helm {word} succeeded for {subject}{detail}");
            let holds = condition != RELEASED || action != Action::Uninstall;
            pass.set_condition(
                condition,
                if holds { Truth::True } else { Truth::False },
                succeeded,
                &message,
            );
            pass.event(Severity::Normal, succeeded, &message);
        }
        Err(cause) => {
            let message = format!("Helm {word} failed for {subject}: {cause}");
            pass.status.failures += 1;
            pass.set_condition(condition, Truth::False, failed, &message);
            pass.warn_of(failed, &message);
        }
    }
}

/// For an install or an upgrade that stopped before it changed the release. It costs no try.
pub(super) fn not_begun(
    pass: &mut Pass,
    action: Action,
    site: &Site<'_>,
    goal: &Goal,
    cause: &str,
) -> Halt {
    let (target, chart, reason) = (&site.target, &goal.chart, action.reasons()[1]);
    let message = format!(
        "Helm {} failed for release {}/{} with chart {}@{}: {cause}",
        action.word(),
        target.namespace,
        target.name,
        chart.name,
        chart.version
    );
    pass.status.failures += i64::from(pass.set_condition(RELEASED, Truth::False, reason, &message));
    Halt::retry(reason, message)
}

impl Site<'_> {
    /// For a revision that this HelmRelease made by an install, an upgrade or a rollback.
    pub(super) fn account_for(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        record: &Record,
        note: &Note,
    ) {
        let action = note.action;
        let snapshot = Snapshot {
            action: Some(action.word().into()),
            ..digests::snapshot(record, note.oci_digest.as_deref())
        };
        let subject = subject(&snapshot);
        snapshot.app_version.iter().for_each(|version| pass.note("app-version", version));
        if action == Action::Install {
            pass.status.history.clear();
        }
        history::push(&mut pass.status, snapshot);
        pass.status.storage_namespace = Some(self.target.storage.clone());
        let description = &record.info.description;
        let result = match record.info.status {
            State::Deployed => Ok(""),
            _ => Err(description
                .strip_prefix(&describe_failure(action, &record.name, ""))
                .unwrap_or(description)),
        };
        if result.is_ok() {
            pass.status.observed_post_renderers_digest = note.post_renderers.clone();
            pass.status.observed_common_metadata_digest = note.common_metadata.clone();
        }
        let Some(release) = action.as_release() else {
            let detail = format!(
                ", which is as v{} was",
                description.rsplit(' ').next().unwrap_or_default()
            );
            return tell(pass, REMEDIATED, action, &subject, result.map(|_| detail.as_str()));
        };
        pass.status.last_attempted_release_action = Some(release);
        [REMEDIATED, TESTED].iter().for_each(|name| pass.remove_condition(name));
        tell(pass, RELEASED, action, &subject, result);
        if result.is_err() {
            self.count_failure(pass, memory);
        } else if self.object.spec.tests().is_some() {
            pass.set_condition(
                TESTED,
                Truth::Unknown,
                "AwaitingTests",
                &format!("Helm {subject} is awaiting tests"),
            );
        } else if self.recovery(pass).is_some_and(|recovery| recovery.retry_interval.is_some()) {
            pass.status.clear_failures();
        }
    }

    /// For a revision that another hand made, and that is deployed. The release is not this
    /// HelmRelease's to uninstall until it has been found to match, or an upgrade has begun.
    pub(super) fn adopt(&self, pass: &mut Pass, stored: &Stored, goal: &Goal) {
        // Only Flux and Weir put a digest in the version.
        let same = [&goal.chart.version, &goal.chart.own_version]
            .contains(&&stored.record.chart.metadata.version);
        let snapshot =
            digests::snapshot(&stored.record, goal.chart.oci_digest.as_deref().filter(|_| same));
        let message = format!("Adopted {}", subject(&snapshot));
        history::push(&mut pass.status, snapshot);
        pass.status.observed_post_renderers_digest =
            stored.note.as_ref().and_then(|note| note.post_renderers.clone());
        pass.status.observed_common_metadata_digest =
            stored.note.as_ref().and_then(|note| note.common_metadata.clone());
        [RELEASED, REMEDIATED, TESTED].iter().for_each(|name| pass.remove_condition(name));
        pass.event(Severity::Normal, "ReleaseAdopted", &message);
    }

    pub(super) fn account_for_tests(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        record: &Record,
        failure: Option<&str>,
    ) {
        let tests = record.hooks.iter().filter(|hook| hook.events.contains(&HookEvent::Test));
        let entry = |hook: &weir_helm::record::Hook| {
            let run = &hook.last_run;
            let phase = (run.phase != Phase::NotRun).then(|| format!("{:?}", run.phase));
            let [last_started, last_completed] =
                [&run.started_at, &run.completed_at].map(digests::to_the_second);
            (hook.name.clone(), TestHook { last_started, last_completed, phase })
        };
        let passed = tests.clone().filter(|hook| hook.last_run.phase == Phase::Succeeded).count();
        let Some(snapshot) =
            pass.status.history.iter_mut().find(|old| old.version == record.version)
        else {
            return;
        };
        snapshot.test_hooks = Some(tests.map(entry).collect());
        let (subject, detail) = (subject(snapshot), format!(": {passed} test hooks passed"));
        tell(pass, TESTED, Action::Test, &subject, failure.map_or(Ok(&detail), Err));
        if failure.is_some() && !self.ignores_tests(pass) {
            self.count_failure(pass, memory);
        }
    }

    pub(super) fn account_for_uninstall(
        &self,
        pass: &mut Pass,
        record: &Record,
        is_remedy: bool,
        failure: Option<&str>,
    ) {
        history::refresh(&mut pass.status, record);
        let condition = if is_remedy { REMEDIATED } else { RELEASED };
        let subject = subject(&digests::snapshot(record, None));
        tell(pass, condition, Action::Uninstall, &subject, failure.map_or(Ok(""), Err));
    }

    fn count_failure(&self, pass: &mut Pass, memory: &mut Memory) {
        match pass.status.last_attempted_release_action {
            Some(ReleaseAction::Install) => pass.status.install_failures += 1,
            Some(ReleaseAction::Upgrade) => pass.status.upgrade_failures += 1,
            None => {}
        }
        memory.pause = self.recovery(pass).map(|recovery| Instant::now() + recovery.pause());
    }

    pub(super) fn recovery(&self, pass: &Pass) -> Option<Recovery> {
        Recovery::active(&self.object.spec, &pass.status, self.controller.base.options.gates)
    }

    pub(super) fn ignores_tests(&self, pass: &Pass) -> bool {
        let by_default = self.object.spec.tests().is_none_or(|tests| tests.ignore_failures);
        self.recovery(pass).map_or(by_default, |recovery| recovery.ignores_tests)
    }

    /// For a release that is as the spec asks, however it came to be.
    pub(super) fn mark_released(&self, pass: &mut Pass) {
        pass.status.storage_namespace = Some(self.target.storage.clone());
        let was_remedied = pass.status.common.conditions.get(REMEDIATED).is_some();
        pass.remove_condition(REMEDIATED);
        if self.object.spec.tests().is_none() {
            pass.remove_condition(TESTED);
        }
        if let Some(latest) = pass.status.latest()
            && (was_remedied || !pass.status.common.conditions.is(RELEASED, Truth::True))
        {
            let action = if latest.version == 1 { Action::Install } else { Action::Upgrade };
            let message = format!("Helm {} succeeded for {}", action.word(), subject(latest));
            pass.set_condition(RELEASED, Truth::True, action.reasons()[0], &message);
        }
    }

    /// What `Ready` says: a remedy, or else the tests, or else the release. A failure is a stall.
    pub(super) fn summary(&self, pass: &Pass) -> Result<Success, Halt> {
        let conditions = &pass.status.common.conditions;
        let tested = conditions
            .get(TESTED)
            .filter(|tested| tested.status != Truth::Unknown && !self.ignores_tests(pass));
        let Some(last) = conditions.get(REMEDIATED).or(tested).or(conditions.get(RELEASED)) else {
            return Err(Halt::stalled("StateError", "the release has not been made"));
        };
        let actions =
            [Action::Install, Action::Upgrade, Action::Rollback, Action::Test, Action::Uninstall];
        let reason = actions
            .iter()
            .flat_map(|action| action.reasons())
            .find(|reason| *reason == last.reason);
        let (reason, mut message) =
            (reason.unwrap_or("ReconciliationFailed"), last.message.clone());
        if last.name != REMEDIATED && last.status == Truth::True {
            return Ok(Success { reason, message });
        }
        let mut causes = [RELEASED, TESTED].into_iter().filter_map(|name| conditions.get(name));
        if let Some(cause) =
            causes.find(|cause| cause.status == Truth::False && last.name == REMEDIATED)
        {
            message += &format!(". Before that: {}", cause.message);
        }
        Err(Halt::Stalled { reason, message })
    }

    /// Ends the pass with the last failure, to be tried again at `time`.
    pub(super) fn pause_until(&self, pass: &mut Pass, time: Instant) -> Halt {
        pass.again_at(time);
        match self.summary(pass) {
            Err(Halt::Stalled { reason, message }) => Halt::Retry { reason, message },
            _ => Halt::Waiting { message: "waiting to try again".into(), until: time },
        }
    }

    /// Ends the pass with the last failure, for good.
    pub(super) fn give_up(&self, pass: &mut Pass, reason: &'static str, why: String) -> Halt {
        let hint =
            "change the spec, the chart or the values, or run `flux reconcile helmrelease --reset`";
        pass.give_up(reason, format!("{why}; {hint}"));
        self.summary(pass).err().unwrap_or(Halt::stalled(reason, why))
    }
}
