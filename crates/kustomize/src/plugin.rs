//! `generators`, `transformers` and `validators`: objects that configure a built-in plugin.

use serde_json::json;
use weir_yaml::Node;

use crate::build::Site;
use crate::config::field_spec::FieldSpec;
use crate::config::input::{Input, Record, Strictness};
use crate::generate::{self, Generator, GeneratorOptions};
use crate::id::or;
use crate::object::Object;
use crate::objects::Objects;
use crate::provenance::ORIGIN;
use crate::transform::names::{Affix, Namespace};
use crate::transform::replicas::Replicas;
use crate::transform::{entries, images, replacement, value_add};
use crate::{Error, Located, PatchEntry, Result, patch};

/// Reads a plugin's settings, refusing any that would run a program.
fn configure<T>(plugin: &Object, run: impl FnOnce(&mut Record<'_>) -> Result<T>) -> Result<T> {
    if plugin.node.text_at("apiVersion") != "builtin" {
        return Err(Error::new(format!(
            "{} is an external plugin, and those are not run",
            plugin.id
        ))
        .hint("commit its output, or use a plugin with `apiVersion: builtin`")
        .at(&plugin.location));
    }
    Input::new(&plugin.node, &plugin.location, Strictness::Lenient).record(run)
}

fn annotation(plugin: &Object) -> Option<String> {
    Some(plugin.provenance.as_ref()?.of_plugin(&plugin.id.gvk.kind, Some(&plugin.id)))
}

pub(crate) fn generate(plugin: &Object, objects: &mut Objects, site: Site<'_>) -> Result<()> {
    configure(plugin, |record| match plugin.id.gvk.kind.as_str() {
        kind @ ("ConfigMapGenerator" | "SecretGenerator") => {
            let mut generator = Generator::read(record, kind == "SecretGenerator")?;
            generator.name = or(&generator.name, &plugin.id.name).to_owned();
            generator.namespace = or(&generator.namespace, &plugin.id.namespace).to_owned();
            generator.run(&GeneratorOptions::default(), annotation(plugin), objects, site)
        }
        "IAMPolicyGenerator" => {
            let mut account =
                Object::new(gke_account(record)?, plugin.location.clone(), site.schemas);
            if let Some(origin) = annotation(plugin) {
                account.annotate(ORIGIN, origin);
            }
            objects.push(account)
        }
        "HelmChartInflationGenerator" => {
            Err(Error::new("HelmChartInflationGenerator is not supported")
                .hint("use a HelmRelease"))
        }
        kind => Err(Error::new(format!("there is no built-in generator {kind}"))),
    })
}

fn gke_account(record: &mut Record<'_>) -> Result<Node> {
    if record.get::<String>("cloud")? != "gke" {
        return Err(Error::new("the only cloud is gke"));
    }
    let mut field = |section, name| -> Result<String> {
        record.raw(section).map_or(Ok(String::new()), |input| input.record(|inner| inner.get(name)))
    };
    let (account, project) =
        (field("serviceAccount", "name")?, field("serviceAccount", "projectId")?);
    let address = format!("{account}@{project}.iam.gserviceaccount.com");
    let mut metadata = json!({
        "name": field("kubernetesService", "name")?,
        "annotations": {"iam.gke.io/gcp-service-account": address},
    });
    let namespace = field("kubernetesService", "namespace")?;
    if !namespace.is_empty() {
        metadata["namespace"] = namespace.into();
    }
    Ok(Node::from_json(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})))
}

pub(crate) fn transform(plugin: &Object, objects: &mut Objects, site: Site<'_>) -> Result<()> {
    configure(plugin, |record| run_transformer(plugin, record, objects, site))?;
    site.record(objects, annotation(plugin))
}

/// A validator is a transformer that must change nothing.
pub(crate) fn validate(plugin: &Object, objects: &mut Objects, site: Site<'_>) -> Result<()> {
    let contents = |objects: &Objects| -> Vec<_> {
        let plain = objects.iter().map(|(_, object)| {
            let mut object = object.clone();
            object.flatten_metadata("labels", |key| key != "validated-by");
            object.node.to_json()
        });
        plain.collect()
    };
    let before = contents(objects);
    configure(plugin, |record| run_transformer(plugin, record, objects, site))?;
    if contents(objects) != before {
        return Err(
            Error::new(format!("the validator {} changes objects", plugin.id)).at(&plugin.location)
        );
    }
    Ok(())
}

fn run_transformer(
    plugin: &Object,
    record: &mut Record<'_>,
    objects: &mut Objects,
    site: Site<'_>,
) -> Result<()> {
    let given: Option<Vec<FieldSpec>> = record.get("fieldSpecs")?;
    let fields = given.as_deref().unwrap_or_default();
    match plugin.id.gvk.kind.as_str() {
        "AnnotationsTransformer" => {
            entries::set(&record.get("annotations")?, fields, objects, site)
        }
        "LabelTransformer" => entries::set(&record.get("labels")?, fields, objects, site),
        "HashTransformer" => generate::add_hashes(objects, site),
        "ImageTagTransformer" => images::apply(&[&record.get("imageTag")?], fields, objects, site),
        "NamespaceTransformer" => {
            let mut namespace = Namespace::new(&plugin.id.namespace, fields);
            namespace.unset_only = record.get("unsetOnly")?;
            namespace.subjects = record.get("setRoleBindingSubjects")?;
            namespace.apply(objects, site)
        }
        "PatchTransformer" => PatchEntry::from_record(record, "patch")?.apply(objects, site),
        "PatchJson6902Transformer" => {
            PatchEntry::from_record(record, "jsonOp")?.apply_json(objects, site)
        }
        "PatchStrategicMergeTransformer" => {
            let mut entries: Vec<Located<String>> = record.get("paths")?;
            entries.extend(record.get::<Option<_>>("patches")?);
            patch::apply_merges(&entries, objects, site)
        }
        kind @ ("PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer") => {
            if given.is_none() {
                return Err(Error::new(format!("a {kind} needs fieldSpecs")));
            }
            if kind.contains("Prefix") {
                Affix::Prefix.apply(&record.get::<String>("prefix")?, fields, objects, site)?;
            }
            if kind.contains("Suffix") {
                Affix::Suffix.apply(&record.get::<String>("suffix")?, fields, objects, site)?;
            }
            Ok(())
        }
        "ReplacementTransformer" => {
            replacement::apply(&record.get::<Vec<_>>("replacements")?, objects, site)
        }
        "ReplicaCountTransformer" => {
            record.get::<Replicas>("replica")?.apply(fields, objects, site)
        }
        "ValueAddTransformer" => value_add::apply(record, objects, site),
        kind => Err(Error::new(format!("there is no built-in transformer {kind}"))),
    }
}
