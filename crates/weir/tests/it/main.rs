//! The real `weir` program against a real API server and a real Git server.
#![allow(clippy::unwrap_used)]

mod command_line;
mod sandbox;
