//! Migrating values and texts.

use serde_json::{Value, json};
use weir_yaml::parse_documents;

const OLD: &str = include_str!("fixtures/old.yaml");
const NEW: &str = include_str!("fixtures/new.yaml");

fn rewrite(text: &str) -> String {
    weir_migrate::text(text).unwrap_or_else(|error| panic!("{error}\n{text}")).text
}

fn documents(text: &str) -> Vec<Value> {
    parse_documents(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// With each inline patch as the value that it spells.
fn meaning(value: &Value) -> Value {
    let entry = |(key, value): (&String, &Value)| match value.as_str() {
        Some(patch) if key == "patch" => (key.clone(), meaning(&documents(patch).into())),
        _ => (key.clone(), meaning(value)),
    };
    match value {
        Value::Object(map) => map.iter().map(entry).collect(),
        Value::Array(items) => items.iter().map(meaning).collect(),
        other => other.clone(),
    }
}

#[test]
fn comments_and_layout_are_kept() {
    assert_eq!(rewrite(OLD), NEW);
    let windows = |text: &str| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    assert_eq!(rewrite(&windows(OLD)), windows(NEW));
    assert_eq!(weir_migrate::text(NEW).unwrap().changes, []);
}

#[test]
fn stored_objects_keep_their_versions() {
    let mut stored = documents(OLD).swap_remove(1);
    assert_eq!(weir_migrate::fields(&mut stored), Ok(true));
    assert_eq!(stored["apiVersion"], "kustomize.toolkit.fluxcd.io/v1beta2");
    let patches = meaning(&stored["spec"]["patches"]);
    assert_eq!(patches[0]["patch"][0]["kind"], "Deployment");
    assert_eq!(patches[1]["target"]["version"], "v2beta1");
    assert_eq!(patches[2]["target"], json!({"kind": "Deployment", "name": "web"}));
    assert_eq!(weir_migrate::fields(&mut stored), Ok(false));
}

#[test]
fn selectors_in_a_kustomization_file_follow_their_objects() {
    let file = |selector| format!("patchesJson6902:\n- path: p.yaml\n  target: {{{selector}}}\n");
    for (old, new) in [
        ("kind: HelmRelease, version: v2beta2", "kind: HelmRelease, version: v2"),
        ("kind: Bucket, version: v1beta1", "kind: Bucket, version: v1beta1"),
        (
            "group: notification.toolkit.fluxcd.io, version: v1beta1",
            "group: notification.toolkit.fluxcd.io",
        ),
    ] {
        assert_eq!(rewrite(&file(old)), file(new));
    }
}

#[test]
fn what_cannot_be_carried_is_named() {
    let image = "apiVersion: image.toolkit.fluxcd.io/v1beta1\nkind: ImageUpdateAutomation\n";
    let sync = "apiVersion: kustomize.toolkit.fluxcd.io/v1beta2\nkind: Kustomization\n";
    let operation = "'[{op: add, path: /spec/chart/spec/valuesFile, value: a}]'";
    for (text, said) in [
        (format!("{image}spec: {{checkout: {{}}}}"), "spec.checkout cannot"),
        (
            format!("{image}spec: {{git: {{commit: {{messageTemplate: '{{{{ .Updated }}}}'}}}}}}"),
            "spec.git.commit.messageTemplate cannot",
        ),
        (format!("{sync}spec: {{patchesStrategicMerge: [a.yaml]}}"), "patchesStrategicMerge[0]"),
        (OLD.replace('\n', "\r"), "carriage return"),
        (format!("{sync}sops: {{mac: x}}"), "encrypted"),
        (format!("{sync}x: &x {{validation: none}}\nspec: *x"), "spec cannot be changed in place"),
        (format!("{sync}spec: {{{{ .Values.spec }}}}"), "line 3"),
        (format!("patches: [{{target: {{kind: HelmRelease}}, patch: {operation}}}]"), "patches[0]"),
    ] {
        let error = weir_migrate::text(&text).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
    assert_eq!(rewrite("a: {{ .Values.a }}"), "a: {{ .Values.a }}");
}

/// Writes a value with a random order, indent and style, and numbered comments.
struct Scribe {
    random: fastrand::Rng,
    comments: usize,
}

impl Scribe {
    fn comment(&mut self, before: &str) -> String {
        if self.random.u8(..6) > 0 {
            return String::new();
        }
        self.comments += 1;
        format!("{before}# é{}.", self.comments)
    }

    /// What follows a key's colon.
    fn value(&mut self, value: &Value, indent: usize) -> String {
        let is_filled = value.as_object().is_some_and(|map| !map.is_empty())
            || value.as_array().is_some_and(|items| !items.is_empty());
        if is_filled && self.random.u8(..6) > 0 {
            let inner = indent + self.random.usize(usize::from(value.is_object())..5);
            return format!(
                "{}\n{}{}",
                self.comment(" "),
                " ".repeat(inner),
                self.block(value, inner)
            );
        }
        match value.as_str() {
            Some(text) if text.ends_with('\n') && self.random.bool() => {
                let lines = text.lines().map(|line| format!("\n{}{line}", " ".repeat(indent + 3)));
                format!(" |{}", lines.collect::<String>())
            }
            Some(text) if text.contains('.') && !text.contains(' ') && self.random.bool() => {
                format!(" {text}")
            }
            None if value.is_null() && self.random.bool() => self.comment(" "),
            _ => format!(" {value}{}", self.comment(" ")),
        }
    }

    fn block(&mut self, value: &Value, indent: usize) -> String {
        let margin = format!("\n{}", " ".repeat(indent));
        let mut parts: Vec<_> = match value {
            Value::Object(map) => {
                map.iter().map(|(key, v)| format!("{key}:{}", self.value(v, indent))).collect()
            }
            Value::Array(items) => {
                items.iter().map(|item| format!("- {}", self.block(item, indent + 2))).collect()
            }
            scalar => return scalar.to_string(),
        };
        if value.is_object() {
            self.random.shuffle(&mut parts);
        }
        let joined = parts.into_iter().reduce(|a, b| a + &self.comment(&margin) + &margin + &b);
        joined.unwrap_or_else(|| value.to_string())
    }
}

#[test]
fn rewriting_a_text_equals_migrating_its_values() {
    for seed in 0..300 {
        let mut scribe = Scribe { random: fastrand::Rng::with_seed(seed), comments: 0 };
        let mut objects = documents(OLD);
        for key in ["patches", "patchesJson6902", "patchesStrategicMerge"] {
            let spec = objects[1]["spec"].as_object_mut().unwrap();
            match scribe.random.u8(..6) {
                0 => spec.remove(key),
                1 => spec.insert(key.to_owned(), json!([])),
                2 => spec.insert(key.to_owned(), json!([spec[key][0], spec[key][0]])),
                3 => spec.insert(key.to_owned(), Value::Null),
                _ => None,
            };
        }
        let written: Vec<_> = objects.iter().map(|object| scribe.block(object, 0) + "\n").collect();
        let old = written.join("---\n").replace('\n', if seed % 3 == 0 { "\r\n" } else { "\n" });
        let new = rewrite(&old);
        objects.iter_mut().for_each(|object| assert_eq!(weir_migrate::object(object), Ok(true)));
        assert_eq!(meaning(&documents(&new).into()), meaning(&objects.into()), "{old}\n{new}");
        // Only a removed field takes comments with it, and these two objects have none.
        let kept = [&written[2], &written[3]];
        for comment in (1..=scribe.comments).map(|number| format!("# é{number}.")) {
            let is_due = kept.iter().any(|text| text.contains(&comment));
            assert!(!is_due || new.contains(&comment), "{comment}\n{old}\n{new}");
        }
    }
}

#[test]
fn a_damaged_text_is_refused_or_migrated_once_and_for_all() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces =
        ["", "\n", " ", "- ", "? ", ": ", "&a ", "*a", "!!str ", "|\n", "#", "{", "é", "---\n"];
    let originals: Vec<_> = OLD.split("---\n").filter(|text| text.contains("kind")).collect();
    for _ in 0..600 {
        let mut text = random.choice(&originals).unwrap().to_string();
        for _ in 0..random.usize(1..4) {
            let breaks: Vec<_> = text.match_indices([' ', '\n']).map(|(at, _)| at + 1).collect();
            let first = random.usize(..breaks.len() - 1);
            let range = breaks[first]..breaks[first + random.usize(..2)];
            text.replace_range(range, random.choice(pieces).unwrap());
        }
        if let Ok(new) = weir_migrate::text(&text) {
            assert_eq!(rewrite(&new.text), new.text, "{text}");
        }
    }
}
