//! Finding objects that refer to each other in a ring.

use std::collections::{HashMap, VecDeque};

use weir_api::ObjectId;

/// The shortest path of references that leads from `start` back to it, with `start` at both ends.
pub fn find_cycle(
    start: &ObjectId,
    references: impl Fn(&ObjectId) -> Vec<ObjectId>,
) -> Option<Vec<ObjectId>> {
    let mut reached_from: HashMap<ObjectId, ObjectId> = HashMap::new();
    let mut open = VecDeque::from([start.clone()]);
    while let Some(from) = open.pop_front() {
        for to in references(&from) {
            if to == *start {
                let mut path: Vec<_> =
                    std::iter::successors(Some(&from), |id| reached_from.get(id))
                        .cloned()
                        .collect();
                path.reverse();
                path.push(to);
                return Some(path);
            }
            if !reached_from.contains_key(&to) {
                reached_from.insert(to.clone(), from.clone());
                open.push_back(to);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ring_through_the_start_counts() {
        let id = |name: char| ObjectId::new("", "K", "", &name.to_string());
        let edges = [('a', 'b'), ('b', 'c'), ('c', 'd'), ('d', 'b')];
        let references = |from: &ObjectId| {
            edges.iter().filter(|edge| id(edge.0) == *from).map(|edge| id(edge.1)).collect()
        };
        assert_eq!(find_cycle(&id('a'), references), None);
        assert_eq!(find_cycle(&id('b'), references), Some("bcdb".chars().map(id).collect()));
    }
}
