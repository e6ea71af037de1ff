//! What every kind of source has in common: the artifact that it publishes, and who may use it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kind, Status};

pub const GROUP: &str = "source.toolkit.fluxcd.io";

pub(crate) const fn kind(kind: &'static str, plural: &'static str) -> Kind {
    Kind { group: GROUP, version: "v1", kind, plural }
}

/// An archive of the source's files.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// Where the file lies, relative to the storage folder.
    pub path: String,
    /// Where the file can be downloaded inside the cluster.
    pub url: String,
    /// What was fetched, such as a branch and its commit.
    pub revision: String,
    /// The file's digest, as algorithm:hex.
    #[schemars(pattern(r"^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$"))]
    pub digest: String,
    /// When the artifact last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_update_time: String,
    /// The file's size in bytes.
    pub size: Option<i64>,
    /// What the origin says about the artifact.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

impl Artifact {
    /// The commit or digest in the revision, without the name that led to it.
    pub fn content_id(&self) -> &str {
        self.revision.rsplit('@').next().unwrap_or_default()
    }
}

/// The status of a kind that publishes an artifact.
pub trait SourceStatus: Status {
    fn artifact(&self) -> Option<&Artifact>;
    fn artifact_mut(&mut self) -> &mut Option<Artifact>;

    /// The address of the newest artifact, for the kinds that have one.
    fn latest_url_mut(&mut self) -> Option<&mut Option<String>> {
        None
    }
}

/// The other namespaces that may refer to this source. Without it, all may.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessFrom {
    /// A namespace must match one of these.
    pub namespace_selectors: Vec<NamespaceSelector>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    /// Labels that the namespace must all have. With none, every namespace matches.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
}

impl AccessFrom {
    pub fn admits(&self, namespace_labels: &BTreeMap<String, String>) -> bool {
        let has = |(key, value)| namespace_labels.get(key) == Some(value);
        self.namespace_selectors.iter().any(|selector| selector.match_labels.iter().all(has))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    Generic,
    Aws,
    Azure,
    Gcp,
}

/// Implements `Spec` for a source's spec, and `Status` and `SourceStatus` for its status.
macro_rules! source_kind {
    ($spec:ty, $status:ty, $kind:literal, $plural:literal $(, latest: $url:ident)?) => {
        impl crate::Spec for $spec {
            const KIND: crate::Kind = crate::source::kind($kind, $plural);
            type Status = $status;

            fn is_suspended(&self) -> bool {
                self.suspend
            }

            fn interval(&self) -> std::time::Duration {
                self.interval.0
            }
        }

        impl $spec {
            /// How long each call to the remote may take.
            pub fn timeout(&self) -> std::time::Duration {
                self.timeout.map_or(std::time::Duration::from_secs(60), |timeout| timeout.0)
            }
        }

        crate::source::source_status!($status $(, latest: $url)?);
    };
}

macro_rules! source_status {
    ($status:ty $(, latest: $url:ident)?) => {
        impl crate::Status for $status {
            fn common(&self) -> &crate::Common {
                &self.common
            }

            fn common_mut(&mut self) -> &mut crate::Common {
                &mut self.common
            }
        }

        impl crate::source::SourceStatus for $status {
            fn artifact(&self) -> Option<&crate::source::Artifact> {
                self.artifact.as_ref()
            }

            fn artifact_mut(&mut self) -> &mut Option<crate::source::Artifact> {
                &mut self.artifact
            }
            $(
            fn latest_url_mut(&mut self) -> Option<&mut Option<String>> {
                Some(&mut self.$url)
            }
            )?
        }
    };
}
pub(crate) use {source_kind, source_status};
