//! Waiting, before an install or an upgrade, until one commit's changes have all arrived.
//!
//! The chart and the values come by different ways: through a source, and through the objects that
//! a Kustomization applies one after another. To act on the first to arrive would release a pair
//! that was never committed.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use weir_api::helm_release::{HelmRelease, HelmReleaseSpec};
use weir_api::kustomization::KustomizationSpec;
use weir_api::{ObjectId, Spec};
use weir_cluster::Resource;
use weir_plan::Owner;
use weir_reconcile::{Halt, Interest};

use super::chart::source_id;
use super::goal::Goal;
use super::{Controller, Memory, Pass};
use crate::depends::needed_by;
use crate::progress::Progress;
use crate::source::{Source, Sources};
use crate::waiting::next_poll;

/// What is stuck for longer is not waited for.
const LONGEST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Settling {
    since: Option<Instant>,
    /// The inputs have been read from the cluster itself since all came to rest.
    confirmed: bool,
    /// The latest pass came as far as settling.
    reached: bool,
}

impl Settling {
    /// A wait lasts only while each pass comes back to it, and a new spec gets the whole time.
    /// Otherwise the next commit would find the time used up.
    pub fn begin_pass(&mut self, has_new_spec: bool) {
        if !std::mem::take(&mut self.reached) {
            *self = Self::default();
        } else if has_new_spec {
            self.since = None;
        }
    }
}

impl Controller {
    /// Returns when the inputs are at rest and the dependencies are ready.
    pub(super) async fn settle(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        goal: &Goal,
    ) -> Result<(), Halt> {
        memory.settling.reached = true;
        let origin = match goal.source.chart() {
            Some((id, ..)) => self.base.sources.get(&id).await?.map(|origin| (id, origin)),
            None => None,
        };
        let any = Owner(KustomizationSpec::KIND.id("", ""));
        let labelled = [&pass.object.metadata, &goal.source.metadata]
            .into_iter()
            .chain(origin.iter().map(|(_, origin)| &origin.metadata));
        let appliers: Vec<ObjectId> =
            labelled.filter_map(|object| Some(any.peer_in(object)?.0)).collect();
        let since = *memory.settling.since.get_or_insert_with(Instant::now);
        if since.elapsed() < LONGEST
            && let Some(late) =
                self.straggler(pass, &appliers, &goal.source, origin.as_ref()).await?
        {
            memory.settling.confirmed = false;
            return Err(Halt::Waiting {
                message: format!("waiting for {late} to catch up"),
                until: next_poll(since),
            });
        }
        if !appliers.is_empty() && !std::mem::replace(&mut memory.settling.confirmed, true) {
            self.read_afresh(pass, origin.map(|(id, _)| id)).await?;
            return Err(Halt::Superseded);
        }
        memory.settling.since = None;
        let lag = |other: Arc<HelmRelease>| {
            let is_ours = (self.base.options.shard)(&other.metadata) && !other.spec.suspend;
            let unsettled = is_ours && self.unsettled.lock().contains(&other.id());
            async move { Ok(unsettled.then(|| "is not ready".to_owned())) }.boxed()
        };
        self.base.check_dependencies(pass, &lag).await?;
        memory.settling.confirmed = false;
        Ok(())
    }

    /// Something that has yet to pass on a change.
    async fn straggler(
        &self,
        pass: &mut Pass,
        appliers: &[ObjectId],
        source: &Source,
        origin: Option<&(ObjectId, Arc<Source>)>,
    ) -> Result<Option<ObjectId>, Halt> {
        for applier in appliers {
            pass.follow(&Progress::topic(applier), Interest::Hint);
            if self.progress.is_behind(applier).await? {
                return Ok(Some(applier.clone()));
            }
            pass.unfollow(&Progress::topic(applier));
        }
        let Some((id, origin)) = origin.filter(|(_, origin)| origin.is_active()) else {
            return Ok(None);
        };
        if !origin.is_current() {
            pass.follow(&Sources::topic(id), Interest::Hint);
            return Ok(Some(id.clone()));
        }
        let newest = origin.status.artifact.as_ref().map(|artifact| &artifact.revision);
        let lags = source.is_active()
            && source.status.observed_source_artifact_revision.as_ref() != newest;
        Ok(lags.then(|| source_id(&pass.object)))
    }

    /// The watches may be a moment behind what the Kustomization has just written.
    async fn read_afresh(&self, pass: &mut Pass, origin: Option<ObjectId>) -> Result<(), Halt> {
        pass.forget_reads();
        let releases = Resource::from(HelmReleaseSpec::KIND);
        for id in needed_by(&pass.object).into_iter().chain([pass.object.id()]) {
            let found = pass.client.get(&releases, &id.namespace, &id.name).await?;
            let found = found.and_then(|found| serde_json::from_value(found).ok());
            found.into_iter().for_each(|found| self.base.store.offer(Arc::new(found)));
        }
        let referred = pass.object.spec.chart_ref.is_some().then(|| source_id(&pass.object));
        for id in referred.into_iter().chain(origin) {
            let found = pass
                .client
                .find(&id, "v1")
                .await?
                .and_then(|found| serde_json::from_value(found).ok());
            found.into_iter().for_each(|found| self.base.sources.offer(found));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_forgotten_after_a_pass_that_did_not_come_back_to_it_or_with_a_new_spec() {
        let waiting = || Settling { since: Some(Instant::now()), confirmed: true, reached: true };
        let mut settling = waiting();
        settling.begin_pass(false);
        assert!(settling.since.is_some() && settling.confirmed);
        settling.begin_pass(false);
        assert!(settling.since.is_none() && !settling.confirmed);
        let mut settling = waiting();
        settling.begin_pass(true);
        assert!(settling.since.is_none());
    }
}
