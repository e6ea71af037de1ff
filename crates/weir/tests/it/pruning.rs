//! What is deleted, what is held back, and what deleting a Kustomization does.

use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn only_what_is_still_ours_and_not_marked_to_stay_is_pruned() {
    let world = World::new().await;
    let stale = ["plain", "kept", "taken"].map(|name| config_map(name, "x")).concat();
    world
        .deploy(
            &[("app/base.yaml", &config_map("base", "x")), ("app/stale.yaml", &stale)],
            &[("app", json!({}))],
        )
        .await;
    world
        .patch(
            "ConfigMap/kept",
            json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "Disabled"}}}),
        )
        .await;
    world
        .patch(
            "ConfigMap/taken",
            json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "other"}}}),
        )
        .await;
    world.remove("app/stale.yaml");
    assert_eq!(inventory(&world.ready("app", &world.commit().await).await), ["ConfigMap/base"]);
    assert!(
        !world.lives("ConfigMap/plain").await
            && world.lives("ConfigMap/kept").await
            && world.lives("ConfigMap/taken").await
    );
}

#[tokio::test]
async fn an_emptied_folder_prunes_nothing_until_approved_and_an_approval_is_good_once() {
    let world = World::new().await;
    let files = config_map("a", "x") + &config_map("b", "x");
    world.deploy(&[("app/all.yaml", &files), ("app/README.md", "")], &[("app", json!({}))]).await;
    assert_eq!(world.approve("app").status.code(), Some(1));
    for _ in 0..2 {
        world.remove("app/all.yaml");
        let app = world.ready("app", &world.commit().await).await;
        assert_says(
            &message(&app, "PruneHeld"),
            &["empty", "/a", "/b", "weir approve kustomization/app"],
        );
        assert_eq!(inventory(&world.request("Kustomization/app").await).len(), 2);
        assert!(world.lives("ConfigMap/a").await && world.lives("ConfigMap/b").await);

        assert!(world.approve("app").status.success());
        world
            .wait("Kustomization/app", "the end of the hold", |app| {
                condition(app, "PruneHeld").is_null() && inventory(app).is_empty()
            })
            .await;
        assert!(!world.lives("ConfigMap/a").await && !world.lives("ConfigMap/b").await);
        world.write("app/all.yaml", &files);
        world.ready("app", &world.commit().await).await;
    }
    world
        .patch(
            "Kustomization/app",
            json!({"metadata": {"annotations": {"weir.dev/prune-guard": "disabled"}}}),
        )
        .await;
    world.request("Kustomization/app").await;
    world.remove("app/all.yaml");
    assert!(inventory(&world.ready("app", &world.commit().await).await).is_empty());
}

#[tokio::test]
async fn a_namespace_that_holds_what_others_keep_is_held_and_the_rest_is_pruned() {
    let world = World::new().await;
    let inside = |name: &str, space: &str| {
        config_map(name, "x").replace("namespace: NS", &format!("namespace: NS-{space}"))
    };
    let spaces = ["shared", "own", "needed"].map(|name| namespace(&format!("NS-{name}"))).concat()
        + &inside("mine", "own");
    let files = [
        ("infra/spaces.yaml", &*spaces),
        ("infra/base.yaml", &inside("base", "needed")),
        ("app/a.yaml", &inside("theirs", "shared")),
    ];
    world
        .deploy(&files, &[("infra", json!({})), ("app", json!({"dependsOn": [{"name": "infra"}]}))])
        .await;
    world.remove("infra/spaces.yaml");
    let held = message(&world.ready("infra", &world.commit().await).await, "PruneHeld");
    assert_says(
        &held,
        &[
            &world.fill("Namespace/NS-shared would take ConfigMap/NS-shared/theirs"),
            &world.fill("ConfigMap/NS-needed/base"),
        ],
    );
    assert!(world.lives("Namespace/NS-shared").await && world.lives("Namespace/NS-needed").await);
    assert!(!world.lives("Namespace/NS-own").await);

    // Deleting the owner is no way round the hold.
    world.delete("Kustomization/infra").await;
    world.fails("infra", "PruneHeld").await;
    assert!(world.lives("Namespace/NS-shared").await && !world.lives("Namespace/NS-needed").await);
    assert!(world.approve("infra").status.success());
    world.gone("Kustomization/infra").await;
    assert!(!world.lives("Namespace/NS-shared").await);
}

#[tokio::test]
async fn removing_an_app_with_its_namespace_is_not_held() {
    let world = World::new().await;
    let app = namespace("NS-shop") + &kustomization("shop", json!({"targetNamespace": "NS-shop"}));
    let files = [
        ("root/shop.yaml", &*app),
        ("root/base.yaml", &config_map("base", "x")),
        ("shop/a.yaml", &config_map("a", "x")),
    ];
    let revision = world.deploy(&files, &[("root", json!({}))]).await;
    world.ready("shop", &revision).await;
    world.remove("root/shop.yaml");
    world.remove("shop");
    let root = world.ready("root", &world.commit().await).await;
    assert_eq!(inventory(&root), ["ConfigMap/base"], "{}", root["status"]);
    world.gone("Kustomization/shop").await;
    assert!(!world.lives("Namespace/NS-shop").await);
}

#[tokio::test]
async fn a_crd_is_held_while_it_has_objects_outside_the_prune() {
    let world = World::new().await;
    let files = [
        ("app/crd.yaml", &*(widget_crd("Namespaced") + &widget("ours"))),
        ("app/base.yaml", &config_map("base", "x")),
    ];
    world.deploy(&files, &[("app", json!({}))]).await;
    world.apply(&widget("by-hand")).await;
    world.remove("app/crd.yaml");
    assert_says(
        &message(&world.ready("app", &world.commit().await).await, "PruneHeld"),
        &["by-hand"],
    );
    assert!(world.lives("Widget/by-hand").await && !world.lives("Widget/ours").await);
    world.delete("Widget/by-hand").await;
    world.gone("CustomResourceDefinition/widgets.NS.example.com").await;
}

#[tokio::test]
async fn deleting_a_kustomization_follows_its_policy() {
    let world = World::new().await;
    let cases = [
        ("mirror", json!({}), false),
        ("unpruned", json!({"prune": false}), true),
        ("delete", json!({"prune": false, "deletionPolicy": "Delete"}), false),
        ("orphan", json!({"deletionPolicy": "Orphan"}), true),
        ("suspended", json!({}), true),
    ];
    cases
        .iter()
        .for_each(|(name, ..)| world.write(&format!("{name}/a.yaml"), &config_map(name, "x")));
    world.deploy(&[], &cases.clone().map(|(name, spec, _)| (name, spec))).await;
    world.patch("Kustomization/suspended", json!({"spec": {"suspend": true}})).await;
    for (name, _, stays) in cases {
        world.delete(&format!("Kustomization/{name}")).await;
        world.gone(&format!("Kustomization/{name}")).await;
        assert_eq!(world.lives(&format!("ConfigMap/{name}")).await, stays, "{name}");
    }
}

#[tokio::test]
async fn wait_for_termination_keeps_the_finalizer_until_the_objects_are_gone() {
    let world = World::new().await;
    let slow = config_map("slow", "x").replace("NS}", "NS, finalizers: [example.com/slow]}");
    world
        .deploy(
            &[("app/a.yaml", &slow)],
            &[("app", json!({"deletionPolicy": "WaitForTermination"}))],
        )
        .await;
    world.delete("Kustomization/app").await;
    world
        .wait("Kustomization/app", "the wait", |app| {
            message(app, "Ready").contains("waiting for the end of ConfigMap")
        })
        .await;
    world.patch("ConfigMap/slow", json!({"metadata": {"finalizers": null}})).await;
    world.gone("Kustomization/app").await;
}

#[tokio::test]
async fn deleting_weirs_own_namespace_leaves_workloads_running() {
    let world = World::new().await;
    world
        .deploy(
            &[("app/a.yaml", &(namespace("NS-shop") + &config_map("a", "x")))],
            &[("app", json!({"targetNamespace": "NS-shop"}))],
        )
        .await;
    world.delete("Namespace/NS").await;
    world.gone("Kustomization/app").await;
    assert!(world.lives("ConfigMap/NS-shop/a").await);
}

#[tokio::test]
async fn two_owners_that_each_remove_an_app_and_its_directory_do_not_wait_for_each_other() {
    let world = World::new().await;
    for (root, app) in [("east", "shop"), ("west", "blog")] {
        world.write(&format!("{root}/base.yaml"), &config_map(root, "x"));
        world.write(&format!("{root}/app.yaml"), &kustomization(app, json!({})));
        world.write(&format!("{app}/a.yaml"), &config_map(app, "x"));
    }
    let revision = world.deploy(&[], &[("east", json!({})), ("west", json!({}))]).await;
    for (root, app) in [("east", "shop"), ("west", "blog")] {
        world.ready(app, &revision).await;
        world.remove(&format!("{root}/app.yaml"));
        world.remove(app);
    }
    world.commit().await;
    world.gone("ConfigMap/shop").await;
    world.gone("ConfigMap/blog").await;
}

#[tokio::test]
async fn what_a_predecessor_built_from_the_same_revision_is_not_pruned_unasked() {
    let mut world = World::new().await;
    world.deploy(&[("app/a.yaml", &config_map("a", "x"))], &[("app", json!({}))]).await;
    world.weir.kill();
    let labels = "NS, labels: {kustomize.toolkit.fluxcd.io/name: app, kustomize.toolkit.fluxcd.io/namespace: NS}}";
    world.apply(&config_map("extra", "x").replace("NS}", labels)).await;
    let entries = ["a", "extra"]
        .map(|name| json!({"id": world.fill(&format!("NS_{name}__ConfigMap")), "v": "v1"}));
    world.patch_status("Kustomization/app", json!({"inventory": {"entries": entries}})).await;
    for _ in 0..2 {
        world.restart();
        world.request("GitRepository/fleet").await;
        assert_says(
            &message(&world.request("Kustomization/app").await, "PruneDeferred"),
            &["neither the revision", "/extra"],
        );
    }
    assert!(world.lives("ConfigMap/extra").await && world.approve("app").status.success());
    world.gone("ConfigMap/extra").await;
}

#[tokio::test]
async fn deleting_the_kustomization_crd_leaves_workloads_running() {
    let options = weir_sandbox::Options { crds: weir_api::crds(), ..Default::default() };
    let plane = weir_sandbox::ControlPlane::start(options).unwrap();
    let world = World::on(&plane, &[], Default::default()).await;
    world.deploy(&[("app/a.yaml", &config_map("a", "x"))], &[("app", json!({}))]).await;
    let crd = "CustomResourceDefinition/kustomizations.kustomize.toolkit.fluxcd.io";
    world.delete(crd).await;
    world.gone(crd).await;
    assert!(world.lives("ConfigMap/a").await);
}
