//! The end of a build: dropping what is local, sorting, and turning trees into values.

use std::collections::HashMap;

use crate::config::input::{Input, Read};
use crate::id::{Id, or};
use crate::object::{self, INTERNAL, Object};
use crate::provenance::{ORIGIN, TRANSFORMATIONS};
use crate::{Error, Kustomization, Location, Result};

const FIRST_KINDS: &str = "Namespace ResourceQuota StorageClass CustomResourceDefinition \
    ServiceAccount PodSecurityPolicy Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap \
    Secret Endpoints Service LimitRange PriorityClass PersistentVolume PersistentVolumeClaim \
    Deployment StatefulSet CronJob PodDisruptionBudget";
const LAST_KINDS: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// The annotations under `internal.config.kubernetes.io/` that never reach the output.
const INTERNAL_ANNOTATIONS: &str = "previousKinds previousNames previousNamespaces prefixes \
    suffixes allowNameChange allowKindChange refBy generatorBehavior needsHashSuffix path index \
    seqindent id annotations-migration-resource-id helm-generated";

/// A finished object.
#[derive(Debug, Clone)]
pub struct Built {
    pub value: serde_json::Value,
    /// Where the object, or its generator, is written.
    pub location: Location,
}

/// The objects as one YAML stream.
pub fn to_stream(
    objects: impl IntoIterator<Item = impl std::borrow::Borrow<Built>>,
) -> Result<String> {
    let mut stream = String::new();
    for object in objects {
        let Built { value, location } = object.borrow();
        if !stream.is_empty() {
            stream.push_str("---\n");
        }
        weir_yaml::write_yaml(&mut stream, value)
            .map_err(|error| Error::from_yaml(&error, location))?;
    }
    Ok(stream)
}

/// `sortOptions`.
#[derive(Debug, Clone, Default)]
pub(crate) enum Order {
    #[default]
    AsLoaded,
    /// By kind first; a kind that is not listed has rank 0.
    Ranked(HashMap<String, isize>),
}

impl Read for Order {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            let custom = record.raw("legacySortOptions").map(|options| {
                options.record(|lists| {
                    Ok(Self::ranked(lists.get("orderFirst")?, lists.get("orderLast")?))
                })
            });
            match (record.get::<String>("order")?.as_str(), custom) {
                ("legacy", custom) => custom.unwrap_or_else(|| Ok(Self::legacy())),
                ("fifo", None) => Ok(Self::AsLoaded),
                _ => Err(Error::new("the order must be legacy, or fifo without legacySortOptions")),
            }
        })
    }
}

impl Order {
    pub(crate) fn legacy() -> Self {
        let list = |kinds: &str| kinds.split(' ').map(str::to_owned).collect();
        Self::ranked(list(FIRST_KINDS), list(LAST_KINDS))
    }

    fn ranked(first: Vec<String>, last: Vec<String>) -> Self {
        let start = -(first.len() as isize);
        Self::Ranked(first.into_iter().zip(start..).chain(last.into_iter().zip(1..)).collect())
    }

    pub(crate) fn rank(&self, kind: &str) -> isize {
        if let Self::Ranked(ranks) = self { ranks.get(kind).copied().unwrap_or(0) } else { 0 }
    }

    pub(crate) fn sort(&self, objects: &mut [Object]) {
        if let Self::Ranked(_) = self {
            objects.sort_by_cached_key(|Object { id, .. }| {
                let Id { gvk, name, namespace, .. } = id;
                // Real namespaces go before other groups' kinds of that name.
                let foreign = !(gvk.kind == "Namespace" && gvk.group.is_empty());
                let place = format!("{}|{}", or(namespace, "~X"), or(name, "~N"));
                (self.rank(&gvk.kind), foreign, gvk.sort_text(), place)
            });
        }
    }
}

/// Whether the object only served the build.
pub(crate) fn is_local(object: &Object) -> bool {
    object.annotation("config.kubernetes.io/local-config").is_some_and(|value| value != "false")
}

pub(crate) fn finish(mut object: Object, root: &Kustomization) -> Result<Built> {
    object::validate(&object.node)
        .map_err(|error| error.during("after patching").at(&object.location))?;
    object.flatten_metadata("annotations", |key| match key {
        ORIGIN => root.asks_for("originAnnotations"),
        TRANSFORMATIONS => root.asks_for("transformerAnnotations"),
        "config.kubernetes.io/path" | "config.kubernetes.io/index" | "config.k8s.io/id" => false,
        _ => (key.strip_prefix(INTERNAL))
            .is_none_or(|name| !INTERNAL_ANNOTATIONS.split(' ').any(|internal| internal == name)),
    });
    match object.node.to_json_rewritten() {
        Ok(value) => Ok(Built { value, location: object.location }),
        Err(error) => Err(Error::from_yaml(&error, &object.location).during(&object.id)),
    }
}
