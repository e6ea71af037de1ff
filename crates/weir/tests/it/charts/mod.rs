//! HelmRepository and HelmChart, with charts that the real helm packages, lists and pushes.

mod files;
mod index;
mod registry;

use serde_json::{Value, json};
use weir_sandbox::{ChartOptions, ChartRepository};

use crate::world::*;

const CHART: &str = "HelmChart/app";
const REPOSITORY: &str = "HelmRepository/charts";
const TEMPLATE: (&str, &str) = ("templates/values.yaml", "{{ .Chart.Name }}: {{ toJson .Values }}");

fn server() -> ChartRepository {
    ChartRepository::start(ChartOptions::default()).unwrap()
}

async fn apply_object(world: &World, kind: &str, metadata: Value, mut spec: Value, more: Value) {
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let object = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": metadata, "spec": spec});
    world.apply(&object.to_string()).await;
}

async fn apply_repository(world: &World, name: &str, url: &str, more: Value) {
    let metadata = json!({"name": name, "namespace": "NS"});
    apply_object(world, "HelmRepository", metadata, json!({"url": url, "interval": "1h"}), more)
        .await;
}

/// Of the chart `web` in the repository `charts`, made as the HelmRelease controller makes them.
async fn apply_chart(world: &World, name: &str, more: Value) {
    let metadata =
        json!({"name": name, "namespace": "NS", "finalizers": [weir_api::keys::FINALIZER]});
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    let spec = json!({"chart": "web", "interval": "1h", "sourceRef": source});
    apply_object(world, "HelmChart", metadata, spec, more).await;
}

/// Makes the HelmChart `app`, and returns it once that spec has had a pass.
async fn chart(world: &World, more: Value) -> Value {
    apply_chart(world, "app", more).await;
    world.request(CHART).await
}

/// Waits, without asking for a pass, until the chart is ready at this version.
async fn reaches(world: &World, name: &str, version: &str) -> Value {
    let is_there = |chart: &Value| {
        chart["status"]["artifact"]["revision"] == version
            && condition(chart, "Ready")["status"] == "True"
    };
    world.wait(&format!("HelmChart/{name}"), version, is_there).await
}

/// What Weir serves at this URL.
async fn download(url: &Value) -> Vec<u8> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let reply = client.get(url.as_str().unwrap()).send().await.unwrap();
    reply.error_for_status().unwrap().bytes().await.unwrap().into()
}

/// What the real helm prints for the chart's artifact.
async fn helm(tools: &ChartRepository, command: &[&str], chart: &Value) -> String {
    std::fs::write(tools.path("artifact"), download(&chart["status"]["artifact"]["url"]).await)
        .unwrap();
    tools.helm(&[command, &["./artifact"]].concat()).unwrap()
}
