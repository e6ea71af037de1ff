//! Which action comes next. Nothing is rendered, read or changed to find out.

use weir_api::helm_release::{HelmReleaseSpec, HelmReleaseStatus, ReleaseAction, Remedy, Snapshot};

use super::history;
use super::policy::{Action, Recovery};
use crate::Gates;

/// How the newest stored revision stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// There is none, or it is uninstalled.
    Absent,
    /// Another hand made it, and it cannot be adopted as it is.
    Foreign,
    Failed,
    /// Deployed, with another chart, other values or other post-rendering.
    Outdated,
    Current,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Rest,
    Install,
    Upgrade,
    Test,
    RollBackTo(u32),
    Uninstall,
    /// Every try of this action has been used.
    OutOfTries(ReleaseAction),
    NothingToRollBackTo,
}

pub(super) struct Situation<'a> {
    pub spec: &'a HelmReleaseSpec,
    pub status: &'a HelmReleaseStatus,
    pub gates: Gates,
    pub standing: Standing,
    pub forced: bool,
}

impl Situation<'_> {
    pub fn next(&self) -> Next {
        let latest = self.status.latest();
        match self.standing {
            Standing::Absent => self.if_tries_remain(ReleaseAction::Install, Next::Install),
            Standing::Foreign => Next::Upgrade,
            _ if self.forced => Next::Upgrade,
            Standing::Outdated => self.if_tries_remain(ReleaseAction::Upgrade, Next::Upgrade),
            Standing::Failed => self.after_failure(latest),
            Standing::Current if self.spec.tests().is_none() => Next::Rest,
            Standing::Current => {
                match (latest, Recovery::active(self.spec, self.status, self.gates)) {
                    (Some(latest), _) if latest.test_hooks.is_none() => Next::Test,
                    (Some(latest), Some(recovery))
                        if latest.has_failed_test() && !recovery.ignores_tests =>
                    {
                        self.after_failure(Some(latest))
                    }
                    _ => Next::Rest,
                }
            }
        }
    }

    fn if_tries_remain(&self, action: ReleaseAction, next: Next) -> Next {
        let exhausted = Recovery::of(action, self.spec, self.status, self.gates).is_exhausted();
        if exhausted && !self.forced { Next::OutOfTries(action) } else { next }
    }

    fn after_failure(&self, latest: Option<&Snapshot>) -> Next {
        // With no failure on the count, what failed was another spec, chart or values.
        let recovery = Recovery::active(self.spec, self.status, self.gates);
        let Some(recovery) = recovery.filter(|it| it.failures > 0 && it.retry_interval.is_none())
        else {
            return Next::Upgrade;
        };
        let was_remedy =
            latest.is_some_and(|latest| latest.action.as_deref() == Some(Action::Rollback.word()));
        match recovery.remedy {
            _ if recovery.is_exhausted() && (was_remedy || !recovery.remediates_last) => {
                Next::OutOfTries(recovery.action)
            }
            _ if was_remedy => Next::Upgrade,
            Remedy::Uninstall => Next::Uninstall,
            Remedy::Rollback => history::last_good(self.status, recovery.ignores_tests)
                .map_or(Next::NothingToRollBackTo, |good| Next::RollBackTo(good.version)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `states` are those of the revisions, oldest first.
    fn next(mut spec: Value, standing: Standing, failures: [i64; 2], states: &[&str]) -> Next {
        spec["interval"] = "1m".into();
        let snapshot = |(index, state): (usize, &&str)| Snapshot {
            version: index as u32 + 1,
            status: state.to_string(),
            ..Snapshot::default()
        };
        let status = HelmReleaseStatus {
            install_failures: failures[0],
            upgrade_failures: failures[1],
            last_attempted_release_action: Some(if states.len() > 1 {
                ReleaseAction::Upgrade
            } else {
                ReleaseAction::Install
            }),
            history: states.iter().enumerate().map(snapshot).rev().collect(),
            ..HelmReleaseStatus::default()
        };
        let spec = serde_json::from_value(spec).unwrap();
        Situation { spec: &spec, status: &status, gates: Gates::default(), standing, forced: false }
            .next()
    }

    #[test]
    fn by_default_a_failure_is_left_as_it_is_until_something_changes() {
        let after = |failures, states| next(json!({}), Standing::Failed, failures, states);
        assert_eq!(after([1, 0], &["failed"]), Next::OutOfTries(ReleaseAction::Install));
        assert_eq!(
            after([0, 1], &["deployed", "failed"]),
            Next::OutOfTries(ReleaseAction::Upgrade)
        );
        assert_eq!(after([0, 0], &["failed"]), Next::Upgrade);
    }

    #[test]
    fn the_last_failed_upgrade_is_rolled_back_and_the_last_failed_install_is_kept() {
        let spec = json!({"install": {"remediation": {"retries": 1}}, "upgrade": {"remediation": {"retries": 1}}});
        let after = |failures, states| next(spec.clone(), Standing::Failed, failures, states);
        assert_eq!(after([1, 0], &["failed"]), Next::Uninstall);
        assert_eq!(after([2, 0], &["failed"]), Next::OutOfTries(ReleaseAction::Install));
        assert_eq!(after([0, 2], &["superseded", "failed", "failed"]), Next::RollBackTo(1));
        assert_eq!(after([0, 1], &["failed", "failed"]), Next::NothingToRollBackTo);
    }

    #[test]
    fn retry_on_failure_never_remediates_and_never_gives_up() {
        let spec = json!({"install": {"strategy": {"name": "RetryOnFailure"}, "remediation": {"retries": 1}}});
        assert_eq!(next(spec, Standing::Failed, [9, 0], &["failed"]), Next::Upgrade);
    }
}
