//! Giving each wanted object its true id and its stage.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use weir_api::{ObjectId, split_api_version};
use weir_cluster::{Error, Resource};
use weir_plan::Inventory;
use weir_plan::order::{self, Stage};

use crate::{Job, Problem, Sequence, Wanted};

pub(crate) struct Item<'a> {
    pub wanted: &'a Wanted,
    /// Without a namespace if the kind has none.
    pub id: ObjectId,
    pub stage: Stage,
    pub resource: Result<Arc<Resource>, Error>,
    /// Its kind is not served yet, and its CRD is in the same set.
    pub awaits_definition: bool,
}

impl Item<'_> {
    pub fn version(&self) -> &str {
        split_api_version(&self.wanted.api_version).1
    }

    pub fn problem(&self, cause: impl ToString) -> Problem {
        Problem {
            id: self.id.clone(),
            origin: self.wanted.origin.clone(),
            cause: cause.to_string(),
        }
    }
}

impl Job<'_> {
    /// The inventory that applying these would give, and a problem for each of no known kind.
    pub async fn identify(&self, wanted: &[Wanted]) -> (Inventory, Vec<Problem>) {
        let (mut inventory, mut unknown) = (Inventory::default(), Vec::new());
        for item in self.locate(wanted).await {
            inventory.insert(&item.id, item.version());
            let error = item.resource.as_ref().err().filter(|_| !item.awaits_definition);
            unknown.extend(error.map(|error| item.problem(error)));
        }
        (inventory, unknown)
    }

    /// The objects in the order of applying. Of two with one id the later counts, as it would
    /// if both were applied.
    pub(crate) async fn locate<'a>(&self, wanted: &'a [Wanted]) -> Vec<Item<'a>> {
        let definitions: Vec<_> =
            wanted.iter().filter_map(|object| object.defines.as_deref()).collect();
        let mut resources = HashMap::new();
        let mut items = Vec::with_capacity(wanted.len());
        for object in wanted.iter().rev() {
            let (id, key) = (&object.id, (&object.api_version, &object.id.kind));
            let resource = match resources.get(&key) {
                Some(known) => Result::clone(known),
                None => {
                    let found = self.client.resolve(key.0, key.1).await;
                    resources.entry(key).or_insert(found).clone()
                }
            };
            let definition =
                || definitions.iter().find(|defined| id.is(&defined.group, &defined.kind));
            let namespaced = resource
                .as_ref()
                .map_or_else(|_| definition().is_none_or(|d| d.namespaced), |r| r.namespaced);
            let id = ObjectId {
                namespace: if namespaced { id.namespace.clone() } else { String::new() },
                ..id.clone()
            };
            let awaits_definition = resource.is_err() && definition().is_some();
            let stage = match self.manner.sequence {
                Sequence::Sorted => Stage::of(&id, &self.engine.custom_stage),
                Sequence::Listed if id.is_crd() || id.is_namespace() => Stage::Definitions,
                Sequence::Listed => Stage::Rest,
            };
            items.push(Item { wanted: object, id, stage, resource, awaits_definition });
        }
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.id.clone()));
        items.reverse();
        match self.manner.sequence {
            Sequence::Sorted => items
                .sort_by(|a, b| (a.stage, order::key(&a.id)).cmp(&(b.stage, order::key(&b.id)))),
            Sequence::Listed => items.sort_by_key(|item| item.stage),
        }
        items
    }
}
