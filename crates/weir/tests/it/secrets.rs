//! Files that the real sops has encrypted with age and PGP keys, applied end to end.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use weir_sandbox::{GitOptions, Sops};

use crate::world::*;

pub const DATA_ONLY: &str = "--encrypted-regex=^(data|stringData)$";

pub fn secret_file(name: &str, password: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {password}\n"
    )
}

pub fn decrypting(world: &World, secret: Option<&str>) -> Value {
    let mut spec = json!({"targetNamespace": world.ns, "decryption": {"provider": "sops"}});
    if let Some(name) = secret {
        spec["decryption"]["secretRef"] = json!({"name": name});
    }
    spec
}

pub async fn stored(world: &World, secret: &str, key: &str) -> String {
    let secret = world.get(&format!("Secret/{secret}")).await;
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap())
        .unwrap()
}

pub async fn fails_with(world: &World, name: &str, part: &str) -> String {
    let says = |object: &Value| message(object, "Ready").contains(part);
    let object = world.wait(&format!("Kustomization/{name}"), part, says).await;
    assert_eq!(condition(&object, "Ready")["status"], "False");
    message(&object, "Ready")
}

#[tokio::test]
async fn resources_generators_patches_components_and_secret_values_are_decrypted() {
    let (world, sops) = (World::new().await, Sops::new().unwrap());
    let ((recipient, identity), (fingerprint, ring)) =
        (sops.age_key(&[]).unwrap(), sops.pgp_key("future-default").unwrap());
    world.secret("keys", json!({"a.agekey": identity, "b.asc": ring})).await;
    let (age, pgp) = (format!("--age={recipient}"), format!("--pgp={fingerprint}"));
    let put = |path: &str, plain: &str, flags: &[&str]| {
        let encrypted = sops.encrypt(path.rsplit('/').next().unwrap(), plain, flags).unwrap();
        world.repository.write(&format!("app/{path}"), encrypted).unwrap();
    };
    put("resource.yaml", &secret_file("resource", "by-pgp"), &[&pgp, DATA_ONLY]);
    put("patch.yaml", &world.fill(&config_map("patched", "by-patch")), &[&age]);
    put("part/vars.env", "USER=admin\n", &[&age]);
    put("part/app.ini", "[db]\nuser = admin\n", &[&age]);
    put("part/blob", "any bytes", &[&age]);
    let disabled = secret_file("as-is", "hidden").replace(
        "metadata:",
        "metadata:\n  annotations: {kustomize.toolkit.fluxcd.io/decrypt: disabled}",
    );
    put("as-is.yaml", &disabled, &[&age, DATA_ONLY]);
    let inner = BASE64_STANDARD.encode(sops.encrypt("a.json", r#"{"a": 1}"#, &[&age]).unwrap());
    let holder = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "holder"}, "data": {"a.yaml": inner}});
    world.repository.write("app/holder.yaml", holder.to_string()).unwrap();
    let root = "resources: [resource.yaml, as-is.yaml, holder.yaml, map.yaml]\ncomponents: [part]\npatches: [{path: patch.yaml}]";
    let part = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nsecretGenerator:\n\
                - {name: made, envs: [vars.env], files: [app.ini, renamed=blob], options: {disableNameSuffixHash: true}}";
    let map = config_map("patched", "plain");
    let files = [
        ("app/kustomization.yaml", root),
        ("app/part/kustomization.yaml", part),
        ("app/map.yaml", &map),
    ];
    world.deploy(&files, &[("app", decrypting(&world, Some("keys")))]).await;

    for (secret, key, expected) in [
        ("resource", "password", "by-pgp"),
        ("made", "USER", "admin"),
        ("made", "app.ini", "[db]\nuser = admin\n"),
        ("made", "renamed", "any bytes"),
        ("holder", "a.yaml", "a: 1\n"),
    ] {
        assert_eq!(stored(&world, secret, key).await, expected);
    }
    assert!(stored(&world, "as-is", "password").await.starts_with("ENC["));
    assert_eq!(world.get("ConfigMap/patched").await["data"]["value"], "by-patch");
}

#[tokio::test]
async fn a_missing_or_wrong_key_and_a_tampered_file_keep_the_last_good_state() {
    let (world, sops) = (World::new().await, Sops::new().unwrap());
    let [(recipient, identity), (_, stranger)] = [(); 2].map(|()| sops.age_key(&[]).unwrap());
    let encrypt =
        |plain: &str| sops.encrypt("a.yaml", plain, &["--age", &recipient, DATA_ONLY]).unwrap();
    let good = encrypt(&secret_file("db", "first-password"));
    world.repository.write("app/a.yaml", &good).unwrap();
    let revision = world.commit().await;
    world.apply(&kustomization("app", decrypting(&world, Some("keys")))).await;
    assert_says(&fails_with(&world, "app", "there is no Secret").await, &["/keys", "agekey"]);
    world.secret("keys", json!({"a.agekey": identity})).await;
    world.ready("app", &revision).await;

    world.secret("keys", json!({"a.agekey": stranger})).await;
    assert_says(
        &fails_with(&world, "app", "no *.agekey matches").await,
        &[&recipient, "app/a.yaml"],
    );
    world.secret("keys", json!({"a.agekey": identity})).await;
    world.ready("app", &revision).await;

    world.repository.write("app/a.yaml", good.replacen("GCM,data:", "GCM,data:AAAA", 1)).unwrap();
    world.commit().await;
    fails_with(&world, "app", "stringData.password has been changed").await;
    assert_eq!(stored(&world, "db", "password").await, "first-password");

    // The API server quotes the value that it refuses; the second pass uses the cached build.
    let refused = sops.encrypt(
        "b.yaml",
        service("web", "clusterIP: second-password"),
        &["--age", &recipient, "--encrypted-regex=^clusterIP$"],
    );
    world.repository.write("app/a.yaml", good + "---\n" + &refused.unwrap()).unwrap();
    world.commit().await;
    assert_says(&fails_with(&world, "app", "clusterIP").await, &["***"]);
    world.weir.wait_for_passes(2).await;
    let (events, object) = (world.list("Event").await, world.get("Kustomization/app").await);
    let everything = format!("{events:?} {object} {}", world.weir.log());
    assert!(!everything.contains("-password"), "{everything}");
}

#[tokio::test]
async fn a_generated_secret_moves_between_kustomizations_that_use_the_global_key() {
    let world = World::with(&["--sops-age-secret=global"], GitOptions::default()).await;
    let sops = Sops::new().unwrap();
    let (recipient, identity) = sops.age_key(&[]).unwrap();
    world.secret("global", json!({"a.agekey": identity})).await;
    let encrypted = sops.encrypt("a.env", "A=b\n", &["--age", &recipient]).unwrap();
    world.repository.write("vars.env", encrypted).unwrap();
    let generator = "resources: [own.yaml]\nsecretGenerator: [{name: made, envs: [../vars.env]}]";
    let (plain, spec) = ("resources: [own.yaml]", decrypting(&world, None));
    let own = [config_map("old", "x"), config_map("new", "x")];
    let files = [
        ("old/own.yaml", &*own[0]),
        ("new/own.yaml", &own[1]),
        ("old/kustomization.yaml", generator),
        ("new/kustomization.yaml", plain),
    ];
    world.deploy(&files, &[("old", spec.clone()), ("new", spec)]).await;
    let made = inventory(&world.get("Kustomization/old").await)
        .into_iter()
        .find(|id| id.starts_with("Secret/made-"))
        .unwrap();
    let uid = world.uid(&made).await;

    // While the new owner sleeps, only a build on its behalf can tell that it wants this name.
    world.patch("Kustomization/new", json!({"spec": {"suspend": true}})).await;
    world.write("old/kustomization.yaml", plain);
    world.write("new/kustomization.yaml", generator);
    let revision = world.commit().await;
    world.ready("old", &revision).await;
    world.patch("Kustomization/new", json!({"spec": {"suspend": false}})).await;
    assert!(inventory(&world.ready("new", &revision).await).contains(&made));
    assert_eq!(world.uid(&made).await, uid);
}
