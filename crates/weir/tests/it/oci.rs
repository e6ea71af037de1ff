//! OCIRepository, against a real registry.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use weir_sandbox::{Authority, FrontOptions, GitOptions, Program, Registry};

use crate::sources::published;
use crate::world::*;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::start().unwrap());
pub const SOURCE: &str = "OCIRepository/app";

/// Makes the OCIRepository `app`, and returns it once that spec has had a pass.
pub async fn source(world: &World, url: &str, more: Value) -> Value {
    let mut spec = json!({"interval": "1h", "url": url, "insecure": true});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let metadata = json!({"name": "app", "namespace": world.ns});
    let object = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": metadata, "spec": spec});
    world.apply_verbatim(&object.to_string()).await;
    world.request(SOURCE).await
}

pub async fn secret(world: &World, name: &str, data: Value) {
    let metadata = json!({"name": name, "namespace": world.ns});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
    world.apply_verbatim(&secret.to_string()).await;
}

/// Pushes a ConfigMap `a` with this value to the repository named after the namespace.
pub fn push(world: &World, tag: &str, value: &str) -> String {
    REGISTRY.push(&world.ns, tag, &[("a.yaml", world.fill(&config_map("a", value)))]).unwrap()
}

pub async fn apply_source(world: &World) {
    let more = json!({"path": ".", "sourceRef": {"kind": "OCIRepository", "name": "app"}});
    world.apply(&kustomization("app", more)).await;
}

#[track_caller]
pub fn assert_fails(source: &Value, reason: &str, parts: &[&str]) {
    let ready = condition(source, "Ready");
    assert_eq!((&ready["status"], &ready["reason"]), (&json!("False"), &json!(reason)), "{ready}");
    assert_says(&message(source, "Ready"), parts);
}

/// The revision of a source that must be ready.
#[track_caller]
pub fn ready_at(source: &Value) -> &str {
    assert_eq!(condition(source, "Ready")["status"], "True", "{}", source["status"]);
    source["status"]["artifact"]["revision"].as_str().unwrap()
}

#[tokio::test]
async fn each_kind_of_reference_gives_fluxs_revision_in_few_requests() {
    let world = World::new().await;
    let front = REGISTRY.front(FrontOptions { page_size: Some(2), ..Default::default() }).unwrap();
    let url = front.url(&world.ns);
    let tags = ["latest", "1.0.0", "1.10.0_7", "1.9.0", "v2.0.0-rc.1", "v2.0.0-test.1"];
    let digests = tags.map(|tag| push(&world, tag, &format!("v-{tag}")));
    let at = |index: usize| format!("{}@{}", tags[index], digests[index]);
    for (reference, revision) in [
        (json!({}), at(0)),
        (json!({"semver": "1.x", "tag": "latest"}), at(2)),
        (json!({"semver": ">=1.0.0-0", "semverFilter": "-rc"}), at(4)),
        (json!({"digest": digests[3], "semver": "1.x"}), digests[3].clone()),
        (json!({"tag": "1.0.0"}), at(1)),
    ] {
        assert_eq!(ready_at(&source(&world, &url, json!({"ref": reference})).await), revision);
    }
    apply_source(&world).await;
    world.ready("app", &at(1)).await;

    front.take_requests();
    world.request(SOURCE).await;
    assert_eq!(front.take_requests(), [world.fill("HEAD /v2/NS/manifests/1.0.0")]);
    let revision = format!("1.0.0@{}", push(&world, "1.0.0", "moved"));
    world.request(SOURCE).await;
    world.ready("app", &revision).await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "moved");
    let requests = front.take_requests();
    assert_eq!(requests.iter().filter(|line| !line.starts_with("HEAD")).count(), 2, "{requests:?}");

    let failed = source(&world, &url, json!({"ref": {"tag": "absent"}})).await;
    assert_fails(&failed, "OCIArtifactPullFailed", &["no tag \"absent\""]);
    assert_eq!(failed["status"]["artifact"]["revision"], *revision);
    assert_fails(&source(&world, &format!("{url}:v1"), json!({})).await, "URLInvalid", &["no tag"]);
    let secure = source(&world, &url, json!({"insecure": false})).await;
    assert_fails(&secure, "OCIArtifactPullFailed", &["insecure: true"]);
    let foreign = source(&world, &url, json!({"provider": "aws"})).await;
    assert_fails(&foreign, "InvalidProviderConfiguration", &["not a registry of Amazon ECR"]);
}

#[tokio::test]
async fn layers_pushed_by_oras_are_selected_extracted_or_copied() {
    let world = World::with(&["--max-source-bytes=20000"], GitOptions::default()).await;
    let (ns, scratch) = (&world.ns, REGISTRY.scratch());
    let tree = weir_tree::Tree::from_texts([("a.yaml", ""), ("b.md", ""), ("c.png", "")]).unwrap();
    let mut packed = Vec::new();
    weir_fetch::archive::pack(&tree, &mut packed).unwrap();
    scratch.write(&format!("{ns}.tgz"), &packed).unwrap();
    scratch.write(&format!("{ns}.txt"), "Notes.").unwrap();
    let line = format!(
        "push --plain-http {}/{ns}:latest {ns}.txt:text/plain {ns}.tgz:example/files \
         --annotation org.opencontainers.image.revision=main@sha1:abc",
        REGISTRY.host()
    );
    REGISTRY.run(Program::Oras, &line.split(' ').collect::<Vec<_>>()).unwrap();
    let (url, failed) = (REGISTRY.url(ns), "OCIArtifactLayerOperationFailed");
    assert_fails(
        &source(&world, &url, json!({})).await,
        failed,
        &["not a complete, valid .tar.gz"],
    );
    let absent = json!({"layerSelector": {"mediaType": "example/other"}});
    assert_fails(&source(&world, &url, absent).await, failed, &["example/other"]);

    let files = json!({"mediaType": "example/files"});
    let found = source(&world, &url, json!({"layerSelector": files})).await;
    assert_eq!(published(&world, SOURCE).await.1, ["a.yaml", "b.md"]);
    let metadata = &found["status"]["artifact"]["metadata"];
    assert_eq!(metadata["org.opencontainers.image.revision"], "main@sha1:abc");
    world.event("origin revision 'main@sha1:abc'").await;
    source(&world, &url, json!({"layerSelector": files, "ignore": "*.md"})).await;
    assert_eq!(published(&world, SOURCE).await.1, ["a.yaml", "c.png"]);
    let copy = json!({"layerSelector": {"mediaType": "example/files", "operation": "copy"}});
    let copied = source(&world, &url, copy).await;
    assert_eq!(
        copied["status"]["artifact"]["digest"],
        weir_fetch::oci::Digest::of(&packed).as_str()
    );

    REGISTRY.push(ns, "latest", &[("big", "x".repeat(30_000))]).unwrap();
    let big = source(&world, &url, json!({})).await;
    assert_fails(&big, failed, &["--max-source-bytes"]);
    assert_eq!(big["status"]["artifact"], copied["status"]["artifact"]);
}

#[tokio::test]
async fn pull_secrets_and_certificates_open_a_private_registry() {
    let world =
        World::with(&["--min-retry-delay=1h", "--max-retry-delay=1h"], GitOptions::default()).await;
    let authority = Arc::new(Authority::new().unwrap());
    let (login, tls) = (Some(("deploy".into(), "Right_Word".into())), Some(authority.clone()));
    let options = FrontOptions { login, tls, tokens: true, mutual_tls: true, ..Default::default() };
    let (front, client) = (REGISTRY.front(options).unwrap(), authority.issue().unwrap());
    let (url, revision) = (front.url(&world.ns), format!("latest@{}", push(&world, "latest", "x")));
    let keys = json!({"ca.crt": authority.certificate(), "tls.crt": client.certificate, "tls.key": client.key});
    secret(&world, "tls", keys).await;
    let pull = async |password| {
        let auths = json!({"auths": {front.host(): {"username": "deploy", "password": password}}});
        secret(&world, "pull", json!({".dockerconfigjson": auths.to_string()})).await;
    };
    let with = async |field: &str, value: Value| {
        let more = json!({"insecure": false, "certSecretRef": {"name": "tls"}, field: value});
        source(&world, &url, more).await
    };
    assert_fails(
        &source(&world, &url, json!({"insecure": false})).await,
        "OCIArtifactPullFailed",
        &["certificate"],
    );
    pull("Wrong_Word").await;
    let refused = with("secretRef", json!({"name": "pull"})).await;
    assert_fails(&refused, "AuthenticationFailed", &["refused the credentials"]);
    assert!(!refused.to_string().contains("Wrong_Word"));
    pull("Right_Word").await;
    assert_eq!(published(&world, SOURCE).await.0, revision);

    let absent = with("serviceAccountName", json!("puller")).await;
    assert_fails(&absent, "AuthenticationFailed", &["ServiceAccount", "puller"]);
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller, namespace: NS}}";
    world.apply(account).await;
    assert_fails(&world.request(SOURCE).await, "AuthenticationFailed", &["requires credentials"]);
    let secrets = json!({"imagePullSecrets": [{"name": "absent"}, {"name": "pull"}]});
    world.patch("ServiceAccount/puller", secrets).await;
    assert_eq!(published(&world, SOURCE).await.0, revision);

    front.throttle(usize::MAX, 600);
    let throttled = world.request(SOURCE).await;
    assert_fails(&throttled, "OCIArtifactPullFailed", &["429", "600 s"]);
    assert_eq!(throttled["status"]["artifact"]["revision"], *revision);
}
