//! Drift from the stored manifest.

use super::*;

#[tokio::test]
async fn drift_is_passed_over_reported_or_undone_by_its_mode_with_no_new_revision() {
    for server_side in [true, false] {
        let shop = Shop::new().await;
        let free = config_map("free", "x").replace(
            "namespace: NS",
            "annotations: {helm.toolkit.fluxcd.io/driftDetection: disabled}",
        );
        let all = objects(&[
            &config_map("edited", "p{{ randAlpha 20 }}"),
            &config_map("deleted", "x"),
            &free,
            &deployment("web", 0),
        ]);
        let ignore = json!([{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}]);
        let spec = |mode| {
            with(
                all.clone(),
                json!({"install": {"serverSideApply": server_side}, "driftDetection": {"mode": mode, "ignore": ignore}}),
            )
        };
        shop.release(spec("disabled"), 1).await;
        let drawn = shop.value_of("edited").await;
        for name in ["ConfigMap/edited", "ConfigMap/free"] {
            shop.patch_as("someone", name, json!({"data": {"value": "mine"}})).await;
        }
        shop.patch("Deployment/web", json!({"spec": {"replicas": 1}})).await;
        shop.delete("ConfigMap/deleted").await;
        assert_eq!(*condition(&shop.request(APP).await, "Drifted"), Value::Null);

        let told = message(&shop.release(spec("warn"), 1).await, "Drifted");
        assert_says(
            &told,
            &["/edited was edited by someone at /data/value", "/deleted was deleted"],
        );
        assert!(
            !told.contains("free")
                && !told.contains("web")
                && !shop.lives("ConfigMap/deleted").await,
            "{told}"
        );

        let release = shop.release(spec("enabled"), 1).await;
        assert_eq!(condition(&release, "Drifted")["reason"], "NoDriftDetected");
        assert_eq!(
            (shop.value_of("edited").await, shop.value_of("free").await),
            (drawn, "mine".into())
        );
        assert_eq!(shop.get("Deployment/web").await["spec"]["replicas"], 1);
        shop.delete("ConfigMap/deleted").await;
        shop.wait("ConfigMap/deleted", "its return", |_| true).await;
        shop.patch("ConfigMap/edited", json!({"data": {"value": "mine"}})).await;
        assert_says(&shop.reports(APP, "Drifted", "DriftDetected").await, &["next interval"]);
        assert_eq!(shop.value_of("edited").await, "mine");
    }
}
