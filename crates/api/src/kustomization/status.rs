//! A Kustomization's status.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Common, Status};

/// What was last applied, and how it went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizationStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The newest revision that was applied and became healthy.
    pub last_applied_revision: Option<String>,
    /// The commit behind that revision, where the artifact names one.
    pub last_applied_origin_revision: Option<String>,
    /// The newest revision that was tried.
    pub last_attempted_revision: Option<String>,
    /// The objects that this Kustomization answers for.
    pub inventory: Option<StoredInventory>,
    /// The latest distinct builds and their outcomes, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Snapshot>,
}

impl KustomizationStatus {
    pub fn inventory_entries(&self) -> &[InventoryEntry] {
        self.inventory.as_ref().map_or(&[], |inventory| &inventory.entries)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredInventory {
    /// One entry for each object.
    pub entries: Vec<InventoryEntry>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InventoryEntry {
    /// The object, as namespace_name_group_Kind.
    pub id: String,
    /// The API version that it was applied with, without the group.
    pub v: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The digest of the built YAML.
    pub digest: String,
    /// When this build first had this outcome.
    #[schemars(extend("format" = "date-time"))]
    pub first_reconciled: String,
    /// When it last did.
    #[schemars(extend("format" = "date-time"))]
    pub last_reconciled: String,
    /// How long that took.
    pub last_reconciled_duration: String,
    /// The outcome, as the reason of the Ready condition.
    pub last_reconciled_status: String,
    /// How many passes had it. Passes with nothing to do are not counted.
    pub total_reconciliations: i64,
    /// The revision, and the origin revision if there is one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

impl Snapshot {
    const KEPT: usize = 5;

    /// One pass that has just ended.
    pub fn new(
        digest: &str,
        outcome: &str,
        metadata: BTreeMap<String, String>,
        took: std::time::Duration,
    ) -> Self {
        Self {
            digest: digest.to_owned(),
            first_reconciled: crate::now(),
            last_reconciled: crate::now(),
            last_reconciled_duration: crate::Duration(took).to_string(),
            last_reconciled_status: outcome.to_owned(),
            total_reconciliations: 1,
            metadata,
        }
    }

    /// Counts it, and returns true, unless it only repeats the last one and changed nothing.
    /// Counting every pass would write the status of every object at every interval.
    pub fn record(mut self, history: &mut Vec<Self>, changed: bool) -> bool {
        let earlier = history.iter().position(|earlier| {
            earlier.digest == self.digest
                && earlier.last_reconciled_status == self.last_reconciled_status
        });
        if earlier == Some(0) && history[0].metadata == self.metadata && !changed {
            return false;
        }
        if let Some(earlier) = earlier.map(|index| history.remove(index)) {
            self.total_reconciliations += earlier.total_reconciliations;
            self.first_reconciled = earlier.first_reconciled;
        }
        history.insert(0, self);
        history.truncate(Self::KEPT);
        true
    }
}

impl Status for KustomizationStatus {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }
}
