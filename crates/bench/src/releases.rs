//! Many HelmReleases of one chart, installed and upgraded at once.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use weir_cluster::{Partial, Patch};
use weir_sandbox::{ChartOptions, ChartRepository};

use crate::Settings;
use crate::bulk::{INTERVAL, VERSIONS, check_images};
use crate::engine::Engine;
use crate::fleet::{self, NAMESPACE, SOURCE_API};
use crate::observer::{HELM_RELEASES, all};
use crate::report::Results;
use crate::scenarios::Bench;

const CHART: &str = "podinfo";

/// Two versions of the chart.
pub struct Releases {
    charts: ChartRepository,
    names: Vec<String>,
}

impl Releases {
    pub fn publish(settings: &Settings) -> Result<Self> {
        let charts = ChartRepository::start(ChartOptions::default())?;
        let own = fleet::files("{{ .Release.Name }}", "{{ .Values.image.tag }}");
        let own: Vec<_> =
            own[1..].iter().map(|(name, text)| (format!("templates/{name}"), text)).collect();
        let own: Vec<_> = own.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
        for version in VERSIONS {
            match &settings.chart {
                Some(folder) => {
                    let folder = std::path::absolute(folder)?.display().to_string();
                    charts.helm(&["package", &folder, "--version", version])?;
                    charts.helm(&["repo", "index", "."])?;
                }
                None => drop(charts.publish(CHART, version, &own)?),
            }
        }
        Ok(Self { charts, names: (0..settings.bulk).map(|index| format!("app-{index}")).collect() })
    }

    pub async fn run(&self, engine: &Engine, settings: &Settings) -> Result<Results> {
        let mut bench = Bench::start(engine, settings, &[HELM_RELEASES]).await?;
        let (client, count) = (bench.client.clone(), self.names.len());
        // podinfo adds its own name to those of its objects.
        let both = |name: &String| [name.clone(), format!("{name}-{CHART}")];
        let objects: Vec<String> = self.names.iter().flat_map(both).collect();
        let spec = json!({"spec": {"url": self.charts.url(), "interval": INTERVAL}});
        fleet::create(&client, vec![fleet::object(SOURCE_API, "HelmRepository", "charts", spec)])
            .await?;

        let start = bench.mark()?;
        let release = |name: &String| {
            fleet::object(HELM_RELEASES.api_version, HELM_RELEASES.kind, name, at(VERSIONS[0]))
        };
        fleet::create(&client, self.names.iter().map(release).collect()).await?;
        bench.until("the install", |seen| all(&seen.released, &self.names, VERSIONS[0])).await?;
        bench.finish(&format!("Install {count} HelmReleases"), &start, &objects).await?;
        check_images(&bench, count, VERSIONS[0]).await?;

        let releases = client.resolve(HELM_RELEASES.api_version, HELM_RELEASES.kind).await?;
        let start = bench.mark()?;
        let bump = async |name: &String| {
            let (id, patch) = (releases.id(NAMESPACE, name), Patch::Merge(at(VERSIONS[1])));
            client.patch::<Partial>(&releases, &id, "bench", patch).await.map(drop)
        };
        futures::stream::iter(&self.names).map(Ok).try_for_each_concurrent(8, bump).await?;
        bench.until("the upgrade", |seen| all(&seen.released, &self.names, VERSIONS[1])).await?;
        bench.finish("Upgrade them all", &start, &objects).await?;
        check_images(&bench, count, VERSIONS[1]).await?;
        Ok(bench.end())
    }
}

/// The chart and the image at one version, with no Pods.
fn at(version: &str) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    json!({"spec": {
        "interval": INTERVAL,
        "serviceAccountName": "tenant",
        "chart": {"spec": {"chart": CHART, "version": version, "sourceRef": source}},
        "values": {"replicaCount": 0, "image": {"tag": version}},
    }})
}
