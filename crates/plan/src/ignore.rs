//! Fields that others may change: making an apply leave them as they are.

use serde_json::Value;

use crate::managers::{FieldManager, entries};

/// Edits `wanted` so that applying it keeps the live value at each JSON pointer.
///
/// Simply leaving a field out would delete it where no one else applies it.
pub fn keep_live_values(
    wanted: &mut Value,
    live: &Value,
    pointers: &[String],
    manager: &FieldManager,
) {
    for pointer in pointers {
        let steps: Vec<String> =
            pointer.split('/').skip(1).map(|s| s.replace("~1", "/").replace("~0", "~")).collect();
        let (mut ours, mut theirs) = (false, false);
        for entry in entries(live)
            .iter()
            .filter(|e| e["operation"] == "Apply" && holds(&e["fieldsV1"], live, &steps))
        {
            *(if manager.is_own(entry) { &mut ours } else { &mut theirs }) = true;
        }
        let (sent, value) = (wanted.pointer(pointer), live.pointer(pointer));
        if sent != value && (sent.is_some() || ours) {
            set(wanted, &steps, value.filter(|_| !theirs).cloned());
        }
    }
}

/// Whether a manager's field set covers the field that the steps lead to in `live`.
fn holds(fields: &Value, live: &Value, steps: &[String]) -> bool {
    let Some(fields) = fields.as_object() else { return false };
    let Some((step, rest)) = steps.split_first().filter(|_| !fields.is_empty()) else {
        return true;
    };
    let Some(item) = step.parse::<usize>().ok().and_then(|index| live.get(index)) else {
        return fields
            .get(&format!("f:{step}"))
            .is_some_and(|inner| holds(inner, &live[step], rest));
    };
    fields.iter().any(|(name, inner)| {
        let keys = name
            .strip_prefix("k:")
            .and_then(|keys| serde_json::from_str::<serde_json::Map<_, _>>(keys).ok());
        keys.is_some_and(|keys| keys.iter().all(|(key, value)| item[key] == *value))
            && holds(inner, item, rest)
    })
}

/// Sets a field, making the maps on the way, or removes it.
fn set(target: &mut Value, steps: &[String], value: Option<Value>) {
    let Some((step, rest)) = steps.split_first() else { return };
    match (target, value) {
        (Value::Object(fields), None) if rest.is_empty() => drop(fields.remove(step)),
        (Value::Object(fields), Some(value)) if rest.is_empty() => {
            drop(fields.insert(step.clone(), value))
        }
        (Value::Object(fields), value) => {
            let next_is_index = rest[0].parse::<usize>().is_ok();
            if fields.contains_key(step) || (value.is_some() && !next_is_index) {
                set(fields.entry(step).or_insert(Value::Object(Default::default())), rest, value);
            }
        }
        (Value::Array(items), value) => {
            match (step.parse::<usize>().ok().filter(|&i| i < items.len()), value) {
                (Some(index), None) if rest.is_empty() => drop(items.remove(index)),
                (Some(index), Some(value)) if rest.is_empty() => items[index] = value,
                (Some(index), value) => set(&mut items[index], rest, value),
                (None, _) => {}
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::managers::Predecessor;

    fn sent(wanted: Value, manager: &str, operation: &str) -> Value {
        let entry = json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let live = json!({"metadata": {"managedFields": [entry]}, "spec": {"replicas": 5}});
        let mut wanted = json!({"spec": wanted});
        let ours = FieldManager {
            name: "weir".into(),
            overrides: vec![],
            predecessor: Predecessor::Kubectl,
        };
        keep_live_values(&mut wanted, &live, &["/spec/replicas".into()], &ours);
        wanted["spec"].take()
    }

    #[test]
    fn an_ignored_field_is_left_to_another_applier_and_otherwise_sent_as_it_is() {
        assert_eq!(sent(json!({"replicas": 1}), "scaler", "Apply"), json!({}));
        assert_eq!(sent(json!({"replicas": 1}), "scaler", "Update"), json!({"replicas": 5}));
        assert_eq!(sent(json!({}), "weir", "Apply"), json!({"replicas": 5}));
        assert_eq!(sent(json!({}), "scaler", "Update"), json!({}));
    }
}
