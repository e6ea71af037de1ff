//! A FluxInstance's status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kustomization::{InventoryEntry, Snapshot, StoredInventory};
use crate::{Common, Status};

/// What was last installed, and how it went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FluxInstanceStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The newest value of the reconcile.fluxcd.io/forceAt annotation that was acted on.
    pub last_handled_force_at: Option<String>,
    /// The version, and the digest of the objects, that last became healthy.
    pub last_applied_revision: Option<String>,
    /// The version, and the digest of the objects, that were last tried.
    pub last_attempted_revision: Option<String>,
    /// The digest of the distribution artifact that was last pulled.
    pub last_artifact_revision: Option<String>,
    /// The images that run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<ComponentImage>,
    /// The objects of the installation.
    pub inventory: Option<StoredInventory>,
    /// The latest distinct builds and their outcomes, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Snapshot>,
    /// The SPIFFE settings that were last applied.
    pub spiffe: Option<AppliedSpiffe>,
}

impl FluxInstanceStatus {
    pub fn inventory_entries(&self) -> &[InventoryEntry] {
        self.inventory.as_ref().map_or(&[], |inventory| &inventory.entries)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentImage {
    /// The component.
    pub name: String,
    /// The image, without its tag.
    pub repository: String,
    /// The image's tag.
    pub tag: String,
    /// The digest that the image is pinned to.
    pub digest: Option<String>,
}

impl ComponentImage {
    /// Reads `repository:tag@digest`, of which the last two may be missing.
    pub fn parse(name: &str, reference: &str) -> Self {
        let (tagged, digest) = match reference.split_once('@') {
            Some((tagged, digest)) => (tagged, Some(digest.to_owned())),
            None => (reference, None),
        };
        let (repository, tag) =
            tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, ""));
        Self { name: name.into(), repository: repository.into(), tag: tag.into(), digest }
    }

    /// As a Pod names it.
    pub fn reference(&self) -> String {
        let tag = if self.tag.is_empty() { String::new() } else { format!(":{}", self.tag) };
        let digest = self.digest.as_ref().map(|digest| format!("@{digest}")).unwrap_or_default();
        format!("{}{tag}{digest}", self.repository)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AppliedSpiffe {
    /// Mutual TLS between the controllers.
    pub mtls: Option<AppliedMtls>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppliedMtls {
    /// Whether it is on.
    pub enabled: bool,
    /// The id of each controller, with {component} in place of its name.
    #[serde(rename = "componentIDTemplate")]
    pub component_id_template: Option<String>,
    /// Others that artifacts may be downloaded from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_artifact_servers: Vec<String>,
}

impl Status for FluxInstanceStatus {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }
}
