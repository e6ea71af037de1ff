//! What Flux does around Helm: naming a release, composing its values, post-rendering its objects,
//! and taking the digests by which it knows the release again.

pub mod digests;
mod naming;
mod post_render;
mod values;

pub use naming::{Target, versioned_by_digest};
pub use post_render::{objects_in, post_render};
pub use values::Values;
