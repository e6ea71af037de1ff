//! GitRepository, and the artifacts that it publishes.

use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use weir_sandbox::{Authority, GitOptions};
use weir_tree::{Entry, Limits, TreePath};

use crate::world::*;

async fn artifact(world: &World, name: &str) -> (String, Vec<String>) {
    published(world, &format!("GitRepository/{name}")).await
}

/// Waits for the source to be ready, downloads its artifact, and returns the revision and the files.
pub async fn published(world: &World, source: &str) -> (String, Vec<String>) {
    let is_ready = |s: &Value| {
        condition(s, "Ready")["status"] == "True"
            && s["status"]["observedGeneration"] == s["metadata"]["generation"]
    };
    let artifact = &world.wait(source, "Ready", is_ready).await["status"]["artifact"];
    let path = format!("/{}", artifact["path"].as_str().unwrap());
    assert!(artifact["url"].as_str().unwrap().ends_with(&path));
    let reply = world.weir.http("--storage-addr", &path).await;
    let body = &reply[reply.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4..];
    assert_eq!(artifact["digest"], format!("sha256:{}", hex::encode(Sha256::digest(body))));
    let tree = weir_fetch::archive::unpack(body, Limits::default()).unwrap();
    let files = tree.walk(&TreePath::root()).filter(|(_, entry)| matches!(entry, Entry::File(_)));
    (
        artifact["revision"].as_str().unwrap().to_owned(),
        files.map(|(path, _)| path.to_string()).collect(),
    )
}

#[tokio::test]
async fn each_kind_of_reference_gives_fluxs_revision() {
    let world = World::new().await;
    let first = world.repository.git(&["rev-parse", "HEAD"]).unwrap();
    world.repository.tag("v1.2.0").unwrap();
    world.write("second", "");
    let second = world.repository.commit("Second").unwrap();
    world.repository.tag("v2.0.0").unwrap();
    let cases = [
        (json!({"branch": "main"}), format!("main@sha1:{second}")),
        (json!({"tag": "v1.2.0", "branch": "main"}), format!("v1.2.0@sha1:{first}")),
        (json!({"semver": "<2"}), format!("v1.2.0@sha1:{first}")),
        (
            json!({"name": "refs/tags/v2.0.0", "tag": "v1.2.0"}),
            format!("refs/tags/v2.0.0@sha1:{second}"),
        ),
        (json!({"commit": first}), format!("sha1:{first}")),
    ];
    for (reference, revision) in cases {
        world
            .apply(&git_repository("other", world.repository.url(), json!({"ref": reference})))
            .await;
        assert_eq!(artifact(&world, "other").await.0, revision);
    }
    world.patch("GitRepository/other", json!({"spec": {"ref": null}})).await;
    assert_says(
        &world.reports("GitRepository/other", "Ready", "GitOperationFailed").await,
        &["master"],
    );
    assert_eq!(
        world.get("GitRepository/other").await["status"]["artifact"]["revision"],
        format!("sha1:{first}")
    );
}

#[tokio::test]
async fn ignore_sparse_checkout_and_include_shape_the_artifact() {
    let world = World::new().await;
    ["app/a.yaml", "app/logo.png", "docs/b.md"].iter().for_each(|path| world.write(path, ""));
    world.commit().await;
    assert_eq!(artifact(&world, "fleet").await.1, ["README.md", "app/a.yaml", "docs/b.md"]);
    let other = async |more| {
        world.apply(&git_repository("other", world.repository.url(), more)).await;
        artifact(&world, "other").await.1
    };
    assert_eq!(other(json!({"ignore": "*.md"})).await, ["app/a.yaml", "app/logo.png"]);
    assert_eq!(other(json!({"sparseCheckout": ["docs"]})).await, ["docs/b.md"]);
    let include =
        json!([{"repository": {"name": "fleet"}, "fromPath": "app", "toPath": "vendor/app"}]);
    assert_eq!(
        other(json!({"sparseCheckout": ["docs"], "include": include})).await,
        ["docs/b.md", "vendor/app/a.yaml"]
    );

    world.write("app/c.yaml", "");
    let revision = world.commit().await;
    world
        .wait("GitRepository/other", "the include", |other| {
            other["status"]["includedArtifacts"][0]["revision"] == *revision
        })
        .await;
    assert_eq!(
        artifact(&world, "other").await.1,
        ["docs/b.md", "vendor/app/a.yaml", "vendor/app/c.yaml"]
    );
    world
        .patch(
            "GitRepository/fleet",
            json!({"spec": {"include": [{"repository": {"name": "other"}}]}}),
        )
        .await;
    world.reports("GitRepository/fleet", "Ready", "IncludeCycle").await;
}

#[tokio::test]
async fn an_unchanged_remote_costs_one_ref_listing_and_old_artifacts_are_collected() {
    let world = World::with(&["--artifact-retention-ttl=0s"], GitOptions::default()).await;
    for text in ["one", "two", "three"] {
        world.write("file", text);
        world.commit().await;
    }
    let before = world.git.requests().len();
    world.request("GitRepository/fleet").await;
    assert_eq!(world.git.requests()[before..], ["POST /fleet/git-upload-pack ls-refs"]);
    let folder = world.weir.storage().join(world.fill("gitrepository/NS/fleet"));
    assert_eq!(folder.read_dir().unwrap().count(), 2);
    assert!(world.weir.http("--storage-addr", "/../log").await.starts_with(b"HTTP/1.0 404"));
    world.delete("GitRepository/fleet").await;
    world.gone("GitRepository/fleet").await;
    assert!(!folder.exists());
}

#[tokio::test]
async fn after_a_restart_on_an_empty_disk_the_same_artifact_is_rebuilt() {
    let mut world = World::new().await;
    let revision =
        world.deploy(&[("app/a.yaml", &config_map("a", "x"))], &[("app", json!({}))]).await;
    let (before, object) = (world.get("GitRepository/fleet").await, world.get("ConfigMap/a").await);
    world.restart();
    assert_eq!(
        world.request("GitRepository/fleet").await["status"]["artifact"],
        before["status"]["artifact"]
    );
    assert_eq!(artifact(&world, "fleet").await.0, revision);
    assert_eq!(condition(&world.request("Kustomization/app").await, "Ready")["status"], "True");
    assert_eq!(world.get("ConfigMap/a").await, object);
}

#[tokio::test]
async fn credentials_and_certificates_come_from_the_secret_and_mending_it_is_noticed() {
    let authority = Arc::new(Authority::new().unwrap());
    let git = GitOptions {
        basic_auth: Some(("deploy".into(), "Right_Word".into())),
        tls: Some(authority.clone()),
        ..GitOptions::default()
    };
    let world = World::with(&["--min-retry-delay=1h", "--max-retry-delay=1h"], git).await;
    world.patch("GitRepository/fleet", json!({"spec": {"secretRef": {"name": "login"}}})).await;
    world.apply(&kustomization("app", json!({}))).await;
    world
        .wait("Kustomization/app", "the source's trouble", |app| {
            message(app, "Ready").contains("there is no Secret")
        })
        .await;
    let login = |password| json!({"username": "deploy", "password": password, "ca.crt": authority.certificate()});
    world.secret("login", login("Wrong_Word")).await;
    let refused = |source: &Value| {
        condition(source, "FetchFailed")["reason"] == "AuthenticationFailed"
            && !message(source, "Ready").contains("no Secret")
    };
    assert!(
        !world
            .wait("GitRepository/fleet", "a refusal", refused)
            .await
            .to_string()
            .contains("Wrong_Word")
    );
    world.secret("login", login("Right_Word")).await;
    assert_eq!(artifact(&world, "fleet").await.1, ["README.md"]);
}

#[tokio::test]
async fn a_source_past_its_limit_publishes_nothing_new() {
    let world = World::with(&["--max-source-bytes=10000"], GitOptions::default()).await;
    let (revision, _) = artifact(&world, "fleet").await;
    world.write("big", &"x".repeat(20_000));
    world.repository.commit("Big").unwrap();
    assert_says(
        &message(&world.request("GitRepository/fleet").await, "Ready"),
        &["--max-source-bytes"],
    );
    assert_eq!(world.get("GitRepository/fleet").await["status"]["artifact"]["revision"], *revision);
}

#[tokio::test]
async fn a_real_sshd_is_fetched_from_only_when_both_keys_are_the_known_ones() {
    let world = World::new().await;
    let [server, stranger] =
        ["ed25519", "ecdsa"].map(|algorithm| weir_sandbox::SshServer::start(algorithm).unwrap());
    let other_host = format!(
        "{} {}",
        server.known_hosts.split(' ').next().unwrap(),
        stranger.known_hosts.split_once(' ').unwrap().1
    );
    let url = format!("{}{}", server.url, world.repository.path().display());
    world
        .apply_verbatim(
            &git_repository("other", &url, json!({"secretRef": {"name": "key"}}))
                .replace("\"NS\"", &format!("{:?}", world.ns)),
        )
        .await;
    for (identity, known_hosts, says) in [
        (&stranger.identity, &server.known_hosts, "refused the SSH identity"),
        (&server.identity, &other_host, "known_hosts"),
    ] {
        world.secret("key", json!({"identity": identity, "known_hosts": known_hosts})).await;
        let refused = world
            .wait("GitRepository/other", says, |other| message(other, "Ready").contains(says))
            .await;
        assert!(refused["status"]["artifact"].is_null());
    }
    world
        .secret("key", json!({"identity": server.identity, "known_hosts": server.known_hosts}))
        .await;
    assert_eq!(artifact(&world, "other").await.1, ["README.md"]);
}
