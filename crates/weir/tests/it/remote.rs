//! Applying to another cluster, which is a second real API server.

use std::sync::LazyLock;

use base64::prelude::*;
use serde_json::{Value, json};
use weir_cluster::{Client, Resource};
use weir_sandbox::{ControlPlane, Options, User};

use crate::world::*;

pub static FAR: LazyLock<ControlPlane> =
    LazyLock::new(|| ControlPlane::start(Options::default()).unwrap());

fn kubeconfig() -> String {
    std::fs::read_to_string(FAR.kubeconfig(User::Admin)).unwrap()
}

async fn store_kubeconfig(world: &World, name: &str, text: &str) {
    world.secret(name, json!({"value.yaml": text})).await;
}

fn through(secret: &str) -> Value {
    json!({"kubeConfig": {"secretRef": {"name": secret}}, "wait": true})
}

async fn far_config_map(world: &World, name: &str) -> Option<Value> {
    let client = Client::connect(Some(&FAR.kubeconfig(User::Admin)), None).await.unwrap();
    client
        .get(&Resource::namespaced("", "v1", "ConfigMap", "configmaps"), &world.ns, name)
        .await
        .unwrap()
}

#[tokio::test]
async fn objects_are_applied_moved_and_pruned_in_the_remote_cluster_alone() {
    let world = World::new().await;
    for name in ["far", "also-far"] {
        store_kubeconfig(&world, name, &kubeconfig()).await;
    }
    let files = [
        ("old/base.yaml", &*(namespace("NS") + &deployment("web", 0))),
        ("old/objects.yaml", &(config_map("moved", "far") + &config_map("dropped", "far"))),
        ("new/base.yaml", &config_map("new", "far")),
        ("near/a.yaml", &config_map("dropped", "near")),
    ];
    let mut new = through("also-far");
    new["dependsOn"] = json!([{"name": "old"}]);
    world.deploy(&files, &[("old", through("far")), ("new", new), ("near", json!({}))]).await;
    let uid = far_config_map(&world, "moved").await.unwrap()["metadata"]["uid"].clone();
    assert!(!world.lives("ConfigMap/moved").await);
    assert!(condition(&world.request("Kustomization/near").await, "OwnershipConflict").is_null());

    world.remove("old/objects.yaml");
    world.write("new/moved.yaml", &config_map("moved", "far"));
    world.ready("new", &world.commit().await).await;
    world.wait("Kustomization/old", "a narrowed inventory", |old| inventory(old).len() == 2).await;
    assert_eq!(far_config_map(&world, "moved").await.unwrap()["metadata"]["uid"], uid);
    assert!(
        far_config_map(&world, "dropped").await.is_none() && world.lives("ConfigMap/dropped").await
    );

    world.delete("Kustomization/new").await;
    world.gone("Kustomization/new").await;
    assert!(far_config_map(&world, "moved").await.is_none());
}

#[tokio::test]
async fn a_tenant_is_impersonated_on_top_and_a_kubeconfig_may_run_no_program() {
    let world = World::new().await;
    world.write("app/a.yaml", &config_map("a", "x"));
    world.commit().await;
    let mut spec = through("far");
    spec["serviceAccountName"] = "tenant".into();
    world.apply(&kustomization("app", spec)).await;
    let says = async |text: &str| {
        drop(
            world.wait("Kustomization/app", text, |app| message(app, "Ready").contains(text)).await,
        )
    };
    says("spec.kubeConfig names does not exist").await;
    store_kubeconfig(&world, "far", &kubeconfig()).await;
    says(&world.fill("system:serviceaccount:NS:tenant")).await;

    let mut file = weir_yaml::parse_documents(&kubeconfig()).unwrap().remove(0);
    let trace = world.weir.storage().join("ran");
    file["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]}});
    store_kubeconfig(&world, "far", &file.to_string()).await;
    says("it sets exec").await;
    assert!(!trace.exists() && !world.lives("ConfigMap/a").await);
}

#[tokio::test]
async fn a_cluster_that_never_answers_holds_up_no_other() {
    let world = World::with(&["--concurrent=1"], Default::default()).await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    store_kubeconfig(
        &world,
        "dead",
        &kubeconfig().replace(FAR.url(), &format!("http://{}", silent.local_addr().unwrap())),
    )
    .await;
    store_kubeconfig(&world, "far", &kubeconfig()).await;
    world.write("far/a.yaml", &(namespace("NS") + &config_map("a", "x")));
    world.commit().await;
    let mut dead = through("dead");
    dead["path"] = "far".into();
    for n in 0..20 {
        world.apply(&kustomization(&format!("dead-{n}"), dead.clone())).await;
    }
    let _first_call = silent.accept().unwrap();
    world
        .deploy(
            &[("near/a.yaml", &config_map("a", "x"))],
            &[("far", through("far")), ("near", json!({}))],
        )
        .await;
    assert!(
        condition(&world.get("Kustomization/dead-0").await, "Ready").is_null(),
        "its first call has yet to time out"
    );
}

#[tokio::test]
async fn a_config_map_reaches_a_cluster_with_a_service_accounts_token() {
    // The cluster is the test's own, which of all clusters surely trusts its tokens.
    let world =
        World::with(&["--feature-gates=ObjectLevelWorkloadIdentity=true"], Default::default())
            .await;
    world.apply(crate::tenants::TENANT).await;
    let file = weir_yaml::parse_documents(
        &std::fs::read_to_string(PLANE.kubeconfig(User::Admin)).unwrap(),
    )
    .unwrap()
    .remove(0);
    let ca = BASE64_STANDARD
        .decode(file["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap())
        .unwrap();
    let account =
        weir_cluster::ServiceAccount { namespace: world.ns.clone(), name: "tenant".into() };
    let token = world.admin.request_token(&account, json!({})).await.unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(token["token"].as_str().unwrap().split('.').nth(1).unwrap())
        .unwrap();
    let audience = &serde_json::from_slice::<Value>(&claims).unwrap()["aud"][0];
    let data = json!({"provider": "generic", "address": PLANE.url(), "ca.crt": String::from_utf8(ca).unwrap(), "serviceAccountName": "tenant", "audiences": audience});
    world.apply_verbatim(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "far", "namespace": world.ns}, "data": data}).to_string()).await;
    world
        .deploy(
            &[("app/a.yaml", &config_map("a", "x"))],
            &[("app", json!({"kubeConfig": {"configMapRef": {"name": "far"}}}))],
        )
        .await;
    world.write("app/b.yaml", &service("web", ""));
    world.commit().await;
    assert_says(
        &world.fails("app", "ReconciliationFailed").await,
        &[&world.fill("system:serviceaccount:NS:tenant")],
    );
}
