//! Turning a rendered object into what is sent.
//!
//! Flux passes built-in kinds through their Go types, which drops empty optional values and unknown
//! fields. Sending those would claim fields that others fill in, such as a webhook's `caBundle`, or
//! be refused, so they go here too.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use weir_api::ObjectId;

pub(crate) const BUILT_IN_GROUPS: [&str; 14] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "policy",
    "admissionregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];
/// Fields whose keys are the user's, and whose empty values count.
const FREE_MAPS: [&str; 10] = [
    "labels",
    "annotations",
    "data",
    "stringData",
    "binaryData",
    "matchLabels",
    "nodeSelector",
    "options",
    "parameters",
    "volumeAttributes",
];
/// Optional strings for which empty differs from absent.
const EMPTY_COUNTS: [&str; 14] = [
    "apiGroup",
    "appProtocol",
    "hostnameOverride",
    "ingressClassName",
    "loadBalancerClass",
    "localhostProfile",
    "runAsUserName",
    "runtimeClassName",
    "storageClassName",
    "timeZone",
    "unhealthyPodEvictionPolicy",
    "volumeAttributesClassName",
    "maxUnavailable",
    "minAvailable",
];

fn is_built_in(id: &ObjectId) -> bool {
    let binding = id.group == "rbac.authorization.k8s.io" && id.kind.ends_with("Binding");
    binding || BUILT_IN_GROUPS.contains(&id.group.as_str())
}

pub fn normalize(object: &mut Value) {
    let id = ObjectId::of(object);
    if id.is("", "Secret") {
        fold_string_data(object);
    }
    if is_built_in(&id) {
        // A Service's selector is a plain map; elsewhere a selector has fields.
        let selector = id.group.is_empty().then(|| take(object, "/spec", "selector")).flatten();
        drop_empty(object);
        if let Some(selector) = selector.and_then(free_map) {
            object["spec"]["selector"] = selector;
        }
    }
    if id.is_crd() {
        drop_placeholder_certificate(object);
    } else {
        take(object, "", "status");
    }
    take(object, "/metadata", "creationTimestamp");
}

fn take(object: &mut Value, parent: &str, field: &str) -> Option<Value> {
    object.pointer_mut(parent)?.as_object_mut()?.remove(field)
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => fields.retain(|name, field| {
            if FREE_MAPS.contains(&name.as_str()) && field.is_object() {
                return free_map(field.take()).map(|kept| *field = kept).is_some();
            }
            drop_empty(field);
            match field {
                Value::Null => false,
                Value::String(text) => !text.is_empty() || EMPTY_COUNTS.contains(&name.as_str()),
                Value::Array(items) => !items.is_empty(),
                _ => true,
            }
        }),
        _ => {}
    }
}

/// A map of strings as Go reads it: null is the empty string, and an empty map is none.
fn free_map(mut map: Value) -> Option<Value> {
    if let Value::Object(entries) = &mut map {
        entries.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
    (!map.is_null() && !map.as_object().is_some_and(Map::is_empty)).then_some(map)
}

/// The server never stores `stringData`, so a key removed from it would otherwise stay for ever.
fn fold_string_data(secret: &mut Value) {
    let Some(strings) = secret["stringData"].as_object() else { return };
    let encode = |(key, value): (&String, &Value)| {
        let text = if value.is_null() { Some("") } else { value.as_str() };
        Some((key.clone(), BASE64_STANDARD.encode(text?).into()))
    };
    // Anything malformed is left for the server to refuse.
    let Some(encoded) = strings.iter().map(encode).collect::<Option<Map<_, _>>>() else { return };
    match &mut secret["data"] {
        Value::Object(data) => data.extend(encoded),
        data @ Value::Null => *data = encoded.into(),
        _ => return,
    }
    take(secret, "", "stringData");
}

/// Generators leave `caBundle: Cg==` for a controller to fill in, and the server refuses it.
fn drop_placeholder_certificate(crd: &mut Value) {
    const CLIENT: &str = "/spec/conversion/webhook/clientConfig";
    let Some(bundle) = crd.pointer(CLIENT).and_then(|client| client["caBundle"].as_str()) else {
        return;
    };
    let pem =
        BASE64_STANDARD.decode(bundle.split_whitespace().collect::<String>()).unwrap_or_default();
    if !String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----") {
        take(crd, CLIENT, "caBundle");
    }
}

/// Removes from a built-in kind the fields that the server's refusal calls undeclared, and returns
/// their paths. Asking the server keeps this right for every Kubernetes version.
pub fn drop_undeclared(object: &mut Value, refusal: &str) -> Vec<String> {
    if !is_built_in(&ObjectId::of(object)) {
        return Vec::new();
    }
    let paths =
        refusal.lines().filter_map(|line| line.strip_suffix(": field not declared in schema"));
    let paths = paths.map(|path| path.split_once("): ").map_or(path, |(_, path)| path).trim());
    paths.filter(|path| remove_path(object, path)).map(str::to_owned).collect()
}

/// Follows a path such as `.spec.containers[name="web"].colour`, whose field names may hold dots.
fn remove_path(value: &mut Value, path: &str) -> bool {
    match value {
        Value::Object(fields) => path.strip_prefix('.').is_some_and(|path| {
            fields.remove(path).is_some()
                || fields.iter_mut().any(|(name, field)| {
                    path.strip_prefix(name).is_some_and(|rest| remove_path(field, rest))
                })
        }),
        Value::Array(items) => {
            let Some((which, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']'))
            else {
                return false;
            };
            let chosen = |index: usize, item: &Value| match which.parse::<usize>() {
                Ok(wanted) => wanted == index,
                // A key that the manifest leaves to its default, such as a port's protocol, matches.
                Err(_) => {
                    which.split(',').filter_map(|key| key.split_once('=')).all(|(key, value)| {
                        item[key].is_null()
                            || serde_json::from_str::<Value>(value)
                                .is_ok_and(|value| item[key] == value)
                    })
                }
            };
            items
                .iter_mut()
                .enumerate()
                .any(|(index, item)| chosen(index, item) && remove_path(item, rest))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(mut object: Value) -> Value {
        normalize(&mut object);
        object
    }

    #[test]
    fn empty_values_go_unless_they_mean_something() {
        let claim = |spec| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"labels": {"a": ""}}, "spec": spec});
        assert_eq!(
            normalized(claim(
                json!({"storageClassName": "", "volumeName": "", "accessModes": [], "resources": {}, "x": null})
            )),
            claim(json!({"storageClassName": "", "resources": {}}))
        );
        let custom =
            json!({"apiVersion": "a.io/v1", "kind": "A", "spec": {"name": "", "list": []}});
        assert_eq!(normalized(custom.clone()), custom);
    }

    #[test]
    fn string_data_folds_into_data() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA==", "b": ""}, "stringData": {"a": "y"}});
        assert_eq!(
            normalized(secret),
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eQ==", "b": ""}})
        );
    }

    #[test]
    fn undeclared_fields_are_found_by_the_servers_paths() {
        let pod = |extra: Value| json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "x.y": 1}, extra]}});
        let mut object = pod(json!({"name": "b", "x.y": 1}));
        let refusal = r#"failed to create typed patch object (n/p; /v1, Kind=Pod): .spec.containers[name="b"].x.y: field not declared in schema"#;
        assert_eq!(drop_undeclared(&mut object, refusal), [r#".spec.containers[name="b"].x.y"#]);
        assert_eq!(object, pod(json!({"name": "b"})));
    }
}
