//! From a chart and values to the text of its files.

use serde_json::{Map, Value as Json};

use crate::{Capabilities, Chart, Crd, Error, Metadata};

/// What templates see as `.Release`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub is_upgrade: bool,
}

/// Reads the cluster for the `lookup` function. It is called on the rendering thread.
pub trait Lookup {
    /// An empty `name` asks for a list. Nothing means that there is no such object.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Json>, String>;
}

/// Everything that a render depends on, besides the chart.
pub struct Request<'a> {
    pub release: Release,
    /// The user's values, without the chart's defaults.
    pub values: &'a Map<String, Json>,
    /// JSON pointers into `values`, as [`crate::values::set`] gives them. Templates see these
    /// numbers as integers and all others as floats, which print a million as `1e+06`.
    pub integers: &'a [String],
    pub capabilities: &'a Capabilities,
    /// Without one, `lookup` finds nothing.
    pub lookup: Option<&'a dyn Lookup>,
    pub skip_schema_validation: bool,
}

/// The result of a render.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rendered {
    /// Each template's path and output, by path, without notes and partials.
    pub files: Vec<(String, String)>,
    /// The top chart's `NOTES.txt`.
    pub notes: String,
    /// Those of the chart and of its enabled subcharts.
    pub crds: Vec<Crd>,
    /// As Helm stores it: only enabled dependencies, under their aliases.
    pub metadata: Metadata,
    /// The chart's defaults as Helm stores them: with its subcharts' defaults and imports.
    pub values: Map<String, Json>,
}

impl Chart {
    pub fn render(&self, _request: &Request) -> Result<Rendered, Error> {
        Err(Error::NoRenderer)
    }

    /// [`Rendered::crds`], without rendering.
    pub fn enabled_crds(&self, _values: &Map<String, Json>) -> Result<Vec<Crd>, Error> {
        Err(Error::NoRenderer)
    }
}
