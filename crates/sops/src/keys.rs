//! The master keys that a document's data key is wrapped with.

use std::collections::BTreeMap;
use std::fmt;

/// A document's data key, or one share of it, encrypted with a master key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WrappedKey {
    pub master: MasterKey,
    /// As the document spells it.
    pub wrapped: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum MasterKey {
    Age {
        recipient: String,
    },
    Pgp {
        fingerprint: String,
    },
    Aws {
        arn: String,
        role: Option<String>,
        context: BTreeMap<String, String>,
    },
    Gcp {
        resource_id: String,
    },
    Azure {
        vault_url: String,
        name: String,
        version: String,
    },
    /// HashiCorp Vault or OpenBao.
    Vault {
        address: String,
        engine_path: String,
        key_name: String,
    },
}

pub trait KeyService {
    /// The bytes that were wrapped, or why they cannot be had.
    fn unwrap_key(&self, key: &WrappedKey) -> Result<Vec<u8>, String>;
}

impl MasterKey {
    /// Whether using it takes no call to a service.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Age { .. } | Self::Pgp { .. })
    }
}

impl fmt::Display for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A post-quantum recipient has two thousand characters.
            Self::Age { recipient } => write!(f, "age key {recipient:.62}"),
            Self::Pgp { fingerprint } => write!(f, "PGP key {fingerprint}"),
            Self::Aws { arn, .. } => write!(f, "AWS KMS key {arn}"),
            Self::Gcp { resource_id } => write!(f, "Google Cloud KMS key {resource_id}"),
            Self::Azure { vault_url, name, .. } => write!(f, "Azure key {vault_url}/keys/{name}"),
            Self::Vault { address, key_name, .. } => write!(f, "Vault key {key_name} at {address}"),
        }
    }
}
