//! Which revisions each release has, as a watch of their Secrets' metadata last saw it.
//! To list by label would make the API server read every Secret in the namespace, each time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use weir_api::{Metadata, ObjectId};
use weir_cluster::{Change, KindWatches, Partial, Resource};
use weir_helm::record::State;
use weir_reconcile::{ConfigKind, Hub, Runtime};

/// One stored revision, as far as its Secret's metadata tells.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Revision {
    pub number: u32,
    pub state: State,
    pub uid: String,
    pub resource_version: String,
}

impl Revision {
    /// The release's name and the revision, unless the Secret is not named as Helm names them.
    pub fn of(secret: &Metadata) -> Option<(&str, Self)> {
        let label = |key| secret.labels.get(key).map(String::as_str);
        let (name, number) = (label("name")?, label("version")?.parse().ok()?);
        let revision = Self {
            number,
            state: State::from_word(label("status")?),
            uid: secret.uid.clone(),
            resource_version: secret.resource_version.clone(),
        };
        (secret.name == secret_name(name, number)).then_some((name, revision))
    }

    fn age(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

pub(super) fn secret_name(release: &str, number: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{number}")
}

pub(super) fn secrets() -> Resource {
    ConfigKind::Secret.resource()
}

pub(super) struct Catalog {
    watches: KindWatches,
    shelf: Arc<Shelf>,
}

struct Shelf {
    hub: Arc<Hub>,
    /// By [`Catalog::topic`].
    releases: Mutex<HashMap<ObjectId, BTreeMap<u32, Revision>>>,
}

impl Catalog {
    pub fn new(runtime: &Runtime) -> Self {
        let shelf = Arc::new(Shelf { hub: runtime.hub.clone(), releases: Mutex::default() });
        let told = shelf.clone();
        let watches = KindWatches::new(
            runtime.client.clone(),
            Some("owner=helm".into()),
            move |_, change| told.take(change),
        );
        Self { watches, shelf }
    }

    /// What to follow to hear of a release's changes.
    pub fn topic(namespace: &str, release: &str) -> ObjectId {
        ObjectId::new("", "Release", namespace, release)
    }

    /// Oldest first. Nothing if Secrets cannot be watched just now.
    pub async fn revisions(&self, namespace: &str, release: &str) -> Option<Vec<Revision>> {
        self.watches.settle(&secrets()).await.then(|| {
            let releases = self.shelf.releases.lock();
            let revisions = releases.get(&Self::topic(namespace, release));
            revisions.into_iter().flat_map(BTreeMap::values).cloned().collect()
        })
    }

    /// Takes a reply, which may be ahead of the watch.
    pub fn note(&self, secret: &Metadata) {
        self.shelf.put(secret);
    }

    pub fn note_gone(&self, namespace: &str, release: &str, revision: &Revision) {
        self.shelf.remove(&Self::topic(namespace, release), revision);
    }
}

impl Shelf {
    fn take(&self, change: Change<Partial>) {
        match change {
            Change::Changed(Partial { metadata }) => {
                self.put(&metadata).inspect(|topic| self.hub.changed(topic));
            }
            Change::Deleted(Partial { metadata }) => {
                let Some((name, revision)) = Revision::of(&metadata) else { return };
                let topic = Catalog::topic(&metadata.namespace, name);
                self.remove(&topic, &revision);
                self.hub.changed(&topic);
            }
            Change::Listed { objects, version } => {
                let mut releases = self.releases.lock();
                releases.retain(|_, revisions| {
                    revisions.retain(|_, revision| revision.age() > version);
                    !revisions.is_empty()
                });
                objects
                    .iter()
                    .for_each(|secret| drop(Self::put_in(&mut releases, &secret.metadata)));
            }
            Change::Lost(_) => {}
        }
    }

    fn put(&self, secret: &Metadata) -> Option<ObjectId> {
        Self::put_in(&mut self.releases.lock(), secret)
    }

    /// Gives the release's topic if this is news.
    fn put_in(
        releases: &mut HashMap<ObjectId, BTreeMap<u32, Revision>>,
        secret: &Metadata,
    ) -> Option<ObjectId> {
        let (name, revision) = Revision::of(secret)?;
        let topic = Catalog::topic(&secret.namespace, name);
        let revisions = releases.entry(topic.clone()).or_default();
        if revisions.get(&revision.number).is_some_and(|old| old.age() >= revision.age().max(1)) {
            return None;
        }
        revisions.insert(revision.number, revision);
        Some(topic)
    }

    fn remove(&self, topic: &ObjectId, gone: &Revision) {
        let mut releases = self.releases.lock();
        let Some(revisions) = releases.get_mut(topic) else { return };
        revisions.retain(|_, revision| revision.uid != gone.uid);
        if revisions.is_empty() {
            releases.remove(topic);
        }
    }
}
