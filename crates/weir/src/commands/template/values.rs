//! The flags that give values.

use std::{fs, io};

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use weir_helm::values::{self, Kind};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Values files, or - for standard input; later ones win
    #[arg(short = 'f', long, value_name = "FILE", value_delimiter = ',')]
    values: Vec<String>,
    /// Set values, such as a.b[0]=1,c=true
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Set values that are always text
    #[arg(long, value_name = "KEY=TEXT")]
    set_string: Vec<String>,
    /// Set values to the content of files
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// Set values to JSON, or merge a JSON object
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// Set one value to text with no escapes
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
}

impl Args {
    /// The values, and which of them are integers. As in Helm, the kind of flag decides which
    /// wins, and only then the order.
    pub fn compose(&self) -> Result<(Map<String, Value>, Vec<String>)> {
        let (mut all, mut integers) = (Map::new(), Vec::new());
        for path in &self.values {
            values::merge(&mut all, values::read(&read(path)?).with_context(|| path.clone())?);
        }
        let content = |path: &str| read(path).map_err(|error| format!("{error:#}"));
        for (flag, texts, kind) in [
            ("--set-json", &self.set_json, Kind::Json),
            ("--set", &self.set, Kind::Typed),
            ("--set-string", &self.set_string, Kind::String),
            ("--set-file", &self.set_file, Kind::File(&content)),
            ("--set-literal", &self.set_literal, Kind::Literal),
        ] {
            for (text, count) in texts.iter().zip(1..) {
                let place = || format!("{flag} number {count}");
                if matches!(kind, Kind::Json) && text.trim_start().starts_with('{') {
                    values::merge(&mut all, serde_json::from_str(text).with_context(place)?);
                } else {
                    integers.extend(values::set(&mut all, text, kind).with_context(place)?);
                }
            }
        }
        Ok((all, integers))
    }
}

fn read(path: &str) -> Result<String> {
    let text = if path == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    text.with_context(|| format!("cannot read {path}"))
}
