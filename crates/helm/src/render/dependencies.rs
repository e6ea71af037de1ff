//! Decides which subcharts take part in a release, under what names, and what they export.

use std::borrow::Cow;

use serde_json::{Value as Json, json};
use weir_template::{Map, Numbers, Value};

use super::coalesce::{Nulls, fill};
use crate::{Chart, Crd, Dependency, Error, Metadata, is_in_range};

/// What each subchart counts for, since aliases of aliases can multiply them.
const STEPS_PER_PART: usize = 2_000;

/// A chart as one release uses it.
pub(super) struct Part<'a> {
    pub chart: &'a Chart,
    /// Under its alias, and with only the dependencies that are enabled.
    pub metadata: Cow<'a, Metadata>,
    pub children: Vec<Part<'a>>,
    /// Its defaults joined with those of its subcharts, once imports are made.
    joined_defaults: Option<Map>,
}

impl<'a> Part<'a> {
    pub fn resolve(chart: &'a Chart, given: &Map) -> Result<Self, Error> {
        let mut top = Self::new(chart)?;
        top.select(given, "")?;
        top.import()?;
        Ok(top)
    }

    fn new(chart: &'a Chart) -> Result<Self, Error> {
        // Its metadata and the names of its files are copied for each use.
        let described = serde_json::to_vec(chart.metadata()).map_or(0, |json| json.len());
        weir_template::spend(STEPS_PER_PART + described + 10 * chart.files().len())?;
        let children = chart.subcharts().iter().map(Self::new).collect::<Result<_, _>>()?;
        Ok(Self {
            chart,
            metadata: Cow::Borrowed(chart.metadata()),
            children,
            joined_defaults: None,
        })
    }

    /// A copy of the defaults, free to be changed.
    pub fn defaults(&self) -> Result<Map, Error> {
        match &self.joined_defaults {
            Some(joined) => Ok(joined.deep_copy()?),
            None => Ok(Map::from_json(self.chart.values(), Numbers::Floats)),
        }
    }

    pub fn stored_defaults(&self) -> Result<serde_json::Map<String, Json>, Error> {
        match self
            .joined_defaults
            .clone()
            .map(|joined| Value::from(joined).to_json())
            .transpose()?
        {
            Some(Json::Object(joined)) => Ok(joined),
            _ => Ok(self.chart.values().clone()),
        }
    }

    pub fn crds(&self, path: &str) -> Vec<Crd> {
        let nested = self.children.iter().flat_map(|child| child.crds(&child.path_under(path)));
        self.chart.own_crds(path).chain(nested).collect()
    }

    pub fn path_under(&self, parent: &str) -> String {
        format!("{parent}/charts/{}", self.metadata.name)
    }

    /// Applies aliases, tags and conditions. `prefix` is where this chart's values lie.
    fn select(&mut self, values: &Map, prefix: &str) -> Result<(), Error> {
        // Helm looks no deeper than a chart that lists no dependencies.
        if !self.chart.lists_dependencies() {
            return Ok(());
        }
        let mut needs = self.metadata.dependencies.clone();
        weir_template::spend(needs.len() * (1 + self.children.len()))?;
        self.children.retain(|child| !needs.iter().any(|need| fits(need, child.chart)));
        for need in &mut needs {
            if let Some(chart) = self.chart.subcharts().iter().find(|chart| fits(need, chart)) {
                let mut child = Self::new(chart)?;
                if !need.alias.is_empty() {
                    child.metadata.to_mut().name = need.alias.clone();
                }
                self.children.push(child);
            }
            need.name = need.name_in_use().to_owned();
        }
        let values = self.coalesced(values)?;
        for need in &mut needs {
            need.enabled = is_enabled(need, &values, prefix);
            self.children.retain(|child| need.enabled || child.metadata.name != need.name);
        }
        needs.retain(|need| need.enabled);
        self.metadata.to_mut().dependencies = needs;
        self.children.iter_mut().try_for_each(|child| {
            child.select(&values, &format!("{prefix}{}.", child.metadata.name))
        })
    }

    /// Applies `import-values`, from the leaves up. The parent's own defaults win.
    fn import(&mut self) -> Result<(), Error> {
        self.children.iter_mut().try_for_each(Self::import)?;
        if self.metadata.dependencies.is_empty() {
            return Ok(());
        }
        let (joined, imported) = (Map::default(), Map::default());
        self.coalesce(&joined, Nulls::Keep)?;
        for need in &mut self.metadata.to_mut().dependencies {
            let imports: Vec<_> = need.import_values.iter().filter_map(import_paths).collect();
            for (child, parent) in &imports {
                if let Some(table) = joined.table(&format!("{}.{child}", need.name)) {
                    let keys = parent.rsplit('.').filter(|_| parent != ".");
                    let placed =
                        keys.fold(table, |inner, key| Map::from_iter([(key, inner.into())]));
                    fill(&imported, &placed, Nulls::Keep, 0)?;
                }
            }
            let spelled = |(child, parent)| json!({ "child": child, "parent": parent });
            need.import_values = imports.into_iter().map(spelled).collect();
        }
        fill(&joined, &imported.deep_copy()?, Nulls::Keep, 0)?;
        self.joined_defaults = Some(joined);
        Ok(())
    }
}

fn fits(need: &Dependency, chart: &Chart) -> bool {
    need.name == chart.metadata().name && is_in_range(&chart.metadata().version, &need.version)
}

/// The first condition that is set decides. Failing that, one true tag outweighs false ones.
fn is_enabled(need: &Dependency, values: &Map, prefix: &str) -> bool {
    let flag = |value| if let Some(Value::Bool(flag)) = value { Some(flag) } else { None };
    let mut conditions = need.condition.trim().split(',').filter(|path| !path.is_empty());
    let tags = need.tags.iter().filter_map(|tag| flag(values.table("tags")?.get(tag)));
    conditions
        .find_map(|path| flag(values.leaf(&format!("{prefix}{path}"))))
        .or(tags.max())
        .unwrap_or(true)
}

/// From where in the subchart's values, and to where in the parent's.
fn import_paths(entry: &Json) -> Option<(String, String)> {
    let path = |key| entry[key].as_str().unwrap_or("<nil>").to_owned();
    match entry {
        Json::String(name) => Some((format!("exports.{name}"), ".".to_owned())),
        Json::Object(_) => Some((path("child"), path("parent"))),
        _ => None,
    }
}
