//! Decrypts what SOPS has encrypted, in memory. Data keys come through [`KeyService`].
//!
//! Every value is authenticated, along with the path of keys that leads to it. The MAC over the
//! whole document is not checked, as in Flux: kustomize changes documents before they are decrypted.

mod cipher;
mod decrypt;
mod formats;
mod keys;
mod local;
mod metadata;
mod shamir;
mod tree;

pub use decrypt::{Decryptor, is_encrypted};
pub use formats::Format;
pub use keys::{KeyService, MasterKey, WrappedKey};
pub use local::LocalKeys;

/// The largest file that is decrypted.
pub const MAX_FILE_BYTES: usize = 5 << 20;

/// Why something was not decrypted. It never quotes a value or a private key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the encrypted file is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("the encrypted file is not valid {0}: {1}")]
    Syntax(Format, String),
    #[error("the sops metadata is damaged: {0}")]
    Metadata(&'static str),
    /// Holds why each master key failed.
    #[error("no key decrypts it: {}", .0.join("; "))]
    NoKey(Vec<String>),
    #[error("it needs keys of {needed} key groups, and {opened} could be used: {}", .failures.join("; "))]
    TooFewGroups { needed: usize, opened: usize, failures: Vec<String> },
    #[error("the value at {0} has been changed or moved since it was encrypted")]
    Tampered(String),
    #[error("the value at {0} should be encrypted, and is not; edit the file with sops")]
    NotEncrypted(String),
    #[error(
        "its content cannot be written as {0}; give it a name with the extension of its format"
    )]
    Shape(Format),
    #[error("it is not {0}")]
    BadPrivateKey(&'static str),
}
