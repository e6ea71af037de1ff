//! How a pass ends.

use std::fmt::Display;

use serde_json::Value;
use tokio::time::Instant;
use weir_api::ObjectId;

/// The object is as declared.
#[derive(Debug)]
pub struct Success {
    pub reason: &'static str,
    pub message: String,
}

/// The one pass that an object gets when the client only rehearses.
#[derive(Debug)]
pub struct Rehearsed {
    pub id: ObjectId,
    /// The status as it is stored, and as it would have been.
    pub before: Value,
    pub after: Value,
    /// The reason and the message, if it stopped short.
    pub halt: Option<(&'static str, String)>,
}

/// Why a pass stopped short.
#[derive(Debug, Clone)]
pub enum Halt {
    /// Something that the pass follows is not ready.
    Blocked { reason: &'static str, message: String },
    /// The work is done and its effect is awaited, at most until then.
    Waiting { message: String, until: Instant },
    /// It failed, and may work later.
    Retry { reason: &'static str, message: String },
    /// It cannot work until an input changes.
    Stalled { reason: &'static str, message: String },
    /// An input has changed meanwhile: start again.
    Superseded,
}

impl Halt {
    pub fn blocked(reason: &'static str, message: impl Display) -> Self {
        Self::Blocked { reason, message: message.to_string() }
    }

    pub fn retry(reason: &'static str, message: impl Display) -> Self {
        Self::Retry { reason, message: message.to_string() }
    }

    pub fn stalled(reason: &'static str, message: impl Display) -> Self {
        Self::Stalled { reason, message: message.to_string() }
    }

    /// The same kind of halt, under another reason.
    pub fn with_reason(mut self, other: &'static str) -> Self {
        if let Self::Blocked { reason, .. }
        | Self::Retry { reason, .. }
        | Self::Stalled { reason, .. } = &mut self
        {
            *reason = other;
        }
        self
    }

    /// The reason and the message of the `Ready` condition.
    pub fn explain(&self) -> (&'static str, &str) {
        match self {
            Self::Blocked { reason, message }
            | Self::Retry { reason, message }
            | Self::Stalled { reason, message } => (reason, message),
            Self::Waiting { message, .. } => ("Progressing", message),
            Self::Superseded => ("Progressing", "an input has changed"),
        }
    }
}

impl From<weir_cluster::Error> for Halt {
    fn from(error: weir_cluster::Error) -> Self {
        Self::retry("ReconciliationFailed", error)
    }
}
