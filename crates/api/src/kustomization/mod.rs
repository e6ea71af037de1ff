//! Kustomization.

mod parts;
mod status;

use std::time;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, Kind, Object, Spec, is_false};
pub use parts::*;
pub use status::*;

pub const GROUP: &str = "kustomize.toolkit.fluxcd.io";

pub type Kustomization = Object<KustomizationSpec>;

/// What to build from a source, and how to keep the cluster equal to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizationSpec {
    /// The source that holds the files.
    pub source_ref: SourceReference,
    /// The directory to build. Without a kustomization file, all YAML files beneath it are taken.
    pub path: Option<String>,
    /// How often edits made in the cluster are undone.
    pub interval: Duration,
    /// The longest wait between tries after a failure. The default is the interval.
    pub retry_interval: Option<Duration>,
    /// How long applying, and then waiting for health, may take. The default is the interval less 30s;
    /// the least is 30s.
    pub timeout: Option<Duration>,
    /// Stops all work, deletion included.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    /// Deletes objects that have left the source.
    pub prune: bool,
    /// What becomes of the objects when this Kustomization is deleted. The default follows prune.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Recreates an object when an immutable field changes.
    #[serde(default)]
    #[schemars(extend("x-default" = false))]
    pub force: bool,
    /// Fields that others may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<IgnoreRule>,
    /// The ServiceAccount to act as.
    pub service_account_name: Option<String>,
    /// Another cluster to apply to.
    pub kube_config: Option<KubeConfig>,
    /// How to decrypt encrypted files.
    pub decryption: Option<Decryption>,
    /// Objects that must be ready first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    /// Waits until every applied object is healthy, in place of healthChecks.
    #[serde(default, skip_serializing_if = "is_false")]
    pub wait: bool,
    /// Objects that must be healthy after applying.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_checks: Vec<HealthCheck>,
    /// What healthy means for custom kinds, in CEL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_check_exprs: Vec<HealthExpressions>,
    /// Replaces the namespace of the kustomization file.
    #[schemars(length(min = 1, max = 63))]
    pub target_namespace: Option<String>,
    /// Replaces the name prefix of the kustomization file.
    #[schemars(length(min = 1, max = 200))]
    pub name_prefix: Option<String>,
    /// Replaces the name suffix of the kustomization file.
    #[schemars(length(min = 1, max = 200))]
    pub name_suffix: Option<String>,
    /// Labels and annotations for the top-level metadata of every object.
    pub common_metadata: Option<CommonMetadata>,
    /// Patches to run after those of the kustomization file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Changes to image names, tags and digests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// kustomize components to add, relative to path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<String>,
    /// Leaves out components that the source lacks.
    #[serde(default, skip_serializing_if = "is_false")]
    pub ignore_missing_components: bool,
    /// Annotations that say where each object came from and what changed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub build_metadata: Vec<BuildMetadata>,
    /// Variables to substitute after the build.
    pub post_build: Option<PostBuild>,
}

impl KustomizationSpec {
    pub fn timeout(&self) -> time::Duration {
        const MARGIN: time::Duration = time::Duration::from_secs(30);
        self.timeout.map_or(self.interval.0.saturating_sub(MARGIN), |timeout| timeout.0).max(MARGIN)
    }

    /// Whether deleting the Kustomization deletes its objects.
    pub fn deletes_its_objects(&self) -> bool {
        let by_policy = match self.deletion_policy.unwrap_or(DeletionPolicy::MirrorPrune) {
            DeletionPolicy::MirrorPrune => self.prune,
            DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => true,
            DeletionPolicy::Orphan => false,
        };
        by_policy && !self.suspend
    }
}

impl Spec for KustomizationSpec {
    const KIND: Kind =
        Kind { group: GROUP, version: "v1", kind: "Kustomization", plural: "kustomizations" };
    type Status = KustomizationStatus;

    fn is_suspended(&self) -> bool {
        self.suspend
    }

    fn interval(&self) -> time::Duration {
        self.interval.0
    }

    fn retry_interval(&self) -> time::Duration {
        self.retry_interval.unwrap_or(self.interval).0
    }
}
