//! Decisions about objects, made without a cluster: what to send, in which order, whether it
//! differs, whose it is and whether it is healthy.

pub mod diff;
pub mod health;
pub mod ignore;
mod inventory;
pub mod managers;
pub mod normalize;
pub mod order;
mod owner;
mod stamp;
pub mod three_way;

pub use inventory::Inventory;
pub use owner::{Mark, Owner};
pub use stamp::Stamp;

use serde_json::Value;

/// The items of a list, or none if the value is anything else.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, or none if the value is anything else.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
