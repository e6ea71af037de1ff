//! The controllers' log, on standard error.

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Encoding {
    Json,
    Console,
}

/// Only Weir's own lines are kept: libraries log requests, which may hold credentials.
pub fn start(level: LevelFilter, encoding: Encoding) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("weir", level));
    match encoding {
        Encoding::Json => registry.with(lines.json().flatten_event(true)).init(),
        Encoding::Console => registry.with(lines).init(),
    }
}
