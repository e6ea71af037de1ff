//! Objects that once had the same name, told apart by the prefixes and suffixes that they share
//! with whoever refers to them.

use crate::object::{History, Object};

/// Affixes, outermost first, and the position of the object that has them.
type Chain<'a> = (Vec<&'a str>, usize);

pub(super) struct Namesakes<'a> {
    objects: Vec<&'a Object>,
    /// Both sorted, so that chains that start alike are neighbours.
    by_prefixes: Vec<Chain<'a>>,
    by_suffixes: Vec<Chain<'a>>,
}

impl<'a> Namesakes<'a> {
    pub(super) fn new(objects: Vec<&'a Object>) -> Self {
        let sorted = |affixes: fn(&History) -> &[String]| {
            let chains = objects.iter().map(|object| outermost_first(affixes(&object.history)));
            let mut chains: Vec<_> = chains.zip(0..).collect();
            chains.sort_unstable();
            chains
        };
        Self { by_prefixes: sorted(|h| &h.prefixes), by_suffixes: sorted(|h| &h.suffixes), objects }
    }

    /// Those that fit the referrer best, in order. A lone object always fits.
    pub(super) fn nearest(&self, referrer: &History) -> Vec<&'a Object> {
        if self.objects.len() < 2 {
            return self.objects.clone();
        }
        let either = [
            related(&self.by_prefixes, &referrer.prefixes),
            related(&self.by_suffixes, &referrer.suffixes),
        ];
        let fewer =
            either.iter().min_by_key(|runs| runs.iter().map(|run| run.len()).sum::<usize>());
        let mut positions: Vec<_> =
            fewer.into_iter().flatten().copied().flatten().map(|chain| chain.1).collect();
        positions.sort_unstable();
        let fits = |object: &Object, forgive_none| {
            same_ending(&referrer.prefixes, &object.history.prefixes, forgive_none)
                && same_ending(&referrer.suffixes, &object.history.suffixes, forgive_none)
        };
        let mut found: Vec<_> =
            positions.into_iter().map(|at| self.objects[at]).filter(|o| fits(o, true)).collect();
        if found.len() > 1 {
            found.retain(|object| fits(object, false));
        }
        found
    }
}

fn outermost_first(affixes: &[String]) -> Vec<&str> {
    affixes.iter().rev().map(String::as_str).collect()
}

/// The runs of chains that are a start of `own`, or that start with it.
fn related<'c, 'a>(chains: &'c [Chain<'a>], own: &[String]) -> Vec<&'c [Chain<'a>]> {
    let own = outermost_first(own);
    let runs = (0..=own.len()).map(|length| {
        let start = &own[..length];
        let rest = &chains[chains.partition_point(|(chain, _)| chain[..] < *start)..];
        let belongs = |(chain, _): &Chain<'_>| {
            chain == start || (length == own.len() && chain.starts_with(start))
        };
        &rest[..rest.partition_point(belongs)]
    });
    runs.collect()
}

fn same_ending(a: &[String], b: &[String], forgive_none: bool) -> bool {
    if a.is_empty() != b.is_empty() { forgive_none } else { a.ends_with(b) || b.ends_with(a) }
}
