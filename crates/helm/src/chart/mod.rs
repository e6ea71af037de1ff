//! A chart in memory. Copies and variants of it share their files and their parsed templates.

mod archive;
mod folder;
mod load;
mod metadata;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde_json::{Map, Value as Json};
use weir_template::{Template, TplCache};
use weir_tree::{Tree, TreePath};

pub use self::folder::Ignore;
use self::load::Budget;
pub use self::metadata::{Dependency, Lock, Maintainer, Metadata};
use crate::Error;

/// A file of a chart, named from the chart's folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub data: Bytes,
}

/// A file under `crds/`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Crd {
    /// Such as `parent/charts/child/crds/widgets.yaml`.
    pub path: String,
    pub data: Bytes,
}

/// An immutable chart with its subcharts. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Chart {
    metadata: Arc<Metadata>,
    defaults: Arc<Defaults>,
    body: Arc<Body>,
    subcharts: Arc<[Chart]>,
}

/// `values.yaml`.
#[derive(Debug, Default)]
struct Defaults {
    text: Option<Bytes>,
    values: Map<String, Json>,
}

/// What every variant of a chart has in common.
#[derive(Debug, Default)]
struct Body {
    lock: Option<Lock>,
    schema: Option<Bytes>,
    templates: Vec<File>,
    files: Vec<File>,
    /// Helm treats `dependencies: []` differently from no such key.
    lists_dependencies: bool,
    compiled: Compiled,
}

/// What renders have prepared, for the next.
#[derive(Debug, Default)]
pub(crate) struct Compiled {
    /// One for each of [`Chart::templates`]; nothing for a file that Helm ignores.
    pub templates: OnceLock<Vec<Option<Template>>>,
    pub tpl: TplCache,
    pub schema: OnceLock<Result<jsonschema::Validator, String>>,
}

impl Chart {
    /// Reads the chart in a folder, leaving out what its `.helmignore` names.
    pub fn from_tree(tree: &Tree, folder: &TreePath) -> Result<Self, Error> {
        let mut budget = Budget::default();
        load::chart(folder::read(tree, folder, &mut budget)?, &mut budget, 0)
    }

    /// Reads a `.tgz`.
    pub fn from_archive(archive: &[u8]) -> Result<Self, Error> {
        let mut budget = Budget::default();
        load::chart(archive::read(archive, &mut budget)?, &mut budget, 0)
    }

    /// A `.tgz` whose bytes depend on nothing but the chart.
    pub fn to_archive(&self) -> Vec<u8> {
        archive::write(self)
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub fn lock(&self) -> Option<&Lock> {
        self.body.lock.as_ref()
    }

    /// The content of `values.yaml`.
    pub fn values(&self) -> &Map<String, Json> {
        &self.defaults.values
    }

    /// The content of `values.schema.json`.
    pub fn schema(&self) -> Option<&[u8]> {
        self.body.schema.as_deref()
    }

    /// Everything under `templates/`, in the order of the folder or the archive.
    pub fn templates(&self) -> &[File] {
        &self.body.templates
    }

    /// What is neither a template, a subchart, nor a file that has its own accessor.
    pub fn files(&self) -> &[File] {
        &self.body.files
    }

    /// The charts under `charts/`, enabled or not.
    pub fn subcharts(&self) -> &[Chart] {
        &self.subcharts
    }

    /// The files under `crds/`, here and in every subchart, enabled or not.
    pub fn crds(&self) -> Vec<Crd> {
        self.crds_under(&self.metadata.name)
    }

    fn crds_under(&self, path: &str) -> Vec<Crd> {
        let nested = self.subcharts.iter().flat_map(|subchart| {
            subchart.crds_under(&format!("{path}/charts/{}", subchart.metadata.name))
        });
        self.own_crds(path).chain(nested).collect()
    }

    pub(crate) fn own_crds(&self, path: &str) -> impl Iterator<Item = Crd> {
        let is_crd = |file: &&File| {
            let extension = file.name.rsplit('.').next().unwrap_or_default();
            file.name.starts_with("crds/")
                && ["yaml", "yml", "json"].iter().any(|known| known.eq_ignore_ascii_case(extension))
        };
        let crds = self.body.files.iter().filter(is_crd);
        crds.map(move |file| Crd { path: format!("{path}/{}", file.name), data: file.data.clone() })
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        &self.body.compiled
    }

    pub(crate) fn lists_dependencies(&self) -> bool {
        self.body.lists_dependencies
    }

    /// Refuses what `helm install` does: a library, or a chart that lacks a dependency.
    pub fn check_installable(&self) -> Result<(), Error> {
        let is_held = |name: &str| self.subcharts.iter().any(|chart| chart.metadata.name == name);
        let needed = self.metadata.dependencies.iter().map(|need| need.name.as_str());
        let missing: Vec<_> = needed.filter(|name| !is_held(name)).collect();
        match missing[..] {
            _ if self.metadata.is_library() => Err(Error::Library),
            [] => Ok(()),
            _ => Err(Error::MissingDependencies(missing.join(", "))),
        }
    }

    pub fn with_version(&self, version: impl Into<String>) -> Self {
        let metadata = Metadata { version: version.into(), ..Metadata::clone(&self.metadata) };
        Self { metadata: metadata.into(), ..self.clone() }
    }

    /// The chart with another `values.yaml`.
    pub fn with_values(&self, values: Map<String, Json>) -> Self {
        let text = weir_yaml::to_yaml(&Json::Object(values.clone()));
        let defaults = Defaults { text: Some(text.into()), values };
        Self { defaults: defaults.into(), ..self.clone() }
    }

    /// The chart with one more under `charts/`, which replaces any of its name and version.
    pub fn with_subchart(&self, subchart: Chart) -> Self {
        let Metadata { name, version, .. } = subchart.metadata();
        let differs = |old: &&Chart| old.metadata.name != *name || old.metadata.version != *version;
        let mut subcharts: Vec<_> = self.subcharts.iter().filter(differs).cloned().collect();
        subcharts.push(subchart);
        Self { subcharts: subcharts.into(), ..self.clone() }
    }
}
