//! Tenants act as their accounts, and secrets stay secret.

use serde_json::json;
use weir_sandbox::GitOptions;

use crate::world::*;

/// The account `tenant`, which may do anything to ConfigMaps in the test's namespace.
pub const TENANT: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: tenant, namespace: NS}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tenant, namespace: NS}
rules: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{kind: ServiceAccount, name: tenant, namespace: NS}]
";

#[tokio::test]
async fn a_tenant_cannot_exceed_its_service_account() {
    let world = World::with(&["--default-service-account=tenant"], GitOptions::default()).await;
    world.apply(TENANT).await;
    world.deploy(&[("app/a.yaml", &config_map("a", "x"))], &[("app", json!({"wait": true}))]).await;
    let outside = config_map("planted", "x").replace("namespace: NS", "namespace: kube-system");
    world.write("app/more.yaml", &(outside + &service("web", "") + &namespace("NS-mine")));
    world.commit().await;
    let says = world.fails("app", "ReconciliationFailed").await;
    assert_eq!(
        says.matches(&world.fill("User \"system:serviceaccount:NS:tenant\" cannot")).count(),
        3,
        "{says}"
    );
    for object in ["ConfigMap/kube-system/planted", "Service/web", "Namespace/NS-mine"] {
        assert!(!world.lives(object).await, "{object}");
    }
    let on_objects: Vec<_> = world
        .requests()
        .into_iter()
        .filter(|request| ["configmaps", "services"].contains(&&*request.resource))
        .collect();
    assert!(
        !on_objects.is_empty() && on_objects.iter().all(|request| request.impersonated.is_some()),
        "{on_objects:?}"
    );

    let peek = json!({"apiVersion": "v1", "kind": "Secret", "name": "any", "readyExpr": "true"});
    world.apply(&kustomization("peek", json!({"dependsOn": [peek]}))).await;
    assert_says(&world.fails("peek", "DependencyNotReady").await, &["forbidden"]);

    // With the account gone, Weir does not delete as itself.
    world.delete("ServiceAccount/tenant").await;
    world.delete("Kustomization/app").await;
    world.gone("Kustomization/app").await;
    assert!(world.lives("ConfigMap/a").await);
}

#[tokio::test]
async fn a_tenants_claim_on_what_it_may_not_write_keeps_nothing() {
    let world = World::new().await;
    world.apply(TENANT).await;
    let files = [
        ("admin/base.yaml", &*config_map("base", "x")),
        ("admin/web.yaml", &service("web", "")),
        ("app/a.yaml", &config_map("a", "x")),
    ];
    world
        .deploy(&files, &[("admin", json!({})), ("app", json!({"serviceAccountName": "tenant"}))])
        .await;
    world.remove("admin/web.yaml");
    world.write("app/web.yaml", &service("web", ""));
    world.commit().await;
    world.gone("Service/web").await;
}

#[tokio::test]
async fn the_lockdown_flags_refuse_other_namespaces_and_remote_bases() {
    let world = World::with(
        &["--no-cross-namespace-refs=true", "--no-remote-bases"],
        GitOptions::default(),
    )
    .await;
    world.write(
        "remote/kustomization.yaml",
        &format!("resources: ['{}.git//app']", world.repository.url()),
    );
    world.commit().await;
    world.apply(&kustomization("remote", json!({}))).await;
    world.apply(&kustomization("far", json!({"sourceRef": {"kind": "GitRepository", "name": "fleet", "namespace": "default"}}))).await;
    world.reports("Kustomization/far", "Stalled", "AccessDenied").await;
    assert_says(&world.fails("remote", "BuildFailed").await, &["remote"]);
    assert!(world.git.requests().iter().all(|request| !request.contains(".git/")));
}

#[tokio::test]
async fn secret_values_reach_no_status_event_or_log() {
    let world = World::new().await;
    world.apply("apiVersion: v1\nkind: Secret\nmetadata: {name: vars, namespace: NS}\nstringData: {password: Hunter_Two}\n").await;
    world.write("app/web.yaml", &service("web", "type: '${password}'"));
    world.write("app/secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: pin, namespace: NS}\nstringData: {pin: 80417293}\n");
    world.commit().await;
    world
        .apply(&kustomization(
            "app",
            json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}),
        ))
        .await;
    let says = world.fails("app", "ReconciliationFailed").await;
    assert_says(&says, &["app/web.yaml", "***", "app/secret.yaml", "not a string"]);
    let event = world.event("app/web.yaml").await.to_string();
    for text in [says, event, world.weir.log()] {
        assert!(!text.contains("Hunter_Two") && !text.contains("80417293"), "{text}");
    }
}
