//! `status.history`.

use std::time::Duration;

use weir_api::keys;
use weir_api::kustomization::{KustomizationStatus, Snapshot};
use weir_api::source::Artifact;

/// Returns whether the outcome was counted.
pub(super) fn record(
    status: &mut KustomizationStatus,
    digest: &str,
    outcome: &str,
    artifact: &Artifact,
    took: Duration,
    changed: bool,
) -> bool {
    let origin = artifact
        .metadata
        .get(keys::ORIGIN_REVISION)
        .map(|origin| ("originRevision".to_owned(), origin.clone()));
    let metadata =
        origin.into_iter().chain([("revision".to_owned(), artifact.revision.clone())]).collect();
    Snapshot::new(digest, outcome, metadata, took).record(&mut status.history, changed)
}
