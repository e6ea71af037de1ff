//! What a check has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Lacking,
    Changed,
    Failing,
    Held,
    /// It does not stop a switch.
    Note,
}

#[derive(Debug, Default)]
pub struct Findings {
    lines: BTreeMap<Sort, BTreeSet<String>>,
    /// How many objects were looked at.
    pub checked: usize,
}

impl Findings {
    pub fn add(&mut self, sort: Sort, line: impl ToString) {
        self.lines.entry(sort).or_default().insert(line.to_string());
    }

    pub fn is_clean(&self) -> bool {
        self.lines.keys().all(|sort| *sort == Sort::Note)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (sort, lines) in &self.lines {
            let heading = match sort {
                Sort::Lacking => "In use, and lacking",
                Sort::Changed => "Would be changed",
                Sort::Failing => "Ready now, and would not be",
                Sort::Held => "Kept now, and would be deleted",
                Sort::Note => "Good to know",
            };
            writeln!(f, "{heading}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {}", line.replace('\n', "\n    ")))?;
        }
        if self.is_clean() {
            writeln!(
                f,
                "Clean: {} objects were checked, and nothing that they manage would change.",
                self.checked
            )?;
        }
        Ok(())
    }
}
