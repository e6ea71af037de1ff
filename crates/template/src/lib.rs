//! Go's text/template, with the functions of Sprig.

mod semver;

pub use semver::Semver;
