//! Finds names by a pattern in which `.` is any character, without trying every name.
//! Host names in images and object names are full of dots, and kustomize reads them as patterns.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

/// From names to the positions of the objects that have had them.
#[derive(Default)]
pub(crate) struct NameIndex(BTreeMap<String, Vec<usize>>);

impl NameIndex {
    pub(crate) fn add(&mut self, name: &str, position: usize) {
        match self.0.get_mut(name) {
            Some(positions) if positions.last() == Some(&position) => {}
            Some(positions) => positions.push(position),
            None => drop(self.0.insert(name.to_owned(), vec![position])),
        }
    }

    pub(crate) fn get(&self, name: &str) -> &[usize] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The names that the whole pattern matches.
    pub(crate) fn matching(&self, pattern: &str) -> Vec<String> {
        let mut names = self.starts(pattern);
        names.retain(|name| self.0.contains_key(name));
        names
    }

    /// The positions of the names that start with a match of the pattern.
    pub(crate) fn starting_with(&self, pattern: &str) -> Vec<usize> {
        let mut positions = Vec::new();
        for start in self.starts(pattern) {
            let names = self.from(&start).take_while(|(name, _)| name.starts_with(&start));
            positions.extend(names.flat_map(|(_, positions)| positions));
        }
        positions
    }

    fn from(&self, first: &str) -> impl Iterator<Item = (&String, &Vec<usize>)> + use<'_> {
        self.0.range::<str, _>((Included(first), Unbounded))
    }

    /// The pattern with its dots filled in, in each way that some name continues.
    fn starts(&self, pattern: &str) -> Vec<String> {
        let mut parts = pattern.split('.');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(vec![first], |starts, part| {
            let longer = starts.iter().flat_map(|start| {
                self.next_characters(start).map(move |next| format!("{start}{next}{part}"))
            });
            longer.collect()
        })
    }

    fn next_characters(&self, start: &str) -> impl Iterator<Item = char> {
        let at_least = move |least: char| {
            let (name, _) = self.from(&format!("{start}{least}")).next()?;
            name.strip_prefix(start)?.chars().next()
        };
        std::iter::successors(at_least('\0'), move |last| at_least((*last..=char::MAX).nth(1)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selector::strip_dotted;

    #[test]
    fn the_index_finds_what_trying_every_name_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = || -> String {
            (0..rng.usize(..5)).map(|_| ['a', 'é', '.'][rng.usize(..3)]).collect()
        };
        let names: Vec<_> = (0..60).map(|_| word()).collect();
        let mut index = NameIndex::default();
        names.iter().enumerate().for_each(|(position, name)| index.add(name, position));
        for pattern in (0..200).map(|_| word()) {
            let mut found = index.starting_with(&pattern);
            found.sort_unstable();
            let expected =
                (0..names.len()).filter(|at| strip_dotted(&names[*at], &pattern).is_some());
            assert_eq!(found, expected.collect::<Vec<_>>(), "{pattern}");
        }
    }
}
