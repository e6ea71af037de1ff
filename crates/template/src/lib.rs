//! Go's `text/template` with the functions of Sprig and Helm, as charts rely on them.
//!
//! A [`Template`] is parsed once and shared between threads. [`Value`]s belong to one render on
//! one thread, inside [`Limits::enforce`], and their maps can be changed in place as Go's can.

mod budget;
mod encode;
mod error;
mod format;
mod functions;
mod run;
mod semver;
mod syntax;
mod time;
mod value;

pub use budget::{Limits, MAX_DEPTH, Scope, descend, spend};
pub use encode::{Numbers, to_yaml};
pub use error::{Cause, Error, Place};
pub use functions::{Args, Param, function_names, respell_pattern};
pub use run::{Lookup, Renderer, TplCache};
pub use semver::Semver;
pub use syntax::Template;
pub use value::{List, Map, MapType, Object, Record, Text, Value};

type Result<T, E = Error> = std::result::Result<T, E>;
