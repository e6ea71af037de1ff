//! What is never deleted, and what a tenant cannot do.

use super::*;

#[tokio::test]
async fn what_is_kept_shared_or_no_longer_the_releases_is_not_deleted() {
    let shop = Shop::new().await;
    let kept = |name| {
        config_map(name, "x")
            .replace("namespace: NS", "annotations: {helm.sh/resource-policy: keep}")
    };
    let (stays, shared) = (kept("kept-to-the-end"), config_map("shared", "x"));
    shop.apply(&helm_release("other", objects(&[&shared]))).await;
    shop.released_as("HelmRelease/other", 1).await;
    shop.release(objects(&[&stays, &kept("kept"), &config_map("taken", "x"), &shared]), 1).await;
    shop.patch(
        "ConfigMap/taken",
        json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "theirs"}}}),
    )
    .await;
    assert_eq!(
        inventory(&shop.release(objects(&[&stays]), 2).await),
        ["ConfigMap/kept-to-the-end"]
    );
    shop.delete(APP).await;
    shop.gone(APP).await;
    for name in ["kept-to-the-end", "kept", "taken", "shared"] {
        assert!(shop.lives(&format!("ConfigMap/{name}")).await, "{name}");
    }
}

#[tokio::test]
async fn a_render_that_turns_empty_and_a_crd_in_use_are_held_until_approved() {
    let shop = Shop::new().await;
    shop.release(objects(&[&config_map("main", "x")]), 1).await;
    let release = shop.release(objects(&[]), 2).await;
    assert_says(&message(&release, "PruneHeld"), &["empty", "weir approve helmrelease/app"]);
    assert!(shop.lives("ConfigMap/main").await && shop.approve_of("hr/app").status.success());
    shop.gone("ConfigMap/main").await;

    shop.release(objects(&[&widget_crd("Namespaced")]), 3).await;
    shop.list("Widget").await;
    shop.apply(&widget("precious")).await;
    shop.delete(APP).await;
    assert_says(&shop.reports(APP, "Ready", "PruneHeld").await, &["precious"]);
    assert!(
        shop.lives("Widget/precious").await && shop.approve_of("helmrelease/app").status.success()
    );
    shop.gone(APP).await;
}

#[tokio::test]
async fn a_renamed_helm_release_keeps_its_release_and_two_do_not_fight() {
    let shop = Shop::new().await;
    let spec = with(objects(&[&config_map("main", "x")]), json!({"releaseName": "shop"}));
    shop.release(spec.clone(), 1).await;
    let uid = shop.uid("ConfigMap/main").await;
    shop.apply(&helm_release("new", spec)).await;
    shop.reports("HelmRelease/new", "Ready", "OwnershipConflict").await;
    shop.delete(APP).await;
    shop.released_as("HelmRelease/new", 2).await;
    let live = shop.get("ConfigMap/main").await["metadata"].clone();
    assert_eq!(
        (&live["uid"], &live["labels"]["helm.toolkit.fluxcd.io/name"]),
        (&uid.into(), &"new".into())
    );
}

#[tokio::test]
async fn an_object_that_exists_is_adopted_unless_that_is_disabled() {
    let shop = Shop::new().await;
    shop.apply(&config_map("main", "theirs")).await;
    let spec = objects(&[&config_map("main", "ours")]);
    shop.ask(with(spec.clone(), json!({"install": {"disableTakeOwnership": true}}))).await;
    assert_says(
        &shop.reports(APP, "Ready", "InstallFailed").await,
        &["disableTakeOwnership", "/main"],
    );
    assert_eq!(shop.value_of("main").await, "theirs");
    shop.release(spec, 1).await;
    assert_eq!(shop.value_of("main").await, "ours");
}

#[tokio::test]
async fn a_tenant_releases_and_looks_up_as_its_account_and_may_bind_its_own_role() {
    let shop = Shop::with(&["--default-service-account=tenant"]).await;
    let rules = "resources: [configmaps, secrets], verbs: ['*']}, {apiGroups: [rbac.authorization.k8s.io], resources: ['*'], verbs: [get, create, patch, delete]}, {apiGroups: [''], resources: [serviceaccounts], verbs: [get, create, patch]}";
    shop.apply(&crate::tenants::TENANT.replace("resources: [configmaps], verbs: ['*']}", rules))
        .await;
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {name: reader}\n";
    let role = format!(
        "{rbac}kind: Role\nrules: [{{apiGroups: [''], resources: [configmaps], verbs: [get]}}]"
    );
    let binding = format!(
        "{rbac}kind: RoleBinding\nroleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}}"
    );
    let found = |namespace| {
        config_map(
            "found",
            &format!("'{{{{ len (lookup \"v1\" \"ConfigMap\" \"{namespace}\" \"seed\") }}}}'"),
        )
    };
    shop.apply(&config_map("seed", "x")).await;
    shop.release(objects(&[&role, &binding, &found("NS")]), 1).await;
    assert_eq!(shop.value_of("found").await, "4");
    let mut asked = shop.requests();
    asked.retain(|request| ["secrets", "configmaps", "roles"].contains(&&*request.resource));
    assert!(
        !asked.is_empty() && asked.iter().all(|request| request.impersonated.is_some()),
        "{asked:?}"
    );

    shop.ask(objects(&[&found("kube-system")])).await;
    assert_says(
        &shop.reports(APP, "Ready", "UpgradeFailed").await,
        &["serviceaccount", "cannot get"],
    );

    let hook = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: hook\n  \
                annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded}";
    shop.ask(objects(&[hook])).await;
    assert_says(
        &message(&shop.stalled("RetriesExceeded").await, "Ready"),
        &["cannot delete the pre-upgrade hook ServiceAccount/hook"],
    );
}

#[tokio::test]
async fn a_cluster_wide_object_whose_version_is_no_longer_served_is_not_taken_for_stale() {
    let mut shop = Shop::new().await;
    let crd = widget_crd("Cluster");
    shop.apply(&crd).await;
    shop.list("Widget").await;
    shop.release(objects(&[&widget("w")]), 1).await;
    let next =
        crd.lines().last().unwrap().replace("v1", "v2").replace("storage: true", "storage: false");
    shop.apply(&format!("{}{next}\n", crd.replace("served: true", "served: false"))).await;
    // With its history lost, the release is taken stock of.
    shop.patch_status(APP, json!({"history": null})).await;
    shop.world.restart();
    shop.request(APP).await;
    shop.released(1).await;
    let id = weir_api::ObjectId::new(&shop.fill("NS.example.com"), "Widget", "", "w");
    assert!(shop.admin.find(&id, "v2").await.unwrap().is_some());
}
