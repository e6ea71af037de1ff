//! The annotations that `buildMetadata` asks for: where an object came from, and what changed it.

use crate::GitBase;
use crate::id::Id;
use crate::load::join_paths;
use crate::object::Object;

pub(crate) const ORIGIN: &str = "config.kubernetes.io/origin";
pub(crate) const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";

/// A path from the root kustomization, or from the root of a remote repository.
#[derive(Debug, Clone, Default)]
pub(crate) struct Provenance {
    path: String,
    repository: String,
    reference: String,
}

impl Provenance {
    pub(crate) fn join(&self, path: &str) -> Self {
        match GitBase::parse(path) {
            Some(base) => Self {
                path: base.subdirectory.as_str().to_owned(),
                repository: base.url,
                reference: base.reference.unwrap_or_default(),
            },
            None => Self { path: join_paths(&self.path, path), ..self.clone() },
        }
    }

    /// The annotation for an object that was read from this file.
    pub(crate) fn of_file(&self) -> String {
        lines("", &[("path", &self.path), ("repo", &self.repository), ("ref", &self.reference)])
    }

    /// The annotation for a generator or transformer that this file configures.
    pub(crate) fn of_plugin(&self, kind: &str, id: Option<&Id>) -> String {
        let (name, namespace) = id.map_or(("", ""), |id| (&id.name, &id.namespace));
        let file =
            [("repo", &*self.repository), ("ref", &self.reference), ("configuredIn", &self.path)];
        let by =
            [("apiVersion", "builtin"), ("kind", kind), ("name", name), ("namespace", namespace)];
        format!("{}configuredBy:\n{}", lines("", &file), lines("  ", &by))
    }
}

fn lines(indent: &str, fields: &[(&str, &str)]) -> String {
    let present = fields.iter().filter(|(_, value)| !value.is_empty());
    present
        .map(|(key, value)| format!("{indent}{key}: {}", weir_yaml::to_yaml(&(*value).into())))
        .collect()
}

/// Notes that a transformer ran. An object with no origin takes the transformer's.
pub(crate) fn record_transformer(object: &mut Object, annotation: &str, listed: bool) {
    if object.annotation(ORIGIN).is_none() {
        object.annotate(ORIGIN, annotation.to_owned());
    } else if listed {
        let earlier = object.annotation(TRANSFORMATIONS).unwrap_or_default();
        let list = format!("{earlier}- {}\n", annotation.trim_end().replace('\n', "\n  "));
        object.annotate(TRANSFORMATIONS, list);
    }
}
