//! Field managers: taking over what kubectl set, and naming who edited an object.

use serde_json::{Value, json};

use crate::diff::child;
use crate::{items, text};

/// What earlier tools left on objects.
const LEFTOVERS: [(&str, &str); 4] = [
    ("annotations", "kubectl.kubernetes.io/last-applied-configuration"),
    ("annotations", "kustomize.toolkit.fluxcd.io/checksum"),
    ("annotations", "fluxcd.io/sync-checksum"),
    ("labels", "fluxcd.io/sync-gc-mark"),
];

/// What makes an object a Kustomization's or a Helm release's.
const DEEDS: [(&str, &str); 4] = [
    ("labels", "kustomize.toolkit.fluxcd.io/name"),
    ("labels", "kustomize.toolkit.fluxcd.io/namespace"),
    ("annotations", "meta.helm.sh/release-name"),
    ("annotations", "meta.helm.sh/release-namespace"),
];

/// The name that Weir applies under, and the other managers whose fields it takes over.
#[derive(Debug, Clone)]
pub struct FieldManager {
    pub name: String,
    /// Prefixes of the names of further managers.
    pub overrides: Vec<String>,
    pub predecessor: Predecessor,
}

/// The program that people used for these objects before, whose fields are taken over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Predecessor {
    Kubectl,
    Helm,
    /// Whatever installs Flux or Weir: kubectl, Helm, their command lines, or a Kustomization.
    Installers,
}

pub(crate) fn entries(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

impl FieldManager {
    pub(crate) fn is_own(&self, entry: &Value) -> bool {
        entry["manager"] == *self.name
            && entry["operation"] == "Apply"
            && entry["subresource"].is_null()
    }

    fn overrides(&self, entry: &Value) -> bool {
        self.overrides.iter().any(|prefix| text(&entry["manager"]).starts_with(prefix))
    }

    /// Whether one of `overrides` has fields in the object.
    pub fn is_overriding(&self, live: &Value) -> bool {
        entries(live).iter().any(|entry| self.overrides(entry) && self.absorbs(entry))
    }

    fn absorbs(&self, entry: &Value) -> bool {
        let manager = text(&entry["manager"]);
        let by_hand = match self.predecessor {
            Predecessor::Kubectl => manager.starts_with("kubectl"),
            Predecessor::Helm => manager == "helm",
            // What these set by an update, such as a suspension or a finalizer, is not installed.
            Predecessor::Installers
                if entry["operation"] == "Apply"
                    && ["kustomize-controller", "flux", "weir"].contains(&manager) =>
            {
                true
            }
            Predecessor::Installers => manager == "helm" || manager.starts_with("kubectl"),
        };
        let always = by_hand || self.overrides(entry);
        let if_update =
            manager.starts_with("before-first-apply") || manager.starts_with(&self.name);
        entry["subresource"].is_null()
            && !self.is_own(entry)
            && (always || if_update && entry["operation"] == "Update")
    }

    /// The JSON patch that makes hand-set fields ours, so that the next apply removes those that
    /// the source lacks. Nothing if there are none.
    pub fn takeover_patch(&self, live: &Value) -> Option<Value> {
        let leftovers = LEFTOVERS.iter().filter(|_| self.predecessor != Predecessor::Helm);
        let leftovers =
            leftovers.chain(DEEDS.iter().filter(|_| self.predecessor == Predecessor::Installers));
        let present = leftovers.filter(|(map, key)| live["metadata"][map].get(key).is_some());
        let mut patch: Vec<Value> = present
            .map(|(map, key)| json!({"op": "remove", "path": child(&child("/metadata", map), key)}))
            .collect();
        let (absorbed, mut kept): (Vec<Value>, Vec<Value>) =
            entries(live).iter().cloned().partition(|e| self.absorbs(e));
        if let Some(first) = absorbed.first() {
            let own = kept.iter().position(|entry| self.is_own(entry));
            let mut own = own.map_or_else(|| first.clone(), |index| kept.remove(index));
            own["manager"] = self.name.as_str().into();
            own["operation"] = "Apply".into();
            absorbed.iter().for_each(|entry| unite(&mut own["fieldsV1"], &entry["fieldsV1"]));
            kept.push(own);
            patch.push(json!({"op": "replace", "path": "/metadata/managedFields", "value": kept}));
        }
        if patch.is_empty() {
            return None;
        }
        // The list was worked out from this state; against any other the server answers 409.
        patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}));
        Some(patch.into())
    }

    /// The managers that an apply would take fields from: the authors of a drift.
    pub fn rivals(&self, live: &Value, applied: &Value) -> Vec<String> {
        let survives = |entry: &Value| {
            entries(applied).iter().any(|after| {
                after["manager"] == entry["manager"] && after["fieldsV1"] == entry["fieldsV1"]
            })
        };
        let losers = entries(live).iter().filter(|e| {
            e["manager"] != *self.name
                && e["subresource"] != "status"
                && (self.absorbs(e) || !survives(e))
        });
        let mut names: Vec<String> =
            losers.map(|entry| text(&entry["manager"]).to_owned()).collect();
        names.sort();
        names.dedup();
        names
    }
}

/// Adds one field set to another. An empty map is a member; one with children says so with `.`.
fn unite(into: &mut Value, other: &Value) {
    let (Some(into), Some(other)) = (into.as_object_mut(), other.as_object()) else { return };
    if into.is_empty() != other.is_empty() {
        into.insert(".".into(), json!({}));
    }
    for (name, fields) in other {
        match into.get_mut(name) {
            Some(existing) => unite(existing, fields),
            None => drop(into.insert(name.clone(), fields.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_fields_become_ours_and_other_managers_keep_theirs() {
        let entry = |manager, operation, field: &str| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {field: {}}}});
        let mut scaled = entry("kubectl", "Update", "f:replicas");
        scaled["subresource"] = "scale".into();
        let others = [entry("injector", "Update", "f:c"), scaled];
        let all =
            [&[entry("weir", "Apply", "f:a"), entry("kubectl-edit", "Update", "f:b")], &others[..]]
                .concat();
        let manager = FieldManager {
            name: "weir".into(),
            overrides: vec![],
            predecessor: Predecessor::Kubectl,
        };
        let patch = manager.takeover_patch(&json!({"metadata": {"managedFields": all}})).unwrap();
        let after = items(&patch[0]["value"]);
        assert_eq!(after[..2], others);
        assert_eq!(after[2]["fieldsV1"], json!({"f:spec": {"f:a": {}, "f:b": {}}}));
        assert_eq!(manager.takeover_patch(&json!({"metadata": {"managedFields": after}})), None);
    }
}
