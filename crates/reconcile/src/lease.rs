//! Leader election on a Lease, by compare-and-swap, with client-go's timings.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use weir_api::ObjectId;
use weir_cluster::{Client, DryRun, Error, Patch, Resource};

const DURATION: Duration = Duration::from_secs(35);
/// A holder that could not renew for this long must stop, well before another may start.
const RENEW_WITHIN: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const TRY_EVERY: Duration = Duration::from_secs(1);

/// A lease that this process holds, and renews in a task of its own.
pub struct Lease {
    release: oneshot::Sender<()>,
    renewing: JoinHandle<Result<(), Error>>,
}

impl Lease {
    /// Takes the leases in order, so that two standbys cannot each get a part, and gives each to
    /// `won`. After `lost` is called, nothing more may be written.
    pub async fn acquire_all(
        client: &Client,
        namespace: &str,
        names: &[String],
        lost: impl Fn() + Clone + Send + 'static,
        mut won: impl FnMut(Self),
    ) {
        let mut queue: VecDeque<_> =
            names.iter().map(|name| Candidate::new(client, namespace, name)).collect();
        while let Some(mut next) = queue.pop_front() {
            // Those of a holder that was killed then expire together, and not one after another.
            let watch_the_rest = async {
                loop {
                    sleep(RENEW_EVERY).await;
                    for later in &mut queue {
                        let _ = later.look().await;
                    }
                }
            };
            tokio::select! {
                () = next.win() => won(Self::hold(next, lost.clone())),
                () = watch_the_rest => {}
            }
        }
    }

    fn hold(mut candidate: Candidate, lost: impl FnOnce() + Send + 'static) -> Self {
        let (release, released) = oneshot::channel();
        let renewing = tokio::spawn(async move {
            tokio::select! {
                () = candidate.keep() => {
                    lost();
                    Ok(())
                }
                Ok(()) = released => candidate.release().await,
            }
        });
        Self { release, renewing }
    }

    /// Lets a standby take over at once.
    pub async fn release(self) -> Result<(), Error> {
        // It fails only if the lease is lost already.
        let _ = self.release.send(());
        self.renewing.await.unwrap_or(Ok(()))
    }
}

struct Candidate {
    client: Client,
    resource: Resource,
    id: ObjectId,
    holder: String,
    /// The record as last seen, and since when. Other machines' clocks are never trusted.
    seen: Option<(Value, Instant)>,
}

impl Candidate {
    fn new(client: &Client, namespace: &str, name: &str) -> Self {
        let resource = Resource::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "weir".into());
        let (id, holder) =
            (resource.id(namespace, name), format!("{host}_{:032x}", fastrand::u128(..)));
        Self { client: client.with_own_limit(1), resource, id, holder, seen: None }
    }

    async fn win(&mut self) {
        tracing::info!(lease = %self.id, "waiting for the lease");
        loop {
            match self.try_hold().await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(lease = %self.id, %error, "cannot take the lease"),
            }
            sleep(TRY_EVERY).await;
        }
    }

    /// Renews the lease, and returns only when it is lost.
    async fn keep(&mut self) {
        let mut renewed = Instant::now();
        loop {
            sleep(RENEW_EVERY).await;
            let asked = Instant::now();
            match timeout_at(renewed + RENEW_WITHIN, self.try_hold()).await {
                Ok(Ok(true)) => renewed = asked,
                Ok(Err(error)) if renewed.elapsed() + RENEW_EVERY < RENEW_WITHIN => {
                    tracing::warn!(lease = %self.id, %error, "cannot renew the lease");
                }
                _ => return,
            }
        }
    }

    async fn release(&self) -> Result<(), Error> {
        match self.client.get(&self.resource, &self.id.namespace, &self.id.name).await? {
            Some(lease) if lease["spec"]["holderIdentity"] == *self.holder => {
                self.swap(&lease, json!({"holderIdentity": "", "leaseDurationSeconds": 1})).await
            }
            _ => Ok(()),
        }
    }

    /// Gives the lease, and for how long its record has been the same.
    async fn look(&mut self) -> Result<Option<(Value, Duration)>, Error> {
        let lease = self.client.get(&self.resource, &self.id.namespace, &self.id.name).await?;
        let Some(lease) = lease else { return Ok(None) };
        self.seen.take_if(|(seen, _)| *seen != lease["spec"]);
        let (_, since) = self.seen.get_or_insert_with(|| (lease["spec"].clone(), Instant::now()));
        Ok(Some((lease, since.elapsed())))
    }

    async fn try_hold(&mut self) -> Result<bool, Error> {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut spec = json!({"holderIdentity": self.holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        let Some((lease, unchanged)) = self.look().await? else {
            spec["acquireTime"] = now.into();
            let metadata = json!({"namespace": self.id.namespace, "name": self.id.name});
            let lease = json!({"apiVersion": self.resource.api_version(), "kind": "Lease", "metadata": metadata, "spec": spec});
            return self.client.create(&self.resource, &lease, DryRun::No).await.map(|_| true);
        };
        let record = &lease["spec"];
        let holder = record["holderIdentity"].as_str().unwrap_or_default();
        if holder != self.holder {
            let lasts =
                record["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
            if !holder.is_empty() && unchanged < lasts {
                return Ok(false);
            }
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] =
                (record["leaseTransitions"].as_i64().unwrap_or(0) + 1).into();
        }
        self.swap(&lease, spec).await.map(|()| true)
    }

    async fn swap(&self, seen: &Value, spec: Value) -> Result<(), Error> {
        let patch = json!({"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"]}, "spec": spec});
        self.client
            .patch::<Value>(&self.resource, &self.id, "weir", Patch::Merge(patch))
            .await
            .map(drop)
    }
}
