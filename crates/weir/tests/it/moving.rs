//! A move never deletes.

use serde_json::{Value, json};

use crate::world::*;

const OWNER: &str = "kustomize.toolkit.fluxcd.io/name";

/// `old` has the ConfigMap `moved`; `new` is as given. Returns the ConfigMap's uid.
async fn two_owners(world: &World, new: Value) -> String {
    let files = [
        ("old/base.yaml", &*config_map("old", "x")),
        ("old/moved.yaml", &config_map("moved", "x")),
        ("new/base.yaml", &config_map("new", "x")),
    ];
    world.deploy(&files, &[("old", json!({})), ("new", new)]).await;
    world.uid("ConfigMap/moved").await
}

async fn commit_the_move(world: &World) -> String {
    world.remove("old/moved.yaml");
    world.write("new/moved.yaml", &config_map("moved", "x"));
    world.commit().await
}

async fn assert_handed_over(world: &World, uid: &str) {
    world
        .wait("ConfigMap/moved", "the new owner", |moved| {
            moved["metadata"]["labels"][OWNER] == "new"
        })
        .await;
    world
        .wait("Kustomization/old", "a narrowed inventory", |old| {
            inventory(old) == ["ConfigMap/old"]
        })
        .await;
    assert_eq!(world.uid("ConfigMap/moved").await, uid);
    assert!(world.requests().iter().all(|request| request.verb != "delete"));
}

#[tokio::test]
async fn moving_an_object_between_kustomizations_keeps_its_uid() {
    let world = World::new().await;
    let uid = two_owners(&world, json!({})).await;
    commit_the_move(&world).await;
    assert_handed_over(&world, &uid).await;
}

#[tokio::test]
async fn moving_an_object_to_a_kustomization_that_depends_on_the_first_keeps_its_uid() {
    let world = World::new().await;
    let uid = two_owners(&world, json!({"dependsOn": [{"name": "old"}]})).await;
    commit_the_move(&world).await;
    assert_handed_over(&world, &uid).await;
}

#[tokio::test]
async fn an_object_is_kept_for_a_suspended_kustomization_across_a_restart() {
    let mut world = World::new().await;
    let uid = two_owners(&world, json!({})).await;
    world.patch("Kustomization/new", json!({"spec": {"suspend": true}})).await;
    let old = world.ready("old", &commit_the_move(&world).await).await;
    assert_says(&message(&old, "HandingOver"), &["/moved", "/new"]);
    world.restart();
    assert_eq!(
        inventory(&world.request("Kustomization/old").await),
        ["ConfigMap/moved", "ConfigMap/old"]
    );
    world.patch("Kustomization/new", json!({"spec": {"suspend": false}})).await;
    assert_handed_over(&world, &uid).await;
}

#[tokio::test]
async fn a_prune_is_put_off_while_a_changed_sibling_cannot_be_built() {
    let world = World::new().await;
    let uid = two_owners(&world, json!({})).await;
    world.write("new/broken.yaml", "kind: [");
    assert_says(
        &message(&world.ready("old", &commit_the_move(&world).await).await, "PruneDeferred"),
        &["/new may want them"],
    );
    // Further commits do not make the fault an old one.
    for text in ["one", "two"] {
        world.write("README.md", text);
        assert_eq!(
            condition(&world.ready("old", &world.commit().await).await, "PruneDeferred")["status"],
            "True"
        );
    }
    world.remove("new/broken.yaml");
    world.commit().await;
    assert_handed_over(&world, &uid).await;
}

#[tokio::test]
async fn a_sibling_that_was_broken_all_along_holds_up_no_prune() {
    let world = World::new().await;
    two_owners(&world, json!({})).await;
    world.write("new/broken.yaml", "kind: [");
    world.ready("old", &world.commit().await).await;
    world.fails("new", "BuildFailed").await;
    world.remove("old/moved.yaml");
    assert_eq!(inventory(&world.ready("old", &world.commit().await).await), ["ConfigMap/old"]);
}

#[tokio::test]
async fn a_prune_is_put_off_while_another_source_of_the_same_branch_lags() {
    let world = World::new().await;
    world.write("old/base.yaml", &config_map("old", "x"));
    world.write("old/moved.yaml", &config_map("moved", "x"));
    world.write("new/base.yaml", &config_map("new", "x"));
    let revision = world.deploy(&[], &[("old", json!({}))]).await;
    world
        .apply(&git_repository(
            "twin",
            world.repository.url(),
            json!({"ref": {"name": "refs/heads/main"}}),
        ))
        .await;
    world
        .apply(&kustomization(
            "new",
            json!({"sourceRef": {"kind": "GitRepository", "name": "twin"}}),
        ))
        .await;
    world.ready("new", &format!("refs/heads/{revision}")).await;
    let uid = world.uid("ConfigMap/moved").await;
    assert_says(
        &message(&world.ready("old", &commit_the_move(&world).await).await, "PruneDeferred"),
        &["/twin is not at the same revision"],
    );
    world.request("GitRepository/twin").await;
    assert_handed_over(&world, &uid).await;

    // Once both are at one commit, however they spell it, a plain removal goes through.
    world.write("old/base.yaml", &config_map("other", "x"));
    world.commit().await;
    world.request("GitRepository/twin").await;
    world.gone("ConfigMap/old").await;
}

#[tokio::test]
async fn a_renamed_kustomization_keeps_its_objects_uids() {
    let world = World::new().await;
    let files = [
        ("root/app.yaml", &*kustomization("before", json!({}))),
        ("before/a.yaml", &(config_map("a", "x") + &config_map("dropped", "x"))),
    ];
    world.ready("before", &world.deploy(&files, &[("root", json!({}))]).await).await;
    let uid = world.uid("ConfigMap/a").await;
    world.remove("before");
    world.write("after/a.yaml", &config_map("a", "x"));
    // It cannot start until the test lets it, so the old finalizer is sure to run first.
    world.write(
        "root/app.yaml",
        &kustomization(
            "after",
            json!({"dependsOn": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "go"}]}),
        ),
    );
    let revision = world.commit().await;
    world.gone("Kustomization/before").await;
    world.apply(&config_map("go", "x")).await;
    world.ready("after", &revision).await;
    assert_eq!(world.uid("ConfigMap/a").await, uid);
    assert!(!world.lives("ConfigMap/dropped").await);
}

#[tokio::test]
async fn an_object_is_kept_for_a_kustomization_that_the_same_commit_creates() {
    let world = World::new().await;
    let files = [
        ("old/base.yaml", &*config_map("old", "x")),
        ("old/moved.yaml", &config_map("moved", "x")),
        ("root/base.yaml", &config_map("root", "x")),
    ];
    world
        .deploy(&files, &[("old", json!({})), ("root", json!({"dependsOn": [{"name": "old"}]}))])
        .await;
    let uid = world.uid("ConfigMap/moved").await;
    world.write("root/middle.yaml", &kustomization("middle", json!({})));
    world.write("middle/new.yaml", &kustomization("new", json!({})));
    commit_the_move(&world).await;
    assert_handed_over(&world, &uid).await;
}

#[tokio::test]
async fn of_two_owners_the_labelled_one_writes_both_report_and_the_last_prunes() {
    let world = World::new().await;
    let uid = two_owners(&world, json!({})).await;
    world.write("new/moved.yaml", &config_map("moved", "rival"));
    world.commit().await;
    for name in ["old", "new"] {
        assert_says(
            &world
                .reports(&format!("Kustomization/{name}"), "OwnershipConflict", "TwoOwners")
                .await,
            &["/moved"],
        );
    }
    assert_eq!(world.get("ConfigMap/moved").await["data"]["value"], "x");
    world.remove("old/moved.yaml");
    world.commit().await;
    assert_handed_over(&world, &uid).await;
    for name in ["old", "new"] {
        world
            .wait(&format!("Kustomization/{name}"), "no conflict", |owner| {
                condition(owner, "OwnershipConflict").is_null()
            })
            .await;
    }
    world.remove("new/moved.yaml");
    world.commit().await;
    world.gone("ConfigMap/moved").await;
}
