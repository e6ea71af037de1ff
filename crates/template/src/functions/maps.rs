//! Maps. `set`, `unset` and the merges change their first argument in place.

use super::Param::{Any, Dict, Text};
use super::{Args, Function, function};
use crate::budget::{self, descend};
use crate::{Map, MapType, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("dict", &[], |a| {
        let value = |pair: &[Value]| pair.get(1).cloned().unwrap_or_else(|| "".into());
        let entries = a.chunks(2).map(|pair| Ok((pair[0].to_text()?, value(pair))));
        Ok(entries.collect::<Result<Map>>()?.into())
    })
    .and_more(Any),
    function("get", &[Dict, Text], |a| Ok(a.map(0).get(a.text(1)).unwrap_or_else(|| "".into()))),
    function("hasKey", &[Dict, Text], |a| Ok(a.map(0).get(a.text(1)).is_some().into())),
    function("set", &[Dict, Text, Any], |a| {
        let map = Some(a.map(0)).filter(|map| !map.is_nil).ok_or("the map is not set")?;
        map.insert(a[1].to_text()?, a[2].clone());
        Ok(map.typed(MapType::Any).into())
    }),
    function("unset", &[Dict, Text], |a| {
        a.map(0).remove(a.text(1));
        Ok(a.map(0).typed(MapType::Any).into())
    }),
    function("pluck", &[Text], |a| {
        Ok((1..a.len()).filter_map(|i| a.map(i).get(a.text(0))).collect())
    })
    .and_more(Dict),
    function("keys", &[], |a| {
        budget::room_for_items((0..a.len()).map(|index| a.map(index).len()).sum())?;
        Ok(Value::strings((0..a.len()).flat_map(|i| a.map(i).snapshot()).map(|(key, _)| key)))
    })
    .and_more(Dict),
    function("values", &[Dict], |a| Ok(a.map(0).entries().values().cloned().collect())),
    function("pick", &[Dict], |a| {
        let found = (1..a.len()).filter_map(|i| Some((a.text(i), a.map(0).get(a.text(i))?)));
        Ok(found.collect::<Map>().into())
    })
    .and_more(Text),
    function("omit", &[Dict], |a| {
        let copy: Map = a.map(0).snapshot().into_iter().collect();
        (1..a.len()).for_each(|index| copy.remove(a.text(index)));
        Ok(copy.into())
    })
    .and_more(Text),
    function("merge mustMerge", &[Dict], |a| merge_all(a, false)).and_more(Dict),
    function("mergeOverwrite mustMergeOverwrite", &[Dict], |a| merge_all(a, true)).and_more(Dict),
    function("dig", &[Any, Any, Any], dig).and_more(Any),
];

fn merge_all(args: Args, overwrites: bool) -> Result<Value> {
    let mut target = args.map(0);
    for source in (1..args.len()).map(|index| args.map(index)) {
        if target.is_nil && !source.is_nil {
            target = Map::default();
        }
        merge(&target, &source, overwrites, 0)?;
    }
    Ok(target.typed(MapType::Any).into())
}

/// Without `overwrites`, only what is missing or empty is filled, and `false` and `0` are empty.
/// What is taken from `source` is shared, not copied.
fn merge(target: &Map, source: &Map, overwrites: bool, depth: usize) -> Result<()> {
    if target.is_same(source) || target.is_nil {
        return Ok(());
    }
    for (key, given) in source.snapshot() {
        let depth = descend(depth)?;
        let takes = match (&target.get(&*key).unwrap_or_default(), &given) {
            (_, Value::Nil) => overwrites,
            (Value::Map(own), Value::Map(given)) => {
                merge(own, given, overwrites, depth)?;
                own.is_empty()
            }
            (own, _) => overwrites || !own.is_true(),
        };
        if takes {
            target.insert(key, given);
        }
    }
    Ok(())
}

/// Takes keys, then a default, then a map.
fn dig(args: Args) -> Result<Value> {
    let (keys, last) = args.split_at(args.len() - 2);
    let mut value = last[1].clone();
    for key in keys {
        let found = match (&value, key) {
            (Value::Map(map), Value::Text(key)) if map.of == MapType::Any => map.get(&**key),
            _ => Err(format!("cannot dig into {} by {}", value.type_name(), key.type_name()))?,
        };
        let Some(found) = found else { return Ok(last[0].clone()) };
        value = found;
    }
    Ok(value)
}
