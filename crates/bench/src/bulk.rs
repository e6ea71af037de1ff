//! Many apps, each with an OCIRepository and a Kustomization of its own, installed and upgraded at once.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use weir_cluster::{Patch, Query};
use weir_sandbox::Registry;

use crate::Settings;
use crate::engine::Engine;
use crate::fleet::{self, NAMESPACE, SOURCE_API};
use crate::observer::{KUSTOMIZATIONS, Seen};
use crate::report::Results;
use crate::scenarios::Bench;

/// Long enough that no interval ends during a scenario.
pub const INTERVAL: &str = "60m";
pub const VERSIONS: [&str; 2] = ["1.0.0", "2.0.0"];

/// Two versions of each app, which differ in the Deployment's image.
pub struct Apps {
    registry: Registry,
    names: Vec<String>,
}

impl Apps {
    pub fn push(count: usize) -> Result<Self> {
        let apps = Self {
            registry: Registry::start()?,
            names: (0..count).map(|index| format!("app-{index}")).collect(),
        };
        for (app, version) in
            apps.names.iter().flat_map(|app| VERSIONS.map(|version| (app, version)))
        {
            let backend = format!(
                "spec:\n  defaultBackend:\n    service: {{name: {app}, port: {{number: 8080}}}}\n"
            );
            let ingress =
                ("fourth.yaml", fleet::head("networking.k8s.io/v1", "Ingress", app) + &backend);
            let files: Vec<_> = fleet::files(app, version).into_iter().chain([ingress]).collect();
            apps.registry.push(
                app,
                version,
                &files.iter().map(|(name, text)| (*name, text.as_str())).collect::<Vec<_>>(),
            )?;
        }
        Ok(apps)
    }

    fn objects(&self, app: &str) -> [Value; 2] {
        let source = json!({"url": self.registry.url(app), "insecure": true, "ref": {"tag": VERSIONS[0]}, "interval": INTERVAL});
        let reference = json!({"kind": "OCIRepository", "name": app});
        [
            fleet::object(SOURCE_API, "OCIRepository", app, json!({"spec": source})),
            fleet::kustomization(app, reference, ".", INTERVAL),
        ]
    }

    pub async fn run(&self, engine: &Engine, settings: &Settings) -> Result<Results> {
        let mut bench = Bench::start(engine, settings, &[KUSTOMIZATIONS]).await?;
        let (client, count) = (bench.client.clone(), self.names.len());
        let start = bench.mark()?;
        fleet::create(&client, self.names.iter().flat_map(|app| self.objects(app)).collect())
            .await?;
        bench.until("the install", |seen| self.all_at(seen, VERSIONS[0])).await?;
        bench
            .finish(
                &format!("Install {count} OCIRepositories and Kustomizations"),
                &start,
                &self.names,
            )
            .await?;
        check_images(&bench, count, VERSIONS[0]).await?;

        let (sources, start) = (client.resolve(SOURCE_API, "OCIRepository").await?, bench.mark()?);
        let retag = async |app: &String| {
            let patch = Patch::Merge(json!({"spec": {"ref": {"tag": VERSIONS[1]}}}));
            client
                .patch::<weir_cluster::Partial>(
                    &sources,
                    &sources.id(NAMESPACE, app),
                    "bench",
                    patch,
                )
                .await
                .map(drop)
        };
        futures::stream::iter(&self.names).map(Ok).try_for_each_concurrent(8, retag).await?;
        bench.until("the upgrade", |seen| self.all_at(seen, VERSIONS[1])).await?;
        bench.finish("Upgrade them all", &start, &self.names).await?;
        check_images(&bench, count, VERSIONS[1]).await?;
        Ok(bench.end())
    }

    fn all_at(&self, seen: &Seen, version: &str) -> bool {
        self.names
            .iter()
            .rev()
            .all(|app| seen.applied.get(app).is_some_and(|revision| revision.starts_with(version)))
    }
}

pub async fn check_images(bench: &Bench<'_>, count: usize, version: &str) -> Result<()> {
    let deployments: Vec<Value> = bench
        .client
        .list(&*bench.client.resolve("apps/v1", "Deployment").await?, &Query::default())
        .await?;
    let images = deployments
        .iter()
        .filter_map(|d| d.pointer("/spec/template/spec/containers/0/image")?.as_str());
    let right = images.filter(|image| image.ends_with(version)).count();
    ensure!(right == count, "only {right} Deployments are at {version}");
    Ok(())
}
