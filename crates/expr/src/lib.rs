//! The small languages that users write inside resources.

pub mod cel;
pub mod range;
