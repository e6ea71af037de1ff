//! What can go wrong with a request.

use serde::Deserialize;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("the cluster does not serve the kind {kind} in {api_version}; is its CRD installed?")]
    UnknownKind { api_version: String, kind: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot read the API server's reply: {0}")]
    Unreadable(String),
    #[error("cannot use the kubeconfig: {0}")]
    Config(String),
    #[error("{0:?} is not a valid name")]
    BadName(String),
}

/// The API server's account of why it refused.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    kind: String,
    pub code: u16,
    pub reason: String,
    pub message: String,
    details: Details,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Details {
    causes: Vec<Cause>,
}

/// One field at fault.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub reason: String,
    pub message: String,
    pub field: String,
}

impl Refusal {
    pub fn causes(&self) -> &[Cause] {
        &self.details.causes
    }
}

impl Error {
    /// Reads a failed reply. Some, such as a 429, are plain text.
    pub(crate) fn from_reply(status: http::StatusCode, body: &[u8]) -> Self {
        // A kubeconfig may point at any server, whose words must not be passed on.
        let refusal =
            serde_json::from_slice::<Refusal>(body).ok().filter(|refusal| refusal.kind == "Status");
        let mut refusal = refusal.unwrap_or_default();
        refusal.code = status.as_u16();
        if refusal.message.is_empty() {
            refusal.message = format!("the API server answered {status}");
        }
        Self::Refused(refusal)
    }

    pub(crate) fn unreachable(error: &dyn std::error::Error) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        Self::Unreachable(root.unwrap_or(error).to_string())
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn has_code(&self, code: u16) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code == code)
    }

    /// Whether the object, or its whole kind, is not there.
    pub fn is_not_found(&self) -> bool {
        self.has_code(404) || matches!(self, Self::UnknownKind { .. })
    }

    pub fn is_conflict(&self) -> bool {
        self.has_code(409)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(format!("{:?} error at column {}", error.classify(), error.column()))
    }
}
