//! `cargo xtask bench`: runs the same scenarios against Weir and Flux, each as real processes on
//! a fresh control plane, and prints a table.

mod engine;
mod fleet;
mod observer;
mod report;
mod scenarios;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::RangedU64ValueParser;

use engine::Engine;

/// Measures Weir, and Flux beside it when given its programs.
#[derive(Parser)]
#[command(name = "cargo xtask bench")]
struct Settings {
    /// The weir program [default: a release build]
    #[arg(long, value_name = "PATH")]
    weir: Option<PathBuf>,
    /// A directory with Flux's source-controller and kustomize-controller
    #[arg(long, value_name = "DIR")]
    flux_bin: Option<PathBuf>,
    /// A directory with Flux's CRDs [default: crds, inside --flux-bin]
    #[arg(long, value_name = "DIR", requires = "flux_bin")]
    flux_crds: Option<PathBuf>,
    /// How many Kustomizations share the repository
    #[arg(long, default_value_t = 200, value_parser = positive())]
    apps: usize,
    /// How often each change is repeated
    #[arg(long, default_value_t = 5, value_parser = positive())]
    rounds: usize,
    /// The interval of every object, which is also how long rest is watched
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    interval: u64,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

#[tokio::main]
async fn main() -> Result<()> {
    let settings = Settings::parse();
    let weir = settings.weir.clone().map(|program| Engine::Weir { program });
    let flux = settings.flux_bin.clone().map(|programs| {
        let crds = settings.flux_crds.clone().unwrap_or_else(|| programs.join("crds"));
        Engine::Flux { programs, crds }
    });
    let mut results = Vec::new();
    for engine in weir.into_iter().chain(flux) {
        let measured = scenarios::run(&engine, &settings).await;
        results.push(measured.with_context(|| format!("measuring {}", engine.name()))?);
    }
    report::print(&settings, &results);
    Ok(())
}
