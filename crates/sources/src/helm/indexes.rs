//! Indexes, each downloaded once for those with the same URL and credentials, and read once for
//! all who hold the same bytes.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::source::Artifact;
use weir_artifacts::Draft;
use weir_fetch::helm::{Index, Received, Site, Validator};
use weir_reconcile::Halt;

use crate::jobs::{Jobs, Request};
use crate::publish::{Shared, fetch_failure, storage_failure};

const KEPT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(300);
const BUFFER: usize = 256 << 10;

/// An index on disk.
#[derive(Clone)]
pub(super) struct Download {
    pub file: Draft,
    pub received: Received,
}

pub(super) struct Indexes {
    shared: Arc<Shared>,
    max_bytes: u64,
    downloads: Jobs<(Site, Option<Validator>, Request), Option<Download>>,
    readings: Jobs<PathBuf, Arc<Index>>,
    /// By digest, for as long as a repository or a chart holds on to it.
    in_use: Mutex<HashMap<String, Weak<Index>>>,
}

impl Indexes {
    pub fn new(shared: Arc<Shared>, max_bytes: u64) -> Self {
        let (downloads, readings) = (Jobs::new(KEPT), Jobs::new(KEPT));
        Self { shared, max_bytes, downloads, readings, in_use: Mutex::default() }
    }

    /// Gives nothing if the validator still holds.
    pub async fn download(
        &self,
        lane: &str,
        site: &Site,
        known: Option<&Validator>,
        request: Request,
    ) -> Result<Option<Download>, Halt> {
        let work = || async {
            let turns = self.shared.turns(site.host());
            let _turn = turns.acquire(lane).await;
            let (file, output) = self.shared.artifacts.draft().await.map_err(storage_failure)?;
            let output = tokio::io::BufWriter::with_capacity(BUFFER, output);
            let received =
                self.shared.fetcher.helm_index(site, known, self.max_bytes, output).await;
            let received = received.map_err(|error| match error {
                weir_fetch::Error::TooLarge(most) => Halt::retry(
                    "Failed",
                    format!(
                        "the index is larger than {most} bytes; --helm-index-max-size raises that"
                    ),
                ),
                error => fetch_failure("Failed", error),
            })?;
            Ok(received.map(|received| Download { file, received }))
        };
        self.downloads.get((site.clone(), known.cloned(), request), work).await
    }

    pub async fn of_download(&self, lane: &str, download: &Download) -> Result<Arc<Index>, Halt> {
        let (digest, file) = (&download.received.digest, download.file.path());
        match self.known(digest) {
            Some(index) => Ok(index),
            None => self.readings.get(file.to_owned(), || self.read(lane, digest, file)).await,
        }
    }

    pub async fn of_artifact(&self, lane: &str, artifact: &Artifact) -> Result<Arc<Index>, Halt> {
        if let Some(index) = self.known(&artifact.digest) {
            return Ok(index);
        }
        let work = || async {
            let file = self.shared.artifacts.local_file(artifact).await;
            let file = file.map_err(|error| Halt::blocked(super::chart::NO_ARTIFACT, error))?;
            self.read(lane, &artifact.digest, &file).await
        };
        self.readings.get(Path::new(&artifact.path).join(&artifact.digest), work).await
    }

    fn known(&self, digest: &str) -> Option<Arc<Index>> {
        self.in_use.lock().get(digest)?.upgrade()
    }

    async fn read(&self, lane: &str, digest: &str, file: &Path) -> Result<Arc<Index>, Halt> {
        let file = File::open(file).map_err(|error| storage_failure(error.into()))?;
        let read = move |_permit| Index::read(BufReader::with_capacity(BUFFER, file));
        let index = self.shared.runtime.compute(lane, READ_TIMEOUT, read).await?;
        let index = Arc::new(index.map_err(|error| {
            Halt::retry("IndexationFailed", format!("cannot read the index: {error}"))
        })?);
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, index| index.strong_count() > 0);
        in_use.insert(digest.to_owned(), Arc::downgrade(&index));
        Ok(index)
    }
}
