//! Choosing objects by patterns on their ids, and by labels and annotations.

use regex::Regex;

use crate::config::input::{Input, Read};
use crate::config::schema::Schemas;
use crate::id::{Gvk, or};
use crate::label_selector::LabelSelector;
use crate::object::Object;
use crate::objects::Objects;
use crate::{Error, Result};

/// A `target` as it is written. An empty field matches anything.
#[derive(Debug, Clone, Default)]
pub struct Selector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub label_selector: String,
    pub annotation_selector: String,
}

impl Read for Selector {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            let Gvk { group, version, kind } = Gvk::read(record)?;
            Ok(Self {
                group,
                version,
                kind,
                name: record.get("name")?,
                namespace: record.get("namespace")?,
                label_selector: record.get("labelSelector")?,
                annotation_selector: record.get("annotationSelector")?,
            })
        })
    }
}

/// A regular expression. Most are plain names, which are matched without compiling anything.
#[derive(Debug, Clone)]
pub(crate) enum Pattern {
    Anything,
    /// Text whose only special character is `.`.
    Dotted(String),
    Compiled(Regex),
}

impl Pattern {
    /// A pattern for the whole of a text.
    fn whole(pattern: &str) -> Result<Self> {
        match pattern {
            "" | ".*" => Ok(Self::Anything),
            _ if is_dotted(pattern) => Ok(Self::Dotted(pattern.to_owned())),
            _ => compile(&format!("^(?:{pattern})$")).map(Self::Compiled),
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::Dotted(pattern) => strip_dotted(text, pattern) == Some(""),
            Self::Compiled(regex) => regex.is_match(text),
        }
    }

    fn literal(&self) -> Option<&str> {
        match self {
            Self::Dotted(pattern) if !pattern.contains('.') => Some(pattern),
            _ => None,
        }
    }
}

pub(crate) fn is_dotted(pattern: &str) -> bool {
    !pattern.contains(['\\', '+', '*', '?', '(', ')', '|', '[', ']', '{', '}', '^', '$'])
}

/// What is left of `text` after a pattern in which `.` is any character.
pub(crate) fn strip_dotted<'a>(text: &'a str, pattern: &str) -> Option<&'a str> {
    let mut rest = text.chars();
    let all =
        pattern.chars().all(|wanted| rest.next().is_some_and(|c| c == wanted || wanted == '.'));
    all.then_some(rest.as_str())
}

/// Compiles a pattern in Go's syntax, where a brace that is no repeat count is text.
pub(crate) fn compile(pattern: &str) -> Result<Regex> {
    let mut escaped = String::new();
    for (at, character) in pattern.char_indices() {
        let (before, after) = (&pattern[..at], &pattern[at + character.len_utf8()..]);
        let is_syntax = after.starts_with(|c: char| c.is_ascii_digit())
            || ["\\", "\\p", "\\P", "\\x"].iter().any(|start| before.ends_with(start));
        if character == '{' && !is_syntax {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    Regex::new(&escaped).map_err(|_| {
        Error::new(format!("{pattern:?} is not a valid regular expression"))
            .hint("write .* for any text")
    })
}

/// A [`Selector`] that is ready to match.
#[derive(Debug, Clone)]
pub struct Target {
    group: Pattern,
    version: Pattern,
    kind: Pattern,
    name: Pattern,
    namespace: Pattern,
    labels: LabelSelector,
    annotations: LabelSelector,
    names_an_id: bool,
}

impl Target {
    pub fn new(selector: &Selector) -> Result<Self> {
        let Selector { group, version, kind, name, namespace, .. } = selector;
        Ok(Self {
            group: Pattern::whole(group)?,
            version: Pattern::whole(version)?,
            kind: Pattern::whole(kind)?,
            name: Pattern::whole(name)?,
            namespace: Pattern::whole(namespace)?,
            labels: LabelSelector::parse(&selector.label_selector)?,
            annotations: LabelSelector::parse(&selector.annotation_selector)?,
            names_an_id: [group, version, kind, name, namespace].iter().any(|f| !f.is_empty()),
        })
    }

    /// Whether a finished object is chosen.
    pub fn matches(&self, object: &serde_json::Value) -> bool {
        fn text(value: &serde_json::Value) -> &str {
            value.as_str().unwrap_or_default()
        }
        let metadata = &object["metadata"];
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let namespace = text(&metadata["namespace"]);
        let clustered = Schemas::default().is_cluster_scoped(api_version, kind);
        let scope = if clustered { namespace } else { or(namespace, "default") };
        self.matches_id(&Gvk::new(api_version, kind), kind, text(&metadata["name"]), scope)
            && self.labels.matches(|key| metadata["labels"][key].as_str())
            && self.annotations.matches(|key| metadata["annotations"][key].as_str())
    }

    /// The objects that a patch applies to: name and namespace may be the first or the present.
    pub(crate) fn select(&self, objects: &Objects) -> Vec<usize> {
        let chosen = |object: &Object| {
            let (first, now) = (object.original(), object.id.alias());
            self.matches_kind(&object.id.gvk, now.kind)
                && (self.name.matches(first.name) || self.name.matches(now.name))
                && (self.namespace.matches(first.scope) || self.namespace.matches(now.scope))
                && self.matches_metadata(object)
        };
        self.candidates(objects).into_iter().filter(|at| chosen(objects.get(*at))).collect()
    }

    /// At least the objects that have had a matching name.
    pub(crate) fn candidates(&self, objects: &Objects) -> Vec<usize> {
        match &self.name {
            Pattern::Dotted(name) => objects.candidates_like(name, self.namespace.literal()),
            _ => objects.positions(),
        }
    }

    /// Whether any id that the object has had matches, as replacements choose.
    pub(crate) fn matches_any_id(&self, object: &Object) -> bool {
        let id = &object.id;
        self.matches_id(&id.gvk, &id.gvk.kind, &id.name, &id.namespace)
            || object.former().any(|old| self.matches_id(&id.gvk, old.kind, old.name, old.scope))
    }

    /// As an entry of `reject`, either half of a selector is enough.
    pub(crate) fn rejects(&self, object: &Object) -> bool {
        let names_metadata = !self.labels.is_empty() || !self.annotations.is_empty();
        (self.names_an_id && self.matches_any_id(object))
            || (names_metadata && self.matches_metadata(object))
    }

    pub(crate) fn matches_metadata(&self, object: &Object) -> bool {
        self.labels.matches(|key| Some(object.metadata("labels")?.get(key)?.text()))
            && self.annotations.matches(|key| object.annotation(key))
    }

    fn matches_id(&self, gvk: &Gvk, kind: &str, name: &str, namespace: &str) -> bool {
        self.matches_kind(gvk, kind) && self.name.matches(name) && self.namespace.matches(namespace)
    }

    fn matches_kind(&self, gvk: &Gvk, kind: &str) -> bool {
        self.kind.matches(kind)
            && self.group.matches(&gvk.group)
            && self.version.matches(&gvk.version)
    }
}
