//! Charts among the files of a GitRepository or Bucket, and their dependencies.

use weir_sandbox::Scripted;

use super::registry::push;
use super::*;
use crate::buckets::apply_bucket;
use crate::oci::{REGISTRY, assert_fails, ready_at};

fn from_git(path: &str, mut more: Value) -> Value {
    more["chart"] = path.into();
    more["sourceRef"] = json!({"kind": "GitRepository", "name": "fleet"});
    more
}

fn write_chart(world: &World, folder: &str, name: &str, version: &str, dependencies: &Value) {
    let metadata =
        json!({"apiVersion": "v2", "name": name, "version": version, "dependencies": dependencies});
    world.write(&format!("{folder}/Chart.yaml"), &weir_yaml::to_yaml(&metadata));
    world.write(&format!("{folder}/{}", TEMPLATE.0), TEMPLATE.1);
}

#[tokio::test]
async fn the_strategy_says_whether_a_commit_or_only_a_new_version_makes_an_artifact() {
    let (world, tools) = (World::new().await, server());
    let packed = std::fs::read(tools.publish("packed", "3.0.0", &[]).unwrap()).unwrap();
    world.repository.write("packed-3.0.0.tgz", &packed).unwrap();
    write_chart(&world, "charts/web", "web", "1.0.0", &json!([]));
    world.write("live.yaml", "a: 1");
    world.commit().await;
    let by_revision = json!({"reconcileStrategy": "Revision", "valuesFiles": ["live.yaml"]});
    apply_chart(&world, "revision", from_git("./charts/web", by_revision)).await;
    let first = chart(&world, from_git("./charts/web", json!({}))).await;
    assert_eq!(condition(&first, "Ready")["reason"], "ChartPackageSucceeded");

    world.write("charts/web/values.yaml", "a: 0");
    world.write("live.yaml", "a: 2");
    let revision = world.commit().await;
    let rebuilt =
        reaches(&world, "revision", &format!("1.0.0+{}.1", &revision["main@sha1:".len()..][..12]))
            .await;
    assert_says(&helm(&tools, &["template"], &rebuilt).await, &[r#"web: {"a":2}"#]);
    let has_seen = |chart: &Value| chart["status"]["observedSourceArtifactRevision"] == *revision;
    assert_eq!(
        world.wait(CHART, "the commit", has_seen).await["status"]["artifact"],
        first["status"]["artifact"]
    );

    write_chart(&world, "charts/web", "web", "next", &json!([]));
    world.commit().await;
    assert_says(
        &world.reports(CHART, "Ready", "InvalidChartReference").await,
        &["Chart.yaml", "next"],
    );
    assert_eq!(world.get(CHART).await["status"]["artifact"], first["status"]["artifact"]);
    write_chart(&world, "charts/web", "web", "1.0.1", &json!([]));
    world.commit().await;
    assert_says(
        &helm(&tools, &["template"], &reaches(&world, "app", "1.0.1").await).await,
        &[r#"{"a":0}"#],
    );

    let copied = chart(&world, from_git("packed-3.0.0.tgz", json!({}))).await;
    assert_eq!(message(&copied, "Ready"), "pulled 'packed' chart with version '3.0.0'");
    assert_eq!(download(&copied["status"]["artifact"]["url"]).await, packed);
    for (path, cause) in
        [("absent", "has no absent"), ("../web", "outside"), ("charts", "no Chart.yaml")]
    {
        assert_fails(
            &chart(&world, from_git(path, json!({}))).await,
            "InvalidChartReference",
            &[cause],
        );
    }
}

#[tokio::test]
async fn missing_dependencies_come_from_files_indexes_and_registries() {
    let (world, public) = (World::new().await, server());
    let basic_auth = Some(("ann".into(), "word".into()));
    let private =
        ChartRepository::start(ChartOptions { basic_auth, ..Default::default() }).unwrap();
    for version in ["1.0.0", "1.1.0"] {
        public
            .publish(
                "cache",
                version,
                &[("templates/a.yaml", "{{ .Chart.Name }}: {{ .Chart.Version }}")],
            )
            .unwrap();
    }
    private.publish("queue", "1.0.0", &[TEMPLATE]).unwrap();
    push(&world, &private, "store", "1.0.0");
    apply_repository(
        &world,
        "registry",
        &REGISTRY.url(&world.ns),
        json!({"type": "oci", "insecure": true}),
    )
    .await;
    let need =
        |name, repository: &str| json!({"name": name, "version": "1.x", "repository": repository});
    let mut needs = json!([
        need("cache", public.url()),
        need("base", "file://../base"),
        need("store", &REGISTRY.url(&world.ns)),
        need("queue", private.url()),
        need("vendored", "http://127.0.0.1:1"),
    ]);
    needs[1]["alias"] = "ground".into();
    write_chart(&world, "web", "web", "1.0.0", &needs);
    write_chart(&world, "web/charts/vendored", "vendored", "1.0.0", &json!([]));
    write_chart(&world, "base", "base", "1.0.0", &json!([]));
    world.commit().await;
    let failed = chart(&world, from_git("web", json!({}))).await;
    assert_fails(&failed, "DependencyBuildError", &["\"queue\"", "requires credentials"]);
    world.secret("login", json!({"username": "ann", "password": "word"})).await;
    apply_repository(
        &world,
        "private",
        &format!("{}/", private.url()),
        json!({"secretRef": {"name": "login"}}),
    )
    .await;
    let rendered = helm(&public, &["template"], &reaches(&world, "app", "1.0.0").await).await;
    assert_says(
        &rendered,
        &["\ncache: 1.1.0", "\nground: ", "\nstore: ", "\nqueue: ", "\nvendored: "],
    );

    write_chart(&world, "web", "web", "1.0.1", &needs);
    needs[0]["version"] = "1.0.0".into();
    world.write("web/Chart.lock", &weir_yaml::to_yaml(&json!({"dependencies": needs})));
    world.commit().await;
    let locked = reaches(&world, "app", "1.0.1").await;
    assert_says(&helm(&public, &["template"], &locked).await, &["\ncache: 1.0.0"]);

    world.remove("web/Chart.lock");
    for (repository, cause) in [("file://../../base", "outside"), ("@stable", "must be a URL")] {
        write_chart(&world, "web", "web", "1.0.2", &json!([need("base", repository)]));
        world.commit().await;
        assert_fails(&world.request(CHART).await, "DependencyBuildError", &[cause]);
    }
    assert_eq!(ready_at(&locked), world.get(CHART).await["status"]["artifact"]["revision"]);
}

#[tokio::test]
async fn a_chart_in_a_bucket_takes_the_buckets_digest_into_its_version() {
    let azure = Scripted::start(|asked| match &*asked.path {
        "/acct/fleet/Chart.yaml" => (200, json!("{name: web, version: 1.0.0}")),
        _ => (
            200,
            json!(
                "<EnumerationResults><Blobs><Blob><Name>Chart.yaml</Name><Properties><Etag>1</Etag><Content-Length>27</Content-Length></Properties></Blob></Blobs><NextMarker/></EnumerationResults>"
            ),
        ),
    });
    let (world, azure) = (World::new().await, azure.unwrap());
    let source = json!({"kind": "Bucket", "name": "fleet"});
    apply_chart(
        &world,
        "app",
        json!({"chart": ".", "sourceRef": source, "reconcileStrategy": "Revision"}),
    )
    .await;
    world.secret("key", json!({"sasKey": "sig=a"})).await;
    let endpoint = format!("{}/acct", azure.url());
    apply_bucket(
        &world,
        json!({"provider": "azure", "endpoint": endpoint, "secretRef": {"name": "key"}}),
    )
    .await;
    let bucket = world.request("Bucket/fleet").await;
    reaches(&world, "app", &format!("1.0.0+{}", &ready_at(&bucket)["sha256:".len()..][..12])).await;
}
