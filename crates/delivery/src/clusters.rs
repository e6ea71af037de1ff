//! The cluster that an owner applies to: this one, or another by `kubeConfig`.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use weir_api::Spec;
use weir_api::kustomization::KubeConfig;
use weir_apply::Engine;
use weir_cloud::ClusterRequest;
use weir_cluster::{Client, Permits};
use weir_reconcile::{ConfigKind, Entries, Halt, Pass, Purpose};

use crate::kubeconfig::Kubeconfig;
use crate::{Options, given};

/// Each has its own connections, limits and queue, so a dead one holds up no other.
pub(crate) struct Cluster {
    /// Acts with the cluster's own credentials; tenants are impersonated on top.
    pub client: Client,
    pub engine: Engine,
    /// Bounds how many owners hold a large piece of work in memory at once.
    pub turns: Permits,
    /// Nothing for the cluster that Weir runs against.
    pub address: Option<String>,
}

/// The Secret or ConfigMap that leads to a remote cluster.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    kind: ConfigKind,
    namespace: String,
    name: String,
    key: Option<String>,
}

impl Route {
    /// Nothing for the local cluster.
    pub fn of(namespace: &str, config: Option<&KubeConfig>) -> Option<Self> {
        let (config, namespace) = (config?, namespace.to_owned());
        Some(match &config.secret_ref {
            Some(secret) => Self {
                kind: ConfigKind::Secret,
                namespace,
                name: secret.name.clone(),
                key: secret.key.clone(),
            },
            None => {
                let name = config.config_map_ref.clone().unwrap_or_default().name;
                Self { kind: ConfigKind::ConfigMap, namespace, name, key: None }
            }
        })
    }

    /// What tells the cluster from others, if that can be read.
    pub async fn address(&self, client: &Client) -> Option<String> {
        self.address_in(&self.kind.read(client, &self.namespace, &self.name).await.ok()??)
    }

    fn address_in(&self, entries: &Entries) -> Option<String> {
        match self.kind {
            ConfigKind::Secret => Some(self.kubeconfig_in(entries).ok()?.server().to_owned()),
            ConfigKind::ConfigMap => Some(
                entries.get("address").or(entries.get("cluster"))?.trim_end_matches('/').to_owned(),
            ),
        }
    }

    fn kubeconfig_in(&self, entries: &Entries) -> Result<Kubeconfig, String> {
        let keys = given(self.key.as_deref()).map_or(vec!["value", "value.yaml"], |key| vec![key]);
        let text = keys
            .iter()
            .find_map(|key| entries.get(*key))
            .ok_or_else(|| format!("it has no key {}", keys.join(" or ")))?;
        Kubeconfig::parse(text)
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}/{}/{}", self.kind, self.namespace, self.name)
    }
}

pub(crate) struct Clusters {
    pub local: Arc<Cluster>,
    insecure_tls: bool,
    concurrent: usize,
    /// By a digest of the whole kubeconfig, so that only equal credentials share a connection.
    remote: Mutex<HashMap<blake3::Hash, Weak<Cluster>>>,
}

impl Clusters {
    pub fn new(client: Client, engine: Engine, options: &Options) -> Self {
        Self {
            local: Arc::new(Cluster {
                client,
                engine,
                turns: Permits::new(options.concurrent),
                address: None,
            }),
            insecure_tls: options.insecure_kubeconfig_tls,
            concurrent: options.concurrent,
            remote: Mutex::default(),
        }
    }

    /// A remote cluster's connections last as long as some owner keeps what this returns.
    /// Gives nothing if the route's Secret or ConfigMap does not exist.
    pub async fn reach<S: Spec>(
        &self,
        pass: &mut Pass<S>,
        route: &Route,
    ) -> Result<Option<Arc<Cluster>>, Halt> {
        let bad = |cause: String| {
            Halt::retry("ReconciliationFailed", format!("spec.kubeConfig: {route}: {cause}"))
        };
        let Some(entries) = pass.read(route.kind, &route.name).await? else { return Ok(None) };
        let kubeconfig = match route.kind {
            ConfigKind::Secret => route.kubeconfig_in(&entries).map_err(bad)?,
            ConfigKind::ConfigMap => {
                let request = ClusterRequest::from_entries(&entries)?;
                let identity = pass
                    .identity(
                        entries.get("serviceAccountName").map(String::as_str),
                        Purpose::KubeConfig,
                    )
                    .await?;
                Kubeconfig::with_token(
                    &pass.runtime.cloud.cluster_access(&identity, &request).await?,
                )
            }
        };
        if kubeconfig.skips_verification() && !self.insecure_tls {
            return Err(bad(
                "it sets insecure-skip-tls-verify, which needs --insecure-kubeconfig-tls".into(),
            ));
        }
        let file = kubeconfig.to_json();
        let key = blake3::hash(file.to_string().as_bytes());
        if let Some(known) = self.remote.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(Some(known));
        }
        for url in kubeconfig.urls().collect::<Vec<_>>() {
            weir_fetch::check_reachable(url).await.map_err(|error| bad(error.to_string()))?;
        }
        let client = Client::from_kubeconfig(file).await.map_err(|error| bad(error.to_string()))?;
        let client = client.rehearsing(self.local.client.rehearsal().cloned());
        let cluster = Cluster {
            engine: self.local.engine.for_remote(&client),
            client,
            turns: Permits::new(self.concurrent),
            address: route.address_in(&entries),
        };
        let mut remote = self.remote.lock();
        remote.retain(|_, cluster| cluster.strong_count() > 0);
        let cluster = remote.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(cluster));
        remote.insert(key, Arc::downgrade(&cluster));
        Ok(Some(cluster))
    }
}
