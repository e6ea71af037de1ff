//! Merging lists whose items are told apart by keys, such as containers by name.
//!
//! The patch's items come first, then the object's other items. Where there are two keys, such as
//! a port and its protocol, only the new items come first. A list with repeated or missing keys
//! loses items in kustomize, and loses the same ones here.

use std::collections::{HashMap, HashSet};

use weir_yaml::{List, Node};

use super::merge::{Merger, Outcome, Side};
use crate::config::schema::Shape;
use crate::{Result, edit};

/// The values of an item's keys; empty where one is missing.
type Identity = Vec<String>;

fn identity(item: &Node, keys: &[&str]) -> Identity {
    keys.iter().map(|key| item.text_at(key).to_owned()).collect()
}

fn has(item: &Node, keys: &[&str], values: &[String]) -> bool {
    keys.iter().zip(values).all(|(key, value)| item.get(key).is_some_and(|v| v.text() == value))
}

/// As [`has`], but an empty value stands for any.
fn fits(item: &Node, keys: &[&str], values: &[String]) -> bool {
    let fits = |found: &Node, value: &String| value.is_empty() || found.text() == value;
    keys.iter().zip(values).all(|(key, value)| item.get(key).is_some_and(|v| fits(v, value)))
}

/// Puts `item` in the place of whatever fits these values, or else at the end.
fn put(items: &mut Vec<Node>, keys: &[&str], values: &[String], item: Node) {
    items.retain(|old| !old.is_empty());
    let mut places = items.iter_mut().filter(|old| fits(old, keys, values)).peekable();
    if places.peek().is_none() {
        return items.push(item);
    }
    places.for_each(|place| *place = item.clone());
}

impl<'a> Merger<'a> {
    pub(super) fn merge_items(
        self,
        list: &mut List,
        side: Side<'_>,
        keys: &[String],
        shape: Option<&'a Shape>,
    ) -> Result<()> {
        let patch =
            if let Side::Patch(patch) = side { patch.as_list().unwrap_or_default() } else { &[] };
        if list.items.is_empty() && patch.is_empty() {
            return Ok(());
        }
        list.flow = false;
        if keys.is_empty() {
            return merge_scalars(&mut list.items, patch);
        }
        let all: Vec<&str> = keys.iter().map(String::as_str).collect();
        let used = |key: &&str| patch.iter().chain(&list.items).any(|i| !i.text_at(key).is_empty());
        let mut keys: Vec<_> = all.iter().copied().filter(used).collect();
        if keys.is_empty() {
            keys.clone_from(&all);
        }
        let lists = Lists { merger: self, keys, patch, side, shape };
        let items = std::mem::take(&mut list.items);
        list.items = match (lists.index(&items), lists.index(patch)) {
            (Some(in_object), Some(in_patch)) => {
                lists.merge_regular(items, &in_object, &in_patch)?
            }
            _ => lists.merge_irregular(items, &all)?,
        };
        Ok(())
    }
}

fn merge_scalars(items: &mut Vec<Node>, patch: &[Node]) -> Result<()> {
    if let Some(odd) = patch.iter().chain(&*items).find(|item| item.as_scalar().is_none()) {
        return Err(edit::wrong_kind("a list of single values", odd));
    }
    let mut seen = HashSet::new();
    let all = patch.iter().chain(&*items);
    *items = all.filter(|item| !item.is_null() && seen.insert(item.text())).cloned().collect();
    Ok(())
}

struct Lists<'a, 'p> {
    merger: Merger<'a>,
    /// The keys that at least one item has.
    keys: Vec<&'p str>,
    patch: &'p [Node],
    side: Side<'p>,
    shape: Option<&'a Shape>,
}

impl Lists<'_, '_> {
    /// The position of each item, if each has every key and no two are alike.
    fn index(&self, items: &[Node]) -> Option<HashMap<Identity, usize>> {
        let identities = items.iter().map(|item| identity(item, &self.keys));
        let index: HashMap<_, _> = identities.zip(0..).collect();
        let complete = index.keys().flatten().all(|value| !value.is_empty());
        (complete && index.len() == items.len()).then_some(index)
    }

    fn merge_item(&self, item: &mut Node, patch: Option<&Node>) -> Result<Outcome> {
        let unpatched = if let Side::Itself = self.side { Side::Itself } else { Side::Nothing };
        self.merger.merge(item, patch.map_or(unpatched, Side::Patch), self.shape)
    }

    fn new_item(&self, patch: &Node) -> Result<Option<Node>> {
        Ok(if let Outcome::Replace(item) = self.merger.adopt(patch, self.shape)? {
            Some(item)
        } else {
            None
        })
    }

    fn merge_regular(
        &self,
        items: Vec<Node>,
        in_object: &HashMap<Identity, usize>,
        in_patch: &HashMap<Identity, usize>,
    ) -> Result<Vec<Node>> {
        let mut front = vec![None; self.patch.len()];
        for (slot, patch) in front.iter_mut().zip(self.patch) {
            if !in_object.contains_key(&identity(patch, &self.keys)) {
                *slot = self.new_item(patch)?;
            }
        }
        let mut back = Vec::new();
        for mut item in items {
            let position = in_patch.get(&identity(&item, &self.keys)).copied();
            let outcome =
                self.merge_item(&mut item, position.map(|position| &self.patch[position]))?;
            // Kustomize works out an item's `$patch: replace`, and then keeps the old item.
            if !matches!(outcome, Outcome::Remove) {
                match position {
                    Some(position) if self.keys.len() == 1 => front[position] = Some(item),
                    _ => back.push(item),
                }
            }
        }
        Ok(front.into_iter().flatten().chain(back).collect())
    }

    fn merge_irregular(&self, mut items: Vec<Node>, all_keys: &[&str]) -> Result<Vec<Node>> {
        // These rules compare every item with every other.
        let count = items.len() + self.patch.len();
        self.merger.budget.spend(count.saturating_mul(count))?;
        let mut merged = Vec::new();
        for values in self.identities(&items, all_keys) {
            let used = all_keys.iter().zip(values).filter(|(key, _)| self.keys.contains(key));
            let values: Identity = used.map(|(_, value)| value).collect();
            match self.merge_identity(&mut items, &values)? {
                Some(item) => put(&mut merged, &self.keys, &values, item),
                None => items.retain(|item| !item.is_empty() && !fits(item, &self.keys, &values)),
            }
        }
        for item in items {
            self.restore(&mut merged, item)?;
        }
        Ok(merged)
    }

    /// Each identity in either list. One that lacks a key borrows it from one that agrees otherwise.
    fn identities(&self, items: &[Node], keys: &[&str]) -> Vec<Identity> {
        let mut seen = HashSet::new();
        let all = self.patch.iter().chain(items).map(|item| identity(item, keys));
        let mut identities: Vec<_> = all.filter(|values| seen.insert(values.clone())).collect();
        let count = if keys.len() > 1 { identities.len() } else { 0 };
        for first in 0..count {
            let own = identities[first].clone();
            for second in 0..count {
                let pairs = || own.iter().zip(&identities[second]);
                if pairs().all(|(a, b)| a == b || a.is_empty() || b.is_empty())
                    && pairs().any(|(a, b)| a == b)
                {
                    let union: Identity = pairs().map(|(a, b)| a.max(b).clone()).collect();
                    identities[first] = union.clone();
                    identities[second] = union;
                }
            }
        }
        identities
    }

    /// Merges the first item of each list that has these values.
    fn merge_identity(&self, items: &mut [Node], values: &[String]) -> Result<Option<Node>> {
        let blank = values.iter().all(String::is_empty);
        let given = self.keys.iter().zip(values).filter(|(_, value)| blank || !value.is_empty());
        let (keys, values): (Vec<&str>, Identity) = given.map(|(k, v)| (*k, v.clone())).unzip();
        let patch = self.patch.iter().find(|item| has(item, &keys, &values));
        match (items.iter_mut().find(|item| has(item, &keys, &values)), patch) {
            (Some(item), _) => Ok(match self.merge_item(item, patch)? {
                Outcome::Keep => Some(item.clone()),
                Outcome::Replace(new) => Some(new),
                Outcome::Remove => None,
            }),
            (None, Some(patch)) => self.new_item(patch),
            (None, None) => Ok(None),
        }
    }

    /// Adds an item of the object to the merged ones, over whatever it resembles.
    fn restore(&self, merged: &mut Vec<Node>, item: Node) -> Result<()> {
        if item.as_map().is_none() && !item.is_null() {
            return Err(edit::wrong_kind("a list of mappings", &item));
        }
        let present = self.keys.iter().filter_map(|key| item.get(key));
        let values: Identity = present.map(|value| value.text().to_owned()).collect();
        merged.extend(std::iter::repeat_n(&item, self.keys.len() - values.len()).cloned());
        if values.is_empty() {
            merged.clear();
        } else if self.keys.len() > 1 {
            merged.retain(|old| !fits(old, &self.keys, &values));
        }
        if !item.is_null() {
            put(merged, &self.keys, &values, item);
        }
        Ok(())
    }
}
