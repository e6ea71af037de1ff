//! A watched copy of every object of one kind.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use weir_api::{Metadata, Object, ObjectId, Spec};
use weir_cluster::{Change, Partial, Query, Resource};

use crate::Runtime;

/// What a [`Store`] can hold.
pub trait Stored: DeserializeOwned + Send + Sync + 'static {
    fn metadata(&self) -> &Metadata;
}

impl<S: Spec> Stored for Object<S> {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Stored for Partial {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// Told of each change, with the object before and after.
type Listener<T> = Box<dyn Fn(&ObjectId, Option<&T>, Option<&T>) + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Via {
    Watch,
    Reply,
}

pub struct Store<T> {
    resource: Resource,
    objects: RwLock<HashMap<ObjectId, Arc<T>>>,
    /// Held for the whole of a change, so that listeners hear changes in order.
    listeners: Mutex<Vec<Listener<T>>>,
    listed: watch::Sender<bool>,
}

impl<T: Stored> Store<T> {
    /// Starts watching. The store is empty until [`Self::listed`] returns.
    pub fn start(runtime: &Runtime, resource: Resource) -> Arc<Self> {
        let listed = watch::Sender::new(false);
        let store = Arc::new(Self {
            resource,
            objects: RwLock::default(),
            listeners: Mutex::default(),
            listed,
        });
        let query = Query {
            namespace: runtime.settings.only_namespace.clone().unwrap_or_default(),
            ..Query::default()
        };
        let (client, watching) = (runtime.client.clone(), store.clone());
        tokio::spawn(runtime.stopping.clone().run_until_cancelled_owned(async move {
            client.watch(&watching.resource, &query, |change| watching.take(change)).await
        }));
        store
    }

    pub async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    pub fn get(&self, id: &ObjectId) -> Option<Arc<T>> {
        self.objects.read().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.objects.read().values().cloned().collect()
    }

    /// Tells the listener of everything here, and then of every change.
    pub fn listen(&self, listener: impl Fn(&ObjectId, Option<&T>, Option<&T>) + Send + 'static) {
        let mut listeners = self.listeners.lock();
        self.all().iter().for_each(|object| listener(&self.id(object), None, Some(object)));
        listeners.push(Box::new(listener));
    }

    /// Takes a reply that may be ahead of the watch. It never brings a deleted object back.
    pub fn offer(&self, object: Arc<T>) {
        self.put(object, Via::Reply);
    }

    fn id(&self, object: &T) -> ObjectId {
        self.resource.id(&object.metadata().namespace, &object.metadata().name)
    }

    fn take(&self, change: Change<T>) {
        match change {
            Change::Listed { objects, .. } => {
                let present: HashSet<ObjectId> =
                    objects.iter().map(|object| self.id(object)).collect();
                objects.into_iter().for_each(|object| self.put(Arc::new(object), Via::Watch));
                self.all()
                    .iter()
                    .map(|old| self.id(old))
                    .filter(|id| !present.contains(id))
                    .for_each(|id| self.remove(&id));
                self.listed.send_replace(true);
            }
            Change::Changed(object) => self.put(Arc::new(object), Via::Watch),
            Change::Deleted(object) => self.remove(&self.id(&object)),
            Change::Lost(error) if error.has_code(410) => {}
            Change::Lost(error) => {
                tracing::warn!(kind = self.resource.kind, %error, "cannot watch; trying again")
            }
        }
    }

    fn put(&self, object: Arc<T>, via: Via) {
        let (id, listeners) = (self.id(&object), self.listeners.lock());
        let (old, new) = (self.get(&id), object.metadata());
        let is_news = match old.as_ref().map(|old| old.metadata()).filter(|old| old.uid == new.uid)
        {
            Some(old) => new.version() == 0 || new.version() > old.version(),
            None => via == Via::Watch,
        };
        if is_news {
            self.objects.write().insert(id.clone(), object.clone());
            listeners.iter().for_each(|listener| listener(&id, old.as_deref(), Some(&object)));
        }
    }

    fn remove(&self, id: &ObjectId) {
        let listeners = self.listeners.lock();
        let old = self.objects.write().remove(id);
        listeners.iter().for_each(|listener| listener(id, old.as_deref(), None));
    }
}
