//! What a pass did and found, in words for events and conditions.

use std::fmt;

use tokio::time::Instant;
use weir_api::ObjectId;
use weir_plan::{Inventory, Owner};

/// A list in a message is cut after this many lines.
const MOST_LINES: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Created,
    Configured,
    Deleted,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Deleted => "deleted",
        })
    }
}

/// A change that someone else made. It names fields, never values.
#[derive(Debug, Clone, PartialEq)]
pub struct Drift {
    pub id: ObjectId,
    /// Empty where fields were only added.
    pub(crate) paths: Vec<String>,
    pub(crate) managers: Vec<String>,
    pub(crate) deleted: bool,
}

impl Drift {
    /// A change of which nothing more is known.
    pub(crate) fn of(id: &ObjectId, deleted: bool) -> Self {
        Self { id: id.clone(), paths: Vec::new(), managers: Vec::new(), deleted }
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was {}", self.id, if self.deleted { "deleted" } else { "edited" })?;
        if !self.managers.is_empty() {
            write!(f, " by {}", self.managers.join(" and "))?;
        }
        match self.paths.split_at_checked(5) {
            Some((first, rest)) if !rest.is_empty() => {
                write!(f, " at {} and {} more", first.join(", "), rest.len())
            }
            _ if self.paths.is_empty() => Ok(()),
            _ => write!(f, " at {}", self.paths.join(", ")),
        }
    }
}

/// Why one object could not be applied or deleted.
#[derive(Debug, Clone)]
pub struct Problem {
    pub(crate) id: ObjectId,
    pub(crate) origin: String,
    pub(crate) cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin.as_str() {
            "" => write!(f, "{}: {}", self.id, self.cause),
            origin => write!(f, "{} ({origin}): {}", self.id, self.cause),
        }
    }
}

/// What applying did, whether or not it got to the end.
#[derive(Debug, Default)]
pub struct Report {
    /// The old inventory, with every new object that exists or may exist.
    pub inventory: Inventory,
    pub changes: Vec<(ObjectId, Action)>,
    /// Edits that stand until the next repair.
    pub drifts: Vec<Drift>,
    /// Edits and deletions that were found and undone between repairs.
    pub undone: Vec<String>,
    /// Objects left to another owner that wants them too.
    pub contested: Vec<(ObjectId, Owner)>,
    /// Fields that the cluster does not know, and that were left out.
    pub undeclared: Vec<Problem>,
    /// When an object that was put off should be looked at.
    pub again: Option<Instant>,
}

/// One line for each item, as far as a message has room.
pub fn summarize(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut items = items.into_iter();
    let mut lines: Vec<String> =
        items.by_ref().take(MOST_LINES).map(|item| item.to_string()).collect();
    lines.extend(
        Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
    );
    lines.join("\n")
}
