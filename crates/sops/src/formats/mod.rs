//! The formats of encrypted files. Each is written byte for byte as SOPS writes it, because a
//! generated Secret's name ends with a hash of its content.

mod dotenv;
mod ini;
mod json;
mod read_yaml;
mod write_yaml;

use std::fmt;

use serde_json::Value as Json;

use crate::Error;
use crate::metadata::unflatten;
use crate::tree::{Entries, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any bytes, which SOPS keeps as the one value of a JSON document.
    Binary,
}

impl Format {
    /// By the extension of a file or of a Secret's key.
    pub fn of_name(name: &str) -> Self {
        match name.rsplit_once('.').unwrap_or_default().1 {
            "yaml" | "yml" => Self::Yaml,
            "json" | "dockerconfigjson" => Self::Json,
            "env" => Self::Dotenv,
            "ini" => Self::Ini,
            _ => Self::Binary,
        }
    }

    /// The format of a file that SOPS has encrypted. Nothing for any other.
    pub fn of_encrypted(data: &[u8]) -> Option<Self> {
        [Self::Json, Self::Dotenv, Self::Yaml, Self::Ini].into_iter().find(|f| f.is_encrypted(data))
    }

    /// Whether SOPS has encrypted this file in this format.
    pub fn is_encrypted(self, data: &[u8]) -> bool {
        let text = str::from_utf8(data).unwrap_or_default();
        match self {
            Self::Yaml => text.contains("mac: ENC["),
            Self::Json | Self::Binary => text.contains("\"mac\": \"ENC["),
            Self::Dotenv => text.contains("sops_mac=ENC["),
            Self::Ini => text.contains("[sops]") && text.contains("ENC["),
        }
    }

    /// The file's documents, and apart from them its metadata.
    pub(crate) fn read(self, data: &[u8]) -> Result<(Vec<Value>, Json), Error> {
        let text = str::from_utf8(data).map_err(|error| Error::Syntax(self, error.to_string()))?;
        let text = text.trim_start_matches('\u{feff}');
        let documents = match self {
            Self::Yaml | Self::Json | Self::Binary => read_yaml::documents(text),
            Self::Dotenv => dotenv::read(text).map(|entries| vec![entries]),
            Self::Ini => ini::read(text).map(|sections| vec![sections]),
        };
        let mut documents = documents.map_err(|problem| Error::Syntax(self, problem))?;
        let metadata: Vec<_> = documents.iter_mut().map(|top| self.take_metadata(top)).collect();
        let metadata = metadata.into_iter().find(|metadata| !metadata.is_null());
        Ok((documents.into_iter().map(Value::Map).collect(), metadata.unwrap_or_default()))
    }

    fn take_metadata(self, top: &mut Entries) -> Json {
        let is_metadata = |(key, _): &mut (String, Value)| match self {
            Self::Dotenv => key.starts_with("sops_"),
            _ => key == "sops",
        };
        let taken: Entries = top.extract_if(.., is_metadata).collect();
        let flat = |entries: &Entries, prefix| {
            let pairs = entries.iter();
            unflatten(
                pairs.filter_map(|(key, value)| key.strip_prefix(prefix).zip(value.to_text())),
            )
        };
        match (self, taken.first()) {
            (Self::Dotenv, _) => flat(&taken, "sops_"),
            (Self::Ini, Some((_, Value::Map(section)))) => flat(section, ""),
            (_, first) => first.map(|(_, value)| value.to_json()).unwrap_or_default(),
        }
    }

    /// Nothing if the format cannot hold the documents.
    pub(crate) fn write(self, documents: &[Value]) -> Option<Vec<u8>> {
        let first @ Value::Map(entries) = documents.first()? else { return None };
        let text = match self {
            Self::Yaml => write_yaml::documents(documents),
            Self::Json => json::write(first),
            Self::Dotenv => dotenv::write(entries)?,
            Self::Ini => ini::write(entries)?,
            Self::Binary => match &entries.iter().find(|(key, _)| key == "data")?.1 {
                Value::Bytes(bytes) => return Some(bytes.clone()),
                Value::Scalar(Json::String(text)) => text.clone(),
                _ => return None,
            },
        };
        Some(text.into_bytes())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Yaml => "YAML",
            Self::Json => "JSON",
            Self::Dotenv => "dotenv",
            Self::Ini => "INI",
            Self::Binary => "binary",
        })
    }
}
