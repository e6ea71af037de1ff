//! The objects that an owner answers for.

use std::collections::BTreeMap;

use weir_api::kustomization::{InventoryEntry, StoredInventory};
use weir_api::{BadId, ObjectId};

use crate::order;

/// Each object, with the API version that it was last applied with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inventory(BTreeMap<ObjectId, String>);

impl Inventory {
    pub fn read(entries: &[InventoryEntry]) -> Result<Self, BadId> {
        entries
            .iter()
            .map(|entry| Ok((entry.id.parse()?, entry.v.clone())))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn to_stored(&self) -> StoredInventory {
        let entries = self.in_apply_order().into_iter();
        let entries = entries.map(|(id, version)| InventoryEntry {
            id: id.to_inventory_id(),
            v: version.to_owned(),
        });
        StoredInventory { entries: entries.collect() }
    }

    pub fn insert(&mut self, id: &ObjectId, version: &str) {
        self.0.insert(id.clone(), version.to_owned());
    }

    pub fn remove(&mut self, id: &ObjectId) {
        self.0.remove(id);
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.0.contains_key(id)
    }

    pub fn retain(&mut self, keep: impl Fn(&ObjectId) -> bool) {
        self.0.retain(|id, _| keep(id));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is here and not in `other`, whatever the versions.
    pub fn without(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(id, _)| !other.contains(id))
                .map(|(id, v)| (id.clone(), v.clone()))
                .collect(),
        )
    }

    /// Adds everything in `other`, whose versions win.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub fn in_apply_order(&self) -> Vec<(&ObjectId, &str)> {
        let mut entries: Vec<_> =
            self.0.iter().map(|(id, version)| (id, version.as_str())).collect();
        entries.sort_by_key(|(id, _)| order::key(id));
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_api_version_is_the_same_object() {
        let read = |v: &str| {
            let id = "shop_web_autoscaling_HorizontalPodAutoscaler".into();
            Inventory::read(&[InventoryEntry { id, v: v.into() }]).unwrap()
        };
        assert!(read("v1").without(&read("v2")).is_empty());
        assert_eq!(read("v1").without(&Inventory::default()), read("v1"));
    }
}
