//! Dependencies and health.

use serde_json::json;

use crate::world::*;

fn after(name: &str) -> serde_json::Value {
    json!({"dependsOn": [{"name": name}]})
}

#[tokio::test]
async fn a_dependent_waits_for_the_same_revision_and_is_woken_when_that_is_ready() {
    let world = World::new().await;
    let files =
        [("db/a.yaml", &*config_map("db", "one")), ("web/a.yaml", &config_map("web", "one"))];
    world.deploy(&files, &[("web", after("db")), ("db", json!({}))]).await;
    world.write("db/a.yaml", "kind: [");
    world.write("web/a.yaml", &config_map("web", "two"));
    world.commit().await;
    assert_says(&world.fails("web", "DependencyNotReady").await, &["/db"]);
    assert_eq!(world.get("ConfigMap/web").await["data"]["value"], "one");
    world.write("db/a.yaml", &config_map("db", "two"));
    world.ready("web", &world.commit().await).await;
}

#[tokio::test]
async fn a_dependency_may_be_of_any_kind_and_judged_by_an_expression() {
    let world = World::new().await;
    world.write("app/a.yaml", &config_map("a", "x"));
    let revision = world.commit().await;
    let gate = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gate", "readyExpr": "dep.data.value == self.metadata.name"});
    world.apply(&config_map("gate", "shut")).await;
    world.apply(&kustomization("app", json!({"dependsOn": [gate]}))).await;
    assert_says(&world.fails("app", "DependencyNotReady").await, &["/gate", "is false"]);
    world.apply(&config_map("gate", "app")).await;
    world.ready("app", &revision).await;

    world
        .apply(&kustomization("bad", json!({"dependsOn": [{"name": "app", "readyExpr": "dep."}]})))
        .await;
    world.reports("Kustomization/bad", "Stalled", "InvalidCELExpression").await;
}

#[tokio::test]
async fn a_cycle_is_spelled_out_on_each_member() {
    let world = World::new().await;
    for (name, next) in [("a", "b"), ("b", "c"), ("c", "a")] {
        world.apply(&kustomization(name, after(next))).await;
    }
    assert_says(
        &world.fails("a", "DependencyCycle").await,
        &[&world.fill("NS/a -> NS/b -> NS/c -> NS/a")],
    );
    world.fails("b", "DependencyCycle").await;
    world.fails("c", "DependencyCycle").await;
}

#[tokio::test]
async fn kustomizations_deleted_together_are_torn_down_in_reverse() {
    let world = World::new().await;
    let slow = config_map("web", "x").replace("NS}", "NS, finalizers: [example.com/slow]}");
    world
        .deploy(
            &[("db/a.yaml", &config_map("db", "x")), ("web/a.yaml", &slow)],
            &[("db", json!({})), ("web", after("db"))],
        )
        .await;
    world.delete("Kustomization/db").await;
    world.delete("Kustomization/web").await;
    assert_says(&world.fails("db", "DependentNotDeleted").await, &["/web"]);
    assert!(world.lives("ConfigMap/db").await && !world.lives("ConfigMap/web").await);
    world.patch("ConfigMap/web", json!({"metadata": {"finalizers": null}})).await;
    world.gone("Kustomization/db").await;
    assert!(!world.lives("ConfigMap/db").await);
}

#[tokio::test]
async fn a_health_timeout_names_the_pod_and_its_reason_and_recovery_is_noticed() {
    let world = World::new().await;
    world.write("app/a.yaml", &deployment("web", 1));
    let revision = world.commit().await;
    world.apply(&kustomization("app", json!({"wait": true, "timeout": "30s"}))).await;
    let pod = until("a Pod", async || world.list("Pod").await.pop().ok_or("none".into())).await;
    let name = pod["metadata"]["name"].as_str().unwrap();
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    let container = json!({"name": "web", "image": "web:1", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    world.patch_status(&format!("Pod/{name}"), json!({"containerStatuses": [container]})).await;
    assert_says(
        &world.fails("app", "HealthCheckFailed").await,
        &["timed out after 30s", name, "ImagePullBackOff: no such image"],
    );
    assert!(world.get("Kustomization/app").await["status"]["lastAppliedRevision"].is_null());

    world
        .patch_status(
            &format!("Pod/{name}"),
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
        )
        .await;
    world.ready("app", &revision).await;
}

#[tokio::test]
async fn a_new_revision_ends_a_health_wait() {
    let world = World::new().await;
    world.write("app/a.yaml", &deployment("web", 1));
    world.commit().await;
    world.apply(&kustomization("app", json!({"wait": true}))).await;
    world
        .wait("Kustomization/app", "the wait", |app| {
            message(app, "Ready").contains("0 of 1 Pods are available")
        })
        .await;
    world.write("app/a.yaml", &deployment("web", 0));
    world.ready("app", &world.commit().await).await;
}

#[tokio::test]
async fn health_checks_judge_others_objects_by_expressions_and_fail_fast() {
    let world = World::new().await;
    world.deploy(&[("crd/a.yaml", &widget_crd("Namespaced"))], &[("crd", json!({}))]).await;
    world.write("app/a.yaml", &config_map("a", "x"));
    let revision = world.commit().await;
    let spec = json!({
        "healthChecks": [{"apiVersion": "NS.example.com/v1", "kind": "Widget", "name": "w"}],
        "healthCheckExprs": [{"apiVersion": "NS.example.com/v1", "kind": "Widget", "current": "status.phase == 'Up'", "failed": "status.phase == 'Broken'"}],
    });
    world.apply(&kustomization("app", spec)).await;
    world
        .wait("Kustomization/app", "the wait", |app| {
            message(app, "Ready").contains("/w: it does not exist")
        })
        .await;
    world.apply(&(widget("w") + "status: {phase: Broken}\n")).await;
    assert_says(&world.fails("app", "HealthCheckFailed").await, &["'Broken'` is true"]);
    world.apply(&(widget("w") + "status: {phase: Up}\n")).await;
    world.ready("app", &revision).await;
}
