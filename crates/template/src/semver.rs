//! Versions as charts and templates spell them: `v1.2` and `1` are versions too.

use std::fmt;

use weir_expr::range::{Range, Version};

/// A version with all its parts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Semver {
    pub numbers: [u64; 3],
    pub prerelease: String,
    pub build: String,
    /// As it was written.
    pub original: String,
}

impl Semver {
    pub fn parse(text: &str) -> Option<Self> {
        let rest = text.strip_prefix('v').unwrap_or(text);
        let (rest, build) = rest.split_once('+').unwrap_or((rest, ""));
        let (core, prerelease) = rest.split_once('-').unwrap_or((rest, ""));
        if (build.is_empty() && text.ends_with('+')) || rest.len() == core.len() + 1 {
            return None;
        }
        let mut numbers = [0; 3];
        for (index, part) in core.split('.').enumerate() {
            *numbers.get_mut(index)? = part.parse().ok()?;
        }
        let (prerelease, build) = (prerelease.to_owned(), build.to_owned());
        let version = Self { numbers, prerelease, build, original: text.to_owned() };
        version.precedence().map(|_| version)
    }

    pub fn is_in(&self, range: &Range) -> bool {
        self.precedence().is_some_and(|version| range.contains(&version))
    }

    /// What comparisons and ranges see. Nothing if a label is malformed.
    pub fn precedence(&self) -> Option<Version> {
        Version::from_tag(&self.to_string())
    }
}

impl fmt::Display for Semver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        for (sign, label) in [('-', &self.prerelease), ('+', &self.build)] {
            if !label.is_empty() {
                write!(f, "{sign}{label}")?;
            }
        }
        Ok(())
    }
}
