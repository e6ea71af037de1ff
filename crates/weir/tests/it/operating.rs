//! Probes, metrics, logs, leases, roles and stopping.

use serde_json::{Value, json};
use weir_sandbox::GitOptions;

use crate::world::*;

#[tokio::test]
async fn probes_metrics_and_json_logs_are_there_and_sigterm_ends_cleanly() {
    let mut world = World::new().await;
    world.deploy(&[("app/a.yaml", &config_map("a", "x"))], &[("app", json!({}))]).await;
    for probe in ["/healthz", "/readyz"] {
        assert!(world.weir.http("--health-addr", probe).await.starts_with(b"HTTP/1.0 200"));
    }
    let ready = world.fill(r#"gotk_reconcile_condition{kind="Kustomization",name="app",namespace="NS",type="Ready",status="True"} 1"#);
    let metrics = until("the gauge", async || {
        let text = String::from_utf8(world.weir.http("--metrics-addr", "/metrics").await).unwrap();
        if text.contains(&ready) { Ok(text) } else { Err(text) }
    });
    assert_says(&metrics.await, &["gotk_reconcile_duration_seconds_bucket", "gotk_suspend_status"]);
    assert!(world.weir.terminate().success());
    let lines: Vec<Value> =
        world.weir.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(
        |line| line["name"] == "app" && line["message"] == world.fill("ConfigMap/NS/a created")
    ));
}

#[tokio::test]
async fn a_standby_writes_nothing_until_the_leader_gives_up_fluxs_lease() {
    let mut world = World::with(&["--enable-leader-election"], GitOptions::default()).await;
    world.deploy(&[("app/a.yaml", &config_map("a", "one"))], &[("app", json!({}))]).await;
    let lease = "Lease/kustomize-controller-leader-election";
    let leader = world.get(lease).await["spec"]["holderIdentity"].clone();
    let standby = world.weir.twin();
    until("the standby", async || {
        if standby.log().contains("waiting for the lease") { Ok(()) } else { Err(standby.log()) }
    })
    .await;
    world.request("Kustomization/app").await;
    assert!(!standby.log().contains("started"));
    assert!(world.weir.terminate().success());
    world.write("app/a.yaml", &config_map("a", "two"));
    world.ready("app", &world.commit().await).await;
    assert_ne!(world.get(lease).await["spec"]["holderIdentity"], leader);
}

#[tokio::test]
async fn roles_and_shards_split_the_work_and_artifacts_travel_over_http() {
    let world = World::with(&["--roles=source"], GitOptions::default()).await;
    let flags = [
        "--roles=kustomize",
        "--watch-all-namespaces=false",
        "--runtime-namespace=NS",
        "--watch-label-selector=shard=one",
    ];
    let _applier = Weir::start(flags.map(|flag| world.fill(flag)).into());
    ["ours", "theirs"]
        .iter()
        .for_each(|name| world.write(&format!("{name}/a.yaml"), &config_map(name, "x")));
    let revision = world.commit().await;
    world.apply(&(kustomization("theirs", json!({})) + &kustomization("ours", json!({})))).await;
    world.patch("Kustomization/ours", json!({"metadata": {"labels": {"shard": "one"}}})).await;
    world.ready("ours", &revision).await;
    assert!(world.get("Kustomization/theirs").await["metadata"]["finalizers"].is_null());
}
