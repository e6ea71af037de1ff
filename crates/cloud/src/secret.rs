//! Credentials, which cannot be printed.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// Text that cannot be printed.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A bearer token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub secret: Secret,
    pub expires: Timestamp,
}

impl Token {
    /// A JSON Web Token, if it says when it expires.
    pub fn from_jwt(secret: Secret) -> Option<Self> {
        Some(Self { expires: crate::jwt::expiry(&secret)?, secret })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub username: String,
    pub password: Secret,
    pub expires: Timestamp,
}

/// The reply of an OAuth 2.0 token endpoint.
#[derive(Deserialize)]
pub(crate) struct Grant {
    access_token: Secret,
    /// A number, which Azure's metadata service writes as a string.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl From<Grant> for Token {
    fn from(Grant { access_token, expires_in }: Grant) -> Self {
        let seconds = expires_in.as_i64().or_else(|| expires_in.as_str()?.parse().ok());
        Self { secret: access_token, expires: from_now(seconds.unwrap_or(600)) }
    }
}

pub(crate) fn from_now(seconds: i64) -> Timestamp {
    Timestamp::now().checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}
