//! Kubernetes Events and log lines. Events are written in the background, and never delay a pass.

use std::collections::BTreeMap;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use weir_api::{Kind, Metadata, keys};
use weir_cluster::{Client, DryRun, Resource};

/// Events past this many waiting are only logged.
const BACKLOG: usize = 20_000;
const IN_FLIGHT: usize = 2;
const LONGEST_MESSAGE: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Normal,
    Warning,
}

pub(crate) struct Event<'a> {
    pub controller: &'static str,
    pub kind: Kind,
    pub object: &'a Metadata,
    pub severity: Severity,
    pub reason: &'a str,
    pub message: String,
    /// Keys without their prefix, which is the kind's group.
    pub details: &'a BTreeMap<&'static str, String>,
}

/// Holds waiting events as JSON text, which is a fraction of the size of a tree.
pub(crate) struct Events(mpsc::Sender<Box<str>>);

impl Events {
    /// Also returns the work of writing, which ends once `done` is cancelled and nothing waits.
    pub fn new(
        client: &Client,
        done: CancellationToken,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let client = client.with_own_limit(IN_FLIGHT);
        let waiting = futures::stream::unfold((receiver, done), |(mut receiver, done)| async {
            let next = tokio::select! {
                biased;
                next = receiver.recv() => next,
                () = done.cancelled() => None,
            };
            Some((next?, (receiver, done)))
        });
        (
            Self(sender),
            waiting.for_each_concurrent(IN_FLIGHT, move |event| write(client.clone(), event)),
        )
    }

    pub fn send(&self, event: Event<'_>) {
        let Event { controller, kind, object, severity, reason, message, details } = event;
        let (name, namespace, revision) =
            (&object.name, &object.namespace, details.get("revision"));
        match severity {
            Severity::Normal => {
                tracing::info!(kind = kind.kind, namespace, name, reason, revision, "{message}")
            }
            Severity::Warning => {
                tracing::error!(kind = kind.kind, namespace, name, reason, revision, "{message}")
            }
        }
        let copied =
            object.annotations.iter().filter(|(key, _)| key.starts_with(keys::EVENT_PREFIX));
        let own = details.iter().map(|(key, value)| (format!("{}/{key}", kind.group), value));
        let annotations: BTreeMap<_, _> =
            copied.map(|(key, value)| (key.clone(), value)).chain(own).collect();
        let now = jiff::Timestamp::now();
        let stem = name[..name.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{stem}.{:x}", now.as_nanosecond()), "namespace": namespace, "annotations": annotations},
            "involvedObject": {
                "apiVersion": kind.api_version(), "kind": kind.kind, "namespace": namespace, "name": name,
                "uid": object.uid, "resourceVersion": object.resource_version,
            },
            "type": format!("{severity:?}"),
            "reason": reason,
            "message": crate::redact::shorten(message, LONGEST_MESSAGE),
            "source": {"component": controller},
            "reportingComponent": controller,
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
            "count": 1,
        });
        if self.0.try_send(event.to_string().into()).is_err() {
            tracing::warn!("an Event was dropped because too many are waiting");
        }
    }
}

async fn write(client: Client, event: Box<str>) {
    let event: Value = serde_json::from_str(&event).unwrap_or_default();
    if let Err(error) =
        client.create(&Resource::namespaced("", "v1", "Event", "events"), &event, DryRun::No).await
    {
        tracing::debug!(%error, "cannot write an Event");
    }
}
