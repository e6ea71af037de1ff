//! Custom resource definitions, generated from the types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::Spec;
use crate::git::GitRepositorySpec;
use crate::kustomization::KustomizationSpec;

/// Every definition that Weir needs in a cluster.
pub fn crds() -> Vec<Value> {
    vec![
        definition::<GitRepositorySpec>(Presentation {
            description: "A Git repository, fetched and published as an artifact.",
            short_name: "gitrepo",
            category: "fluxcd-sources",
            columns: &[("URL", ".spec.url")],
        }),
        definition::<KustomizationSpec>(Presentation {
            description: "A directory of a source, built with kustomize and kept applied.",
            short_name: "ks",
            category: "fluxcd-appliers",
            columns: &[],
        }),
    ]
}

/// How kubectl shows a kind.
struct Presentation {
    description: &'static str,
    short_name: &'static str,
    category: &'static str,
    /// Columns before those that every kind has.
    columns: &'static [(&'static str, &'static str)],
}

fn definition<S: Spec<Status: JsonSchema> + JsonSchema>(shown: Presentation) -> Value {
    let kind = S::KIND;
    let shared = [
        ("Age", ".metadata.creationTimestamp"),
        ("Ready", r#".status.conditions[?(@.type=="Ready")].status"#),
        ("Status", r#".status.conditions[?(@.type=="Ready")].message"#),
    ];
    let columns = shown.columns.iter().chain(&shared).map(
        |&(name, path)| json!({"name": name, "jsonPath": path, "type": if name == "Age" { "date" } else { "string" }}),
    );
    let mut status = schema::<S::Status>();
    status["default"] = json!({"observedGeneration": -1});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", kind.plural, kind.group),
            // Descriptions mention `${name}`, which a Kustomization that applies this must leave.
            "annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"},
        },
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {
                "kind": kind.kind,
                "listKind": format!("{}List", kind.kind),
                "plural": kind.plural,
                "singular": kind.kind.to_lowercase(),
                "shortNames": [shown.short_name],
                "categories": ["all", "fluxcd", shown.category],
            },
            "versions": [{
                "name": kind.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.collect::<Vec<_>>(),
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": shown.description,
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": schema::<S>(),
                        "status": status,
                    },
                }},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(make_structural));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Optional fields are absent, never null, and only an `x-default` is the API server's to fill in.
fn make_structural(schema: &mut Schema) {
    for key in ["nullable", "default", "title"] {
        schema.remove(key);
    }
    if let Some(default) = schema.remove("x-default") {
        schema.insert("default".into(), default);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
