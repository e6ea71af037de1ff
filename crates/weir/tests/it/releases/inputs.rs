//! Where charts and values come from.

use weir_sandbox::Registry;

use super::*;

#[tokio::test]
async fn referenced_values_upgrade_at_once_and_those_of_a_secret_stay_out_of_messages() {
    let mut shop = Shop::new().await;
    shop.apply(&config_map("values", "'greeting: one'")).await;
    shop.secret("token", json!({"token": "hunter2-hunter2"})).await;
    let from = json!({"valuesFrom": [
        {"kind": "ConfigMap", "name": "values", "valuesKey": "value"},
        {"kind": "Secret", "name": "token", "valuesKey": "token", "targetPath": "auth.token"},
        {"kind": "Secret", "name": "absent", "optional": true},
    ]});
    shop.release(
        with(
            objects(&[&config_map("main", "{{ .Values.greeting }}-{{ .Values.auth.token }}")]),
            from.clone(),
        ),
        1,
    )
    .await;
    shop.apply(&config_map("values", "'greeting: two'")).await;
    shop.released(2).await;
    assert_eq!(shop.value_of("main").await, "two-hunter2-hunter2");

    let bad = service("bad", "type: {{ .Values.auth.token }}");
    let hook = bad
        .replace("name: bad, namespace: NS", "name: last, annotations: {helm.sh/hook: pre-delete}");
    shop.ask(with(objects(&[&bad, &hook]), from)).await;
    assert_says(&message(&shop.stalled("RetriesExceeded").await, "Ready"), &["***"]);
    shop.event("Helm upgrade failed").await;
    // A new process has to learn the secret again, from behind a reference that is missing.
    shop.delete("ConfigMap/values").await;
    shop.world.restart();
    shop.delete(APP).await;
    assert_says(&shop.reports(APP, "Ready", "UninstallFailed").await, &["***"]);
    let told = json!([shop.get(APP).await["status"], shop.list("Event").await, shop.weir.log()]);
    assert!(!told.to_string().contains("hunter2"), "{told}");
}

#[tokio::test]
async fn preserved_values_outlive_their_spec_and_cause_no_further_upgrade() {
    let shop = Shop::new().await;
    let main = objects(&[&config_map("main", "{{ .Values.a }}-{{ .Values.b }}")]);
    shop.release(with(main.clone(), json!({"values": {"a": "old", "b": "old"}})), 1).await;
    shop.release(
        with(main, json!({"values": {"b": "new"}, "upgrade": {"preserveValues": true}})),
        2,
    )
    .await;
    shop.request(APP).await;
    shop.released(2).await;
    assert_eq!(shop.value_of("main").await, "old-new");
}

#[tokio::test]
async fn a_change_of_post_rendering_alone_is_an_upgrade() {
    let shop = Shop::new().await;
    let web = objects(&[&deployment("web", 0)]);
    shop.release(web.clone(), 1).await;
    let images = with(
        web,
        json!({"postRenderers": [{"kustomize": {"images": [{"name": "web", "newTag": "2"}]}}]}),
    );
    shop.release(images.clone(), 2).await;
    shop.release(with(images, json!({"commonMetadata": {"labels": {"team": "a"}}})), 3).await;
    let live = shop.get("Deployment/web").await;
    assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");
    assert_eq!(live["metadata"]["labels"]["team"], "a");
}

#[tokio::test]
async fn one_commit_that_changes_chart_and_values_makes_one_upgrade() {
    let (shop, registry) = (Shop::new().await, Registry::start().unwrap());
    let commit = async |round: u32| {
        let version = format!("1.{round}.0");
        let archive = shop.charts.publish("web", &version, &CHART).unwrap();
        let pushed = format!("oci://{}/charts", registry.host());
        shop.charts.helm(&["push", archive.to_str().unwrap(), &pushed, "--plain-http"]).unwrap();
        let spec = json!({"interval": "1h", "insecure": true, "url": registry.url("charts/web"), "ref": {"tag": version}});
        let source = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": {"name": "web", "namespace": "NS"}, "spec": spec});
        let release = |name: &str, chart: Value| {
            let main = config_map(
                name,
                "{{ .Chart.Version }}-{{ .Values.greeting }}-{{ .Values.inline }}",
            );
            let values = json!({"values": {"inline": round}, "valuesFrom": [{"kind": "ConfigMap", "name": "values", "valuesKey": "value"}]});
            helm_release(name, with(with(objects(&[&main]), values), chart))
        };
        let in_git = json!({"chart": {"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}}});
        let by_reference = json!({"chartRef": {"kind": "OCIRepository", "name": "web"}});
        shop.write("apps/values.yaml", &config_map("values", &format!("'greeting: g{round}'")));
        shop.write(
            "apps/releases.yaml",
            &format!("{}{}---\n{source}", release("git", in_git), release("oci", by_reference)),
        );
        CHART.iter().for_each(|(path, text)| shop.write(&format!("chart/{path}"), text));
        shop.write(
            "chart/Chart.yaml",
            &format!("{{apiVersion: v2, name: web, version: {version}}}"),
        );
        shop.deploy(&[], &[("apps", json!({"wait": true}))]).await;
        for name in ["git", "oci"] {
            let end = format!("-g{round}-{round}");
            let is_new = |map: &Value| {
                map["data"]["value"]
                    .as_str()
                    .is_some_and(|it| it.starts_with(&version) && it.ends_with(&end))
            };
            shop.wait(&format!("ConfigMap/{name}"), &end, is_new).await;
            shop.released_as(&format!("HelmRelease/{name}"), round).await;
        }
    };
    for round in 1..=3 {
        commit(round).await;
    }
    let (source, release) =
        (shop.get("OCIRepository/web").await, shop.get("HelmRelease/oci").await);
    let digest =
        source["status"]["artifact"]["revision"].as_str().unwrap().split_once('@').unwrap().1;
    assert_eq!(release["status"]["history"][0]["ociDigest"], digest);
    assert_eq!(
        release["status"]["history"][0]["chartVersion"],
        format!("1.3.0+{}", &digest[7..19])
    );
}
