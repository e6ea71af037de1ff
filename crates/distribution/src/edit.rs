//! Reading and editing objects as JSON. No shape of input makes these fail.

use serde_json::{Map, Value};

pub(crate) const POD: &str = "spec/template/spec";
/// The container that runs a controller.
pub(crate) const MAIN_CONTAINER: &str = "manager";

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn is(object: &Value, kind: &str, named: &str) -> bool {
    object["kind"] == kind && name(object) == named
}

/// The value at a path of keys with slashes between them, made if it is missing.
pub(crate) fn at<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('/').fold(value, |value, key| map(value).entry(key).or_insert(Value::Null))
}

/// Anything but a map becomes an empty one.
pub(crate) fn map(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it has just been made a map")
}

/// Anything but a list becomes an empty one.
pub(crate) fn list(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = Value::Array(Vec::new());
    }
    value.as_array_mut().expect("it has just been made a list")
}

/// Sets a key, which may hold slashes, of the map at a path.
pub(crate) fn set(value: &mut Value, path: &str, key: &str, new: impl Into<Value>) {
    map(at(value, path)).insert(key.to_owned(), new.into());
}

pub(crate) fn remove(value: &mut Value, path: &str, key: &str) {
    if let Some(Value::Object(fields)) = value.pointer_mut(&format!("/{path}")) {
        fields.remove(key);
    }
}

fn containers(deployment: &Value) -> &[Value] {
    items(&deployment["spec"]["template"]["spec"]["containers"])
}

/// The container of a Deployment that runs its controller.
pub fn main_container(deployment: &Value) -> Option<&Value> {
    containers(deployment).iter().find(|container| container["name"] == MAIN_CONTAINER)
}

/// A Deployment without the container gets it.
pub(crate) fn main_container_mut(deployment: &mut Value) -> &mut Value {
    let found = containers(deployment).iter().position(|it| it["name"] == MAIN_CONTAINER);
    let containers = list(at(at(deployment, POD), "containers"));
    let index = found.unwrap_or_else(|| {
        containers.push(serde_json::json!({"name": MAIN_CONTAINER}));
        containers.len() - 1
    });
    &mut containers[index]
}

pub(crate) fn args(deployment: &Value) -> Vec<String> {
    let args = main_container(deployment).map_or(&[][..], |container| items(&container["args"]));
    args.iter().map(|arg| arg.as_str().map_or_else(|| arg.to_string(), Into::into)).collect()
}
