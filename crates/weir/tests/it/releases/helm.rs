//! One release in the hands of both Weir and the real helm.

use super::*;

fn settings(data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata: {{{data}}}\n")
}

/// Has helm install or upgrade `app` with these objects.
fn by_helm(shop: &Shop, verb: &str, documents: &[&str], flag: &str) {
    let values = format!("objects={}", objects(documents)["values"]["objects"]);
    shop.helm(&[verb, "app", "./web-1.0.0.tgz", "--set-json", &values, flag]);
}

#[tokio::test]
async fn helm_inspects_upgrades_rolls_back_and_uninstalls_what_weir_installed() {
    let shop = Shop::new().await;
    shop.publish("web", "1.1.0", &[("templates/NOTES.txt", "Say {{ .Values.greeting }}.")]).await;
    shop.release(objects(&[&settings("value: one")]), 1).await;
    assert_says(&shop.helm(&["list"]), &["app", "deployed", "web-1.1.0"]);
    assert_says(
        &shop.helm(&["get", "all", "app"]),
        &["Say hello.", "greeting: hello", "value: one"],
    );

    by_helm(&shop, "upgrade", &[&settings("value: two")], "--force-conflicts");
    assert_says(&shop.reports(APP, "Drifted", "DriftDetected").await, &["revision 2", "suspend"]);
    assert_eq!(shop.value_of("settings").await, "two");
    shop.helm(&["rollback", "app", "1", "--force-conflicts"]);
    assert_eq!(shop.value_of("settings").await, "one");
    shop.request(APP).await;
    assert_eq!(*condition(&shop.released(3).await, "Drifted"), Value::Null);

    shop.helm(&["uninstall", "app"]);
    assert!(!shop.lives("ConfigMap/settings").await);
    shop.request(APP).await;
    shop.released(1).await;
    assert_eq!(shop.value_of("settings").await, "one");
}

#[tokio::test]
async fn weir_adopts_upgrades_and_rolls_back_what_helm_installed_on_either_side() {
    for flag in ["--server-side=true", "--server-side=false"] {
        let (shop, first) = (Shop::new().await, settings("value: one, old: x"));
        by_helm(&shop, "install", &[&first], flag);
        let before = shop.get("ConfigMap/settings").await;
        let watched = json!({"driftDetection": {"mode": "enabled"}});
        let adopted = shop.release(with(objects(&[&first]), watched), 1).await;
        assert_eq!(
            (shop.get("ConfigMap/settings").await, shop.states("app")),
            (before, vec!["1 deployed".into()])
        );
        assert_eq!(inventory(&adopted), ["ConfigMap/settings"]);

        shop.release(objects(&[&settings("value: two")]), 2).await;
        assert_eq!(shop.get("ConfigMap/settings").await["data"], json!({"value": "two"}), "{flag}");
        let remedy =
            json!({"timeout": "1s", "upgrade": {"remediation": {"remediateLastFailure": true}}});
        shop.ask(with(
            objects(&[&settings("value: three, new: x"), &slow_pod("stuck", "")]),
            remedy,
        ))
        .await;
        shop.stalled("RetriesExceeded").await;
        assert_eq!(shop.get("ConfigMap/settings").await["data"], json!({"value": "two"}), "{flag}");
        assert_eq!(shop.states("app"), ["1 superseded", "2 superseded", "3 failed", "4 deployed"]);
        shop.helm(&[
            "rollback",
            "app",
            "1",
            if flag.ends_with("true") { "--force-conflicts" } else { flag },
        ]);
        assert_eq!(shop.value_of("settings").await, "one");
    }
}

#[tokio::test]
async fn a_pending_revision_of_another_program_is_given_its_time_and_then_upgraded_over() {
    let shop = Shop::new().await;
    by_helm(&shop, "install", &[&settings("value: one")], "--wait=hookOnly");
    let secret = shop.get("Secret/sh.helm.release.v1.app.v1").await;
    let base64 = &base64::prelude::BASE64_STANDARD;
    let entry =
        base64::Engine::decode(base64, secret["data"]["release"].as_str().unwrap()).unwrap();
    let mut record = weir_helm::record::Record::decode(&entry).unwrap();
    record.info.status = weir_helm::record::State::PendingInstall;
    let pending = json!({"metadata": {"labels": {"status": "pending-install"}}, "stringData": {"release": record.encode()}});
    shop.patch("Secret/sh.helm.release.v1.app.v1", pending).await;

    shop.ask(objects(&[&settings("value: one")])).await;
    shop.wait(APP, "the wait", |release| {
        message(release, "Ready").contains("another program's install")
    })
    .await;
    shop.release(with(objects(&[&settings("value: one")]), json!({"timeout": "1s"})), 2).await;
    assert_eq!(shop.states("app"), ["1 failed", "2 deployed"]);
}

#[tokio::test]
async fn a_release_that_was_neither_matched_nor_changed_is_not_uninstalled() {
    let shop = Shop::new().await;
    by_helm(&shop, "install", &[&settings("value: one")], "--wait=hookOnly");
    let broken = objects(&["{{ fail \"no way\" }}"]);
    shop.ask(broken.clone()).await;
    shop.reports(APP, "Ready", "UpgradeFailed").await;
    shop.release(json!({"releaseName": "other"}), 1).await;
    assert_eq!(shop.states("app"), ["1 deployed"]);

    shop.apply(&helm_release("second", with(broken, json!({"releaseName": "app"})))).await;
    shop.reports("HelmRelease/second", "Ready", "UpgradeFailed").await;
    shop.delete("HelmRelease/second").await;
    shop.gone("HelmRelease/second").await;
    assert_eq!(shop.value_of("settings").await, "one");
}
