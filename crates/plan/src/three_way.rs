//! Client-side apply: the patch that takes a live object from its last manifest to a new one.
//!
//! Built-in kinds get a strategic merge patch, and others a JSON merge patch.

use serde_json::{Map, Value, json};
use weir_api::ObjectId;

use crate::items;

/// The lists that the API server merges: the field that holds the list's parent, or `*` for any,
/// the list's own field, and the key of its items.
const KEYED: [(&str, &str, &str); 19] = [
    ("metadata", "ownerReferences", "uid"),
    ("spec", "containers", "name"),
    ("spec", "initContainers", "name"),
    ("spec", "ephemeralContainers", "name"),
    ("spec", "volumes", "name"),
    ("spec", "imagePullSecrets", "name"),
    ("spec", "hostAliases", "ip"),
    ("spec", "topologySpreadConstraints", "topologyKey"),
    ("spec", "schedulingGates", "name"),
    ("spec", "resourceClaims", "name"),
    ("spec", "variables", "name"),
    ("containers", "ports", "containerPort"),
    ("initContainers", "ports", "containerPort"),
    ("*", "env", "name"),
    ("*", "volumeMounts", "mountPath"),
    ("*", "volumeDevices", "devicePath"),
    ("*", "matchConditions", "name"),
    ("", "webhooks", "name"),
    ("", "secrets", "name"),
];

/// Fields that hold one of several choices, so that setting one must clear the others.
const UNIONS: [&str; 3] = ["strategy", "volumes", "resourceClaims"];

#[derive(Debug, PartialEq)]
pub enum Patch {
    Strategic(Value),
    Merge(Value),
}

/// `last` is the manifest that the object was last written from, if there is one. A strategic
/// patch always undoes edits to the fields of `wanted`; a merge patch does with `undo_edits`.
pub fn patch(last: Option<&Value>, wanted: &Value, live: &Value, undo_edits: bool) -> Patch {
    let id = ObjectId::of(wanted);
    let strategic = is_compiled_in(&id.group);
    let base = last.filter(|_| !strategic && !undo_edits).unwrap_or(live);
    let differ = Differ { strategic, is_service: id.is("", "Service") };
    let body = differ.map("", last.unwrap_or(&Value::Null), wanted, base).into();
    if strategic { Patch::Strategic(body) } else { Patch::Merge(body) }
}

/// Whether the API server has Go types for this group's kinds.
fn is_compiled_in(group: &str) -> bool {
    crate::normalize::BUILT_IN_GROUPS.contains(&group) || group == "rbac.authorization.k8s.io"
}

struct Differ {
    strategic: bool,
    is_service: bool,
}

impl Differ {
    /// The patch for the map in `field`.
    fn map(&self, field: &str, last: &Value, wanted: &Value, live: &Value) -> Map<String, Value> {
        let mut patch = Map::new();
        for name in last.as_object().into_iter().flat_map(Map::keys) {
            if wanted.get(name).is_none() && live.get(name).is_some() {
                patch.insert(name.clone(), Value::Null);
            }
        }
        for (name, value) in wanted.as_object().into_iter().flatten() {
            let (last, live) = (&last[name], &live[name]);
            match (value, self.key_of(field, name)) {
                _ if value == live => {}
                (Value::Object(_), _) if live.is_object() => {
                    let inner = self.map(name, last, value, live);
                    patch.extend((!inner.is_empty()).then(|| (name.clone(), inner.into())));
                }
                (Value::Array(wanted), Some(key)) if live.is_array() => {
                    patch.extend(self.list(name, key, items(last), wanted, items(live)));
                }
                _ => drop(patch.insert(name.clone(), value.clone())),
            }
        }
        if self.strategic && field == "metadata" {
            patch.extend(dropped_finalizers(last, wanted));
        }
        if self.strategic && UNIONS.contains(&field) && !patch.is_empty() {
            let kept = wanted.as_object().into_iter().flat_map(Map::keys);
            patch.insert("$retainKeys".into(), kept.cloned().collect());
        }
        patch
    }

    fn key_of(&self, parent: &str, list: &str) -> Option<&'static str> {
        if self.is_service && (parent, list) == ("spec", "ports") {
            return Some("port");
        }
        let row = KEYED.iter().find(|row| row.1 == list && (row.0 == "*" || row.0 == parent));
        row.filter(|_| self.strategic).map(|row| row.2)
    }

    /// The entries of the parent's patch for a list that is merged by `key`.
    fn list(
        &self,
        field: &str,
        key: &str,
        last: &[Value],
        wanted: &[Value],
        live: &[Value],
    ) -> Vec<(String, Value)> {
        let find = |list: &'_ [Value], item: &Value| list.iter().position(|x| x[key] == item[key]);
        let repeats =
            |list: &[Value]| list.iter().enumerate().any(|(at, x)| find(list, x) != Some(at));
        // The server would merge twins, such as port 53 for TCP and for UDP, into one.
        if repeats(wanted) || repeats(live) {
            let whole = wanted.iter().cloned().chain([json!({"$patch": "replace"})]);
            let stands = last == wanted && wanted.iter().all(|x| live.iter().any(|y| fits(x, y)));
            return (!stands).then(|| (field.to_owned(), whole.collect())).into_iter().collect();
        }
        let mut changes = Vec::new();
        for item in wanted {
            let before = find(last, item).map_or(&Value::Null, |at| &last[at]);
            let Some(at) = find(live, item) else {
                changes.push(item.clone());
                continue;
            };
            let mut inner = self.map(field, before, item, &live[at]);
            if !inner.is_empty() {
                inner.insert(key.into(), item[key].clone());
                changes.push(inner.into());
            }
        }
        let dropped = last.iter().filter(|x| find(wanted, x).is_none() && find(live, x).is_some());
        changes.extend(dropped.map(|item| json!({key: item[key], "$patch": "delete"})));
        if changes.is_empty() && wanted.iter().map(|item| find(live, item)).is_sorted() {
            return Vec::new();
        }
        let order = wanted.iter().map(|item| json!({key: item[key]})).collect();
        let changes = (!changes.is_empty()).then(|| (field.to_owned(), changes.into()));
        changes.into_iter().chain([(format!("$setElementOrder/{field}"), order)]).collect()
    }
}

fn dropped_finalizers(last: &Value, wanted: &Value) -> Option<(String, Value)> {
    let kept = wanted["finalizers"].as_array()?;
    let dropped: Vec<Value> =
        items(&last["finalizers"]).iter().filter(|name| !kept.contains(name)).cloned().collect();
    (!dropped.is_empty()).then(|| ("$deleteFromPrimitiveList/finalizers".into(), dropped.into()))
}

/// Whether `live` has all that `wanted` has.
fn fits(wanted: &Value, live: &Value) -> bool {
    match wanted.as_object() {
        Some(fields) => fields.iter().all(|(name, value)| fits(value, &live[name])),
        None => wanted == live,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec_patch(api_version: &str, kind: &str, [last, wanted, live]: [Value; 3]) -> Value {
        let object = |spec| json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let (Patch::Strategic(body) | Patch::Merge(body)) =
            patch(Some(&object(last)), &object(wanted), &object(live), false);
        body["spec"].clone()
    }

    #[test]
    fn what_left_the_manifest_is_deleted_and_what_others_added_stays() {
        let pod = |env: Value| json!({"containers": [{"name": "web", "env": env}]});
        let specs = [
            pod(json!([{"name": "A", "value": "1"}, {"name": "B"}])),
            pod(json!([{"name": "A", "value": "2"}])),
            pod(json!([{"name": "A", "value": "1"}, {"name": "B"}, {"name": "INJECTED"}])),
        ];
        assert_eq!(
            spec_patch("v1", "Pod", specs)["containers"][0]["env"],
            json!([{"name": "A", "value": "2"}, {"name": "B", "$patch": "delete"}])
        );
    }

    #[test]
    fn ports_with_one_number_are_left_alone_or_replaced_whole() {
        let ports = |target| json!({"ports": [{"port": 53, "protocol": "TCP"}, {"port": 53, "targetPort": target}]});
        let mut live = ports(1);
        live["ports"][1]["protocol"] = "UDP".into();
        assert!(spec_patch("v1", "Service", [ports(1), ports(1), live.clone()]).is_null());
        let changed = spec_patch("v1", "Service", [ports(1), ports(2), live]);
        assert_eq!(changed["ports"][2], json!({"$patch": "replace"}));
    }

    fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
        match rng.u8(0..if depth == 0 { 2 } else { 5 }) {
            0 => rng.u8(0..3).into(),
            1 => json!([rng.bool()]),
            _ => (0..rng.u8(0..4))
                .map(|_| (rng.u8(0..3).to_string(), random(rng, depth - 1)))
                .collect(),
        }
    }

    /// RFC 7386.
    fn merge(target: &mut Value, patch: &Value) {
        let Some(fields) = patch.as_object() else { return *target = patch.clone() };
        let mut merged = target.as_object().cloned().unwrap_or_default();
        for (name, value) in fields {
            merge(merged.entry(name).or_insert(Value::Null), value);
        }
        merged.retain(|_, value| !value.is_null());
        *target = merged.into();
    }

    #[test]
    fn a_merge_patch_turns_an_unedited_object_into_the_new_manifest() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..5_000 {
            let [last, wanted] = [(); 2]
                .map(|()| json!({"apiVersion": "a.example/v1", "spec": random(&mut rng, 3)}));
            let Patch::Merge(body) = patch(Some(&last), &wanted, &last, rng.bool()) else {
                panic!("a custom kind got a strategic patch")
            };
            let mut live = last.clone();
            merge(&mut live, &body);
            assert_eq!(live, wanted, "from {last}");
        }
    }
}
