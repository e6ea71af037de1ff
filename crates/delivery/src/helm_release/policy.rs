//! What the spec and the feature gates say of each action, with every default filled in.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::helm_release::{
    CrdPolicy, HelmReleaseSpec, HelmReleaseStatus, Preparation, ReleaseAction, Remedy, Revising,
    Rollout, ServerSideApply, StrategyName,
};
use weir_helm::manifests::HookEvent;
use weir_helm::record::State;

use crate::Gates;

const RETRY_INTERVAL: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(750);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Install,
    Upgrade,
    Rollback,
    Test,
    Uninstall,
}

impl Action {
    pub fn word(self) -> &'static str {
        ["install", "upgrade", "rollback", "test", "uninstall"][self as usize]
    }

    /// The reasons of its success and of its failure.
    pub fn reasons(self) -> [&'static str; 2] {
        match self {
            Self::Install => ["InstallSucceeded", "InstallFailed"],
            Self::Upgrade => ["UpgradeSucceeded", "UpgradeFailed"],
            Self::Rollback => ["RollbackSucceeded", "RollbackFailed"],
            Self::Test => ["TestSucceeded", "TestFailed"],
            Self::Uninstall => ["UninstallSucceeded", "UninstallFailed"],
        }
    }

    /// The hooks that come before it and after it.
    pub fn events(self) -> [Option<HookEvent>; 2] {
        match self {
            Self::Install => [HookEvent::PreInstall, HookEvent::PostInstall].map(Some),
            Self::Upgrade => [HookEvent::PreUpgrade, HookEvent::PostUpgrade].map(Some),
            Self::Rollback => [HookEvent::PreRollback, HookEvent::PostRollback].map(Some),
            Self::Uninstall => [HookEvent::PreDelete, HookEvent::PostDelete].map(Some),
            Self::Test => [Some(HookEvent::Test), None],
        }
    }

    /// The action that leaves a record in this state while it lasts.
    pub fn under_way(state: State) -> Option<Self> {
        match state {
            State::PendingInstall => Some(Self::Install),
            State::PendingUpgrade => Some(Self::Upgrade),
            State::PendingRollback => Some(Self::Rollback),
            State::Uninstalling => Some(Self::Uninstall),
            _ => None,
        }
    }

    /// Those that release the spec's chart and values.
    pub fn as_release(self) -> Option<ReleaseAction> {
        match self {
            Self::Install => Some(ReleaseAction::Install),
            Self::Upgrade => Some(ReleaseAction::Upgrade),
            _ => None,
        }
    }
}

/// How one action is done.
#[derive(Debug, Clone, Copy)]
pub(super) struct Options {
    pub timeout: Duration,
    pub rollout: Rollout,
    pub preparation: Preparation,
    pub revising: Revising,
}

impl Options {
    pub fn of(action: Action, spec: &HelmReleaseSpec) -> Self {
        let (mut preparation, mut revising) = (Preparation::default(), Revising::default());
        let rollout = match action {
            Action::Install => {
                let install = or_default(&spec.install);
                preparation = install.preparation;
                preparation.crds =
                    preparation.crds.or(install.skip_crds.then_some(CrdPolicy::Skip));
                let method =
                    |on| if on { ServerSideApply::Enabled } else { ServerSideApply::Disabled };
                revising.server_side_apply = install.server_side_apply.map(method);
                install.rollout
            }
            Action::Upgrade => {
                let upgrade = or_default(&spec.upgrade);
                (preparation, revising) = (upgrade.preparation, upgrade.revising);
                upgrade.rollout
            }
            Action::Rollback => {
                revising = or_default(&spec.rollback).revising;
                // What was released once is not refused now.
                preparation.disable_open_api_validation = true;
                or_default(&spec.rollback).rollout
            }
            Action::Test => Rollout {
                timeout: spec.test.as_ref().and_then(|test| test.timeout),
                ..Rollout::default()
            },
            Action::Uninstall => {
                let weir_api::helm_release::Uninstall {
                    timeout, disable_hooks, disable_wait, ..
                } = or_default(&spec.uninstall);
                Rollout { timeout, disable_hooks, disable_wait, ..Rollout::default() }
            }
        };
        let timeout = rollout.timeout.map_or(spec.timeout(), |timeout| timeout.0);
        Self { timeout, rollout, preparation, revising }
    }

    /// `otherwise` is what `auto` comes to.
    pub fn is_server_side(&self, otherwise: bool) -> bool {
        match self.revising.server_side_apply {
            Some(ServerSideApply::Enabled) => true,
            Some(ServerSideApply::Disabled) => false,
            Some(ServerSideApply::Auto) | None => otherwise,
        }
    }
}

pub(super) fn or_default<T: Copy + Default>(options: &Option<Box<T>>) -> T {
    options.as_deref().copied().unwrap_or_default()
}

/// What follows the failure of an install or of an upgrade.
#[derive(Debug, Clone, Copy)]
pub(super) struct Recovery {
    pub action: ReleaseAction,
    pub failures: i64,
    retries: i64,
    /// With `RetryOnFailure`, which never remediates and never gives up.
    pub retry_interval: Option<Duration>,
    pub remediates_last: bool,
    pub remedy: Remedy,
    pub ignores_tests: bool,
}

impl Recovery {
    pub fn of(
        action: ReleaseAction,
        spec: &HelmReleaseSpec,
        status: &HelmReleaseStatus,
        gates: Gates,
    ) -> Self {
        let (install, upgrade) = (or_default(&spec.install), or_default(&spec.upgrade));
        let (strategy, tries, remedy, failures) = match action {
            ReleaseAction::Install => (
                install.strategy,
                install.remediation.unwrap_or_default(),
                Remedy::Uninstall,
                status.install_failures,
            ),
            ReleaseAction::Upgrade => {
                let remediation = upgrade.remediation.unwrap_or_default();
                (
                    upgrade.strategy,
                    remediation.tries,
                    remediation.strategy.unwrap_or(Remedy::Rollback),
                    status.upgrade_failures,
                )
            }
        };
        let retries_on = strategy.map_or(gates.retry_on_failure, |strategy| {
            strategy.name == StrategyName::RetryOnFailure
        });
        let interval = strategy
            .and_then(|strategy| strategy.retry_interval)
            .map_or(RETRY_INTERVAL, |interval| interval.0);
        Self {
            action,
            failures,
            retries: tries.retries,
            retry_interval: retries_on.then_some(interval),
            remediates_last: tries
                .remediate_last_failure
                .unwrap_or(action == ReleaseAction::Upgrade && tries.retries > 0),
            remedy,
            ignores_tests: tries
                .ignore_test_failures
                .unwrap_or(spec.test.as_ref().is_some_and(|test| test.ignore_failures)),
        }
    }

    /// That of the action that was last tried, if any was.
    pub fn active(
        spec: &HelmReleaseSpec,
        status: &HelmReleaseStatus,
        gates: Gates,
    ) -> Option<Self> {
        status.last_attempted_release_action.map(|action| Self::of(action, spec, status, gates))
    }

    pub fn is_exhausted(&self) -> bool {
        self.retry_interval.is_none() && self.retries >= 0 && self.failures > self.retries
    }

    /// How long to wait before the next try.
    pub fn pause(&self) -> Duration {
        let doubled = FIRST_PAUSE * (1 << (self.failures - 1).clamp(0, 20));
        self.retry_interval.unwrap_or(doubled.min(RETRY_INTERVAL))
    }
}
