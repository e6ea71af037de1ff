//! Finding out which objects are not healthy yet, and why.

use std::fmt;
use std::sync::Arc;

use weir_api::ObjectId;
use weir_cluster::{Query, Resource};
use weir_plan::health::{Health, pod_selector, pod_trouble};

use crate::observer::Sight;
use crate::{Job, Ledger, together};

/// The Pods of at most this many workloads are looked into for one message.
const MOST_EXPLAINED: usize = 10;

/// An object whose health counts.
#[derive(Debug, Clone)]
pub struct Awaited {
    pub resource: Arc<Resource>,
    pub id: ObjectId,
    /// It may vanish once it has finished.
    pub expires: bool,
}

#[derive(Debug)]
pub struct Unready {
    pub id: ObjectId,
    pub why: String,
    /// Waiting is of no use.
    pub failed: bool,
    /// Its controller has not caught up yet.
    pub unseen: bool,
    /// No watch will tell of its next change.
    pub unwatched: bool,
    resource: Arc<Resource>,
}

impl fmt::Display for Unready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.why)
    }
}

impl Job<'_> {
    /// Reads only the objects whose verdict in the ledger may be out of date.
    pub async fn unready(&self, objects: &[Awaited], ledger: &mut Ledger) -> Vec<Unready> {
        let known = |object: &Awaited| {
            let (health, judged) = &ledger.0.get(&object.id)?.health;
            let same =
                matches!(self.sight(object), Sight::Present { version, .. } if version == *judged);
            (same || (!self.repair && *health == Health::Current)).then(|| health.clone())
        };
        let mut verdicts: Vec<Option<Health>> = objects.iter().map(known).collect();
        let unknown: Vec<usize> =
            (0..objects.len()).filter(|&index| verdicts[index].is_none()).collect();
        let read =
            together(unknown.iter().map(|&index| self.judge(&objects[index])).collect()).await;
        for (index, verdict) in unknown.into_iter().zip(read) {
            verdicts[index] = Some(verdict.0.clone());
            if let Some(record) = ledger.0.get_mut(&objects[index].id) {
                record.health = verdict;
            }
        }
        let unready = objects.iter().zip(verdicts).filter_map(|(object, verdict)| {
            let verdict = verdict?;
            let (why, failed, unseen) = (
                verdict.trouble()?.to_owned(),
                matches!(verdict, Health::Failed(_)),
                verdict == Health::Unseen,
            );
            let unwatched = !matches!(self.sight(object), Sight::Present { .. });
            Some(Unready {
                id: object.id.clone(),
                why,
                failed,
                unseen,
                unwatched,
                resource: object.resource.clone(),
            })
        });
        unready.collect()
    }

    fn sight(&self, object: &Awaited) -> Sight {
        self.engine.observer.see(&object.resource, &object.id)
    }

    async fn judge(&self, Awaited { resource, id, expires }: &Awaited) -> (Health, u64) {
        match self.client.get(resource, &id.namespace, &id.name).await {
            Ok(Some(live)) => (self.health.judge(&live), weir_api::Metadata::of(&live).version()),
            Ok(None) if *expires => (Health::Current, 0),
            Ok(None) => (Health::InProgress("it does not exist".into()), 0),
            Err(error) => (Health::InProgress(error.to_string()), 0),
        }
    }

    /// Adds to each workload's reason the Pod that holds it up.
    pub async fn name_pods(&self, unready: &mut [Unready]) {
        let workloads = unready.iter_mut().filter(|object| {
            !object.unseen && matches!(object.id.group.as_str(), "apps" | "batch")
        });
        for workload in workloads.take(MOST_EXPLAINED) {
            if let Some(trouble) = self.stuck_pod(workload).await {
                workload.why += &format!("; {trouble}");
            }
        }
    }

    async fn stuck_pod(&self, Unready { id, resource, .. }: &Unready) -> Option<String> {
        let workload = self.client.get(resource, &id.namespace, &id.name).await.ok()??;
        let query = Query {
            namespace: id.namespace.clone(),
            labels: Some(pod_selector(&workload)?),
            ..Query::default()
        };
        let pods: Vec<serde_json::Value> =
            self.client.list(&Resource::namespaced("", "v1", "Pod", "pods"), &query).await.ok()?;
        let mut living = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        living.find_map(|pod| {
            Some(format!("Pod {}: {}", pod["metadata"]["name"].as_str()?, pod_trouble(pod)?))
        })
    }
}
