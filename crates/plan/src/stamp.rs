//! A fingerprint of an object's metadata that moves when anything but its status is edited.

use std::hash::{DefaultHasher, Hash, Hasher};

use weir_api::Metadata;

/// The Deployment controller writes this after every rollout. It is never an edit.
const ROLLOUT_REVISION: &str = "deployment.kubernetes.io/revision";

/// The generation alone misses label edits, and the resource version alone moves with the status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub fn of(object: &Metadata) -> Self {
        let mut hasher = DefaultHasher::new();
        (&object.uid, object.generation, &object.labels).hash(&mut hasher);
        object
            .annotations
            .iter()
            .filter(|(key, _)| *key != ROLLOUT_REVISION)
            .for_each(|pair| pair.hash(&mut hasher));
        if object.generation == 0 {
            object.resource_version.hash(&mut hasher);
        }
        Self(hasher.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_write_moves_the_stamp_only_of_kinds_without_a_generation() {
        let at = |generation, version: &str| Metadata {
            generation,
            resource_version: version.into(),
            ..Metadata::default()
        };
        assert_eq!(Stamp::of(&at(1, "5")), Stamp::of(&at(1, "6")));
        assert_ne!(Stamp::of(&at(0, "5")), Stamp::of(&at(0, "6")));
        let relabelled = Metadata { labels: [("a".into(), "b".into())].into(), ..at(1, "5") };
        assert_ne!(Stamp::of(&at(1, "5")), Stamp::of(&relabelled));
    }
}
