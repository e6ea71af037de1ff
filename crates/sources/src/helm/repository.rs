//! The HelmRepository controller. One of the type oci never reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_api::helm_source::HelmRepositorySpec;
use weir_api::source::Artifact;
use weir_artifacts::{Content, Latest};
use weir_fetch::helm::{Index, Received, Site};
use weir_reconcile::{Halt, Success};

use super::access;
use super::indexes::Indexes;
use crate::jobs;
use crate::publish::{Fetch, Fetched};

type Pass = weir_reconcile::Pass<HelmRepositorySpec>;

pub(super) struct Controller(pub Arc<Indexes>);

#[derive(Default)]
pub(super) struct Memory {
    /// The last good download, and where it came from.
    last: Option<Box<(Site, Received)>>,
    /// Held so that charts find it ready.
    index: Option<Arc<Index>>,
}

impl Fetch for Controller {
    type Spec = HelmRepositorySpec;
    type Memory = Memory;
    const LATEST: Latest = Latest::Index;

    async fn fetch(&self, pass: &mut Pass, memory: &mut Memory) -> Result<Option<Fetched>, Halt> {
        let object = pass.object.clone();
        let (site, lane) = (access::site(pass, &object.spec).await?, &object.metadata.namespace);
        let stored = pass.status.artifact.as_ref().map(|artifact| &artifact.revision);
        let known = memory.last.as_deref().filter(|(from, received)| {
            *from == site && stored == Some(&received.digest) && !pass.is_requested
        });
        let known = known.and_then(|(_, received)| received.validator.as_ref());
        let Some(download) = self.0.download(lane, &site, known, jobs::request(pass)).await? else {
            return Ok(None);
        };
        let Received { digest, size, .. } = download.received.clone();
        let summary = format!("index of {size} bytes from '{}'", site.name());
        let is_new = stored != Some(&digest);
        if is_new {
            memory.index = Some(self.0.of_download(lane, &download).await?);
        }
        memory.last = Some(Box::new((site, download.received)));
        Ok(is_new.then(|| Fetched {
            file: Some(format!("index-{}.yaml", digest.trim_start_matches("sha256:"))),
            revision: digest,
            content: Content::Draft(download.file),
            metadata: BTreeMap::new(),
            summary,
        }))
    }

    fn observe(&self, _: &mut Pass, _: &mut Memory) {}

    fn success(&self, _: &Pass, artifact: &Artifact) -> Success {
        let message = format!("stored artifact: revision '{}'", artifact.revision);
        Success { reason: "Succeeded", message }
    }

    fn news(summary: String, _: &Success) -> (&'static str, String) {
        ("NewArtifact", format!("stored fetched {summary}"))
    }
}
