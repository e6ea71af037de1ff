//! Why no credential could be had.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// What the object asks for is wrong, so no retry can help.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Off(&'static str),
}

impl Error {
    pub(crate) fn malformed(service: &str) -> Self {
        Self::Failed(format!("{service} sent a reply that is not in its documented form"))
    }
}
