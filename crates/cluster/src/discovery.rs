//! Finding out which kinds the cluster serves. Hits are cached; a miss always asks again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use weir_api::split_api_version;

use crate::client::Call;
use crate::resource::{api_version, group_path, segment};
use crate::{Client, Error, Resource};

/// How long a hit is trusted. A CRD can be replaced by one of another scope or plural.
const FRESH: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Discovery {
    /// What each group and version serves, by path. The inner lock lets one caller ask for all.
    listings: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Listing>>>>>,
    pub offering: crate::version::LastOffering,
}

struct Listing {
    asked: Instant,
    /// Each kind, and whether its objects can be listed.
    served: Arc<[(Arc<Resource>, bool)]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceList {
    resources: Vec<Served>,
}

#[derive(Deserialize)]
struct Served {
    name: String,
    kind: String,
    namespaced: bool,
    verbs: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<Group>,
}

/// The versions come most preferred first.
#[derive(Deserialize)]
struct Group {
    name: String,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
}

impl Client {
    /// Finds a kind at exactly this API version.
    pub async fn resolve(&self, api_version: &str, kind: &str) -> Result<Arc<Resource>, Error> {
        let (group, version) = split_api_version(api_version);
        let served = self.served(group, version, Some(kind)).await?;
        let found = served.iter().find(|(resource, _)| resource.kind == kind);
        found.map(|(resource, _)| resource.clone()).ok_or_else(|| Error::UnknownKind {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        })
    }

    /// Finds a kind at this version, or else at any that the cluster still serves.
    pub async fn resolve_any(
        &self,
        group: &str,
        version: &str,
        kind: &str,
    ) -> Result<Arc<Resource>, Error> {
        let unknown = match self.resolve(&api_version(group, version), kind).await {
            Err(unknown @ Error::UnknownKind { .. }) if !group.is_empty() => unknown,
            settled => return settled,
        };
        let body = self.acting_as(None).call(Call::get(format!("/apis/{}", segment(group)?))).await;
        let Group { versions, .. } = match body {
            Err(error) if error.is_not_found() => return Err(unknown),
            body => serde_json::from_slice(&body?)?,
        };
        for Version { version } in versions {
            match self.resolve(&api_version(group, &version), kind).await {
                Err(Error::UnknownKind { .. }) => {}
                settled => return settled,
            }
        }
        Err(unknown)
    }

    /// Drops what is known of a group and version, after a sign that it has changed.
    pub fn forget(&self, resource: &Resource) {
        if let Ok(path) = group_path(&resource.group, &resource.version) {
            self.discovery.listings.lock().remove(&path);
        }
    }

    /// Every namespaced kind that can be listed, once each. A group whose own server is down
    /// is left out: it keeps nothing in the cluster's storage.
    pub async fn namespaced_resources(&self) -> Result<Vec<Arc<Resource>>, Error> {
        let GroupList { groups } =
            serde_json::from_slice(&self.call(Call::get("/apis".into())).await?)?;
        let core = Group { name: String::new(), versions: vec![Version { version: "v1".into() }] };
        let mut found: Vec<Arc<Resource>> = Vec::new();
        for group in std::iter::once(core).chain(groups) {
            for Version { version } in group.versions {
                let served = match self.served(&group.name, &version, None).await {
                    Err(error) if error.has_code(503) => continue,
                    served => served?,
                };
                for (resource, listable) in served.iter() {
                    let known =
                        found.iter().any(|r| r.group == resource.group && r.kind == resource.kind);
                    if *listable && resource.namespaced && !known {
                        found.push(resource.clone());
                    }
                }
            }
        }
        Ok(found)
    }

    /// What a group and version serves: from the cache if that has the wanted kind.
    async fn served(
        &self,
        group: &str,
        version: &str,
        wanted: Option<&str>,
    ) -> Result<Arc<[(Arc<Resource>, bool)]>, Error> {
        let (path, called) = (group_path(group, version)?, Instant::now());
        let slot = self.discovery.listings.lock().entry(path.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(Listing { asked, served }) = &*slot {
            let hit = served.iter().any(|(resource, _)| Some(resource.kind.as_str()) == wanted);
            if *asked >= called || (hit && asked.elapsed() < FRESH) {
                return Ok(served.clone());
            }
        }
        let asked = Instant::now();
        let list: ResourceList = match self.acting_as(None).call(Call::get(path)).await {
            Err(error) if error.is_not_found() => ResourceList::default(),
            body => serde_json::from_slice(&body?)?,
        };
        let kinds = list.resources.into_iter().filter(|served| !served.name.contains('/'));
        let served = kinds.map(|Served { name, kind, namespaced, verbs }| {
            let resource =
                Resource { namespaced, ..Resource::namespaced(group, version, &kind, &name) };
            (Arc::new(resource), verbs.iter().flatten().any(|verb| verb == "list"))
        });
        Ok(slot.insert(Listing { asked, served: served.collect() }).served.clone())
    }
}
