//! What every kind of source has in common: the artifact that it publishes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const GROUP: &str = "source.toolkit.fluxcd.io";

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
