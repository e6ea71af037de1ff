//! The controllers that fetch sources and publish them as artifacts.

mod bucket;
mod git;
mod keys;
mod oci;
mod publish;
mod stand_in;
mod verify;

use std::sync::Arc;

use weir_artifacts::Artifacts;
use weir_cluster::Permits;
use weir_fetch::Fetcher;
use weir_reconcile::{Runtime, Shard};

pub use stand_in::StandIn;

/// The lease that Flux's source-controller holds.
pub const LEASE: &str = "source-controller-leader-election";

#[derive(Clone)]
pub struct Options {
    pub shard: Shard,
    /// How many fetches may run at once.
    pub concurrent: usize,
    pub stand_in: Option<StandIn>,
}

/// Starts the controllers, and returns once they know every source.
pub async fn start(
    runtime: Arc<Runtime>,
    artifacts: Arc<Artifacts>,
    fetcher: Arc<Fetcher>,
    options: Options,
) {
    let fetches = Permits::new(options.concurrent);
    let shared =
        Arc::new(publish::Shared { runtime, artifacts, fetcher, fetches, shard: options.shard });
    oci::start(&shared).await;
    git::start(&shared, options.stand_in).await;
    bucket::start(&shared).await;
}
