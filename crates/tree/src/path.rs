//! Paths that cannot leave their tree.

use std::fmt;

use crate::Error;

/// A clean, relative, `/`-separated path. The root is the empty path.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreePath(String);

impl TreePath {
    pub fn root() -> Self {
        Self::default()
    }

    /// Reads a path from the root. A leading `/` means the root of the tree.
    pub fn parse(path: &str) -> Result<Self, Error> {
        Self::root().join(path)
    }

    /// Follows `path` from here, resolving `.` and `..`.
    pub fn join(&self, path: &str) -> Result<Self, Error> {
        let mut parts: Vec<&str> = self.parts().collect();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().ok_or_else(|| Error::Escapes(path.to_owned()))?),
                name => parts.push(name),
            }
        }
        Ok(Self(parts.join("/")))
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').filter(|part| !part.is_empty())
    }

    /// The directory and the last part, or nothing for the root.
    pub fn split(&self) -> Option<(Self, &str)> {
        let (directory, name) = self.0.rsplit_once('/').unwrap_or(("", &self.0));
        (!name.is_empty()).then(|| (Self(directory.to_owned()), name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self(if self.0.is_empty() { name.to_owned() } else { format!("{}/{name}", self.0) })
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "." } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_cleaned_and_cannot_leave_the_tree() {
        assert_eq!(TreePath::parse("/a/./b//../c/").unwrap().as_str(), "a/c");
        assert_eq!(TreePath::parse("./").unwrap(), TreePath::root());
        assert!(TreePath::parse("a/../../b").is_err());
    }
}
