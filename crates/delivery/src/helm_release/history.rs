//! The newest stored revision, and `status.history`, which says which revisions are known.

use jiff::Timestamp;
use serde_json::{Map, Value};
use weir_api::helm_release::{HelmReleaseStatus, Snapshot};
use weir_helm::manifests;
use weir_helm::record::{Record, State};
use weir_plan::Owner;
use weir_render::helm::{Target, digests};

use super::Site;
use super::catalog::Revision;
use super::policy::or_default;
use super::storage::Stored;

/// With no good revision to stop at, this many are kept.
const LONGEST: usize = 5;

/// What is kept of the newest revision, so that a pass with nothing to do reads nothing.
#[derive(Debug, Clone)]
pub(super) struct Head {
    pub revision: Revision,
    last_deployed: Option<String>,
    /// When its Secret was last written.
    pub touched: Timestamp,
    pub chart_name: String,
    pub chart_version: String,
    pub config_digest: String,
    /// Its values, under `preserveValues`.
    pub preserved: Option<Map<String, Value>>,
    /// The HelmRelease whose labels its objects carry.
    pub labelled: Option<Owner>,
}

impl Head {
    pub fn of(Stored { record, secret, .. }: &Stored, site: &Site<'_>) -> Self {
        let first = manifests::split(&record.manifest).next().unwrap_or_default();
        let first = weir_yaml::parse_documents(first).unwrap_or_default().pop().unwrap_or_default();
        let label = ["modifiedAt", "createdAt"]
            .iter()
            .find_map(|key| secret.labels.get(*key)?.parse().ok());
        let touched = label.and_then(|second| Timestamp::from_second(second).ok());
        Self {
            revision: Revision {
                number: record.version,
                state: record.info.status,
                uid: secret.uid.clone(),
                resource_version: secret.resource_version.clone(),
            },
            last_deployed: digests::to_the_second(&record.info.last_deployed),
            touched: touched.unwrap_or_default(),
            chart_name: record.chart.metadata.name.clone(),
            chart_version: record.chart.metadata.version.clone(),
            config_digest: digests::of_values(&record.config),
            preserved: or_default(&site.object.spec.upgrade)
                .preserve_values
                .then(|| record.config.clone()),
            labelled: site.owner().peer_in(&weir_api::Metadata::of(&first)),
        }
    }

    /// Whether the history ends in this revision as it now is. The snapshot's digest is not asked:
    /// a difference there, with all else equal, is no reason to restart a workload.
    pub fn is_known(&self, status: &HelmReleaseStatus) -> bool {
        status.latest().is_some_and(|latest| {
            (latest.version, State::from_word(&latest.status))
                == (self.revision.number, self.revision.state)
                && self.last_deployed.as_ref().is_none_or(|time| *time == latest.last_deployed)
        })
    }
}

/// The release that the status speaks of.
pub(super) fn recorded_target(status: &HelmReleaseStatus) -> Option<Target> {
    let Snapshot { name, namespace, .. } = status.latest()?.clone();
    Some(Target { name, namespace, storage: status.storage_namespace.clone()? })
}

/// Makes this the newest snapshot.
pub(super) fn push(status: &mut HelmReleaseStatus, snapshot: Snapshot) {
    status.history.retain(|old| old.version < snapshot.version);
    status.history.insert(0, snapshot);
}

/// Brings a revision's snapshot, if it has one, in line with its rewritten record.
pub(super) fn refresh(status: &mut HelmReleaseStatus, record: &Record) {
    if let Some(old) = status.history.iter_mut().find(|old| old.version == record.version) {
        let new = digests::snapshot(record, old.oci_digest.as_deref());
        *old = Snapshot { action: old.action.take(), test_hooks: old.test_hooks.take(), ..new };
    }
}

/// The newest revision before the latest that was deployed and passed its tests.
pub(super) fn last_good(status: &HelmReleaseStatus, ignore_tests: bool) -> Option<&Snapshot> {
    let latest = status.latest()?.version;
    let is_good = |snapshot: &&Snapshot| {
        snapshot.version < latest
            && matches!(State::from_word(&snapshot.status), State::Deployed | State::Superseded)
            && (ignore_tests || !snapshot.has_failed_test())
    };
    status.history.iter().filter(is_good).max_by_key(|snapshot| snapshot.version)
}

/// Forgets what is older than the revision that a rollback would go to, and the middle of a long
/// run of failures.
pub(super) fn trim(status: &mut HelmReleaseStatus, ignore_tests: bool) {
    let good = last_good(status, ignore_tests).map(|good| good.version);
    status.history.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.version));
    let mut place = 0;
    status.history.retain(|snapshot| {
        place += 1;
        Some(snapshot.version) == good || (place <= LONGEST && Some(snapshot.version) > good)
    });
}
