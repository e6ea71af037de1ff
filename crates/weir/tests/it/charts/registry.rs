//! Repositories of the type oci.

use weir_sandbox::{FrontOptions, Program};

use super::*;
use crate::oci::{REGISTRY, assert_fails, ready_at};
use crate::signatures::cosign;

/// Pushes to the path that is named after the namespace, and gives the manifest's digest.
pub fn push(world: &World, tools: &ChartRepository, name: &str, version: &str) -> String {
    let archive = tools.publish(name, version, &[TEMPLATE]).unwrap();
    let target = REGISTRY.url(&world.ns);
    tools.helm(&["push", archive.to_str().unwrap(), &target, "--plain-http"]).unwrap();
    let tag = format!("{}/{}/{name}:{}", REGISTRY.host(), world.ns, version.replace('+', "_"));
    REGISTRY.run(Program::Crane, &["digest", &tag]).unwrap()
}

#[tokio::test]
async fn a_registry_is_only_data_and_its_charts_share_their_requests() {
    let (world, tools) = (World::new().await, server());
    for version in ["1.0.0", "1.1.0+a", "2.0.0-rc.1"] {
        push(&world, &tools, "web", version);
    }
    apply_repository(&world, "charts", tools.url(), json!({})).await;
    world.reports(REPOSITORY, "Ready", "Succeeded").await;
    let login = Some(("ann".into(), "word".into()));
    let front = REGISTRY.front(FrontOptions { login, ..Default::default() }).unwrap();
    apply_repository(&world, "charts", &front.url(&world.ns), json!({})).await;
    assert_says(&world.reports(REPOSITORY, "Stalled", "URLInvalid").await, &["type: oci"]);
    let mut settings = json!({"type": "oci", "insecure": true});
    apply_repository(&world, "charts", &front.url(&world.ns), settings.clone()).await;
    apply_repository(&world, "fresh", &front.url(&world.ns), settings.clone()).await;
    for repository in [REPOSITORY, "HelmRepository/fresh"] {
        let is_bare =
            |one: &Value| one["status"] == json!({}) && one["metadata"]["finalizers"].is_null();
        world.wait(repository, "no status and no finalizer", is_bare).await;
    }
    assert!(!world.weir.storage().join(world.fill("helmrepository/NS/charts")).exists());

    assert_fails(&chart(&world, json!({})).await, "AuthenticationFailed", &[]);
    world.secret("login", json!({"username": "ann", "password": "word"})).await;
    settings["secretRef"] = json!({"name": "login"});
    apply_repository(&world, "charts", &(front.url(&world.ns) + "/"), settings).await;
    reaches(&world, "app", "1.1.0+a").await;
    assert_says(&helm(&tools, &["show", "chart"], &world.get(CHART).await).await, &["1.1.0+a"]);
    front.take_requests();
    for (name, version) in [("a", "1.0.0"), ("b", "1.0.0"), ("c", "~1.0"), ("d", "~1.0")] {
        apply_chart(&world, name, json!({"version": version})).await;
    }
    for name in ["a", "b", "c", "d"] {
        reaches(&world, name, "1.0.0").await;
    }
    let requests = front.take_requests();
    assert_eq!(requests.iter().filter(|line| line.contains("/blobs/")).count(), 1, "{requests:?}");
    world.request("HelmChart/a").await;
    assert_eq!(front.take_requests(), [""; 0]);

    push(&world, &tools, "web", "1.2.0");
    assert_eq!(ready_at(&world.request(CHART).await), "1.2.0");
    assert_eq!(ready_at(&chart(&world, json!({"version": "1.1.0+a"})).await), "1.1.0+a");
    assert_fails(&chart(&world, json!({"version": "9.0.0"})).await, "ChartPullError", &["no tag"]);
    REGISTRY.push(&world.fill("NS/web"), "9.0.0", &[("a.yaml", "")]).unwrap();
    assert_fails(&world.request(CHART).await, "ChartPullError", &["not a Helm chart"]);
}

#[tokio::test]
async fn only_a_chart_that_the_real_cosign_has_signed_is_published() {
    let (world, tools) = (World::new().await, server());
    let digest = push(&world, &tools, "web", "1.0.0");
    world.secret("signers", json!({"a.pub": cosign::generate(&world.ns)})).await;
    cosign::sign(&world.ns, &format!("{}/{}/web@{digest}", REGISTRY.host(), world.ns), true);
    apply_repository(
        &world,
        "charts",
        &REGISTRY.url(&world.ns),
        json!({"type": "oci", "insecure": true}),
    )
    .await;
    apply_chart(
        &world,
        "app",
        json!({"verify": {"provider": "cosign", "secretRef": {"name": "signers"}}}),
    )
    .await;
    let signed = reaches(&world, "app", "1.0.0").await;
    assert_says(&message(&signed, "SourceVerified"), &["verified signature", "1.0.0"]);
    push(&world, &tools, "web", "1.1.0");
    let refused = world.request(CHART).await;
    assert_fails(&refused, "ChartVerificationError", &["1.1.0", "not signed"]);
    assert_eq!(condition(&refused, "SourceVerified")["reason"], "VerificationError");
    assert_eq!(refused["status"]["artifact"], signed["status"]["artifact"]);
    let unchecked = chart(&world, json!({})).await;
    assert_eq!(
        (ready_at(&unchecked), condition(&unchecked, "SourceVerified")),
        ("1.1.0", &Value::Null)
    );
}
