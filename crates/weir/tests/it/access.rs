//! Who may use a source, and sources that other controllers publish.

use serde_json::json;
use weir_sandbox::GitOptions;

use crate::world::*;

#[tokio::test]
async fn an_external_artifact_is_downloaded_and_checked_against_its_digest() {
    // The producer is another Weir, whose GitRepository's artifact is as good as any.
    let producer = World::new().await;
    let world =
        World::with(&["--feature-gates=ExternalArtifact=true"], GitOptions::default()).await;
    let publish = async |value: &str| {
        producer.write("app/a.yaml", &world.fill(&config_map("a", value)));
        producer.commit().await;
        producer.get("GitRepository/fleet").await["status"]["artifact"].clone()
    };
    let first = publish("one").await;
    world.apply("apiVersion: source.toolkit.fluxcd.io/v1\nkind: ExternalArtifact\nmetadata: {name: made, namespace: NS}\nspec: {}").await;
    world.patch_status("ExternalArtifact/made", json!({"artifact": first})).await;
    let spec = json!({"sourceRef": {"kind": "ExternalArtifact", "name": "made"}});
    world.apply(&kustomization("app", spec.clone())).await;
    world.ready("app", first["revision"].as_str().unwrap()).await;

    let mut tampered = publish("two").await;
    tampered["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    world.patch_status("ExternalArtifact/made", json!({"artifact": tampered})).await;
    assert_says(&world.fails("app", "ArtifactFailed").await, &["does not have the digest"]);
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "one");

    producer.apply(&kustomization("gated", spec)).await;
    producer.reports("Kustomization/gated", "Stalled", "FeatureGateDisabled").await;
}

#[tokio::test]
async fn access_from_admits_its_own_and_matching_namespaces_only() {
    // The applier watches every namespace, so it is kept to this test's objects by a label.
    let world = World::with(&["--roles=source"], GitOptions::default()).await;
    let _applier = Weir::start(
        ["--roles=kustomize", "--watch-label-selector=test=NS"].map(|flag| world.fill(flag)).into(),
    );
    ["own", "guest"]
        .iter()
        .for_each(|name| world.write(&format!("{name}/a.yaml"), &config_map(name, "x")));
    let revision = world.commit().await;
    let admit =
        |labels| json!({"spec": {"accessFrom": {"namespaceSelectors": [{"matchLabels": labels}]}}});
    world.patch("GitRepository/fleet", admit(json!({"team": "shop"}))).await;
    let guest = kustomization(
        "guest",
        json!({"sourceRef": {"kind": "GitRepository", "name": "fleet", "namespace": world.ns}}),
    );
    world
        .apply(
            &(namespace("NS-guest")
                + &guest.replace("namespace: NS", "namespace: NS-guest")
                + &kustomization("own", json!({}))),
        )
        .await;
    let guest = "Kustomization/NS-guest/guest";
    for object in ["Kustomization/own", guest] {
        world.patch(object, json!({"metadata": {"labels": {"test": world.ns}}})).await;
    }
    world.ready("own", &revision).await;
    assert_says(&world.reports(guest, "Ready", "AccessDenied").await, &["accessFrom"]);
    assert!(!world.lives("ConfigMap/guest").await);

    world.patch("Namespace/NS-guest", json!({"metadata": {"labels": {"team": "shop"}}})).await;
    world.reports(guest, "Ready", "ReconciliationSucceeded").await;
    world.patch("GitRepository/fleet", admit(json!({"team": "bank"}))).await;
    world.reports(guest, "Ready", "AccessDenied").await;
    assert!(world.lives("ConfigMap/guest").await);
}
