//! Fills the user's values from the defaults of each chart, and hands globals down.

use weir_template::{Map, Value, descend};

use super::dependencies::Part;
use crate::Error;

const GLOBAL: &str = "global";

/// What a null does to the default beneath it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nulls {
    /// Both go.
    Delete,
    /// The null stays, to delete a default further down.
    Keep,
}

impl Part<'_> {
    /// The values that the templates of this chart and its subcharts see.
    pub fn coalesced(&self, given: &Map) -> Result<Map, Error> {
        let values = given.deep_copy()?;
        self.coalesce(&values, Nulls::Delete).map(|()| values)
    }

    pub fn coalesce(&self, values: &Map, nulls: Nulls) -> Result<(), Error> {
        let defaults = self.defaults()?.snapshot();
        weir_template::spend(defaults.len() * (1 + self.children.len() / 8))?;
        for (key, default) in defaults {
            match (values.get(&*key), &default) {
                (Some(Value::Nil), _) | (None, Value::Nil) if nulls == Nulls::Delete => {
                    values.remove(&key);
                }
                (Some(Value::Map(given)), Value::Map(default)) => {
                    let is_child =
                        self.children.iter().any(|c| *c.metadata.name.as_bytes() == *key);
                    let nulls = if is_child { Nulls::Keep } else { nulls };
                    prune(default, nulls, 0)?;
                    fill(&given, default, nulls, 0)?;
                }
                (Some(_), _) => {}
                (None, _) => {
                    default.as_map().map_or(Ok(()), |default| prune(default, nulls, 0))?;
                    values.insert(key, default);
                }
            }
        }
        for child in &self.children {
            let name = child.metadata.name.as_str();
            let own = table(values, name).ok_or_else(|| Error::SubchartValues(name.to_owned()))?;
            values.insert(name, own.clone());
            hand_down_globals(values, &own)?;
            child.coalesce(&own, nulls)?;
        }
        Ok(())
    }
}

/// The map under `key`, or a new one. Nothing if something else is there.
fn table(values: &Map, key: &str) -> Option<Map> {
    values.get(key).map_or_else(|| Some(Map::default()), |found| found.as_map().cloned())
}

/// Adds to `values` what only `defaults` has, at every depth. As in Helm, nulls that are kept are
/// written into `defaults` too, which shows where an import shares its map.
pub(super) fn fill(values: &Map, defaults: &Map, nulls: Nulls, depth: usize) -> Result<(), Error> {
    for (key, default) in defaults.snapshot() {
        let depth = descend(depth)?;
        match (values.get(&*key), default) {
            (None, default) => values.insert(key, default),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => values.remove(&key),
            (Some(Value::Map(own)), Value::Map(default)) => fill(&own, &default, nulls, depth)?,
            _ => {}
        }
    }
    if nulls == Nulls::Keep {
        let kept = values.snapshot().into_iter().filter(|(_, value)| value.is_nil());
        kept.for_each(|(key, null)| defaults.insert(key, null));
    }
    Ok(())
}

/// A null among the defaults has nothing to delete, and goes when nulls are spent.
fn prune(defaults: &Map, nulls: Nulls, depth: usize) -> Result<(), Error> {
    if nulls == Nulls::Keep {
        return Ok(());
    }
    for (key, value) in defaults.snapshot() {
        match value {
            Value::Nil => defaults.remove(&key),
            Value::Map(inner) => prune(&inner, nulls, descend(depth)?)?,
            _ => {}
        }
    }
    Ok(())
}

/// The parent's globals win. Helm copies only their top two levels, so below those a subchart's
/// globals reach its parent and its siblings too, and charts have come to rely on that.
fn hand_down_globals(parent: &Map, child: &Map) -> Result<(), Error> {
    let (Some(given), Some(own)) = (table(parent, GLOBAL), table(child, GLOBAL)) else {
        return Ok(());
    };
    for (key, value) in given.snapshot() {
        weir_template::spend(1)?;
        match (value, own.get(&*key)) {
            (Value::Map(table), old @ (None | Some(Value::Map(_)))) => {
                let copy: Map = table.snapshot().into_iter().collect();
                if let Some(Value::Map(old)) = old {
                    fill(&copy, &old, Nulls::Keep, 0)?;
                }
                own.insert(key, copy);
            }
            (Value::Map(_), _) | (_, Some(Value::Map(_))) => {}
            (value, _) => own.insert(key, value),
        }
    }
    child.insert(GLOBAL, own);
    Ok(())
}
