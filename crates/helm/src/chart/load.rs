//! From a list of files to a chart and its subcharts.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Map, Value as Json};

use super::metadata::decode;
use super::{Body, Chart, Defaults, File, Metadata, archive};
use crate::{Error, MAX_CHART_BYTES, MAX_CHART_DEPTH, values};

/// The bytes that a chart has taken so far, across nested archives.
#[derive(Default)]
pub(super) struct Budget(u64);

impl Budget {
    pub(super) fn left(&self) -> u64 {
        MAX_CHART_BYTES.saturating_sub(self.0)
    }

    pub(super) fn spend(&mut self, bytes: u64) -> Result<(), Error> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MAX_CHART_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    }
}

impl File {
    /// Helm drops a byte-order mark from every file.
    pub(super) fn new(name: String, data: Bytes) -> Self {
        let start = if data.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Self { name, data: data.slice(start..) }
    }

    fn mapping(&self) -> Result<Map<String, Json>, Error> {
        let text = str::from_utf8(&self.data).map_err(|error| self.fault(error))?;
        values::read(text).map_err(|error| self.fault(error))
    }

    fn fault(&self, problem: impl ToString) -> Error {
        Error::in_file(&self.name, problem)
    }
}

pub(super) fn chart(files: Vec<File>, budget: &mut Budget, depth: usize) -> Result<Chart, Error> {
    if depth > MAX_CHART_DEPTH {
        return Err(Error::TooDeep);
    }
    let (metadata, lists_dependencies) = metadata(&files)?;
    // Helm asks this only of the top chart.
    if depth == 0 && !matches!(metadata.api_version.as_str(), "v1" | "v2") {
        let problem = format!("the apiVersion is {:?}, not v1 or v2", metadata.api_version);
        return Err(Error::in_file("Chart.yaml", problem));
    }
    let mut body = Body { lists_dependencies, ..Body::default() };
    let mut defaults = Defaults::default();
    let mut nested: BTreeMap<String, Vec<File>> = BTreeMap::new();
    for file in files {
        if matches!(file.name.as_str(), "Chart.lock" | "requirements.lock") {
            body.lock = Some(decode(file.mapping()?.into()).map_err(|error| file.fault(error))?);
        }
        match file.name.as_str() {
            "Chart.yaml" | "Chart.lock" => {}
            "requirements.yaml" | "requirements.lock" if metadata.api_version != "v1" => {}
            "values.yaml" => defaults = Defaults { values: file.mapping()?, text: Some(file.data) },
            "values.schema.json" => body.schema = Some(file.data),
            name if name.starts_with("templates/") => body.templates.push(file),
            name => match name.strip_prefix("charts/").filter(|_| !name.ends_with(".prov")) {
                Some(inner) => {
                    let (entry, name) = inner.split_once('/').unwrap_or((inner, ""));
                    let file = File { name: name.to_owned(), data: file.data };
                    nested.entry(entry.to_owned()).or_default().push(file);
                }
                None => body.files.push(file),
            },
        }
    }
    nested.retain(|entry, _| !entry.starts_with(['_', '.']));
    let subcharts = nested.into_iter().map(|(name, files)| {
        subchart(&name, files, budget, depth + 1).map_err(|cause| match cause {
            Error::TooLarge | Error::TooDeep => cause,
            _ => Error::Subchart { name, cause: cause.into() },
        })
    });
    let subcharts = subcharts.collect::<Result<_, _>>()?;
    Ok(Chart { metadata: metadata.into(), defaults: defaults.into(), body: body.into(), subcharts })
}

fn subchart(
    entry: &str,
    files: Vec<File>,
    budget: &mut Budget,
    depth: usize,
) -> Result<Chart, Error> {
    let files = match files.first() {
        Some(file) if entry.ends_with(".tgz") => archive::read(&file.data, budget)?,
        _ => files,
    };
    chart(files, budget, depth)
}

/// `Chart.yaml` with `requirements.yaml` laid over it, and whether they list dependencies.
fn metadata(files: &[File]) -> Result<(Metadata, bool), Error> {
    let named = |name: &str| files.iter().rfind(|file| file.name == name);
    let own = named("Chart.yaml").ok_or(Error::NoChart)?;
    let mut fields = own.mapping()?;
    if let Some(requirements) = named("requirements.yaml") {
        fields.extend(requirements.mapping()?);
    }
    let listed = fields.get("dependencies").is_some_and(Json::is_array);
    let mut metadata: Metadata = decode(fields.into()).map_err(|error| own.fault(error))?;
    if metadata.api_version.is_empty() {
        metadata.api_version = "v1".to_owned();
    }
    metadata.sanitize();
    metadata.check().map_err(|problem| own.fault(problem))?;
    let listed = listed || !metadata.dependencies.is_empty();
    Ok((metadata, listed))
}
