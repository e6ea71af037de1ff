//! Version ranges.
