//! The parts of a HelmRelease's spec that say how each action is done.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plain_integer;
use crate::kustomization::IgnoreRule;
use crate::{Duration, is_false};

/// What installs, upgrades and rollbacks have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Replaces spec.timeout for this action.
    pub timeout: Option<Duration>,
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_hooks: bool,
    /// Does not wait for the objects to be healthy.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_wait: bool,
    /// Does not wait for Jobs to complete.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_wait_for_jobs: bool,
}

/// What installs and upgrades have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preparation {
    /// What to do with the chart's crds folder. The default is Create. CRDs are never deleted.
    pub crds: Option<CrdPolicy>,
    /// Leaves out fields that the cluster does not know, in place of failing.
    #[serde(rename = "disableOpenAPIValidation", default, skip_serializing_if = "is_false")]
    pub disable_open_api_validation: bool,
    /// Does not check the values against the chart's schema.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_schema_validation: bool,
    /// Fails if one of the objects exists and is not the release's, in place of adopting it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_take_ownership: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CrdPolicy {
    Skip,
    Create,
    CreateReplace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Install {
    #[serde(flatten)]
    pub rollout: Rollout,
    #[serde(flatten)]
    pub preparation: Preparation,
    /// Creates targetNamespace if it does not exist. It is never deleted.
    #[serde(default, skip_serializing_if = "is_false")]
    pub create_namespace: bool,
    /// Reuses the name of a release that was uninstalled with its history kept.
    #[serde(default, skip_serializing_if = "is_false")]
    pub replace: bool,
    /// The older way to say crds: Skip.
    #[serde(rename = "skipCRDs", default, skip_serializing_if = "is_false")]
    pub skip_crds: bool,
    /// With false, objects are written as Helm 3 writes them.
    pub server_side_apply: Option<bool>,
    /// What follows a failure.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.retryInterval) || self.name != 'RemediateOnFailure'",
        "message": "retryInterval is for RetryOnFailure",
    }]))]
    pub strategy: Option<Strategy>,
    /// How often a failed install is uninstalled and tried again.
    pub remediation: Option<Remediation>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    #[serde(flatten)]
    pub rollout: Rollout,
    #[serde(flatten)]
    pub preparation: Preparation,
    #[serde(flatten)]
    pub revising: Revising,
    /// Lays the values over those of the last release, in place of starting afresh.
    #[serde(default, skip_serializing_if = "is_false")]
    pub preserve_values: bool,
    /// Whether a chart of another name uninstalls the release first (Reinstall, the default).
    pub chart_name_change_strategy: Option<ChartNameChange>,
    /// What follows a failure.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.retryInterval) || self.name == 'RetryOnFailure'",
        "message": "retryInterval is for RetryOnFailure",
    }]))]
    pub strategy: Option<Strategy>,
    /// How often a failed upgrade is undone and tried again.
    pub remediation: Option<UpgradeRemediation>,
}

/// What upgrades and rollbacks have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revising {
    /// After a failure, deletes the objects that this action created.
    #[serde(default, skip_serializing_if = "is_false")]
    pub cleanup_on_fail: bool,
    /// Without server-side apply, replaces each object whole in place of patching it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub force: bool,
    /// How objects are written. The default, auto, is as the release's were before.
    pub server_side_apply: Option<ServerSideApply>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServerSideApply {
    Enabled,
    Disabled,
    Auto,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChartNameChange {
    InPlaceUpdate,
    Reinstall,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// RemediateOnFailure follows remediation; RetryOnFailure upgrades again, without end.
    pub name: StrategyName,
    /// The pause between those upgrades. The default is 5m.
    pub retry_interval: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StrategyName {
    RemediateOnFailure,
    RetryOnFailure,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Remediation {
    /// How many more times to try. The default is 0; a negative number means without end.
    #[serde(default)]
    #[schemars(transform = plain_integer)]
    pub retries: i64,
    /// Replaces test.ignoreFailures after this action.
    pub ignore_test_failures: Option<bool>,
    /// Undoes the last failed try too. The default is true only for an upgrade with retries.
    pub remediate_last_failure: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeRemediation {
    #[serde(flatten)]
    pub tries: Remediation,
    /// How a failed upgrade is undone. The default is rollback.
    pub strategy: Option<Remedy>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    Rollback,
    Uninstall,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rollback {
    #[serde(flatten)]
    pub rollout: Rollout,
    #[serde(flatten)]
    pub revising: Revising,
    /// Helm 4 has dropped this. It restarts no Pods, and each rollback warns of that.
    #[serde(default, skip_serializing_if = "is_false")]
    pub recreate: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Test {
    /// Runs the test hooks after each install and upgrade.
    #[serde(default, skip_serializing_if = "is_false")]
    pub enable: bool,
    /// Replaces spec.timeout for tests.
    pub timeout: Option<Duration>,
    /// A failed test does not fail the release.
    #[serde(default, skip_serializing_if = "is_false")]
    pub ignore_failures: bool,
    /// The tests to run, or to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<TestFilter>,
}

impl Test {
    pub fn chooses(&self, name: &str) -> bool {
        let named = |exclude| self.filters.iter().filter(move |filter| filter.exclude == exclude);
        let included = named(false).next().is_none() || named(false).any(|f| f.name == name);
        included && !named(true).any(|filter| filter.name == name)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestFilter {
    /// The hook's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Leaves it out.
    #[serde(default, skip_serializing_if = "is_false")]
    pub exclude: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Uninstall {
    /// Replaces spec.timeout for uninstalling.
    pub timeout: Option<Duration>,
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_hooks: bool,
    /// Does not wait until the objects are gone.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disable_wait: bool,
    /// Keeps Helm's records.
    #[serde(default, skip_serializing_if = "is_false")]
    pub keep_history: bool,
    /// What becomes of the objects that the release's objects own.
    #[serde(default)]
    #[schemars(extend("x-default" = "background"))]
    pub deletion_propagation: Propagation,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitStrategy {
    /// poller, the default, judges as a Kustomization does; legacy judges as Helm 3 does.
    pub name: WaitStrategyName,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WaitStrategyName {
    Poller,
    Legacy,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DriftDetection {
    /// warn reports drift, and enabled also undoes it. The default is disabled.
    pub mode: Option<DriftMode>,
    /// Fields that others may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<IgnoreRule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriftMode {
    Enabled,
    Warn,
    Disabled,
}
