//! `status.history`.

use std::time::Duration;

use weir_api::keys;
use weir_api::kustomization::{KustomizationStatus, Snapshot};
use weir_api::source::Artifact;

const LENGTH: usize = 5;

/// Counts an outcome, and returns true, unless it only repeats the last one and changed nothing.
/// Counting every pass would write the status of every Kustomization at every interval.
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
    let history = &mut status.history;
    let earlier = history.iter().position(|snapshot| {
        snapshot.digest == digest && snapshot.last_reconciled_status == outcome
    });
    if earlier == Some(0) && history[0].metadata == metadata && !changed {
        return false;
    }
    let earlier = earlier.map(|index| history.remove(index));
    let snapshot = Snapshot {
        digest: digest.to_owned(),
        total_reconciliations: earlier.as_ref().map_or(0, |earlier| earlier.total_reconciliations)
            + 1,
        first_reconciled: earlier.map_or_else(weir_api::now, |earlier| earlier.first_reconciled),
        last_reconciled: weir_api::now(),
        last_reconciled_duration: weir_api::Duration(took).to_string(),
        last_reconciled_status: outcome.to_owned(),
        metadata,
    };
    history.insert(0, snapshot);
    history.truncate(LENGTH);
    true
}
