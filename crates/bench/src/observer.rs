//! Watches the cluster, so that a scenario ends when objects have really changed.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use weir_cluster::{Change, Client, Query};

use crate::fleet::NAMESPACE;

/// One fact about each object of a kind, by the object's name.
type Facts = HashMap<String, String>;

#[derive(Default)]
pub struct Seen {
    /// The revision of each Ready GitRepository.
    pub fetched: Facts,
    /// The revision of each Ready Kustomization.
    pub applied: Facts,
    /// The chart version of each Ready HelmRelease.
    pub released: Facts,
    /// The value in each ConfigMap.
    pub values: Facts,
    /// The uid of each Service.
    pub services: Facts,
}

#[derive(Clone, Copy)]
pub struct Subject {
    pub api_version: &'static str,
    pub kind: &'static str,
    field: &'static str,
    facts: fn(&mut Seen) -> &mut Facts,
}

pub const KUSTOMIZATIONS: Subject = Subject {
    api_version: "kustomize.toolkit.fluxcd.io/v1",
    kind: "Kustomization",
    field: "/status/lastAppliedRevision",
    facts: |seen| &mut seen.applied,
};

pub const HELM_RELEASES: Subject = Subject {
    api_version: "helm.toolkit.fluxcd.io/v2",
    kind: "HelmRelease",
    field: "/status/history/0/chartVersion",
    facts: |seen| &mut seen.released,
};

pub const EVERYTHING: [Subject; 4] = [
    Subject {
        api_version: "source.toolkit.fluxcd.io/v1",
        kind: "GitRepository",
        field: "/status/artifact/revision",
        facts: |seen| &mut seen.fetched,
    },
    KUSTOMIZATIONS,
    Subject {
        api_version: "v1",
        kind: "ConfigMap",
        field: "/data/value",
        facts: |seen| &mut seen.values,
    },
    Subject {
        api_version: "v1",
        kind: "Service",
        field: "/metadata/uid",
        facts: |seen| &mut seen.services,
    },
];

pub async fn observe(
    client: &Client,
    subjects: &[Subject],
    tasks: &mut JoinSet<()>,
) -> Result<watch::Receiver<Seen>> {
    let (sender, receiver) = watch::channel(Seen::default());
    for &subject in subjects {
        let resource = client.resolve(subject.api_version, subject.kind).await?;
        let (client, sender) = (client.clone(), sender.clone());
        tasks.spawn(async move {
            let query = Query { namespace: NAMESPACE.into(), ..Query::default() };
            let report = |change| sender.send_modify(|seen| subject.record(seen, change));
            client.watch(&resource, &query, report).await;
        });
    }
    Ok(receiver)
}

impl Subject {
    fn record(&self, seen: &mut Seen, change: Change<Value>) {
        let name =
            |object: &Value| object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let facts = (self.facts)(seen);
        match change {
            Change::Listed { objects, .. } => {
                *facts = objects.iter().map(|object| (name(object), self.fact(object))).collect();
            }
            Change::Changed(object) => drop(facts.insert(name(&object), self.fact(&object))),
            Change::Deleted(object) => drop(facts.remove(&name(&object))),
            Change::Lost(_) => {}
        }
    }

    /// Empty for an object that says it is not Ready.
    fn fact(&self, object: &Value) -> String {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let unready = conditions.any(|c| c["type"] == "Ready" && c["status"] != "True");
        let fact = object.pointer(self.field).and_then(Value::as_str);
        fact.filter(|_| !unready).unwrap_or_default().to_owned()
    }
}

/// Whether each of `names` has this fact.
pub fn all(facts: &Facts, names: &[String], expected: &str) -> bool {
    names.iter().all(|name| facts.get(name).is_some_and(|fact| fact == expected))
}
