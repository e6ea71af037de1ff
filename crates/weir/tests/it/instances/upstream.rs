//! Installing, upgrading and removing Flux's own controllers.

use weir_api::keys;
use weir_cluster::Patch;
use weir_sandbox::FrontOptions;

use super::artifact::{OLD, digest};
use super::*;

const KUSTOMIZATIONS: &str = "CustomResourceDefinition/kustomizations.kustomize.toolkit.fluxcd.io";
const HELM: &str = "Deployment/helm-controller";
const OLD_OBJECT: &str = "
apiVersion: kustomize.toolkit.fluxcd.io/v1beta2
kind: Kustomization
metadata: {name: old, namespace: NS, finalizers: [finalizers.fluxcd.io]}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: GitRepository, name: fleet}
  patchesJson6902:
  - target: {kind: Deployment, name: web}
    patch: [{op: add, path: /spec/replicas, value: 3}]
";

fn version(version: &str) -> Value {
    json!({"distribution": {"version": version}})
}

async fn annotate(world: &World, key: &str, value: Value) {
    world.patch(INSTANCE, json!({"metadata": {"annotations": {key: value}}})).await;
}

#[tokio::test]
async fn flux_is_installed_upgraded_kept_and_removed() {
    let mut crds = weir_api::crds();
    crds.retain(|crd| crd["spec"]["names"]["kind"] != "Kustomization");
    let plane = plane(crds);
    let world = World::on(&plane, &["--roles=instance"], Default::default()).await;
    let distribution = json!({"version": "2.5.x", "registry": "ghcr.io/fluxcd", "artifact": push(&world, &[OLD, "v2.9.3"])});
    create(&world, json!({"distribution": distribution})).await;
    let instance = settled(&world, "ReconciliationSucceeded").await;
    let image = format!("ghcr.io/fluxcd/helm-controller:{OLD}@{}", digest(OLD));
    assert_eq!(container(&world.get(HELM).await)["image"], image);
    assert_eq!(instance["metadata"]["finalizers"], json!(["fluxcd.controlplane.io/finalizer"]));
    assert_eq!(instance["status"]["components"][2]["digest"], digest(OLD));
    assert_says(&instance["status"]["lastAppliedRevision"].to_string(), &["v2.5.1@sha256:"]);

    the_server_enforces_the_rules(&world).await;
    world.apply(OLD_OBJECT).await;
    a_refused_change_touches_nothing(&world, distribution).await;
    an_upgrade_migrates_stored_objects(&world).await;
    a_new_artifact_is_noticed_behind_a_login(&world).await;
    edits_are_undone_unless_paused(&world).await;

    let report = world.request("FluxReport/flux").await["spec"].clone();
    assert_eq!(
        (&report["distribution"]["version"], &report["components"][0]["ready"]),
        (&json!("v2.9.4"), &json!(true))
    );
    let counted =
        report["reconcilers"].as_array().unwrap().iter().find(|it| it["kind"] == "Kustomization");
    assert_eq!(counted.unwrap()["stats"], json!({"running": 1, "failing": 0, "suspended": 0}));

    installed(&world, json!({"components": ["source-controller", "helm-controller"]})).await;
    world
        .wait("Kustomization/old", "its release", |it| it["metadata"]["finalizers"].is_null())
        .await;
    world
        .patch("GitRepository/fleet", json!({"metadata": {"finalizers": [keys::FINALIZER]}}))
        .await;
    assert_eq!(deployments(&world).await, ["helm-controller", "source-controller"]);
    assert!(world.lives("Kustomization/old").await && world.lives(KUSTOMIZATIONS).await);

    world.delete(INSTANCE).await;
    world.gone(INSTANCE).await;
    assert!(
        deployments(&world).await.is_empty() && !world.lives("ClusterRole/crd-controller-NS").await
    );
    assert!(world.lives("Namespace/NS").await && world.lives("GitRepository/fleet").await);
    assert!(world.get("GitRepository/fleet").await["metadata"]["finalizers"].is_null());
}

async fn the_server_enforces_the_rules(world: &World) {
    let resource = world.admin.resolve("fluxcd.controlplane.io/v1", "FluxInstance").await.unwrap();
    let id = resource.id(&world.ns, "flux");
    for (spec, rule) in [
        (json!({"sharding": {"shards": ["a"], "storage": "persistent"}}), "need spec.storage"),
        (
            json!({"cluster": {"objectIdentityRBAC": true, "objectLevelWorkloadIdentity": true}}),
            "only one of",
        ),
        (
            json!({"spiffe": {"workloadAPI": {"endpoint": "unix:///a", "csiDriver": "d"}}}),
            "beneath",
        ),
    ] {
        let patched = world
            .admin
            .patch::<Value>(&resource, &id, "test", Patch::Merge(json!({"spec": spec})))
            .await;
        assert_says(&patched.unwrap_err().to_string(), &[rule]);
    }
}

async fn a_refused_change_touches_nothing(world: &World, distribution: Value) {
    let state = async || {
        let versions = [world.get(HELM).await, world.get(KUSTOMIZATIONS).await];
        versions.map(|object| object["metadata"]["generation"].clone())
    };
    let (before, unserved) = (state().await, REGISTRY.url("nothing/here"));
    let upgrade = |more: Value| {
        let mut spec = version("2.9.x");
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        spec
    };
    for (spec, reason, cause) in [
        (
            version("2.7.x"),
            "BuildFailed",
            "matches \"2.7.x\"; the newest that Weir can install are v2.9.3, v2.5.1",
        ),
        (json!({"distribution": {"artifact": unserved}}), "ArtifactFailed", "nothing/here"),
        (upgrade(json!({"migrateResources": false})), "BuildFailed", "would lose v1beta2"),
        (
            upgrade(json!({"kustomize": patches("helm-controller", "/no/such/path", 1.into())})),
            "BuildFailed",
            "patches[0]",
        ),
        (
            upgrade(
                json!({"kustomize": patches("helm-controller", "/spec/replicas", (-1).into())}),
            ),
            "ReconciliationFailed",
            "spec.replicas",
        ),
        (
            upgrade(json!({"kustomize": patches("helm-controller", "/spec/replica", 1.into())})),
            "ReconciliationFailed",
            "not declared",
        ),
    ] {
        assert_says(&refused(world, spec, reason).await, &[cause]);
        assert_eq!(state().await, before, "{cause}");
        installed(
            world,
            json!({"distribution": distribution, "kustomize": null, "migrateResources": true}),
        )
        .await;
    }
}

async fn an_upgrade_migrates_stored_objects(world: &World) {
    let instance = installed(world, version("2.x")).await;
    let history = instance["status"]["history"].as_array().unwrap().iter();
    assert!(history.map(|it| &it["metadata"]["flux"]).eq(&[json!("v2.9.3"), json!(OLD)]));
    assert_eq!(world.get(KUSTOMIZATIONS).await["status"]["storedVersions"], json!(["v1"]));
    let migrated = world.get("Kustomization/old").await;
    assert!(!migrated.to_string().contains("v1beta2"), "{migrated}");
    assert_says(&migrated["spec"]["patches"].to_string(), &["/spec/replicas", "web"]);
    assert_says(&refused(world, version("2.5.1"), "BuildFailed").await, &["downgrade"]);
}

async fn a_new_artifact_is_noticed_behind_a_login(world: &World) {
    let login = Some(("me".to_owned(), "word".to_owned()));
    let front = REGISTRY.front(FrontOptions { login, ..FrontOptions::default() }).unwrap();
    let artifact = format!("oci://{}/{}/manifests:latest", front.host(), world.ns);
    annotate(world, "fluxcd.controlplane.io/reconcileArtifactEvery", "1s".into()).await;
    let spec = json!({"distribution": {"version": "2.x", "artifact": artifact, "artifactPullSecret": "login"}});
    assert_says(&refused(world, spec, "ArtifactFailed").await, &["the pull secret login"]);
    let config = json!({"auths": {front.host(): {"username": "me", "password": "word"}}});
    world.secret("login", json!({".dockerconfigjson": config.to_string()})).await;
    settled(world, "ReconciliationSucceeded").await;
    let open = push(world, &["v2.9.3", "v2.9.4"]);
    world
        .wait(INSTANCE, "the new version", |it| message(it, "Ready").contains("revision: v2.9.4@"))
        .await;
    installed(world, json!({"distribution": {"artifact": open, "artifactPullSecret": null}})).await;
}

async fn edits_are_undone_unless_paused(world: &World) {
    const PAUSE: &str = "fluxcd.controlplane.io/reconcile";
    annotate(world, PAUSE, "disabled".into()).await;
    settled(world, "ReconciliationDisabled").await;
    world.delete("ServiceAccount/helm-controller").await;
    world.request(INSTANCE).await;
    assert!(!world.lives("ServiceAccount/helm-controller").await);
    annotate(world, PAUSE, Value::Null).await;
    annotate(world, keys::FORCE_AT, "now".into()).await;
    world
        .wait(INSTANCE, "the force handled", |it| it["status"]["lastHandledForceAt"] == "now")
        .await;
    world.delete("ServiceAccount/helm-controller").await;
    world.wait("ServiceAccount/helm-controller", "its return", |_| true).await;
}
