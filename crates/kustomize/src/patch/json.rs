//! JSON patches (RFC 6902), with kustomize's allowances: `replace` may add a key, an index may
//! count from the end, and a missing key reads as null.

use serde_json::Value as Json;
use weir_yaml::Node;

use crate::budget::{Budget, check_depth};
use crate::load::Source;
use crate::{Error, Located, Result, edit};

pub(super) struct Operations(Vec<Located<Json>>);

impl Operations {
    /// Nothing if the text is not a list with something in it.
    pub(super) fn read(source: &Source) -> Result<Option<Self>> {
        let Ok(document) = source.settings() else { return Ok(None) };
        let Some(items) = document.as_list().filter(|items| !items.is_empty()) else {
            return Ok(None);
        };
        let text = source.text()?;
        if text.starts_with('[') && serde_json::from_str::<Json>(text).is_err() {
            return Err(Error::new("a patch that starts with [ must be valid JSON")
                .hint("quote every key and string, or write a YAML list with dashes")
                .at(&source.location));
        }
        let operations = items.iter().map(|item| {
            let location = source.location.on_line(item.line);
            if item.as_map().is_none() && !item.is_null() {
                return Err(edit::wrong_kind("an operation", item).at(&location));
            }
            let value = item.to_json().map_err(|error| Error::from_yaml(&error, &location))?;
            Ok(Located { value, location })
        });
        Ok(Some(Self(operations.collect::<Result<_>>()?)))
    }

    pub(super) fn apply(&self, mut document: Json, budget: &Budget) -> Result<Json> {
        for Located { value: operation, location } in &self.0 {
            apply_one(&mut document, operation, budget).map_err(|error| {
                let [op, path] = ["op", "path"].map(|key| operation[key].as_str().unwrap_or("?"));
                error.during(format_args!("cannot {op} {path}")).at(location)
            })?;
        }
        Ok(document)
    }
}

fn apply_one(document: &mut Json, operation: &Json, budget: &Budget) -> Result<()> {
    let field = |name: &str| {
        operation[name].as_str().ok_or_else(|| Error::new(format!("the operation has no {name:?}")))
    };
    let (op, path, value) = (field("op")?, field("path")?, &operation["value"]);
    let placed = |value: Json| {
        let node = Node::from_json(value.clone());
        check_depth(path.split('/').count() + node.depth())?;
        budget.spend(node.weight()).map(|()| value)
    };
    match op {
        "add" => Slot::find(document, path)?.insert(placed(value.clone())?),
        "remove" => Slot::find(document, path)?.remove().map(drop),
        "replace" if path.is_empty() && value.is_object() => {
            *document = placed(value.clone())?;
            Ok(())
        }
        "replace" => Slot::find(document, path)?.replace(placed(value.clone())?),
        "move" | "copy" => {
            let from = Slot::find(document, field("from")?)?;
            let moved = if op == "move" { from.remove()? } else { from.get()?.clone() };
            Slot::find(document, path)?.insert(placed(moved)?)
        }
        "test" => {
            let found =
                if path.is_empty() { document } else { Slot::find(document, path)?.get()? };
            if found == value { Ok(()) } else { Err(Error::new("the value is different")) }
        }
        _ => Err(Error::new("the op is not add, remove, replace, move, copy or test")),
    }
}

/// The place that a pointer names. Its container exists; the value need not.
enum Slot<'a> {
    Key(&'a mut serde_json::Map<String, Json>, String),
    Index(&'a mut Vec<Json>, String),
}

impl<'a> Slot<'a> {
    fn find(document: &'a mut Json, pointer: &str) -> Result<Self> {
        let mut parts = pointer.split('/').skip(1);
        let first = parts.next().ok_or_else(|| Error::new("the path does not start with /"))?;
        parts.try_fold(Self::within(document, first, "the object")?, |slot, part| match slot {
            Self::Key(object, key) => {
                let missing = || Error::new(format!("there is no {key:?}")).hint("add it first");
                Self::within(object.get_mut(&key).ok_or_else(missing)?, part, &key)
            }
            Self::Index(items, key) => {
                let at = index(&key, items.len())?;
                Self::within(&mut items[at], part, &key)
            }
        })
    }

    fn within(container: &'a mut Json, part: &str, name: &str) -> Result<Self> {
        let key = part.replace("~1", "/").replace("~0", "~");
        match container {
            Json::Object(object) => Ok(Self::Key(object, key)),
            Json::Array(items) => Ok(Self::Index(items, key)),
            _ => Err(Error::new(format!("{name:?} is not a mapping or a list"))),
        }
    }

    fn get(self) -> Result<&'a Json> {
        match self {
            Self::Key(object, key) => Ok(object.get(&key).unwrap_or(&Json::Null)),
            Self::Index(items, key) => Ok(&items[index(&key, items.len())?]),
        }
    }

    fn insert(self, value: Json) -> Result<()> {
        match self {
            Self::Key(object, key) => drop(object.insert(key, value)),
            Self::Index(items, key) if key == "-" => items.push(value),
            Self::Index(items, key) => items.insert(index(&key, items.len() + 1)?, value),
        }
        Ok(())
    }

    fn replace(self, value: Json) -> Result<()> {
        let Self::Index(items, key) = self else { return self.insert(value) };
        let at = index(&key, items.len())?;
        items[at] = value;
        Ok(())
    }

    fn remove(self) -> Result<Json> {
        match self {
            Self::Key(object, key) => {
                object.remove(&key).ok_or_else(|| Error::new(format!("there is no {key:?}")))
            }
            Self::Index(items, key) => Ok(items.remove(index(&key, items.len())?)),
        }
    }
}

fn index(text: &str, length: usize) -> Result<usize> {
    let position = text.parse::<isize>().ok().and_then(|index| match usize::try_from(index) {
        Ok(index) => (index < length).then_some(index),
        Err(_) => length.checked_add_signed(index),
    });
    position.ok_or_else(|| Error::new(format!("the list has no index {text}")))
}
