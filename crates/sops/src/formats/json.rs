//! Writing JSON in the order given, indented with tabs.

use weir_yaml::to_go_json;

use crate::tree::Value;

pub(super) fn write(document: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, document, 0);
    out + "\n"
}

fn write_value(out: &mut String, value: &Value, depth: usize) {
    let (brackets, mut members): (_, Vec<_>) = match value {
        Value::List(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Map(entries) => (['{', '}'], entries.iter().map(|(k, v)| (Some(k), v)).collect()),
        scalar => return *out += &to_go_json(&scalar.to_json(), false),
    };
    members.retain(|(_, member)| !member.is_comment());
    out.push(brackets[0]);
    for (index, (key, member)) in members.iter().enumerate() {
        *out += if index == 0 { "\n" } else { ",\n" };
        *out += &"\t".repeat(depth + 1);
        if let Some(key) = key {
            *out += &to_go_json(&key.as_str().into(), false);
            *out += ": ";
        }
        write_value(out, member, depth + 1);
    }
    if !members.is_empty() {
        *out += "\n";
        *out += &"\t".repeat(depth);
    }
    out.push(brackets[1]);
}
