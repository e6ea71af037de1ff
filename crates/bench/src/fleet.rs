//! What is deployed: a repository of apps with four objects each, and a Kustomization for each.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use weir_api::{ObjectId, keys};
use weir_cluster::{Client, DryRun, Patch};
use weir_sandbox::{GitServer, Repository};

pub const NAMESPACE: &str = "apps";
/// The resources of an app's objects, each of which has the app's name.
pub const MANAGED: [&str; 4] = ["configmaps", "deployments", "serviceaccounts", "services"];

pub const SOURCE_API: &str = "source.toolkit.fluxcd.io/v1";

pub struct Fleet {
    name: &'static str,
    pub apps: Vec<String>,
    repository: Repository,
    pub revision: String,
}

impl Fleet {
    pub fn commit(server: &GitServer, name: &'static str, size: usize) -> Result<Self> {
        let apps = (0..size).map(|index| format!("{name}-{index}")).collect();
        let mut fleet =
            Self { name, apps, repository: server.repository(name)?, revision: String::new() };
        for app in &fleet.apps {
            for (file, text) in files(app, "1.0.0") {
                fleet.repository.write(&format!("{app}/{file}"), text)?;
            }
        }
        fleet.change(&fleet.apps.clone(), "first")?;
        Ok(fleet)
    }

    /// Commits a new value in the ConfigMap of each of `apps`.
    pub fn change(&mut self, apps: &[String], value: &str) -> Result<()> {
        for app in apps {
            let text = format!("{}data:\n  value: {value}\n", head("v1", "ConfigMap", app));
            self.repository.write(&format!("{app}/fourth.yaml"), text)?;
        }
        self.revision = format!("main@sha1:{}", self.repository.commit(value)?);
        Ok(())
    }

    pub fn source(&self, interval: &str) -> Value {
        let spec =
            json!({"url": self.repository.url(), "ref": {"branch": "main"}, "interval": interval});
        object(SOURCE_API, "GitRepository", self.name, json!({"spec": spec}))
    }

    /// If `chained`, each depends on the one before.
    pub fn kustomizations(&self, interval: &str, chained: bool) -> Vec<Value> {
        let each = |(index, app): (usize, &String)| {
            let mut object = kustomization(
                app,
                json!({"kind": "GitRepository", "name": self.name}),
                app,
                interval,
            );
            if chained && index > 0 {
                object["spec"]["dependsOn"] = json!([{"name": self.apps[index - 1]}]);
            }
            object
        };
        self.apps.iter().enumerate().map(each).collect()
    }

    /// Asks for the repository to be fetched, as a webhook would.
    pub async fn request_fetch(&self, client: &Client) -> Result<()> {
        let resource = client.resolve(SOURCE_API, "GitRepository").await?;
        let patch = json!({"metadata": {"annotations": {keys::REQUESTED_AT: self.revision}}});
        let id = resource.id(NAMESPACE, self.name);
        client.patch::<Value>(&resource, &id, "bench", Patch::Merge(patch)).await?;
        Ok(())
    }
}

pub fn kustomization(app: &str, source: Value, path: &str, interval: &str) -> Value {
    let spec = json!({"sourceRef": source, "path": path, "interval": interval, "prune": true, "wait": true, "serviceAccountName": "tenant"});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", app, json!({"spec": spec}))
}

pub fn head(api_version: &str, kind: &str, app: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {app}\n")
}

/// All but `fourth.yaml`. The Deployment has no replicas, so that no stand-in for a node is part of what is timed.
pub fn files(app: &str, version: &str) -> [(&'static str, String); 4] {
    let deployment = format!(
        "spec:
  replicas: 0
  selector:
    matchLabels: {{app: {app}}}
  template:
    metadata:
      labels: {{app: {app}}}
    spec:
      serviceAccountName: {app}
      containers:
        - name: app
          image: registry.example.com/{app}:{version}
          ports: [{{containerPort: 8080}}]
"
    );
    let service = format!("spec:\n  selector: {{app: {app}}}\n  ports: [{{port: 8080}}]\n");
    let resources = "[account.yaml, deployment.yaml, service.yaml, fourth.yaml]";
    [
        ("kustomization.yaml", format!("namespace: {NAMESPACE}\nresources: {resources}\n")),
        ("account.yaml", head("v1", "ServiceAccount", app)),
        ("deployment.yaml", head("apps/v1", "Deployment", app) + &deployment),
        ("service.yaml", head("v1", "Service", app) + &service),
    ]
}

pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    fields["metadata"] = json!({"name": name, "namespace": NAMESPACE});
    fields
}

/// Creates the namespace, and the account that may do anything inside it.
pub async fn create_tenant(client: &Client) -> Result<()> {
    create(client, vec![object("v1", "Namespace", NAMESPACE, json!({}))]).await?;
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant"}],
    });
    let binding = object("rbac.authorization.k8s.io/v1", "RoleBinding", "tenant", binding);
    create(client, vec![object("v1", "ServiceAccount", "tenant", json!({})), binding]).await
}

pub async fn create(client: &Client, objects: Vec<Value>) -> Result<()> {
    let create = async |object: Value| {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let resource = client.resolve(api_version, &ObjectId::of(&object).kind).await?;
        client.create(&resource, &object, DryRun::No).await?;
        Ok(())
    };
    futures::stream::iter(objects).map(Ok).try_for_each_concurrent(8, create).await
}
