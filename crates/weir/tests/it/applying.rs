//! Building and applying: the fields of a Kustomization, and what bad input does.

use serde_json::{Value, json};

use crate::world::*;

#[tokio::test]
async fn a_commit_is_applied_and_reported_as_flux_reports_it() {
    let world = World::new().await;
    let files = config_map("a", "one") + &deployment("web", 0);
    let revision =
        world.deploy(&[("app/all.yaml", &files)], &[("app", json!({"wait": true}))]).await;

    let (app, made) = (world.get("Kustomization/app").await, world.get("ConfigMap/a").await);
    assert_eq!(message(&app, "Ready"), format!("Applied revision: {revision}"));
    assert_eq!(condition(&app, "Healthy")["status"], "True");
    assert_eq!(app["metadata"]["finalizers"], json!(["finalizers.fluxcd.io"]));
    let entries = json!([{"id": world.fill("NS_a__ConfigMap"), "v": "v1"}, {"id": world.fill("NS_web_apps_Deployment"), "v": "v1"}]);
    assert_eq!(app["status"]["inventory"]["entries"], entries);
    assert_eq!(app["status"]["history"][0]["metadata"]["revision"], *revision);
    assert_eq!(
        made["metadata"]["labels"],
        json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": world.ns})
    );
    assert_eq!(made["metadata"]["managedFields"][0]["manager"], "kustomize-controller");
    let event = world.event("ConfigMap/NS/a created").await;
    assert_eq!(event["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/revision"], *revision);

    world.write("app/all.yaml", &config_map("a", "two"));
    let app = world.ready("app", &world.commit().await).await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "two");
    assert!(!world.lives("Deployment/web").await);
    assert_eq!(
        (inventory(&app), app["status"]["history"].as_array().unwrap().len()),
        (vec!["ConfigMap/a".to_owned()], 2)
    );
    world.event("Deployment/NS/web deleted").await;
}

#[tokio::test]
async fn the_specs_kustomize_fields_and_variables_reach_the_objects() {
    let world = World::new().await;
    world.apply(&config_map("settings", "from-config")).await;
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {mixed: in}\n";
    let spec = json!({
        "targetNamespace": "NS", "namePrefix": "a-", "nameSuffix": "-z",
        "commonMetadata": {"labels": {"team": "shop"}},
        "images": [{"name": "web", "newTag": "v2"}],
        "patches": [{"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/minReadySeconds, value: 7}"}],
        "components": ["../extra", "../absent"], "ignoreMissingComponents": true,
        "buildMetadata": ["originAnnotations"],
        "postBuild": {
            "substitute": {"zone": "north"},
            "substituteFrom": [{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "absent", "optional": true}],
        },
    });
    let files = deployment("web", 0).replace("NS", "elsewhere")
        + &config_map("c", "${value}/${zone^^}/${unset:=default}");
    world
        .deploy(
            &[("app/all.yaml", &files), ("extra/kustomization.yaml", component)],
            &[("app", spec)],
        )
        .await;

    let web = world.get("Deployment/a-web-z").await;
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], "web:v2");
    assert_eq!(
        (&web["spec"]["minReadySeconds"], &web["metadata"]["labels"]["team"]),
        (&json!(7), &json!("shop"))
    );
    assert_eq!(web["spec"]["template"]["metadata"]["labels"], json!({"app": "web"}));
    assert_eq!(web["metadata"]["annotations"]["mixed"], "in");
    assert!(web["metadata"]["annotations"]["config.kubernetes.io/origin"].is_string());
    assert_eq!(world.get("ConfigMap/a-c-z").await["data"]["value"], "from-config/NORTH/default");

    world.apply(&config_map("settings", "changed")).await;
    world
        .wait("ConfigMap/a-c-z", "the new value", |c| c["data"]["value"] == "changed/NORTH/default")
        .await;
}

#[tokio::test]
async fn bad_input_names_its_place_keeps_the_last_good_state_and_ends_when_mended() {
    let world = World::new().await;
    let good = config_map("a", "one") + &config_map("b", "one");
    let first = world.deploy(&[("app/all.yaml", &good)], &[("app", json!({}))]).await;
    let before = world.list("ConfigMap").await;
    let encrypted = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: NS}\nstringData: {a: ENC}\nsops: {mac: x}\n";
    let faults = [
        (
            "app/all.yaml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: [a\n",
            "BuildFailed",
            "app/all.yaml:",
        ),
        (
            "app/kustomization.yaml",
            "resources:\n- all.yaml\n- absent.yaml\n",
            "BuildFailed",
            "absent.yaml",
        ),
        ("app/secret.yaml", encrypted, "BuildFailed", "encrypted with SOPS"),
        ("other/x.yaml", "", "ArtifactFailed", "no directory"),
    ];
    for (path, text, reason, says) in faults {
        world.remove("app");
        if path.starts_with("app") {
            world.write("app/all.yaml", &config_map("a", "two"));
        }
        world.write(path, text);
        world.commit().await;
        let app =
            world.wait("Kustomization/app", says, |app| message(app, "Ready").contains(says)).await;
        assert_eq!(
            (&condition(&app, "Ready")["reason"], &app["status"]["lastAppliedRevision"]),
            (&json!(reason), &json!(first))
        );
        assert_eq!(world.list("ConfigMap").await, before);
    }
    world.write("app/all.yaml", &format!("\u{feff}{}---\n", good.replace('\n', "\r\n")));
    let app = world.ready("app", &world.commit().await).await;
    assert!(condition(&app, "Reconciling").is_null());
    assert_eq!(world.list("ConfigMap").await, before);
}

#[tokio::test]
async fn a_failed_dry_run_reports_every_bad_object_with_its_file_and_applies_none() {
    let world = World::new().await;
    world.write("app/good.yaml", &config_map("good", "x"));
    world.write("app/name.yaml", &config_map("Bad_Name", "x"));
    world.write("app/port.yaml", &service("web", "type: Sideways"));
    world.write(
        "app/kind.yaml",
        "apiVersion: absent.example.com/v1\nkind: Gadget\nmetadata: {name: g, namespace: NS}\n",
    );
    world.write(
        "app/homeless.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: homeless}\n",
    );
    world.commit().await;
    world.apply(&kustomization("app", json!({}))).await;
    let files = ["app/name.yaml:", "app/port.yaml:", "app/kind.yaml:", "app/homeless.yaml:"];
    assert_says(&world.fails("app", "ReconciliationFailed").await, &files);

    // A fault in the first stage hides none in the last.
    world.write("app/space.yaml", &namespace("Bad_Space"));
    world.commit().await;
    let app = world
        .wait("Kustomization/app", "the Namespace", |app| {
            message(app, "Ready").contains("app/space.yaml:")
        })
        .await;
    assert_says(&message(&app, "Ready"), &files);
    assert!(!world.lives("ConfigMap/good").await && inventory(&app).is_empty());
}

#[tokio::test]
async fn a_custom_resource_waits_for_its_crd_and_is_recorded_in_its_true_scope() {
    let world = World::new().await;
    world
        .deploy(&[("app/all.yaml", &(widget("w") + &widget_crd("Cluster")))], &[("app", json!({}))])
        .await;
    let (uid, app) = (world.uid("Widget/w").await, world.request("Kustomization/app").await);
    assert_eq!(
        app["status"]["inventory"]["entries"][1]["id"],
        world.fill("_w_NS.example.com_Widget")
    );
    assert_eq!(world.uid("Widget/w").await, uid);
}

#[tokio::test]
async fn an_apply_that_fails_halfway_leaks_nothing() {
    let world = World::new().await;
    world.deploy(&[("app/base.yaml", &config_map("base", "x"))], &[("app", json!({}))]).await;
    // Each passes its dry run, and only one can have the address.
    let rivals = service("one", "clusterIP: 10.96.77.7") + &service("two", "clusterIP: 10.96.77.7");
    world.write("app/new.yaml", &(config_map("early", "x") + &rivals + &deployment("late", 0)));
    world.commit().await;
    world.fails("app", "ReconciliationFailed").await;
    let app = world
        .wait("Kustomization/app", "the failure", |app| {
            condition(app, "Ready")["status"] == "False"
        })
        .await;
    let made =
        format!("Service/{}", world.list("Service").await[0]["metadata"]["name"].as_str().unwrap());
    assert_eq!(inventory(&app), ["ConfigMap/base", "ConfigMap/early", &made]);

    world.remove("app/new.yaml");
    assert_eq!(inventory(&world.ready("app", &world.commit().await).await), ["ConfigMap/base"]);
    assert!(!world.lives("ConfigMap/early").await && world.list("Service").await.is_empty());
}

#[tokio::test]
async fn new_objects_are_on_record_before_they_are_created() {
    let world = World::new().await;
    world.deploy(&[("app/a.yaml", &config_map("a", "x"))], &[("app", json!({}))]).await;
    let writes = world
        .requests()
        .into_iter()
        .filter(|request| request.is_write() && request.resource != "gitrepositories");
    let writes: Vec<String> = writes
        .map(|request| format!("{}/{}", request.resource, request.subresource))
        .take(3)
        .collect();
    assert_eq!(writes, ["kustomizations/", "kustomizations/status", "configmaps/"]);
}

#[tokio::test]
async fn force_recreates_for_an_immutable_field_only_and_only_what_is_valid() {
    let world = World::new().await;
    let fixed = |value: &str| config_map("fixed", value) + "immutable: true\n";
    world.deploy(&[("app/a.yaml", &fixed("one"))], &[("app", json!({}))]).await;
    let uid = world.uid("ConfigMap/fixed").await;
    world.write("app/a.yaml", &fixed("two"));
    world.commit().await;
    assert_says(&world.fails("app", "ReconciliationFailed").await, &["immutable"]);

    world.write("app/a.yaml", &fixed("two\n  'bad key': x"));
    world.commit().await;
    world.patch("Kustomization/app", json!({"spec": {"force": true}})).await;
    assert_says(&message(&world.request("Kustomization/app").await, "Ready"), &["bad key"]);
    assert_eq!(world.uid("ConfigMap/fixed").await, uid);

    world.write("app/a.yaml", &fixed("two"));
    world.ready("app", &world.commit().await).await;
    assert_eq!(world.get("ConfigMap/fixed").await["data"]["value"], "two");
}

#[tokio::test]
async fn marks_on_objects_steer_what_is_applied() {
    let world = World::new().await;
    let marked = |name: &str, mark: &str, value: &str| {
        config_map(name, value)
            .replace("NS}", &format!("NS, annotations: {{kustomize.toolkit.fluxcd.io/{mark}}}}}"))
    };
    let files = |value| {
        [
            marked("once", "ssa: IfNotPresent", value),
            marked("never", "ssa: Ignore", value),
            marked("shared", "ssa: Merge", value),
            config_map("paused", value),
        ]
        .concat()
    };
    world.deploy(&[("app/a.yaml", &files("one"))], &[("app", json!({}))]).await;
    world
        .patch(
            "ConfigMap/paused",
            json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/reconcile": "Disabled"}}}),
        )
        .await;
    world.patch_as("kubectl-edit", "ConfigMap/shared", json!({"data": {"extra": "kept"}})).await;
    world.write("app/a.yaml", &files("two"));
    assert_eq!(inventory(&world.ready("app", &world.commit().await).await).len(), 4);
    assert_eq!(world.get("ConfigMap/once").await["data"]["value"], "one");
    assert_eq!(world.get("ConfigMap/paused").await["data"]["value"], "one");
    assert_eq!(
        world.get("ConfigMap/shared").await["data"],
        json!({"value": "two", "extra": "kept"})
    );
    assert!(!world.lives("ConfigMap/never").await);
}

#[tokio::test]
async fn what_kubectl_made_is_adopted_and_other_managers_keep_their_fields() {
    let world = World::new().await;
    world.apply(&config_map("a", "old")).await;
    let last_applied =
        json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}});
    world
        .patch_as(
            "kubectl-client-side-apply",
            "ConfigMap/a",
            json!({"metadata": last_applied, "data": {"by-hand": "x"}}),
        )
        .await;
    world.patch_as("injector", "ConfigMap/a", json!({"data": {"injected": "x"}})).await;
    let uid = world.uid("ConfigMap/a").await;
    world.deploy(&[("app/a.yaml", &config_map("a", "new"))], &[("app", json!({}))]).await;
    let adopted = world.get("ConfigMap/a").await;
    assert_eq!(
        (&adopted["data"], &adopted["metadata"]["uid"]),
        (&json!({"value": "new", "injected": "x"}), &json!(uid))
    );
    assert_eq!(adopted["metadata"]["annotations"], Value::Null);
}

#[tokio::test]
async fn unknown_fields_of_built_in_kinds_are_left_out_as_flux_does_and_told_of() {
    let world = World::new().await;
    let sloppy = deployment("web", 0)
        .replace("image:", "colour: red, ports: [{containerPort: 80, shape: round}], image:")
        + "  flavour: mild\n";
    world.deploy(&[("app/a.yaml", &sloppy)], &[("app", json!({}))]).await;
    assert_says(
        world.event("left out").await["message"].as_str().unwrap(),
        &["colour", "shape", ".spec.flavour", "app/a.yaml"],
    );
}
