//! A HelmRelease's status.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plain_integer;
use crate::kustomization::{InventoryEntry, StoredInventory};
use crate::{Common, Status};

/// What was last released, and how it went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmReleaseStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The HelmChart that was made from spec.chart, as namespace/name.
    pub helm_chart: Option<String>,
    /// Where Helm's records are kept.
    #[schemars(length(min = 1, max = 63))]
    pub storage_namespace: Option<String>,
    /// The revisions back to the last good one, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Snapshot>,
    /// The release's objects, the chart's CRDs, and what a prune holds.
    pub inventory: Option<StoredInventory>,
    /// Failures of any kind with the present spec, chart and values.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failures: i64,
    /// Those that count against install.remediation.retries.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub install_failures: i64,
    /// Those that count against upgrade.remediation.retries.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub upgrade_failures: i64,
    /// The newest generation that was tried.
    pub last_attempted_generation: Option<i64>,
    /// The newest chart version that was tried.
    pub last_attempted_revision: Option<String>,
    /// That chart's digest, if it came from an OCIRepository.
    pub last_attempted_revision_digest: Option<String>,
    /// The digest of the newest values that were tried.
    pub last_attempted_config_digest: Option<String>,
    /// The action whose remediation applies.
    pub last_attempted_release_action: Option<ReleaseAction>,
    /// How long it took.
    pub last_attempted_release_action_duration: Option<String>,
    /// Left by early versions of Flux, and cleared.
    pub last_attempted_values_checksum: Option<String>,
    /// Left by early versions of Flux, and cleared.
    #[schemars(transform = plain_integer)]
    pub last_release_revision: Option<i64>,
    /// The newest value of the reconcile.fluxcd.io/forceAt annotation that was seen.
    pub last_handled_force_at: Option<String>,
    /// The newest value of the reconcile.fluxcd.io/resetAt annotation that was seen.
    pub last_handled_reset_at: Option<String>,
    /// The digest of the postRenderers that the release was made with.
    pub observed_post_renderers_digest: Option<String>,
    /// The digest of the commonMetadata that the release was made with.
    pub observed_common_metadata_digest: Option<String>,
}

impl HelmReleaseStatus {
    pub fn inventory_entries(&self) -> &[InventoryEntry] {
        self.inventory.as_ref().map_or(&[], |inventory| &inventory.entries)
    }

    pub fn latest(&self) -> Option<&Snapshot> {
        self.history.iter().max_by_key(|snapshot| snapshot.version)
    }

    pub fn clear_failures(&mut self) {
        (self.failures, self.install_failures, self.upgrade_failures) = (0, 0, 0);
    }
}

fn is_zero(count: &i64) -> bool {
    *count == 0
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReleaseAction {
    Install,
    Upgrade,
}

/// One revision of the release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The version of the form in which digest was worked out.
    pub api_version: Option<String>,
    /// The digest of Helm's record.
    pub digest: String,
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// Helm's number for the revision.
    #[schemars(transform = plain_integer)]
    pub version: u32,
    /// Helm's word for its state, such as deployed.
    pub status: String,
    /// What made it.
    pub action: Option<String>,
    /// The chart's name.
    pub chart_name: String,
    /// The chart's version.
    pub chart_version: String,
    /// The version of the application in the chart.
    pub app_version: Option<String>,
    /// The digest of the values.
    pub config_digest: String,
    /// The chart's digest, if it came from an OCIRepository.
    pub oci_digest: Option<String>,
    /// When the release was first installed.
    #[schemars(extend("format" = "date-time"))]
    pub first_deployed: String,
    /// When this revision was made.
    #[schemars(extend("format" = "date-time"))]
    pub last_deployed: String,
    /// When it was uninstalled.
    #[schemars(extend("format" = "date-time"))]
    pub deleted: Option<String>,
    /// The tests by name, once they have been run.
    pub test_hooks: Option<BTreeMap<String, TestHook>>,
}

impl Snapshot {
    pub fn has_failed_test(&self) -> bool {
        let mut tests = self.test_hooks.iter().flat_map(BTreeMap::values);
        tests.any(|test| test.phase.as_deref() == Some("Failed"))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestHook {
    /// When it began.
    #[schemars(extend("format" = "date-time"))]
    pub last_started: Option<String>,
    /// When it ended.
    #[schemars(extend("format" = "date-time"))]
    pub last_completed: Option<String>,
    /// Succeeded or Failed; nothing if it was not run.
    pub phase: Option<String>,
}

impl Status for HelmReleaseStatus {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }
}
