//! HelmRepository and HelmChart.

use std::time;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::oci::{OciVerification, OidcIdentity, Signer};
use crate::source::{AccessFrom, Artifact, Provider, kind, source_status};
use crate::{Common, Duration, Kind, LocalReference, Object, Spec, is_false};

pub type HelmRepository = Object<HelmRepositorySpec>;
pub type HelmChart = Object<HelmChartSpec>;

const MINUTE: time::Duration = time::Duration::from_secs(60);

/// Where charts are found, and how to get in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmRepositorySpec {
    /// The folder that holds index.yaml, or for the type oci the path above the charts.
    #[schemars(pattern(r"^(http|https|oci)://.*$"))]
    pub url: String,
    /// default has an index; oci is a registry, and has neither an artifact nor a status.
    #[serde(rename = "type")]
    pub repository_type: Option<RepositoryType>,
    /// How often to look for a new index. The default is 1m.
    pub interval: Option<Duration>,
    /// A Secret with username and password, or for a registry a pull secret.
    pub secret_ref: Option<LocalReference>,
    /// Sends the credentials to other hosts too, where the index places charts there.
    #[serde(default, skip_serializing_if = "is_false")]
    pub pass_credentials: bool,
    /// A Secret with ca.crt, or tls.crt and tls.key, or all three.
    pub cert_secret_ref: Option<LocalReference>,
    /// Who issues a registry's credentials. The default, generic, takes them from secretRef.
    #[serde(default)]
    #[schemars(extend("x-default" = "generic"))]
    pub provider: Provider,
    /// Allows plain HTTP to a registry.
    #[serde(default, skip_serializing_if = "is_false")]
    pub insecure: bool,
    /// How long the download of the index or of a chart may take. The default is 60s.
    #[schemars(extend("pattern" = r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
    pub timeout: Option<Duration>,
    /// Stops fetching the index. The last one stays.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    pub access_from: Option<AccessFrom>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RepositoryType {
    Default,
    Oci,
}

impl HelmRepositorySpec {
    pub fn is_oci(&self) -> bool {
        self.repository_type == Some(RepositoryType::Oci)
    }

    pub fn timeout(&self) -> time::Duration {
        self.timeout.map_or(MINUTE, |timeout| timeout.0)
    }
}

impl Spec for HelmRepositorySpec {
    const KIND: Kind = kind("HelmRepository", "helmrepositories");
    type Status = HelmRepositoryStatus;

    fn is_suspended(&self) -> bool {
        self.suspend
    }

    fn is_static(&self) -> bool {
        self.is_oci()
    }

    fn interval(&self) -> time::Duration {
        self.interval.map(|given| given.0).filter(|given| !given.is_zero()).unwrap_or(MINUTE)
    }
}

/// The index that was last fetched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HelmRepositoryStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The last good index.
    pub artifact: Option<Artifact>,
    /// An address that always gives the newest index.
    pub url: Option<String>,
}

source_status!(HelmRepositoryStatus, latest: url);

/// Which chart to take from a source, and how to package it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.verify) || self.sourceRef.kind == 'HelmRepository'", "message": "verify needs a HelmRepository as the source"},
]))]
pub struct HelmChartSpec {
    /// The chart's name in a HelmRepository, or its path in a GitRepository or Bucket.
    pub chart: String,
    /// A version or a range, for a HelmRepository. The highest version in it is taken.
    #[schemars(extend("x-default" = "*"))]
    pub version: Option<String>,
    /// The source, in the same namespace.
    pub source_ref: ChartSourceReference,
    /// How often to look for a new version in a registry. Other sources tell of theirs at once.
    pub interval: Duration,
    /// What makes a new artifact: a new version in Chart.yaml, or any new revision of the source.
    #[serde(default)]
    #[schemars(extend("x-default" = "ChartVersion"))]
    pub reconcile_strategy: ReconcileStrategy,
    /// Files that are merged in order, and replace the chart's values.yaml.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<String>,
    /// Passes over those of valuesFiles that do not exist.
    #[serde(default, skip_serializing_if = "is_false")]
    pub ignore_missing_values_files: bool,
    /// Whose signature a chart from a registry must have.
    pub verify: Option<ChartVerification>,
    /// Stops building. The last artifact stays.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    pub access_from: Option<AccessFrom>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSourceReference {
    /// The source's API version.
    pub api_version: Option<String>,
    /// The source's kind.
    pub kind: ChartSourceKind,
    /// The source's name.
    pub name: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChartSourceKind {
    #[default]
    HelmRepository,
    GitRepository,
    Bucket,
}

impl ChartSourceKind {
    pub fn kind(self) -> Kind {
        match self {
            Self::HelmRepository => HelmRepositorySpec::KIND,
            Self::GitRepository => crate::git::GitRepositorySpec::KIND,
            Self::Bucket => crate::bucket::BucketSpec::KIND,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReconcileStrategy {
    #[default]
    ChartVersion,
    Revision,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartVerification {
    /// The tool that signed.
    #[schemars(extend("x-default" = "cosign"))]
    pub provider: Signer,
    /// A Secret with public keys, or for notation a trust policy and certificates.
    /// Without it, cosign signatures are verified keyless.
    pub secret_ref: Option<LocalReference>,
    /// For keyless signatures: the signer must match one of these.
    #[serde(rename = "matchOIDCIdentity", default, skip_serializing_if = "Vec::is_empty")]
    pub match_oidc_identity: Vec<OidcIdentity>,
}

impl From<ChartVerification> for OciVerification {
    fn from(wanted: ChartVerification) -> Self {
        let ChartVerification { provider, secret_ref, match_oidc_identity } = wanted;
        Self { provider, secret_ref, match_oidc_identity, trusted_root_secret_ref: None }
    }
}

impl Spec for HelmChartSpec {
    const KIND: Kind = kind("HelmChart", "helmcharts");
    type Status = HelmChartStatus;

    fn is_suspended(&self) -> bool {
        self.suspend
    }

    fn interval(&self) -> time::Duration {
        self.interval.0
    }
}

/// The chart that was last built.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmChartStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The last good chart. Its revision is the chart's version.
    pub artifact: Option<Artifact>,
    /// An address that always gives the newest artifact.
    pub url: Option<String>,
    /// The name in its Chart.yaml.
    pub observed_chart_name: Option<String>,
    /// The newest revision of the source that was looked at.
    pub observed_source_artifact_revision: Option<String>,
    /// With ignoreMissingValuesFiles, those of valuesFiles that exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed_values_files: Vec<String>,
}

source_status!(HelmChartStatus, latest: url);
