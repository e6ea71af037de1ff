//! Immutable file trees: what a source produces and a render reads.
//! Every name that comes from outside passes through [`TreePath`], so none can leave its tree.

mod builder;
mod path;
mod tree;

pub use builder::{Limits, TreeBuilder};
pub use path::TreePath;
pub use tree::{Entry, File, Tree};

/// Why a name or a file was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the path {0:?} leads outside the source")]
    Escapes(String),
    #[error("{0:?} is both a file and a directory")]
    Clash(String),
    #[error("the source is larger than {0} bytes; raise --max-source-bytes or ignore some files")]
    TooManyBytes(u64),
    #[error("the source has more than {0} files; raise --max-source-files or ignore some files")]
    TooManyFiles(u64),
}
