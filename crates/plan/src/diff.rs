//! Whether applying would change an object, judged from the server's dry-run reply.

use serde_json::Value;

/// JSON pointers to where two states of an object differ, in labels, annotations or anything
/// outside `metadata` and `status`. Nothing at or beneath an `ignored` pointer counts.
pub fn changed_paths(live: &Value, applied: &Value, ignored: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    for name in field_names(live, applied).filter(|name| *name != "status") {
        if name != "metadata" {
            compare(&live[name], &applied[name], child("", name), ignored, &mut found);
            continue;
        }
        for map in ["labels", "annotations"] {
            compare(
                &live[name][map],
                &applied[name][map],
                child("/metadata", map),
                ignored,
                &mut found,
            );
        }
    }
    found
}

fn compare(a: &Value, b: &Value, path: String, ignored: &[String], found: &mut Vec<String>) {
    if a == b || ignored.contains(&path) {
        return;
    }
    let filled = |value: &Value| value.as_object().is_some_and(|fields| !fields.is_empty());
    match (a, b) {
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                compare(a, b, format!("{path}/{index}"), ignored, found);
            }
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null)
            if filled(a) || filled(b) =>
        {
            for name in field_names(a, b) {
                // A field that is present and null differs from one that is absent.
                if a[name].is_null() && b[name].is_null() && a.get(name) != b.get(name) {
                    compare(&Value::Null, &true.into(), child(&path, name), ignored, found);
                }
                compare(&a[name], &b[name], child(&path, name), ignored, found);
            }
        }
        _ => found.push(path),
    }
}

fn field_names<'a>(a: &'a Value, b: &'a Value) -> impl Iterator<Item = &'a str> {
    let names = |value: &'a Value| value.as_object().into_iter().flat_map(|fields| fields.keys());
    names(a).chain(names(b).filter(|name| a.get(name).is_none())).map(String::as_str)
}

pub(crate) fn child(pointer: &str, name: &str) -> String {
    format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn status_bookkeeping_and_ignored_fields_are_no_change() {
        let live = json!({"metadata": {"generation": 1}, "spec": {"replicas": 1, "list": [{"a": 1}]}, "status": 1});
        let applied = json!({"metadata": {"generation": 2, "labels": {"a/b": "c"}}, "spec": {"replicas": 2, "list": [{"a": 2}]}});
        assert_eq!(
            changed_paths(&live, &applied, &["/spec/replicas".into()]),
            ["/metadata/labels/a~1b", "/spec/list/0/a"]
        );
    }

    fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
        match rng.u8(0..if depth == 0 { 2 } else { 4 }) {
            0 => Value::Null,
            1 => rng.bool().into(),
            2 => (0..rng.u8(0..2)).map(|_| random(rng, depth - 1)).collect(),
            _ => (0..rng.u8(0..3))
                .map(|_| (rng.u8(0..2).to_string(), random(rng, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn two_specs_have_a_changed_path_exactly_when_they_differ() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| json!({"spec": random(&mut rng, 3)}));
            assert_eq!(changed_paths(&a, &b, &[]).is_empty(), a == b, "{a} and {b}");
        }
    }
}
