//! HelmRelease.

mod actions;
mod inputs;
mod status;

use std::time;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kustomization::{CommonMetadata, Dependency, HealthExpressions, KubeConfig};
use crate::{Duration, Kind, Object, Spec, is_false};
pub use actions::*;
pub use inputs::*;
pub use status::*;

pub const GROUP: &str = "helm.toolkit.fluxcd.io";

pub type HelmRelease = Object<HelmReleaseSpec>;

/// A chart, its values, and how to keep them released.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.chart) && !has(self.chartRef)) || (!has(self.chart) && has(self.chartRef))",
    "message": "set exactly one of chart and chartRef",
}]))]
pub struct HelmReleaseSpec {
    /// The chart, as a HelmChart to make.
    pub chart: Option<Box<ChartTemplate>>,
    /// The chart, as a source that exists already.
    pub chart_ref: Option<ChartReference>,
    /// Values, which win over those of valuesFrom.
    pub values: Option<Values>,
    /// ConfigMaps and Secrets with values. Later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<ValuesReference>,
    /// How often changes made with helm, and drift, are undone.
    pub interval: Duration,
    /// How long each hook, and then the wait for health, may take. The default is 5m.
    pub timeout: Option<Duration>,
    /// Starts nothing more, deletion included.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    /// The default is targetNamespace-name, or the name alone. A change uninstalls the release.
    #[schemars(length(min = 1, max = 53))]
    pub release_name: Option<String>,
    /// The release's namespace. The default is the HelmRelease's. A change uninstalls the release.
    #[schemars(length(min = 1, max = 63))]
    pub target_namespace: Option<String>,
    /// Where Helm's records are kept. The default is the HelmRelease's namespace. A change
    /// uninstalls the release.
    #[schemars(length(min = 1, max = 63))]
    pub storage_namespace: Option<String>,
    /// How many of Helm's records are kept. The default is 5; 0 keeps all.
    #[schemars(transform = plain_integer)]
    pub max_history: Option<i64>,
    /// The ServiceAccount to act as.
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,
    /// Another cluster to release to.
    pub kube_config: Option<Box<KubeConfig>>,
    /// For charts whose hooks define kinds. Weir finds new kinds whatever this says.
    pub persistent_client: Option<bool>,
    /// Objects that must be ready before an install or an upgrade.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    /// How to install.
    pub install: Option<Box<Install>>,
    /// How to upgrade.
    pub upgrade: Option<Box<Upgrade>>,
    /// Whether and how to run the chart's tests.
    pub test: Option<Box<Test>>,
    /// How to roll back.
    pub rollback: Option<Box<Rollback>>,
    /// How to uninstall.
    pub uninstall: Option<Box<Uninstall>>,
    /// Which rules say that the release's objects are healthy.
    pub wait_strategy: Option<WaitStrategy>,
    /// What healthy means for custom kinds, in CEL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_check_exprs: Vec<HealthExpressions>,
    /// Whether edits made in the cluster are reported or undone.
    pub drift_detection: Option<DriftDetection>,
    /// Changes to the rendered objects, made in order.
    pub post_renderers: Option<Vec<PostRenderer>>,
    /// Whether hooks are post-rendered with the other objects (combined, the default), apart from
    /// them, or not at all.
    pub post_render_strategy: Option<PostRenderStrategy>,
    /// Labels and annotations for the top-level metadata of every object.
    pub common_metadata: Option<CommonMetadata>,
}

impl HelmReleaseSpec {
    pub fn timeout(&self) -> time::Duration {
        self.timeout.map_or(time::Duration::from_secs(300), |timeout| timeout.0)
    }

    /// Nothing if every record is kept.
    pub fn max_history(&self) -> Option<usize> {
        usize::try_from(self.max_history.unwrap_or(5)).ok().filter(|most| *most > 0)
    }

    pub fn drift_mode(&self) -> DriftMode {
        self.drift_detection.as_ref().and_then(|drift| drift.mode).unwrap_or(DriftMode::Disabled)
    }

    pub fn tests(&self) -> Option<&Test> {
        self.test.as_deref().filter(|test| test.enable)
    }
}

impl Spec for HelmReleaseSpec {
    const KIND: Kind =
        Kind { group: GROUP, version: "v2", kind: "HelmRelease", plural: "helmreleases" };
    type Status = HelmReleaseStatus;

    fn is_suspended(&self) -> bool {
        self.suspend
    }

    fn interval(&self) -> time::Duration {
        self.interval.0
    }
}

/// Go's `int` has no format in a schema.
fn plain_integer(schema: &mut schemars::Schema) {
    schema.remove("format");
    schema.remove("minimum");
}
