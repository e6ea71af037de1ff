//! Metadata watches that start when a kind is first needed, one for each kind.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Change, Client, Partial, Query, Resource};

type Report = dyn Fn(&Resource, Change<Partial>) + Send + Sync;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Starting,
    Live,
    Lost,
}

/// Watches the metadata of any number of kinds, and reports to one function.
pub struct KindWatches {
    client: Client,
    /// With a selector, lists are reported whole; without one, as empty.
    labels: Option<String>,
    report: Arc<Report>,
    kinds: Mutex<HashMap<(String, String), watch::Receiver<State>>>,
}

impl KindWatches {
    pub fn new(
        client: Client,
        labels: Option<String>,
        report: impl Fn(&Resource, Change<Partial>) + Send + Sync + 'static,
    ) -> Self {
        Self { client, labels, report: Arc::new(report), kinds: Mutex::default() }
    }

    /// Whether no change to this kind is being missed. Starts its watch if need be.
    pub fn is_live(&self, resource: &Resource) -> bool {
        *self.state(resource).borrow() == State::Live
    }

    /// Like [`Self::is_live`], but waits for a new watch's first try.
    pub async fn settle(&self, resource: &Resource) -> bool {
        self.state(resource)
            .wait_for(|state| *state != State::Starting)
            .await
            .is_ok_and(|state| *state == State::Live)
    }

    fn state(&self, resource: &Resource) -> watch::Receiver<State> {
        let mut kinds = self.kinds.lock();
        let state = kinds
            .entry((resource.group.clone(), resource.kind.clone()))
            .or_insert_with(|| self.start(resource));
        if state.has_changed().is_err() {
            *state = self.start(resource);
        }
        state.clone()
    }

    /// The watch ends when the kind, or this version of it, is no longer served.
    fn start(&self, resource: &Resource) -> watch::Receiver<State> {
        let (sender, receiver) = watch::channel(State::Starting);
        let (client, resource, report) =
            (self.client.clone(), resource.clone(), self.report.clone());
        let query = Query { labels: self.labels.clone(), metadata_only: true, ..Query::default() };
        tokio::spawn(async move {
            let unserved = Notify::new();
            let each = |change: Change<Partial>| {
                if let Change::Lost(error) = &change {
                    sender.send_replace(State::Lost);
                    if error.is_not_found() {
                        unserved.notify_one();
                    }
                }
                let listed = matches!(change, Change::Listed { .. });
                report(&resource, change);
                if listed {
                    sender.send_replace(State::Live);
                }
            };
            tokio::select! {
                _ = client.follow(&resource, &query, query.labels.is_some(), each) => {}
                () = unserved.notified() => client.forget(&resource),
                () = sender.closed() => {}
            }
        });
        receiver
    }
}
