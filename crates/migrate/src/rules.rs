//! Finds what in a document needs migrating: objects, references, selectors and inline patches.

use serde_json::Value;

use crate::edit::{Action, Edit, Path, Place};
use crate::fields::{self, IDLE, JSON_PATCHES, MERGE_PATCHES, MOVED};
use crate::versions::{identify, is_retired, selected};
use crate::{Error, Reach};

/// Patches may hold patches, to this depth.
const MAX_PATCH_DEPTH: u8 = 8;

/// The edits of one step never overlap, and each step sees the result of the one before.
#[derive(Clone, Copy)]
pub enum Step {
    DropIdle,
    QuotePatches,
    JoinLists,
    /// Holds the number of inline patches around the document.
    Versions(u8),
}

impl Step {
    pub const FIELDS: [Self; 3] = [Self::DropIdle, Self::QuotePatches, Self::JoinLists];
    pub const ALL: [Self; 4] = Self::all(0);

    pub const fn all(depth: u8) -> [Self; 4] {
        [Self::DropIdle, Self::QuotePatches, Self::JoinLists, Self::Versions(depth)]
    }

    pub fn edits(self, document: &Value, reach: Reach) -> Result<Vec<Edit>, Error> {
        let mut edits = Vec::new();
        let mut pending = vec![Place { path: Path::default(), value: document }];
        while let Some(place) = pending.pop() {
            if place.value["kind"] == "CustomResourceDefinition" {
                continue;
            }
            edits.extend(self.edits_at(&place)?);
            if reach == Reach::Nested {
                let keys = place.value.as_object().into_iter().flat_map(|map| map.keys());
                let entered = keys.filter(|key| self.enters(key)).map(|key| place.get(key));
                pending.extend(entered.chain(place.items()).rev());
            }
        }
        Ok(edits)
    }

    /// What old patches hold is migrated once they are text.
    fn enters(self, key: &str) -> bool {
        key != "status" && (matches!(self, Self::Versions(_)) || !MOVED.contains(&key))
    }

    fn edits_at(self, place: &Place) -> Result<Vec<Edit>, Error> {
        match (self, identify(place.value).map(|(kind, ..)| kind.name)) {
            (Self::Versions(depth), _) => versions(place, depth),
            (_, None) => Ok(Vec::new()),
            (Self::DropIdle, Some(kind)) => Ok(fields::drop_idle(kind, &place.get("spec"))),
            (Self::QuotePatches, Some(kind)) => fields::quote_patches(kind, &place.get("spec")),
            (Self::JoinLists, Some(kind)) => Ok(fields::join_lists(kind, &place.get("spec"))),
        }
    }
}

fn versions(place: &Place, depth: u8) -> Result<Vec<Edit>, Error> {
    if let Some((kind, group, version)) = identify(place.value) {
        if !is_retired(version) {
            return Ok(Vec::new());
        }
        let served = place.get("apiVersion").edit(Action::Set(format!("{group}/{}", kind.served)));
        return Ok([served].into_iter().chain(fields::conform(kind.name, place)?).collect());
    }
    let edit = match (place.path.last_key(), place.value) {
        ("target" | "source" | "select" | "reject", Value::Object(_)) => selector(place),
        ("patch" | MERGE_PATCHES, Value::String(patch)) => inline_patch(place, patch, depth)?,
        ("patches" | JSON_PATCHES, Value::Object(_)) => check_operations(place).map(|()| None)?,
        _ => None,
    };
    Ok(edit.into_iter().collect())
}

fn selector(selector: &Place) -> Option<Edit> {
    let kinds = selected(selector.text("group"), selector.text("kind"));
    let served = kinds.first().filter(|_| is_retired(selector.text("version")))?.served;
    if kinds.iter().all(|kind| kind.served == served) {
        Some(selector.get("version").edit(Action::Set(served.to_owned())))
    } else {
        selector.remove(&["version"])
    }
}

fn inline_patch(place: &Place, patch: &str, depth: u8) -> Result<Option<Edit>, Error> {
    if !patch.contains(crate::versions::DOMAIN) {
        return Ok(None);
    }
    if depth == MAX_PATCH_DEPTH {
        return Err(place.refuse("patches are nested more than 8 deep"));
    }
    let replaces_old_patches = |document: &Value| {
        let spec = &document["spec"];
        identify(document).is_some() && spec.get(MERGE_PATCHES).or(spec.get(JSON_PATCHES)).is_some()
    };
    if weir_yaml::parse_documents(patch).unwrap_or_default().iter().any(replaces_old_patches) {
        return Err(place.refuse(
            "it sets patchesStrategicMerge or patchesJson6902, and as `patches` it would replace \
             those of the object that it patches",
        ));
    }
    match crate::text::at_depth(patch, depth + 1) {
        Ok(new) => Ok((new.text != patch).then(|| place.edit(Action::Set(new.text)))),
        Err(error) => Err(Error::InPatch { field: place.path.to_string(), error: Box::new(error) }),
    }
}

/// Refuses a JSON patch that would miss a Flux object's dropped field, or bring one back.
fn check_operations(patch: &Place) -> Result<(), Error> {
    let target = patch.get("target");
    if selected(target.text("group"), target.text("kind")).is_empty() {
        return Ok(());
    }
    let documents = weir_yaml::parse_documents(patch.text("patch")).unwrap_or_default();
    let touches_dropped = |operation: &Value| {
        let pointers = ["path", "from"].into_iter().filter_map(|key| operation[key].as_str());
        pointers.filter(|pointer| !pointer.starts_with("/spec/values/")).any(|pointer| {
            pointer.split('/').any(|key| MOVED.contains(&key))
                || pointer.strip_prefix("/spec/").is_some_and(|key| IDLE.contains(&key))
                || pointer != "/spec/values" && holds_moved(&operation["value"])
        })
    };
    if documents.iter().filter_map(Value::as_array).flatten().any(touches_dropped) {
        return Err(patch.get("patch").refuse("it changes a field that the served version lacks"));
    }
    Ok(())
}

fn holds_moved(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_moved),
        Value::Object(map) => {
            map.iter().any(|(key, value)| MOVED.contains(&key.as_str()) || holds_moved(value))
        }
        _ => false,
    }
}
