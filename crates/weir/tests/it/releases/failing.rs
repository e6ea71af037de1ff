//! Failures, and what follows them.

use weir_api::keys;

use super::*;

#[tokio::test]
async fn a_failed_install_is_uninstalled_and_tried_again_until_its_retries_are_used_or_reset() {
    let shop = Shop::new().await;
    let retrying = json!({"install": {"remediation": {"retries": 1}}});
    shop.ask(with(objects(&[&config_map("main", "x"), &invalid_service()]), retrying)).await;
    let release = shop.stalled("RetriesExceeded").await;
    assert_says(&message(&release, "Ready"), &["Service/", "/bad", "Unsupported value"]);
    assert_says(&message(&release, "Stalled"), &["install after 2 attempt(s)"]);
    shop.event("Helm uninstall succeeded").await;
    assert!(!shop.lives("ConfigMap/main").await);

    let asked = json!({keys::REQUESTED_AT: "now", keys::RESET_AT: "now"});
    shop.patch(APP, json!({"metadata": {"annotations": asked}})).await;
    shop.wait(APP, "another try", |release| release["status"]["history"][0]["version"] == 2).await;
    assert_eq!(
        shop.release(objects(&[&config_map("main", "x")]), 3).await["status"]["failures"],
        Value::Null
    );
}

#[tokio::test]
async fn an_unhealthy_upgrade_names_its_pod_and_cleans_up_and_the_next_good_one_mends_it() {
    let shop = Shop::new().await;
    let good = objects(&[&deployment("web", 1)]);
    shop.release(good.clone(), 1).await;
    let stuck = deployment("web", 1).replace(
        "metadata: {labels",
        "metadata: {annotations: {weir.dev/stand-in: disabled}, labels",
    );
    shop.ask(with(
        objects(&[&stuck, &config_map("new", "x")]),
        json!({"upgrade": {"timeout": "2s", "cleanupOnFail": true}}),
    ))
    .await;
    let release = shop.stalled("RetriesExceeded").await;
    assert_says(
        &message(&release, "Ready"),
        &["Helm upgrade failed", "timed out after 2s", "Pod web-"],
    );
    assert!(!shop.lives("ConfigMap/new").await);
    assert_eq!(shop.states("app"), ["1 deployed", "2 failed"]);
    assert_eq!(*condition(&shop.release(good, 3).await, "Stalled"), Value::Null);
}

#[tokio::test]
async fn retry_on_failure_upgrades_again_until_the_cause_has_gone() {
    let shop = Shop::new().await;
    let strategy = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "1s"}});
    let homeless = config_map("main", "x").replace("NS", "NS-later");
    shop.ask(with(objects(&[&homeless]), json!({"install": strategy, "upgrade": strategy}))).await;
    shop.reports(APP, "Ready", "UpgradeFailed").await;
    shop.apply(&namespace("NS-later")).await;
    shop.reports(APP, "Ready", "UpgradeSucceeded").await;
}

#[tokio::test]
async fn new_values_end_a_wait_for_health_and_suspending_does_not() {
    let shop = Shop::new().await;
    shop.ask(objects(&[&slow_pod("stuck", "")])).await;
    shop.wait("Pod/stuck", "its start", |_| true).await;
    shop.ask(objects(&[&slow_pod("slow", "")])).await;
    shop.gone("Pod/stuck").await;
    shop.patch(APP, json!({"spec": {"suspend": true}})).await;
    shop.end_pod("slow", "Succeeded").await;
    shop.released(2).await;
    assert_eq!(shop.states("app"), ["1 failed", "2 deployed"]);
    shop.delete(APP).await;
    shop.gone(APP).await;
    assert!(shop.lives("Pod/slow").await);
}

#[tokio::test]
async fn bad_values_templates_and_kinds_stop_before_anything_is_applied() {
    let shop = Shop::new().await;
    let schema = r#"{"properties": {"greeting": {"type": "string"}}}"#;
    shop.publish(
        "web",
        "1.1.0",
        &[("values.schema.json", schema), ("crds/a.yaml", &shop.fill(&widget_crd("Cluster")))],
    )
    .await;
    let refused = async |spec: Value, parts: &[&str]| {
        shop.ask(spec).await;
        shop.wait(APP, parts[0], |release| {
            parts.iter().all(|part| message(release, "Ready").contains(part))
        })
        .await;
        assert_eq!(shop.list("Secret").await, [] as [Value; 0]);
    };
    refused(
        json!({"valuesFrom": [{"kind": "ConfigMap", "name": "absent"}]}),
        &["spec.valuesFrom", "does not exist"],
    )
    .await;
    refused(json!({"values": {"greeting": 1}}), &["greeting", "string"]).await;
    refused(objects(&["{{ fail \"no way\" }}"]), &["no way", "objects.yaml"]).await;
    assert!(!shop.lives("CustomResourceDefinition/widgets.NS.example.com").await);
    refused(
        objects(&[
            &config_map("a", "x"),
            "{apiVersion: a.example/v1, kind: Gadget, metadata: {name: g}}",
        ]),
        &["kind Gadget"],
    )
    .await;
    assert!(!shop.lives("ConfigMap/a").await);
    shop.release(
        json!({"values": {"greeting": 1}, "install": {"disableSchemaValidation": true}}),
        1,
    )
    .await;
}

#[tokio::test]
async fn an_unknown_field_fails_a_release_unless_validation_is_off() {
    let shop = Shop::new().await;
    let sloppy = objects(&[&service("web", "colour: red")]);
    shop.ask(sloppy.clone()).await;
    assert_says(&message(&shop.stalled("RetriesExceeded").await, "Ready"), &[".spec.colour"]);
    shop.release(with(sloppy, json!({"upgrade": {"disableOpenAPIValidation": true}})), 2).await;
}

#[tokio::test]
async fn health_follows_the_wait_options_and_expressions() {
    let shop = Shop::new().await;
    shop.apply(&widget_crd("Namespaced")).await;
    let unready = format!(
        "{}status: {{done: false, conditions: [{{type: Ready, status: 'False'}}]}}\n",
        widget("w")
    );
    shop.list("Widget").await;
    shop.apply(&unready).await;
    let spec = |round: u32, more| {
        with(with(objects(&[&widget("w")]), json!({"values": {"round": round}})), more)
    };
    shop.release(spec(1, json!({"waitStrategy": {"name": "legacy"}})), 1).await;
    shop.release(spec(2, json!({"upgrade": {"disableWait": true}})), 2).await;
    shop.ask(spec(3, json!({"healthCheckExprs": [{"apiVersion": "NS.example.com/v1", "current": "status.done"}]}))).await;
    shop.wait(APP, "the wait", |release| {
        message(release, "Ready").contains("`status.done` is false")
    })
    .await;
    shop.patch("Widget/w", json!({"status": {"done": true}})).await;
    shop.released(3).await;
}
