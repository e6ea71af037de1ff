//! The kustomization file.

use std::collections::BTreeMap;

use weir_tree::TreePath;
use weir_yaml::Node;

use super::field_spec::FieldSpec;
use super::input::{Input, Read, Record, Strictness};
use crate::generate::{Generator, GeneratorOptions};
use crate::load::Source;
use crate::output::Order;
use crate::transform::replacement::ReplacementEntry;
use crate::transform::replicas::Replicas;
use crate::vars::Var;
use crate::{Error, FileKind, Files, Image, Located, Location, Mode, PatchEntry, Result};

/// What a kustomization file may be called.
pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

type Pairs = BTreeMap<String, String>;
type Paths = Vec<Located<String>>;

/// A kustomization file. The public fields are those that Flux sets.
#[derive(Debug, Default)]
pub struct Kustomization {
    pub resources: Paths,
    pub components: Paths,
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub patches: Vec<PatchEntry>,
    pub images: Vec<Image>,
    pub build_metadata: Vec<String>,
    pub(crate) location: Location,
    pub(crate) file_name: &'static str,
    pub(crate) is_component: bool,
    pub(crate) bases: Paths,
    pub(crate) image_tags: Vec<Image>,
    pub(crate) common_labels: Pairs,
    pub(crate) labels: Vec<Labels>,
    pub(crate) common_annotations: Pairs,
    pub(crate) merge_patches: Paths,
    pub(crate) json_patches: Vec<PatchEntry>,
    pub(crate) replacements: Vec<ReplacementEntry>,
    pub(crate) replicas: Vec<Replicas>,
    pub(crate) vars: Vec<Var>,
    pub(crate) order: Option<Order>,
    pub(crate) data_generators: Vec<Generator>,
    pub(crate) generator_options: GeneratorOptions,
    pub(crate) configurations: Paths,
    pub(crate) crds: Paths,
    pub(crate) openapi: Located<Pairs>,
    pub(crate) generators: Paths,
    pub(crate) transformers: Paths,
    pub(crate) validators: Paths,
}

/// An entry of `labels`.
#[derive(Debug, Default)]
pub(crate) struct Labels {
    pub pairs: Pairs,
    pub include_selectors: bool,
    pub include_templates: bool,
    pub fields: Vec<FieldSpec>,
}

impl Read for Labels {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            Ok(Self {
                pairs: record.get("pairs")?,
                include_selectors: record.get("includeSelectors")?,
                include_templates: record.get("includeTemplates")?,
                fields: record.get("fields")?,
            })
        })
    }
}

impl Kustomization {
    /// An empty kustomization, for a directory that has no file.
    pub fn generated(directory: &str) -> Self {
        Self { location: Location::whole(directory), file_name: FILE_NAMES[0], ..Self::default() }
    }

    /// Reads the kustomization file at the root of a build, if there is one.
    /// Flux rewrites that file before kustomize sees it, which forgives unknown fields.
    pub fn find(files: &dyn Files, directory: &TreePath, mode: Mode) -> Result<Option<Self>> {
        let mut found = Vec::new();
        for name in FILE_NAMES {
            if let Some((path, FileKind::File)) = files.locate(directory, name)? {
                found.push((name, path));
            }
        }
        let (file_name, path) = match &found[..] {
            [] => return Ok(None),
            [only] => only,
            [(first, _), (second, _), ..] => {
                let error = Error::new(format!("there is both a {first} and a {second}"));
                return Err(error.hint("keep one").at(&Location::whole(&files.label(directory))));
            }
        };
        let source =
            Source { data: files.read(path)?, location: Location::whole(&files.label(path)) };
        let node = source.settings()?;
        if mode == Mode::CommandLine && says_nothing(&node) {
            let error = Error::new("the kustomization file is empty");
            return Err(error.hint("write `resources: []` if that is meant").at(&source.location));
        }
        let strictness = if mode == Mode::Flux { Strictness::Lenient } else { Strictness::Strict };
        let read = Input::new(&node, &source.location, strictness).record(Self::read)?;
        Ok(Some(Self { file_name, location: source.location, ..read }))
    }

    pub(crate) fn missing(directory: &str) -> Error {
        Error::new(format!("there is no kustomization.yaml in {directory}"))
    }

    fn read(record: &mut Record<'_>) -> Result<Self> {
        refuse_helm(record)?;
        if let Some(metadata) = record.raw("metadata") {
            metadata.record(|metadata| {
                let _: [String; 2] = [metadata.get("name")?, metadata.get("namespace")?];
                let _: [Pairs; 2] = [metadata.get("labels")?, metadata.get("annotations")?];
                Ok(())
            })?;
        }
        Ok(Self {
            is_component: is_component(record)?,
            resources: record.get("resources")?,
            components: record.get("components")?,
            namespace: record.get("namespace")?,
            name_prefix: record.get("namePrefix")?,
            name_suffix: record.get("nameSuffix")?,
            patches: record.get("patches")?,
            images: record.get("images")?,
            build_metadata: record.get("buildMetadata")?,
            bases: record.get("bases")?,
            image_tags: record.get("imageTags")?,
            common_labels: record.get("commonLabels")?,
            labels: record.get("labels")?,
            common_annotations: record.get("commonAnnotations")?,
            merge_patches: record.get("patchesStrategicMerge")?,
            json_patches: record.get("patchesJson6902")?,
            replacements: record.get("replacements")?,
            replicas: record.get("replicas")?,
            vars: record.get("vars")?,
            order: record.get("sortOptions")?,
            data_generators: Generator::read_all(record)?,
            generator_options: record.get("generatorOptions")?,
            configurations: record.get("configurations")?,
            crds: record.get("crds")?,
            openapi: record.get("openapi")?,
            generators: record.get("generators")?,
            transformers: record.get("transformers")?,
            validators: record.get("validators")?,
            ..Self::default()
        })
    }

    pub(crate) fn asks_for(&self, metadata: &str) -> bool {
        self.build_metadata.iter().any(|option| option == metadata)
    }
}

fn says_nothing(node: &Node) -> bool {
    let blank =
        |value: &Node| value.is_null() || value.as_scalar().is_some_and(|s| s.text.is_empty());
    let silent = node.entries().iter().all(|entry| match entry.key() {
        "apiVersion" | "kind" => true,
        "bases" | "imageTags" => entry.value.is_empty(),
        _ => blank(&entry.value),
    });
    node.is_null() || (node.as_map().is_some() && silent)
}

fn is_component(record: &mut Record<'_>) -> Result<bool> {
    let (kind, api_version): (String, String) = (record.get("kind")?, record.get("apiVersion")?);
    let expected = match kind.as_str() {
        "" | "Kustomization" => "kustomize.config.k8s.io/v1beta1",
        "Component" => "kustomize.config.k8s.io/v1alpha1",
        _ => return Err(Error::new(format!("the kind is {kind}, not Kustomization or Component"))),
    };
    if !api_version.is_empty() && api_version != expected {
        return Err(Error::new(format!("the apiVersion is {api_version}, not {expected}")));
    }
    Ok(kind == "Component")
}

fn refuse_helm(record: &mut Record<'_>) -> Result<()> {
    // The globals act only on charts.
    record.raw("helmGlobals");
    for field in ["helmCharts", "helmChartInflationGenerator"] {
        if let Some(charts) = record.raw(field).filter(|charts| !charts.node.is_empty()) {
            let error = Error::new(format!("{field} is not supported"));
            return Err(error.hint("use a HelmRelease").at(&charts.location()));
        }
    }
    Ok(())
}
