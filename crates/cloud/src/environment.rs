//! The controller's own variables, and the files that they name.

use std::collections::HashMap;

use crate::{Error, Secret};

#[derive(Default)]
pub(crate) struct Environment(HashMap<String, String>);

impl Environment {
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(variables.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

/// Read afresh each time, since the kubelet rotates token files.
pub(crate) async fn read_file(path: &str) -> Result<Secret, Error> {
    match tokio::fs::read_to_string(path).await {
        Ok(text) => Ok(text.trim().into()),
        Err(error) => Err(unreadable(path, &error)),
    }
}

pub(crate) fn unreadable(path: &str, error: &std::io::Error) -> Error {
    Error::Failed(format!("cannot read {path}: {error}"))
}
