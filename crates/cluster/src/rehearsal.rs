//! Running controllers against a cluster with every write turned into a dry run.

use std::collections::BTreeSet;

use http::Method;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::client::Call;

/// Requests that are sent as writes, and store nothing.
const QUESTIONS: [&str; 3] = ["selfsubjectaccessreviews", "selfsubjectreviews", "token"];

/// What the controllers would have written, but for statuses and Events.
#[derive(Debug, Default)]
pub struct Rehearsal(Mutex<BTreeSet<Intended>>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Intended {
    /// Such as `deployments`.
    pub plural: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    pub deletes: bool,
}

impl Rehearsal {
    pub fn intended(&self) -> Vec<Intended> {
        self.0.lock().iter().cloned().collect()
    }

    /// Notes a write, and makes a dry run of it.
    pub(crate) fn disarm(&self, mut call: Call) -> Call {
        let (path, query) = call.path.split_once('?').unwrap_or((&call.path, ""));
        let parts: Vec<_> =
            path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let (namespace, rest) = match parts.get(if path.starts_with("/api/") { 3.. } else { 4.. }) {
            Some(["namespaces", namespace, rest @ ..]) if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest.unwrap_or_default()),
        };
        let is_question =
            call.method == Method::POST && rest.last().is_some_and(|last| QUESTIONS.contains(last));
        if call.method == Method::GET
            || is_question
            || query.split('&').any(|pair| pair == "dryRun=All")
        {
            return call;
        }
        let mut body: Value = call
            .body
            .as_ref()
            .and_then(|(_, body)| serde_json::from_slice(body).ok())
            .unwrap_or_default();
        let deletes = call.method == Method::DELETE;
        let named = match rest {
            ["events", ..] => None,
            [plural] => Some((plural, body["metadata"]["name"].as_str().unwrap_or_default())),
            [plural, name] => Some((plural, *name)),
            _ => None,
        };
        self.0.lock().extend(named.map(|(plural, name)| Intended {
            plural: plural.to_string(),
            namespace: namespace.into(),
            name: name.into(),
            deletes,
        }));
        call.path += if call.path.contains('?') { "&dryRun=All" } else { "?dryRun=All" };
        // The options of a delete are read from its body alone, if it has one.
        if let Some((_, options)) = call.body.as_mut().filter(|_| deletes) {
            body["dryRun"] = serde_json::json!(["All"]);
            *options = body.to_string().into();
        }
        call
    }
}
