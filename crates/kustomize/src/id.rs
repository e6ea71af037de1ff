//! What identifies an object.

use std::fmt;

use weir_yaml::Node;

use crate::Result;
use crate::config::input::Record;
use crate::config::schema::Schemas;

/// Stands for the namespace of a cluster-scoped object. Selectors can match it, as in kustomize.
pub(crate) const NO_NAMESPACE: &str = "_non_namespaceable_";

/// A group, version and kind. As a filter, an empty part matches anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Gvk {
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl Gvk {
    pub(crate) fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.to_owned(), version: version.to_owned(), kind: kind.to_owned() }
    }

    pub(crate) fn read(record: &mut Record<'_>) -> Result<Self> {
        let (group, version) = (record.get("group")?, record.get("version")?);
        Ok(Self { group, version, kind: record.get("kind")? })
    }

    pub(crate) fn selects(&self, other: &Gvk) -> bool {
        self.selects_as(other, &other.kind)
    }

    /// As [`Gvk::selects`], for an object that once had another kind.
    pub(crate) fn selects_as(&self, other: &Gvk, kind: &str) -> bool {
        let allows = |filter: &str, value: &str| filter.is_empty() || filter == value;
        allows(&self.kind, kind)
            && allows(&self.group, &other.group)
            && allows(&self.version, &other.version)
    }

    /// Orders kinds of equal rank. Empty parts go last.
    pub(crate) fn sort_text(&self) -> String {
        [or(&self.group, "~G"), or(&self.version, "~V"), or(&self.kind, "~K")].join("_")
    }
}

pub(crate) fn or<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.is_empty() { fallback } else { text }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Id {
    pub gvk: Gvk,
    pub name: String,
    /// As written.
    pub namespace: String,
    pub cluster_scoped: bool,
}

/// A name that an object has or had.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Alias<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// As [`Id::scope`] gives it.
    pub scope: &'a str,
}

impl Id {
    pub(crate) fn of(node: &Node, schemas: &Schemas) -> Self {
        let (api_version, kind) = (node.text_at("apiVersion"), node.text_at("kind"));
        let field = |name| node.get("metadata").map_or("", |meta| meta.text_at(name)).to_owned();
        Self {
            gvk: Gvk::new(api_version, kind),
            name: field("name"),
            namespace: field("namespace"),
            cluster_scoped: schemas.is_cluster_scoped(api_version, kind),
        }
    }

    /// Whether the tree still has this id.
    pub(crate) fn is_of(&self, node: &Node) -> bool {
        let Gvk { group, version, kind } = &self.gvk;
        let field = |name| node.get("metadata").map_or("", |meta| meta.text_at(name));
        let api_version = node.text_at("apiVersion");
        api_version.split_once('/').unwrap_or(("", api_version)) == (group, version)
            && node.text_at("kind") == kind
            && field("name") == self.name
            && field("namespace") == self.namespace
    }

    /// The namespace that counts when ids are compared.
    pub(crate) fn scope(&self) -> &str {
        if self.cluster_scoped { NO_NAMESPACE } else { or(&self.namespace, "default") }
    }

    pub(crate) fn alias(&self) -> Alias<'_> {
        Alias { kind: &self.gvk.kind, name: &self.name, scope: self.scope() }
    }

    pub(crate) fn same_api(&self, gvk: &Gvk) -> bool {
        self.gvk.group == gvk.group && self.gvk.version == gvk.version
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.gvk.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.gvk.kind, self.name),
        }
    }
}
