//! Facts about all Kustomizations together, kept up to date from their store.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_api::ObjectId;
use weir_api::kustomization::Kustomization;
use weir_reconcile::{Hub, Store};

use super::build::Builds;
use crate::base::Applier;

#[derive(Default)]
pub(super) struct Index {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whose inventories list an object, by a hash of its route and its id. A collision costs only a second look.
    holders: HashMap<u64, Vec<Arc<ObjectId>>>,
    seen: HashMap<ObjectId, Seen>,
    spec_changes: u64,
}

/// When this process first saw a Kustomization, and its present spec.
#[derive(Debug, Clone, Copy)]
pub(super) struct Seen {
    pub object: Instant,
    pub spec: Instant,
}

impl Index {
    /// Also tells the hub of every change to a Kustomization.
    pub fn follow(store: &Store<Kustomization>, hub: Arc<Hub>, builds: Arc<Builds>) -> Arc<Self> {
        let index = Arc::new(Self::default());
        let kept = index.clone();
        store.listen(move |id, old, new| {
            kept.update_seen(id, old, new);
            kept.update_holders(id, old, new).iter().for_each(|other| hub.nudge(other));
            if new.is_none() {
                builds.forget(id);
            }
            hub.changed(id);
        });
        index
    }

    /// The others that reach the same cluster the same way, and whose inventories list this object.
    pub fn other_holders(&self, object: &ObjectId, own: &Kustomization) -> Vec<ObjectId> {
        let key = self
            .hasher
            .hash_one((own.spec.route(&own.metadata.namespace), object.to_inventory_id().as_str()));
        let (state, own) = (self.state.lock(), &own.metadata);
        let others = state
            .holders
            .get(&key)
            .into_iter()
            .flatten()
            .filter(|holder| (&holder.namespace, &holder.name) != (&own.namespace, &own.name));
        others.map(|holder| ObjectId::clone(holder)).collect()
    }

    pub fn seen(&self, id: &ObjectId) -> Option<Seen> {
        self.state.lock().seen.get(id).copied()
    }

    /// Grows whenever a Kustomization is made or its spec changes.
    pub fn spec_changes(&self) -> u64 {
        self.state.lock().spec_changes
    }

    fn update_seen(&self, id: &ObjectId, old: Option<&Kustomization>, new: Option<&Kustomization>) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        match new {
            None => drop(state.seen.remove(id)),
            Some(new) if old.is_none_or(|old| old.spec != new.spec) => {
                state.seen.entry(id.clone()).or_insert(Seen { object: now, spec: now }).spec = now;
                state.spec_changes += 1;
            }
            Some(_) => {}
        }
    }

    /// Returns the others that list an object which this one has begun or ceased to list.
    fn update_holders(
        &self,
        id: &ObjectId,
        old: Option<&Kustomization>,
        new: Option<&Kustomization>,
    ) -> HashSet<Arc<ObjectId>> {
        let [before, after] = [old, new].map(|object| {
            object.map_or((None, &[][..]), |object| {
                (object.spec.route(&id.namespace), object.status.inventory_entries())
            })
        });
        let mut affected = HashSet::new();
        if before == after {
            return affected;
        }
        let [before, after]: [HashSet<u64>; 2] = [before, after].map(|(route, entries)| {
            entries.iter().map(|entry| self.hasher.hash_one((&route, entry.id.as_str()))).collect()
        });
        let (holders, this) = (&mut self.state.lock().holders, Arc::new(id.clone()));
        for key in before.symmetric_difference(&after) {
            let mut listed = holders.remove(key).unwrap_or_default();
            listed.retain(|holder| *holder != this);
            affected.extend(listed.iter().cloned());
            listed.extend(after.contains(key).then(|| this.clone()));
            if !listed.is_empty() {
                listed.shrink_to_fit();
                holders.insert(*key, listed);
            }
        }
        affected
    }
}
