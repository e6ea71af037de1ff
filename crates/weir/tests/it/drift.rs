//! Changes that others make, and how little is done when there are none.

use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_deleted_object_is_restored_at_once_and_a_job_waits_for_the_interval() {
    let world = World::new().await;
    let job = "---\napiVersion: batch/v1\nkind: Job\nmetadata: {name: once, namespace: NS}\n\
               spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}\n";
    world
        .deploy(&[("app/a.yaml", &(service("web", "") + job))], &[("app", json!({"wait": true}))])
        .await;
    let uid = world.uid("Service/web").await;
    world.delete("Job/once").await;
    world.delete("Service/web").await;
    world.wait("Service/web", "a new one", |web| web["metadata"]["uid"] != *uid).await;
    world.event("Service/NS/web was deleted").await;
    assert!(!world.lives("Job/once").await);
    world.request("Kustomization/app").await;
    assert!(world.lives("Job/once").await);
}

#[tokio::test]
async fn an_edit_is_reported_at_once_with_its_author_and_undone_at_the_interval() {
    let world = World::new().await;
    world
        .deploy(
            &[("app/a.yaml", &(config_map("a", "git") + &deployment("web", 0)))],
            &[("app", json!({}))],
        )
        .await;
    world.patch_as("on-call", "Deployment/web", json!({"spec": {"replicas": 2}})).await;
    world
        .patch_as("kubectl-label", "ConfigMap/a", json!({"metadata": {"labels": {"hot": "fix"}}}))
        .await;
    let app = world
        .wait("Kustomization/app", "both edits", |app| message(app, "Drifted").lines().count() == 3)
        .await;
    assert_says(
        &message(&app, "Drifted"),
        &["/web was edited by on-call at /spec/replicas", "/a was edited by kubectl-label"],
    );
    assert_eq!(
        (
            &world.get("Deployment/web").await["spec"]["replicas"],
            &condition(&app, "Ready")["status"]
        ),
        (&json!(2), &json!("True"))
    );

    world.patch("Kustomization/app", json!({"spec": {"interval": "2s"}})).await;
    world.wait("ConfigMap/a", "the label gone", |a| a["metadata"]["labels"]["hot"].is_null()).await;
    world.wait("Kustomization/app", "no drift", |app| condition(app, "Drifted").is_null()).await;
    world.patch_as("on-call", "ConfigMap/a", json!({"data": {"value": "hand"}})).await;
    world.wait("ConfigMap/a", "the edit undone", |a| a["data"]["value"] == "git").await;
}

#[tokio::test]
async fn immediate_undoes_edits_at_once_and_a_fight_makes_few_writes() {
    let world = World::new().await;
    let guarded =
        config_map("a", "git").replace("NS}", "NS, annotations: {weir.dev/drift: immediate}}");
    world.deploy(&[("app/a.yaml", &guarded)], &[("app", json!({}))]).await;
    world.patch_as("rival", "ConfigMap/a", json!({"data": {"value": "first"}})).await;
    world.event("ConfigMap/NS/a was edited by rival").await;
    for round in 0..200 {
        world.patch_as("rival", "ConfigMap/a", json!({"data": {"value": round.to_string()}})).await;
    }
    world.wait("ConfigMap/a", "the last edit undone", |a| a["data"]["value"] == "git").await;
    let writes = world
        .requests()
        .iter()
        .filter(|request| request.is_write() && request.resource == "configmaps")
        .count();
    assert!(writes < 15, "{writes} writes");
}

#[tokio::test]
async fn nothing_is_restored_while_suspended() {
    let world = World::new().await;
    world
        .deploy(
            &[("app/a.yaml", &config_map("a", "x")), ("other/b.yaml", &config_map("b", "x"))],
            &[("app", json!({})), ("other", json!({}))],
        )
        .await;
    world.patch("Kustomization/app", json!({"spec": {"suspend": true}})).await;
    world.request("Kustomization/other").await;
    world.delete("ConfigMap/a").await;
    world.delete("ConfigMap/b").await;
    world.wait("ConfigMap/b", "its return", |_| true).await;
    assert!(!world.lives("ConfigMap/a").await);
    world.patch("Kustomization/app", json!({"spec": {"suspend": false}})).await;
    world.wait("ConfigMap/a", "its return", |_| true).await;
}

#[tokio::test]
async fn an_ignored_field_keeps_its_live_value_through_an_apply() {
    let world = World::new().await;
    let spec = json!({"ignore": [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}]});
    world.deploy(&[("app/a.yaml", &deployment("web", 0))], &[("app", spec)]).await;
    world.patch_as("autoscaler", "Deployment/web", json!({"spec": {"replicas": 2}})).await;
    assert!(condition(&world.request("Kustomization/app").await, "Drifted").is_null());
    world.write("app/a.yaml", &deployment("web", 0).replace("web:1", "web:2"));
    world.ready("app", &world.commit().await).await;
    let spec = &world.get("Deployment/web").await["spec"];
    assert_eq!(
        (&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]),
        (&json!(2), &json!("web:2"))
    );
}

#[tokio::test]
async fn at_rest_nothing_is_asked_and_a_commit_touches_only_what_it_changes() {
    let world = World::new().await;
    world.apply(&config_map("settings", "x")).await;
    let spec = json!({"interval": "1s", "wait": true, "postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]}});
    let files = [
        ("one/a.yaml", &*(config_map("one", "${value}") + &service("one", ""))),
        ("two/a.yaml", &(deployment("two", 0) + &service("two", ""))),
    ];
    world.deploy(&files, &[("one", spec.clone()), ("two", spec)]).await;
    world.weir.wait_for_passes(4).await;
    let settled = world.requests().len();
    world.weir.wait_for_passes(6).await;
    assert_eq!(world.requests()[settled..], []);

    world.write("one/a.yaml", &(config_map("one", "changed") + &service("one", "")));
    let revision = world.commit().await;
    for name in ["one", "two"] {
        world.ready(name, &revision).await;
    }
    let touched = world
        .requests()
        .split_off(settled)
        .into_iter()
        .filter(|request| !request.group.ends_with("fluxcd.io") && request.name != "settings");
    let touched: Vec<_> = touched
        .map(|request| (request.is_write(), request.resource + "/" + &request.name))
        .collect();
    assert_eq!(touched, [(false, "configmaps/one".into()), (true, "configmaps/one".into())]);
}

/// The plain pass is the oracle of the fast one: after any history, it must find nothing to do.
#[tokio::test]
async fn after_random_commits_and_edits_a_restart_with_no_memory_changes_nothing() {
    let mut world = World::new().await;
    let owners = ["a", "b", "c"];
    owners
        .iter()
        .for_each(|owner| world.write(&format!("{owner}/base.yaml"), &config_map(owner, "x")));
    world
        .deploy(
            &[],
            &[
                ("a", json!({})),
                ("b", json!({"dependsOn": [{"name": "a"}]})),
                ("c", json!({"wait": true})),
            ],
        )
        .await;
    let mut rng = fastrand::Rng::with_seed(11);
    let mut before: Vec<Option<(String, String)>> = vec![None; 6];
    for round in 0..12 {
        let places: Vec<_> = before
            .iter()
            .map(|_| {
                (rng.u8(0..5) > 0).then(|| (owners[rng.usize(0..3)], format!("v{}", rng.u8(0..3))))
            })
            .collect();
        for owner in owners {
            let own = places.iter().enumerate().filter_map(|(n, place)| {
                Some(config_map(&format!("o{n}"), &place.as_ref().filter(|p| p.0 == owner)?.1))
            });
            world.write(
                &format!("{owner}/objects.yaml"),
                &format!("# {round}\n{}", own.collect::<String>()),
            );
        }
        if let Some((name, _)) = &before[rng.usize(0..6)] {
            world
                .patch_as("kubectl-edit", name, json!({"data": {"value": "edited", "extra": "x"}}))
                .await;
            until("the edit reported", async || {
                let all = world.list("Kustomization").await;
                all.iter()
                    .find(|owner| !condition(owner, "Drifted").is_null())
                    .map(drop)
                    .ok_or("no drift".into())
            })
            .await;
        }
        let revision = world.commit().await;
        for owner in owners {
            world.ready(owner, &revision).await;
        }
        for (n, place) in places.iter().enumerate() {
            let name = format!("ConfigMap/o{n}");
            let Some((owner, value)) = place else {
                world.gone(&name).await;
                before[n] = None;
                continue;
            };
            let live = world
                .wait(&name, "its place", |o| {
                    o["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] == *owner
                })
                .await;
            assert_eq!(live["data"], json!({"value": value}), "round {round}, {name}");
            let now = (name, weir_api::Metadata::of(&live).uid);
            assert!(
                before[n].as_ref().is_none_or(|before| *before == now),
                "round {round} recreated {now:?}"
            );
            before[n] = Some(now);
        }
    }
    let state = world.list("ConfigMap").await;
    world.restart();
    for owner in owners {
        world.request(&format!("Kustomization/{owner}")).await;
    }
    assert_eq!(world.list("ConfigMap").await, state);
}
