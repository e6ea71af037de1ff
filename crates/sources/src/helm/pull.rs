//! Choosing a chart's version in a repository of either type, and downloading it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use weir_api::helm_source::HelmRepositorySpec;
use weir_api::source::Artifact;
use weir_expr::range::{Range, Version};
use weir_fetch::Error;
use weir_fetch::helm::{Index, Listing, Site};
use weir_fetch::oci::{Digest, Remote, Tag, highest_tag};
use weir_reconcile::{Halt, Interest};

use super::access;
use super::chart::Pass;
use super::indexes::Indexes;
use crate::jobs::{self, Jobs, Request};
use crate::publish::{Shared, fetch_failure};

pub(super) const BAD_REFERENCE: &str = "InvalidChartReference";
pub(super) const PULL_FAILED: &str = "ChartPullError";
/// How long what a registry said of a tag or a range holds for others who ask.
const ANSWER_KEPT: Duration = Duration::from_secs(5);

/// Where one archive is, with the credentials for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Listed(Site, Listing),
    Registry(Remote, Digest),
}

pub(super) struct Puller {
    shared: Arc<Shared>,
    indexes: Arc<Indexes>,
    max_bytes: u64,
    ranges: Jobs<(Remote, String, Request), Tag>,
    tags: Jobs<(Remote, Tag, Request), Digest>,
}

/// A repository, opened for one chart.
pub(super) enum Shelf {
    Indexed(Site, Arc<Index>),
    Registry(Remote),
}

/// A version that a repository has, or for a registry may have.
pub(super) enum Choice<'a> {
    Listed(&'a Site, &'a Listing),
    Tagged(&'a Remote, Tag),
}

impl Choice<'_> {
    pub fn version(&self) -> String {
        match self {
            Self::Listed(_, listing) => listing.version.to_string(),
            Self::Tagged(_, tag) => tag.as_str().replacen('_', "+", 1),
        }
    }
}

impl Puller {
    pub fn new(shared: Arc<Shared>, indexes: Arc<Indexes>, max_bytes: u64) -> Self {
        let (ranges, tags) = (Jobs::new(ANSWER_KEPT), Jobs::new(ANSWER_KEPT));
        Self { shared, indexes, max_bytes, ranges, tags }
    }

    /// Without a stored index, one is downloaded.
    pub async fn open(
        &self,
        pass: &mut Pass,
        (spec, stored): (&HelmRepositorySpec, Option<&Artifact>),
        chart: &str,
    ) -> Result<Shelf, Halt> {
        if spec.is_oci() {
            let remote = access::registry(&self.shared.fetcher, pass, spec, chart).await?;
            return Ok(Shelf::Registry(remote));
        }
        let site = access::site(pass, spec).await?;
        let index = if let Some(artifact) = stored {
            pass.follow(&weir_artifacts::Artifacts::topic(&artifact.url), Interest::Hint);
            self.indexes.of_artifact(pass.namespace(), artifact).await?
        } else {
            let (lane, request) = (pass.namespace(), jobs::request(pass));
            let download = self.indexes.download(lane, &site, None, request).await?;
            let download = download.ok_or(Halt::Superseded)?;
            self.indexes.of_download(lane, &download).await?
        };
        Ok(Shelf::Indexed(site, index))
    }

    /// Asks a registry only for a range.
    pub async fn choose<'a>(
        &self,
        pass: &Pass,
        shelf: &'a Shelf,
        chart: &str,
        wanted: &str,
    ) -> Result<Choice<'a>, Halt> {
        let wanted = Some(wanted.trim()).filter(|text| !text.is_empty()).unwrap_or("*");
        let remote = match shelf {
            Shelf::Registry(remote) => remote,
            // A new index wakes the chart, so trying again is of no use.
            Shelf::Indexed(site, index) => {
                let listing = index.find(chart, wanted);
                return Ok(Choice::Listed(
                    site,
                    listing.map_err(|e| Halt::stalled(BAD_REFERENCE, e))?,
                ));
            }
        };
        if Version::from_tag(wanted).is_some() {
            let tag = wanted.replace('+', "_").parse();
            return Ok(Choice::Tagged(remote, tag.map_err(|e| Halt::stalled(BAD_REFERENCE, e))?));
        }
        let range: Range = wanted.parse().map_err(|error| Halt::stalled(BAD_REFERENCE, error))?;
        let (lane, key) = (pass.namespace(), (remote.clone(), wanted.into(), jobs::request(pass)));
        let list = || async {
            let turns = self.shared.turns(remote.repository.host());
            let _turn = turns.acquire(lane).await;
            let tags = self.shared.fetcher.registry(remote).tags().await.map_err(failure)?;
            let missing = || Error::MissingRef(format!("version of {chart:?} within {wanted:?}"));
            highest_tag(tags, &range).ok_or_else(|| failure(missing()))
        };
        Ok(Choice::Tagged(remote, self.ranges.get(key, list).await?))
    }

    /// From here on a registry's chart is known by its digest, whatever its tag comes to mean.
    pub async fn locate(&self, pass: &Pass, choice: Choice<'_>) -> Result<Place, Halt> {
        let (remote, tag) = match choice {
            Choice::Listed(site, listing) => {
                return Ok(Place::Listed(site.clone(), listing.clone()));
            }
            Choice::Tagged(remote, tag) => (remote, tag),
        };
        let (lane, key) = (pass.namespace(), (remote.clone(), tag.clone(), jobs::request(pass)));
        let resolve = || async {
            let turns = self.shared.turns(remote.repository.host());
            let _turn = turns.acquire(lane).await;
            self.shared.fetcher.registry(remote).resolve(&tag).await.map_err(failure)
        };
        Ok(Place::Registry(remote.clone(), self.tags.get(key, resolve).await?))
    }

    pub async fn download(&self, lane: &str, place: &Place) -> Result<Bytes, Halt> {
        let turns = self.shared.turns(match place {
            Place::Listed(site, _) => site.host(),
            Place::Registry(remote, _) => remote.repository.host(),
        });
        let (_turn, fetcher) = (turns.acquire(lane).await, &self.shared.fetcher);
        let _permit = self.shared.fetches.acquire(lane).await;
        let archive = match place {
            Place::Listed(site, listing) => fetcher.helm_chart(site, listing, self.max_bytes).await,
            Place::Registry(remote, digest) => {
                fetcher.registry(remote).helm_chart(digest, self.max_bytes).await
            }
        };
        archive.map_err(failure)
    }
}

fn failure(error: Error) -> Halt {
    match error {
        Error::TooLarge(_) => {
            Halt::retry(PULL_FAILED, format!("{error}; --helm-chart-max-size raises that"))
        }
        error => fetch_failure(PULL_FAILED, error),
    }
}
