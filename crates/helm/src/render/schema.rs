//! Checks the values of each chart against its `values.schema.json`.

use std::error::Error as StdError;

use jsonschema::{Draft, PatternOptions, Retrieve, Uri, Validator};
use serde_json::Value as Json;
use weir_template::{Map, Value};

use super::dependencies::Part;
use crate::{Chart, Error, File};

const MOST_SHOWN: usize = 20;

pub(super) fn check(top: &Part, values: &Map) -> Result<(), Error> {
    fn has_schema(part: &Part) -> bool {
        part.chart.schema().is_some() || part.children.iter().any(has_schema)
    }
    let mut faults = Vec::new();
    if has_schema(top) {
        gather(top, &Value::from(values.clone()).to_json()?, "", &mut faults)?;
    }
    if faults.is_empty() { Ok(()) } else { Err(Error::Schema(faults)) }
}

/// Each fault names a path and a rule, and never the value, which could be a secret.
fn gather(part: &Part, values: &Json, path: &str, faults: &mut Vec<String>) -> Result<(), Error> {
    if let Some(schema) = part.chart.schema() {
        let validator = part.chart.compiled().schema.get_or_init(|| compile(part.chart, schema));
        let file = || format!("{}/values.schema.json", part.metadata.name);
        let validator = validator.as_ref().map_err(|why| Error::in_file(&file(), why))?;
        if !validator.is_valid(values) {
            let found = validator.iter_errors(values).take(MOST_SHOWN - faults.len());
            faults.extend(found.map(|fault| {
                let place = format!("{path}{}", fault.instance_path());
                format!("at {}: {}", if place.is_empty() { "/" } else { &place }, fault.masked())
            }));
        }
    }
    part.children.iter().try_for_each(|child| {
        let name = &child.metadata.name;
        gather(child, &values[name], &format!("{path}/{name}"), faults)
    })
}

fn compile(chart: &Chart, text: &[u8]) -> Result<Validator, String> {
    let schema = read(text).map_err(|error| error.to_string())?;
    // Helm takes these two keywords for notes in every draft.
    let options = jsonschema::options()
        .with_draft(Draft::Draft202012.detect(&schema))
        .without_content_media_type_support("application/json")
        .without_content_encoding_support("base64")
        .with_base_uri("file:///values.schema.json")
        .with_retriever(OwnFiles(chart.files().to_vec()))
        .with_pattern_options(PatternOptions::regex());
    options.build(&schema).map_err(|error| format!("at {}: {error}", error.instance_path()))
}

fn read(text: &[u8]) -> serde_json::Result<Json> {
    let mut schema: Json = serde_json::from_slice(text)?;
    // An address with no version means the newest draft, as does no address.
    let address = schema["$schema"].as_str().unwrap_or_default().trim_end_matches('#');
    if let (true, Some(fields)) =
        (address.ends_with("://json-schema.org/schema"), schema.as_object_mut())
    {
        fields.remove("$schema");
    }
    Ok(schema)
}

/// Answers `$ref` from the chart, and never from a disk or a network.
struct OwnFiles(Vec<File>);

impl Retrieve for OwnFiles {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Json, Box<dyn StdError + Send + Sync>> {
        if uri.scheme().as_str() == "urn" {
            return Ok(true.into());
        }
        let name = uri.as_str().strip_prefix("file:///");
        let file = self.0.iter().find(|file| Some(&*file.name) == name);
        let advice =
            "only files of the chart can be named; copy it there, or skip schema validation";
        Ok(read(&file.ok_or(advice)?.data)?)
    }
}
