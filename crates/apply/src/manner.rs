//! The ways in which owners differ in how they write and delete. The default is a Kustomization's.

use std::collections::HashMap;

use serde_json::Value;
use weir_api::ObjectId;
use weir_api::helm_release::Propagation;

#[derive(Debug, Clone, Copy, Default)]
pub struct Manner<'a> {
    pub purpose: Purpose,
    pub method: Method<'a>,
    pub sequence: Sequence,
    /// Annotations that make an object the owner's, in place of the owner labels.
    pub deed: Option<&'a [(String, String)]>,
    /// A field that the cluster does not know is an error, and is not just left out.
    pub strict: bool,
    pub propagation: Propagation,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// Writes what is wanted, and takes over other managers' fields.
    #[default]
    Deliver,
    /// Undoes drift from what was delivered.
    Restore,
    /// Finds drift, and writes nothing.
    Inspect,
}

#[derive(Debug, Clone, Copy, Default)]
pub enum Method<'a> {
    #[default]
    ServerSide,
    /// Patches worked out against these, the manifests that were last written, by their ids as written.
    ClientSide(&'a HashMap<ObjectId, Value>),
    /// Each object is sent whole, and loses all that others have set.
    Replace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sequence {
    /// In stages and by kind. Nothing in a stage is written unless all of it passes the dry run.
    #[default]
    Sorted,
    /// CRDs and Namespaces, and then the rest as it is listed. An object that is refused for what
    /// may be the lack of an earlier one is tried again in its turn.
    Listed,
}
