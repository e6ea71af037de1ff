//! The few kinds of change that a migration needs, and what each does to a value.

use std::fmt;

use serde_json::{Value, json};

use crate::Error;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// The way from a document to one of its values.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Segment>);

impl Path {
    fn then(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Segment::Key(key.to_owned()))
    }

    /// The key of the value, or of the list that it is an item of.
    pub fn last_key(&self) -> &str {
        let keys = self.0.iter().rev().take(2);
        keys.filter_map(|s| if let Segment::Key(key) = s { Some(key.as_str()) } else { None })
            .next()
            .unwrap_or_default()
    }

    pub fn find<'a>(&self, document: &'a Value) -> &'a Value {
        self.0.iter().fold(document, |value, segment| match segment {
            Segment::Key(key) => &value[key],
            Segment::Index(index) => &value[index],
        })
    }

    fn find_mut<'a>(&self, document: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(document, |value, segment| match segment {
            Segment::Key(key) => value.get_mut(key),
            Segment::Index(index) => value.get_mut(index),
        })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            Segment::Key(key) if position == 0 => write!(f, "{key}"),
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// A value and where it is. A missing one is null.
#[derive(Clone)]
pub struct Place<'a> {
    pub path: Path,
    pub value: &'a Value,
}

impl<'a> Place<'a> {
    pub fn get(&self, key: &str) -> Self {
        Self { path: self.path.key(key), value: &self.value[key] }
    }

    pub fn has(&self, key: &str) -> bool {
        self.value.get(key).is_some()
    }

    pub fn text(&self, key: &str) -> &'a str {
        self.value[key].as_str().unwrap_or_default()
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(i, value)| Self { path: self.path.then(Segment::Index(i)), value }).collect()
    }

    pub fn edit(&self, action: Action) -> Edit {
        Edit { path: self.path.clone(), action }
    }

    /// Removes those of `keys` that the mapping has.
    pub fn remove(&self, keys: &[&'static str]) -> Option<Edit> {
        let keys: Vec<_> = keys.iter().copied().filter(|key| self.has(key)).collect();
        (!keys.is_empty()).then(|| self.edit(Action::Remove(keys)))
    }

    pub fn refuse(&self, why: &'static str) -> Error {
        Error::Field { field: self.path.to_string(), why }
    }
}

#[derive(Debug)]
pub struct Edit {
    pub path: Path,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    /// A string becomes another.
    Set(String),
    /// A mapping loses keys.
    Remove(Vec<&'static str>),
    /// A value becomes the YAML text that spells it.
    Quote,
    /// An item becomes a mapping with that text under `patch`.
    QuoteAsPatch,
    /// A mapping's lists become one, in this order. A string counts as a list of one.
    Join { keys: Vec<&'static str>, into: &'static str },
}

impl Edit {
    pub fn make(&self, document: &mut Value) {
        let Some(value) = self.path.find_mut(document) else { return };
        match (&self.action, value) {
            (Action::Set(text), value) => *value = text.as_str().into(),
            (Action::Quote, value) => *value = weir_yaml::to_yaml(value).into(),
            (Action::QuoteAsPatch, value) => *value = json!({"patch": weir_yaml::to_yaml(value)}),
            (Action::Remove(keys), Value::Object(map)) => {
                map.retain(|key, _| !keys.contains(&key.as_str()));
            }
            (Action::Join { keys, into }, Value::Object(map)) => {
                let lists: Vec<_> = keys.iter().filter_map(|key| map.remove(*key)).collect();
                map.insert((*into).to_owned(), lists.iter().flat_map(members).cloned().collect());
            }
            _ => {}
        }
    }

    /// What to tell the user. Quoting is only the first half of a join.
    pub fn describe(&self, document: &Value) -> Vec<String> {
        let path = &self.path;
        match &self.action {
            Action::Set(_) if path.last_key().starts_with("patch") => {
                vec![format!("{path}: migrated what it patches")]
            }
            Action::Set(new) => {
                let old = path.find(document).as_str().unwrap_or_default();
                vec![format!("{path}: {old} becomes {new}")]
            }
            Action::Remove(keys) => {
                keys.iter().map(|key| format!("{}: removed", path.key(key))).collect()
            }
            Action::Join { keys, into } => {
                let moved = keys.iter().filter(|key| *key != into);
                moved.map(|key| format!("{}: moved to {into}", path.key(key))).collect()
            }
            Action::Quote | Action::QuoteAsPatch => Vec::new(),
        }
    }
}

/// What a value adds to a join.
pub fn members(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}
