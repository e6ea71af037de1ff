//! Compares Weir's CRDs with the reference ones beneath a directory, for `cargo xtask parity`.
//! Weir's may have more fields, and words of their own; nothing else may differ.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

fn main() -> Result<()> {
    let directory = std::env::args().nth(1).context("usage: weir-schemas DIR")?;
    let (ours, mut differences, mut compared, mut uncovered) = (weir_api::crds(), Vec::new(), 0, 0);
    for file in yaml_files(Path::new(&directory))? {
        let documents = weir_yaml::parse_documents(&std::fs::read_to_string(&file)?)
            .with_context(|| file.display().to_string())?;
        for reference in
            documents.iter().filter(|document| document["kind"] == "CustomResourceDefinition")
        {
            let name = &reference["metadata"]["name"];
            match ours.iter().find(|crd| crd["metadata"]["name"] == *name) {
                Some(crd) => {
                    compare(
                        name.as_str().unwrap_or_default(),
                        &reference["spec"],
                        &crd["spec"],
                        &mut differences,
                    );
                    compared += 1;
                }
                None => uncovered += 1,
            }
        }
    }
    differences.iter().for_each(|difference| println!("{difference}"));
    println!(
        "schemas: {compared} compared, {} differences; not covered: {uncovered} of other kinds",
        differences.len()
    );
    if compared == 0 || !differences.is_empty() {
        bail!("the schemas do not agree");
    }
    Ok(())
}

fn yaml_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in directory.read_dir().with_context(|| directory.display().to_string())? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(yaml_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "yaml") {
            files.push(path);
        }
    }
    Ok(files)
}

fn compare(path: &str, reference: &Value, ours: &Value, differences: &mut Vec<String>) {
    match (reference, ours) {
        (Value::Object(theirs), Value::Object(mine)) => {
            let are_fields = path.ends_with(".properties");
            let added = mine.keys().filter(|key| !are_fields && !theirs.contains_key(*key));
            for key in theirs
                .keys()
                .chain(added)
                .filter(|key| are_fields || !matches!(key.as_str(), "description" | "message"))
            {
                let [a, b] = [reference, ours].map(|side| canonical(key, &side[key]));
                compare(&format!("{path}.{key}"), &a, &b, differences);
            }
        }
        (Value::Array(theirs), Value::Array(mine)) if theirs.len() == mine.len() => {
            for (index, (a, b)) in theirs.iter().zip(mine).enumerate() {
                compare(&format!("{path}[{index}]"), a, b, differences);
            }
        }
        _ if reference == ours => {}
        (_, Value::Null) => differences.push(format!("{path}: missing")),
        _ => differences.push(format!("{path}: {ours}, not {reference}")),
    }
}

/// Some lists are sets, and an empty one is none.
fn canonical(key: &str, value: &Value) -> Value {
    match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) if matches!(key, "enum" | "required") => {
            let mut items = items.clone();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_field_or_another_type_default_enum_or_rule_is_a_difference() {
        let reference = json!({"properties": {"message": {"type": "string", "enum": ["a", "b"], "description": "Theirs"}}});
        let count = |field: Value| {
            let mut differences = Vec::new();
            compare(
                "crd",
                &reference,
                &json!({"properties": {"message": field, "added": {}}}),
                &mut differences,
            );
            differences.len()
        };
        assert_eq!(count(json!({"type": "string", "enum": ["b", "a"], "description": "Ours"})), 0);
        assert_eq!(count(Value::Null), 1);
        assert_eq!(
            count(json!({"type": "integer", "enum": ["a"], "default": "a", "maxLength": 3})),
            4
        );
    }
}
