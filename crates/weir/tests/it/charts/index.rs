//! Repositories with an index.

use std::fs;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use weir_sandbox::{Authority, GitOptions};

use super::*;
use crate::oci::{assert_fails, ready_at};

#[tokio::test]
async fn a_chart_follows_the_index_and_keeps_the_last_good_artifact() {
    let (world, server) = (World::new().await, server());
    assert_fails(&chart(&world, json!({"version": "1.x"})).await, "SourceUnavailable", &["charts"]);
    let first = server.publish("web", "1.0.0", &[]).unwrap();
    server.publish("web", "2.0.0", &[]).unwrap();
    apply_repository(&world, "charts", server.url(), json!({})).await;
    let (status, repository) =
        (&reaches(&world, "app", "1.0.0").await["status"], world.get(REPOSITORY).await);
    let index = fs::read(server.path("index.yaml")).unwrap();
    let hex = hex::encode(Sha256::digest(&index));
    assert_eq!(ready_at(&repository), format!("sha256:{hex}"));
    assert_eq!(
        repository["status"]["artifact"]["path"],
        world.fill(&format!("helmrepository/NS/charts/index-{hex}.yaml"))
    );
    assert_eq!(download(&repository["status"]["url"]).await, index);
    assert_eq!(status["artifact"]["path"], world.fill("helmchart/NS/app/web-1.0.0.tgz"));
    assert_eq!(status["observedChartName"], "web");
    assert_eq!(status["observedSourceArtifactRevision"], ready_at(&repository));
    assert_eq!(download(&status["url"]).await, fs::read(first).unwrap());
    let told = world.event("pulled 'web' chart with version '1.0.0'").await;
    assert_eq!(told["reason"], "ChartPullSucceeded");

    server.publish("web", "1.1.0+build.5", &[]).unwrap();
    world.request(REPOSITORY).await;
    let good = reaches(&world, "app", "1.1.0+build.5").await["status"]["artifact"].clone();
    assert!(!download(&good["url"]).await.is_empty());
    fs::write(server.publish("web", "1.2.0", &[]).unwrap(), "tampered").unwrap();
    world.request(REPOSITORY).await;
    assert_says(
        &world.reports(CHART, "FetchFailed", "ChartPullError").await,
        &["lacks the digest"],
    );
    let missing = chart(&world, json!({"version": "3.x"})).await;
    assert_fails(&missing, "InvalidChartReference", &["within \"3.x\""]);
    assert_eq!(
        (&missing["status"]["artifact"], &condition(&missing, "Stalled")["status"]),
        (&good, &json!("True"))
    );

    let good = world.get(REPOSITORY).await["status"]["artifact"].clone();
    fs::write(server.path("index.yaml"), "<html>Sign in</html>").unwrap();
    assert_fails(&world.request(REPOSITORY).await, "IndexationFailed", &["no Helm index"]);
    fs::remove_file(server.path("index.yaml")).unwrap();
    let failed = world.request(REPOSITORY).await;
    assert_fails(&failed, "Failed", &["404"]);
    assert_eq!(failed["status"]["artifact"], good);
    fs::write(server.path("web-3.0.0.tgz"), "no chart").unwrap();
    let entries =
        json!({"web": [null, {"name": "web", "version": "3.0.0", "urls": ["web-3.0.0.tgz"]}]});
    fs::write(
        server.path("index.yaml"),
        json!({"apiVersion": "v1", "entries": entries}).to_string(),
    )
    .unwrap();
    world.request(REPOSITORY).await;
    assert_says(
        &world.reports(CHART, "Ready", "ChartPullError").await,
        &["version 3.0.0", "archive"],
    );
}

#[tokio::test]
async fn like_charts_share_one_download_and_cost_one_write_for_each_change() {
    let (mut world, server) = (World::new().await, server());
    server.publish("web", "1.0.0", &[]).unwrap();
    server.publish("web", "2.0.0", &[]).unwrap();
    server.helm(&["repo", "index", ".", "--json"]).unwrap();
    apply_repository(&world, "charts", server.url(), json!({})).await;
    world.reports(REPOSITORY, "Ready", "Succeeded").await;
    let names: Vec<_> = (0..20).map(|number| format!("app-{number}")).collect();
    for version in ["1.0.0", "2.0.0"] {
        for name in &names {
            apply_chart(&world, name, json!({"version": version})).await;
        }
        for name in &names {
            reaches(&world, name, version).await;
        }
    }
    assert_eq!(
        server.take_requests(),
        ["200 /index.yaml", "200 /web-1.0.0.tgz", "200 /web-2.0.0.tgz"]
    );
    let writes = || {
        let requests = world.requests();
        requests.iter().filter(|one| one.resource == "helmcharts" && one.verb != "list").count()
    };
    until("the writes", async || {
        (writes() == 2 * names.len()).then_some(()).ok_or(writes().to_string())
    })
    .await;

    // With an empty disk, everything is stored again as it was.
    let before = world.get("HelmChart/app-0").await["status"].clone();
    world.restart();
    let file = world.weir.storage().join(before["artifact"]["path"].as_str().unwrap());
    until("the file", async || file.is_file().then_some(()).ok_or("none".into())).await;
    assert_eq!(world.request("HelmChart/app-0").await["status"]["artifact"], before["artifact"]);
    world.delete("HelmChart/app-0").await;
    world.gone("HelmChart/app-0").await;
    assert!(!file.exists());

    apply_repository(&world, "charts", server.url(), json!({"interval": "1s"})).await;
    let is_conditional = || server.take_requests().contains(&"304 /index.yaml".into());
    until("a conditional request", async || is_conditional().then_some(()).ok_or("none".into()))
        .await;
    server.publish("web", "3.0.0", &[]).unwrap();
    apply_chart(&world, "newest", json!({})).await;
    reaches(&world, "newest", "3.0.0").await;
}

#[tokio::test]
async fn credentials_go_to_another_host_only_when_passed_and_to_no_other_repository() {
    let (world, authority) = (World::new().await, Arc::new(Authority::new().unwrap()));
    let basic_auth = Some(("ann".to_owned(), "Long_Secret".to_owned()));
    let start = |mutual_tls| {
        ChartRepository::start(ChartOptions { basic_auth: basic_auth.clone(), mutual_tls }).unwrap()
    };
    let (server, store) = (start(Some(authority.clone())), start(None));
    store.publish("web", "1.0.0", &[]).unwrap();
    store.helm(&["repo", "index", ".", "--url", store.url()]).unwrap();
    fs::copy(store.path("index.yaml"), server.path("index.yaml")).unwrap();
    let client = authority.issue().unwrap();
    world.secret("tls", json!({"ca.crt": authority.certificate(), "tls.crt": client.certificate, "tls.key": client.key})).await;
    world.secret("login", json!({"username": "ann", "password": "Long_Secret"})).await;
    let mut settings = json!({"certSecretRef": {"name": "tls"}, "secretRef": {"name": "login"}});
    apply_repository(&world, "charts", server.url(), settings.clone()).await;
    world.reports(REPOSITORY, "Ready", "Succeeded").await;
    apply_repository(&world, "other", server.url(), json!({"certSecretRef": {"name": "tls"}}))
        .await;
    world.reports("HelmRepository/other", "Ready", "AuthenticationFailed").await;

    assert_fails(
        &chart(&world, json!({})).await,
        "AuthenticationFailed",
        &["requires credentials"],
    );
    settings["passCredentials"] = true.into();
    apply_repository(&world, "charts", server.url(), settings).await;
    reaches(&world, "app", "1.0.0").await;
    // The same listing with no login gets nothing from what was just downloaded.
    let open = super::server();
    fs::copy(store.path("index.yaml"), open.path("index.yaml")).unwrap();
    apply_repository(&world, "other", open.url(), json!({})).await;
    apply_chart(&world, "other", json!({"sourceRef": {"kind": "HelmRepository", "name": "other"}}))
        .await;
    world.reports("HelmChart/other", "Ready", "AuthenticationFailed").await;
    assert!(!world.weir.log().contains("Long_Secret"));
}

#[tokio::test]
async fn values_files_replace_the_defaults_and_put_the_generation_in_the_version() {
    let (world, server) = (World::new().await, server());
    let files = [
        TEMPLATE,
        ("values.yaml", "a: {b: 1, c: 1}"),
        ("env/live.yaml", "\u{feff}a:\r\n  c: 2\r\n"),
    ];
    server.publish("web", "v1.0.0", &files).unwrap();
    apply_repository(&world, "charts", server.url(), json!({})).await;
    world.request(REPOSITORY).await;
    assert_eq!(ready_at(&chart(&world, json!({"valuesFiles": ["./values.yaml"]})).await), "v1.0.0");
    let all = json!(["values.yaml", "absent.yaml", "env/live.yaml"]);
    let failed = chart(&world, json!({"valuesFiles": all})).await;
    assert_fails(&failed, "ValuesFilesError", &["absent.yaml"]);
    assert_eq!(condition(&failed, "BuildFailed")["status"], "True");
    let merged = chart(&world, json!({"valuesFiles": all, "ignoreMissingValuesFiles": true})).await;
    assert_eq!(
        message(&merged, "Ready"),
        "packaged 'web' chart with version '1.0.0+3' and merged values files [values.yaml env/live.yaml]"
    );
    assert_eq!(merged["status"]["observedValuesFiles"], json!(["values.yaml", "env/live.yaml"]));
    assert_eq!(condition(&merged, "BuildFailed"), &Value::Null);
    assert_says(&helm(&server, &["template"], &merged).await, &[r#"{"a":{"b":1,"c":2}}"#]);
    let replaced = chart(&world, json!({"valuesFiles": ["env/live.yaml"]})).await;
    assert_says(&helm(&server, &["template"], &replaced).await, &[r#"{"a":{"c":2}}"#]);
    assert_says(&helm(&server, &["show", "chart"], &replaced).await, &["version: 1.0.0+4"]);
    let unsigned = chart(&world, json!({"verify": {"provider": "cosign"}})).await;
    assert_fails(&unsigned, "ChartVerificationError", &["of the type oci"]);
}

#[tokio::test]
async fn downloads_past_their_limits_are_refused_by_the_flags_name() {
    let flags = ["--helm-index-max-size=1000", "--helm-chart-max-size=100"];
    let (world, server) = (World::with(&flags, GitOptions::default()).await, server());
    server.publish("web", "1.0.0", &[]).unwrap();
    apply_repository(&world, "charts", server.url(), json!({})).await;
    world.request(REPOSITORY).await;
    assert_fails(&chart(&world, json!({})).await, "ChartPullError", &["--helm-chart-max-size"]);
    fs::write(server.path("index.yaml"), " ".repeat(1001)).unwrap();
    assert_fails(&world.request(REPOSITORY).await, "Failed", &["--helm-index-max-size"]);
}
