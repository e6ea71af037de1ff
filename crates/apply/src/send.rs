//! Sending one object, by whichever method its owner uses.

use bytes::Bytes;
use serde_json::Value;
use weir_cluster::{DryRun, Error, Patch, Resource};
use weir_plan::{normalize, three_way};

use crate::check::Write;
use crate::locate::Item;
use crate::{Job, Method, Purpose};

/// The server names one undeclared field of each map at a time.
const UNDECLARED_ROUNDS: usize = 20;

/// The request that a write is.
#[derive(Debug, Default)]
pub(crate) enum Verb {
    #[default]
    Apply,
    Create,
    Patch(three_way::Patch),
    Put,
}

impl Job<'_> {
    /// How to write `body` over the live object, if there is one.
    pub(crate) fn verb(&self, item: &Item<'_>, body: &Bytes, live: Option<&Value>) -> Verb {
        match (self.manner.method, live) {
            (Method::ServerSide, _) => Verb::Apply,
            (_, None) => Verb::Create,
            (Method::Replace, Some(_)) => Verb::Put,
            (Method::ClientSide(last), Some(live)) => {
                let wanted = serde_json::from_slice(body).unwrap_or_default();
                let undo_edits = self.manner.purpose != Purpose::Deliver;
                Verb::Patch(three_way::patch(last.get(&item.wanted.id), &wanted, live, undo_edits))
            }
        }
    }

    pub(crate) async fn send(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        write: &mut Write,
        dry_run: DryRun,
    ) -> Result<Value, Error> {
        let (client, manager) = (&self.client, &self.engine.manager.name);
        let patch = match &write.verb {
            Verb::Apply => return self.apply_known_fields(item, resource, write, dry_run).await,
            Verb::Create => {
                return client.post(resource, &item.id, manager, write.body.clone(), dry_run).await;
            }
            Verb::Put => {
                // Custom kinds insist on a version, and none is a reason to refuse.
                let mut object: Value = serde_json::from_slice(&write.body)?;
                let live = client.get(resource, &item.id.namespace, &item.id.name).await?;
                object["metadata"]["resourceVersion"] =
                    live.unwrap_or_default()["metadata"]["resourceVersion"].clone();
                let body = object.to_string().into();
                return client.put(resource, &item.id, manager, body, dry_run).await;
            }
            Verb::Patch(three_way::Patch::Strategic(body)) => Patch::Strategic(body.clone()),
            Verb::Patch(three_way::Patch::Merge(body)) => Patch::Merge(body.clone()),
        };
        client.try_patch(resource, &item.id, manager, patch, dry_run).await
    }

    /// Applies the body, less any fields that the server does not know on a built-in kind.
    async fn apply_known_fields(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        write: &mut Write,
        dry_run: DryRun,
    ) -> Result<Value, Error> {
        let (manager, mut rounds) = (&self.engine.manager.name, 0);
        loop {
            let patch = Patch::Apply(write.body.clone());
            let error =
                match self.client.try_patch(resource, &item.id, manager, patch, dry_run).await {
                    Err(error @ Error::Refused(_))
                        if rounds < UNDECLARED_ROUNDS && !self.manner.strict =>
                    {
                        error
                    }
                    reply => return reply,
                };
            let mut object = serde_json::from_slice(&write.body)?;
            let dropped = normalize::drop_undeclared(&mut object, &error.to_string());
            if dropped.is_empty() {
                return Err(error);
            }
            write.undeclared.extend(dropped);
            write.body = object.to_string().into();
            rounds += 1;
        }
    }
}
