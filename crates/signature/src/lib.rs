//! Decides whether a signature is good: Git's by PGP and SSH, cosign's and notation's.
//! It is given the bytes, and asks nothing of the network.

pub mod cosign;
pub mod git;
pub mod notation;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

/// A Secret's keys and values.
pub type Files = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The keys, certificates or policy to verify with cannot be used.
    #[error("{0}")]
    Trust(String),
    #[error("it is not signed")]
    Unsigned,
    #[error("{0}")]
    Refused(String),
}

impl Error {
    fn refused(why: impl Into<String>) -> Self {
        Self::Refused(why.into())
    }

    fn malformed(what: &str) -> Self {
        Self::Refused(format!("the {what} is malformed"))
    }
}

/// The files whose names pass, without what editors add around text.
fn files_named(files: &Files, passes: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &str)> {
    let named = files.iter().filter(move |(name, _)| passes(name));
    named.map(|(name, text)| (name.as_str(), text.trim_start_matches('\u{feff}').trim()))
}

/// Each `-----BEGIN` block of a text, to the end of its `-----END` line.
fn armored_blocks(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let block = &rest[rest.find("-----BEGIN ")?..];
        let last_line = block.find("-----END ").unwrap_or(block.len());
        let length = block[last_line..].find(['\r', '\n']).map_or(block.len(), |at| last_line + at);
        rest = &block[length..];
        Some(&block[..length])
    })
}

/// The DER in each block of a PEM file, unless there is none or one is broken.
fn pem_contents(text: &str) -> Option<Vec<Vec<u8>>> {
    let decode = |block: &str| {
        let lines = block.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        BASE64_STANDARD.decode(lines.collect::<String>()).ok()
    };
    armored_blocks(text).map(decode).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

fn base64_field(value: &serde_json::Value, what: &str) -> Result<Vec<u8>, Error> {
    let decoded = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    decoded.ok_or_else(|| Error::malformed(what))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pem_reads_alike_with_any_line_ends_and_text_between_blocks() {
        let text = "Notes\n-----BEGIN A-----\nYW\nJj\n-----END A-----\n\n-----BEGIN B-----\nZA==\n-----END B-----";
        for text in [text.to_owned(), text.replace('\n', "\r\n") + "\r\n"] {
            assert_eq!(pem_contents(&text).unwrap(), [b"abc".to_vec(), b"d".to_vec()]);
        }
        assert_eq!(pem_contents("nothing"), None);
        assert_eq!(pem_contents("-----BEGIN A-----\n!\n-----END A-----"), None);
    }
}
