//! Hooks and tests, and actions that a crash cuts off.

use super::*;

fn job(name: &str, annotations: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {name}\n  annotations: {{{annotations}}}\n\
         spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: 'job:1'}}]}}}}}}\n"
    )
}

#[tokio::test]
async fn hooks_run_by_weight_around_the_objects_and_go_by_their_policies() {
    let shop = Shop::new().await;
    let hooks = [
        slow_pod("a-second", "helm.sh/hook: pre-install, helm.sh/hook-weight: '2'"),
        slow_pod(
            "b-first",
            "helm.sh/hook: pre-install, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: hook-succeeded",
        ),
        job("after", "helm.sh/hook: 'post-install, post-upgrade'"),
        job(
            "brief",
            "helm.sh/hook: 'post-install, post-upgrade', helm.sh/hook-delete-policy: hook-failed",
        )
        .replace("spec: {template", "spec: {ttlSecondsAfterFinished: 0, template"),
        slow_pod("last", "helm.sh/hook: pre-delete"),
        config_map("main", "x"),
    ];
    let spec = objects(&hooks.each_ref().map(String::as_str));
    shop.ask(spec.clone()).await;
    shop.wait(APP, "the hook", |release| {
        message(release, "Ready").contains("pre-install hook Pod/b-first")
    })
    .await;
    assert!(!shop.lives("Pod/a-second").await);
    shop.end_pod("b-first", "Succeeded").await;
    shop.wait("Pod/a-second", "its start", |_| true).await;
    assert!(!shop.lives("ConfigMap/main").await);
    shop.end_pod("a-second", "Succeeded").await;
    shop.released(1).await;
    assert!(!shop.lives("Pod/b-first").await && shop.lives("Pod/a-second").await);

    let (first_run, brief) = (shop.uid("Job/after").await, shop.uid("Job/brief").await);
    shop.release(
        with(spec.clone(), json!({"values": {"x": 1}, "upgrade": {"disableHooks": true}})),
        2,
    )
    .await;
    assert_eq!(shop.uid("Job/after").await, first_run);
    shop.release(with(spec, json!({"uninstall": {"keepHistory": true}})), 3).await;
    assert_ne!(shop.uid("Job/after").await, first_run);
    assert_ne!(shop.uid("Job/brief").await, brief);

    shop.delete(APP).await;
    shop.wait("Pod/last", "its start", |_| true).await;
    assert!(shop.lives("ConfigMap/main").await);
    shop.end_pod("last", "Succeeded").await;
    shop.gone(APP).await;
    assert!(!shop.lives("ConfigMap/main").await);
    assert_eq!(shop.states("app").pop().unwrap(), "3 uninstalled");
}

#[tokio::test]
async fn a_failed_hook_is_named_and_stops_the_release() {
    let shop = Shop::new().await;
    let hook =
        slow_pod("migrate", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed");
    shop.ask(objects(&[&hook, &config_map("main", "x")])).await;
    shop.end_pod("migrate", "Failed").await;
    let release = shop.stalled("RetriesExceeded").await;
    assert_says(
        &message(&release, "Ready"),
        &["pre-install hook Pod/migrate", "web/templates/objects.yaml"],
    );
    assert_eq!(condition(&release, "Ready")["reason"], "InstallFailed");
    assert!(!shop.lives("ConfigMap/main").await && !shop.lives("Pod/migrate").await);
}

#[tokio::test]
async fn a_hook_job_outlives_its_end_and_one_that_vanishes_has_not_succeeded() {
    let shop = Shop::new().await;
    let slow = "spec: {ttlSecondsAfterFinished: 0, template: {metadata: {annotations: {weir.dev/stand-in: disabled}}, ";
    let hook = job("migrate", "helm.sh/hook: pre-install").replace("spec: {template: {", slow);
    shop.ask(objects(&[&hook, &config_map("main", "x")])).await;
    let live = shop.wait("Job/migrate", "its start", |_| true).await;
    assert_eq!(live["spec"]["ttlSecondsAfterFinished"], 60);
    shop.delete("Job/migrate").await;
    shop.wait(APP, "the loss", |release| message(release, "Ready").contains("does not exist"))
        .await;
    assert!(!shop.lives("ConfigMap/main").await);
}

#[tokio::test]
async fn the_chosen_tests_run_once_and_a_failed_one_rolls_an_upgrade_back() {
    let shop = Shop::new().await;
    let (probe, skipped) =
        (slow_pod("probe", "helm.sh/hook: test"), slow_pod("skipped", "helm.sh/hook: test"));
    let testing = json!({
        "test": {"enable": true, "filters": [{"name": "skipped", "exclude": true}]},
        "upgrade": {"remediation": {"remediateLastFailure": true}},
    });
    let spec =
        |value| with(objects(&[&probe, &skipped, &config_map("main", value)]), testing.clone());
    shop.ask(spec("good")).await;
    shop.end_pod("probe", "Succeeded").await;
    let release = shop.released(1).await;
    assert_eq!(condition(&release, "Ready")["reason"], "TestSucceeded");
    assert_eq!(release["status"]["history"][0]["testHooks"]["probe"]["phase"], "Succeeded");
    let run = shop.uid("Pod/probe").await;
    shop.request(APP).await;
    assert!(shop.uid("Pod/probe").await == run && !shop.lives("Pod/skipped").await);

    shop.ask(spec("bad")).await;
    shop.end_pod("probe", "Failed").await;
    let release = shop.stalled("RetriesExceeded").await;
    assert_says(&message(&release, "Ready"), &["rollback succeeded", "test hook Pod/probe"]);
    assert_eq!(shop.value_of("main").await, "good");
}

#[tokio::test]
async fn a_release_cut_off_in_a_hook_a_wait_or_an_uninstall_is_finished_with_nothing_done_twice() {
    let mut shop = Shop::new().await;
    let (migrate, password) = (
        slow_pod("migrate", "helm.sh/hook: pre-install"),
        config_map("password", "p{{ randAlpha 20 }}"),
    );
    let held = config_map("held", "x").replace("namespace: NS", "finalizers: [example.com/hold]");
    shop.ask(objects(&[&migrate, &password, &slow_pod("server", ""), &held])).await;
    let hook = shop.wait("Pod/migrate", "its start", |_| true).await["metadata"]["uid"].clone();
    shop.world.restart();
    shop.end_pod("migrate", "Succeeded").await;
    shop.wait("Pod/server", "its start", |_| true).await;
    let drawn = shop.value_of("password").await;
    shop.world.restart();
    shop.end_pod("server", "Succeeded").await;
    assert_eq!(inventory(&shop.released(1).await).len(), 3);
    assert_eq!(
        (json!(shop.uid("Pod/migrate").await), shop.value_of("password").await),
        (hook, drawn)
    );
    assert_eq!(shop.states("app"), ["1 deployed"]);

    shop.delete(APP).await;
    shop.gone("ConfigMap/password").await;
    shop.world.restart();
    shop.patch("ConfigMap/held", json!({"metadata": {"finalizers": null}})).await;
    shop.gone(APP).await;
    assert_eq!(shop.list("Secret").await, [] as [Value; 0]);
}

#[tokio::test]
async fn an_upgrade_killed_after_any_of_its_writes_ends_as_a_clean_one_does() {
    let mut shop = Shop::new().await;
    let spec = |round: u32| {
        let hook = config_map("hook", "x")
            .replace("namespace: NS", "annotations: {helm.sh/hook: pre-upgrade}");
        objects(&[
            &hook,
            &config_map(&format!("only-{round}"), "x"),
            &config_map("always", &format!("v{round}")),
        ])
    };
    shop.release(spec(1), 1).await;
    let writes = |shop: &Shop| {
        shop.requests().iter().filter(|request| !["get", "list"].contains(&&*request.verb)).count()
    };
    // The kill comes within a moment of the write, so the rounds land on different steps.
    for round in 2..=11 {
        let goal = writes(&shop) + round as usize - 1;
        shop.ask(spec(round)).await;
        until("the writes", async || {
            Some(()).filter(|()| writes(&shop) >= goal).ok_or("too few".into())
        })
        .await;
        shop.world.restart();
        let release = shop.released(round).await;
        assert_eq!(
            inventory(&release),
            ["ConfigMap/always".to_owned(), format!("ConfigMap/only-{round}")]
        );
        assert_eq!(shop.value_of("always").await, format!("v{round}"));
        assert!(!shop.lives(&format!("ConfigMap/only-{}", round - 1)).await);
    }
    assert_eq!(
        shop.states("app"),
        ["7 superseded", "8 superseded", "9 superseded", "10 superseded", "11 deployed"]
    );
}
