//! Data keys held by key services, and the identities that call them and Git hosts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use futures::FutureExt;
use serde_json::{Value, json};
use weir_cloud::{Cloud, Identity, Provider};
use weir_sandbox::{GitOptions, Moto, Openssl, RsaKey, Scripted, Sops, User, Vault};

use crate::secrets::{DATA_ONLY, decrypting, fails_with, secret_file, stored};
use crate::world::*;

const GATE: &str = "--feature-gates=ObjectLevelWorkloadIdentity=true";

async fn account(world: &World, annotations: Value) {
    let metadata = json!({"name": "app", "namespace": world.ns, "annotations": annotations});
    let object = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    world.apply_verbatim(&object.to_string()).await;
}

pub fn as_account(world: &World) -> Value {
    let mut spec = decrypting(world, None);
    spec["decryption"]["serviceAccountName"] = json!("app");
    spec
}

fn put(world: &World, sops: &Sops, name: &str, flags: &[&str]) {
    let encrypted =
        sops.encrypt("a.yaml", secret_file(name, "opened"), &[flags, &[DATA_ONLY]].concat());
    world.repository.write(&format!("{name}/a.yaml"), encrypted.unwrap()).unwrap();
}

#[tokio::test]
async fn aws_kms_and_ecr_accept_what_weir_signs() {
    let (moto, mut sops) = (Moto::start().unwrap(), Sops::new().unwrap());
    let endpoint = format!("AWS_ENDPOINT_URL={}", moto.url());
    let world = World::with(&[GATE, &endpoint], GitOptions::default()).await;
    let key = moto.call("kms", "TrentService.CreateKey", &json!({})).unwrap();
    let key = format!("--kms={}", key["KeyMetadata"]["Arn"].as_str().unwrap());
    sops.variables.push(("AWS_ENDPOINT_URL", moto.url().into()));
    sops.variables
        .extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, "x".into())));
    let role = "arn:aws:iam::123456789012:role/app";
    put(&world, &sops, "federated", &[&format!("{key}+{role}")]);
    put(&world, &sops, "keyed", &[&key, "--encryption-context=team:shop"]);
    account(&world, json!({"eks.amazonaws.com/role-arn": role})).await;
    let revision = world.deploy(&[], &[("federated", as_account(&world))]).await;
    assert_eq!(stored(&world, "federated", "password").await, "opened");

    let (id, secret) = moto.require_signatures().unwrap();
    let keys = |secret: &str| json!({"sops.aws-kms": format!("aws_access_key_id: {id}\naws_secret_access_key: '{secret}'")});
    world.secret("keys", keys("wrong")).await;
    world.apply(&kustomization("keyed", decrypting(&world, Some("keys")))).await;
    assert_says(&fails_with(&world, "keyed", "AWS KMS at").await, &["403"]);
    world.secret("keys", keys(&secret)).await;
    world.ready("keyed", &revision).await;
    assert_eq!(stored(&world, "keyed", "password").await, "opened");

    let variables = [
        ("AWS_ENDPOINT_URL", moto.url()),
        ("AWS_ACCESS_KEY_ID", &id),
        ("AWS_SECRET_ACCESS_KEY", &secret),
    ];
    let cloud = Cloud::new(variables.map(|(name, value)| (name.into(), value.into())));
    let own = Identity::controller(Arc::new(|_| std::future::pending().boxed()));
    let host = "123456789012.dkr.ecr.us-east-1.amazonaws.com";
    let login = cloud.registry_login(Provider::Aws, &own, host).await.unwrap();
    assert_eq!((&*login.username, login.password.expose()), ("AWS", "123456789012-auth-token"));
}

#[tokio::test]
async fn vault_takes_a_token_or_a_service_accounts_login() {
    let (vault, mut sops) = (Vault::start().unwrap(), Sops::new().unwrap());
    // The controller's own token is for another server, so it must not be sent to this one.
    let token = format!("VAULT_TOKEN={}", Vault::TOKEN);
    let flags = [GATE, "--sops-vault-configmap=vaults", "VAULT_ADDR=http://127.0.0.1:1", &token];
    let world = World::with(&flags, GitOptions::default()).await;
    let admin: Value =
        serde_json::from_slice(&std::fs::read(PLANE.kubeconfig(User::Admin)).unwrap()).unwrap();
    let ca = admin["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    let ca = String::from_utf8(BASE64_STANDARD.decode(ca).unwrap()).unwrap();
    for (path, data) in [
        ("transit/keys/shop", json!({})),
        (
            "sys/policies/acl/open",
            json!({"policy": r#"path "transit/decrypt/shop" { capabilities = ["update"] }"#}),
        ),
        ("sys/auth/kubernetes", json!({"type": "kubernetes"})),
        (
            "auth/kubernetes/config",
            json!({"kubernetes_host": PLANE.url(), "kubernetes_ca_cert": ca, "token_reviewer_jwt": admin["users"][0]["user"]["token"], "disable_local_ca_jwt": true}),
        ),
        (
            &world.fill("auth/kubernetes/role/NS_app"),
            json!({"bound_service_account_names": "app", "bound_service_account_namespaces": world.ns, "audience": vault.url(), "token_policies": "open"}),
        ),
    ] {
        vault.write(path, &data).unwrap();
    }
    sops.variables.push(("VAULT_TOKEN", Vault::TOKEN.into()));
    let key = format!("--hc-vault-transit={}/v1/transit/keys/shop", vault.url());
    ["token", "login", "nobody"].iter().for_each(|name| put(&world, &sops, name, &[&key]));
    world.secret("keys", json!({"sops.vault-token": format!("{}\n", Vault::TOKEN)})).await;
    account(&world, json!({})).await;
    let listing = |instances: Value| {
        let data = json!({"config.yaml": json!({"instances": instances}).to_string()});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "vaults", "namespace": "NS"}, "data": data}).to_string()
    };
    world.apply(&listing(json!([]))).await;
    world.deploy(&[], &[("token", decrypting(&world, Some("keys")))]).await;
    world.apply(&kustomization("nobody", decrypting(&world, None))).await;
    fails_with(&world, "nobody", "there is no sops.vault-token").await;
    world
        .apply(&listing(json!([{"address": vault.url(), "loginPath": "auth/kubernetes/login"}])))
        .await;
    world.apply(&kustomization("login", as_account(&world))).await;
    world.reports("Kustomization/login", "Ready", "ReconciliationSucceeded").await;
    for name in ["token", "login"] {
        assert_eq!(stored(&world, name, "password").await, "opened");
    }
}

/// A Secret that sops has encrypted with age, relabelled as if another key held its data key.
/// The stand-ins' encryption is to do nothing.
pub fn relabelled(
    sops: &Sops,
    name: &str,
    kind: &str,
    mut key: Value,
    base64: &impl Engine,
) -> String {
    let (recipient, identity) = sops.age_key(&[]).unwrap();
    let file =
        sops.encrypt("a.yaml", secret_file(name, "opened"), &["--age", &recipient, DATA_ONLY]);
    let mut object = weir_yaml::parse_documents(&file.unwrap()).unwrap().remove(0);
    let age = object["sops"]["age"].take();
    key["enc"] =
        base64.encode(sops.data_key(&identity, age[0]["enc"].as_str().unwrap()).unwrap()).into();
    object["sops"][kind] = json!([key]);
    object.to_string()
}

#[tokio::test]
async fn google_and_azure_are_asked_once_for_a_key_and_again_after_an_outage() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let rsa = RsaKey::new().unwrap();
    let file = Openssl::new("").unwrap().pkcs12(&rsa.pem(), "-passout pass:p").unwrap();
    let server =
        Scripted::start(move |asked| match (&*asked.path, asked.header("authorization")) {
            ("/v1/token", _) => (200, json!({"access_token": "google", "expires_in": 3600})),
            ("/tenant/oauth2/v2.0/token", _)
                if rsa.verify(&asked.field("client_assertion")).is_some() =>
            {
                (200, json!({"access_token": asked.field("scope"), "expires_in": 3600}))
            }
            _ if down.load(Ordering::SeqCst) => (429, json!("3600")),
            ("/v1/projects/p/locations/l/keyRings/r/cryptoKeys/k:decrypt", "Bearer google") => {
                (200, json!({"plaintext": asked.json()["ciphertext"]}))
            }
            ("/keys/k/1/decrypt", "Bearer https://weir.test/.default") => {
                (200, json!({"value": asked.json()["value"]}))
            }
            _ => (403, json!({})),
        });
    let (server, sops, scratch) = (server.unwrap(), Sops::new().unwrap(), PLANE.scratch());
    let azure = scratch.write("azure.json", r#"{"keyVaultDNSSuffix": "weir.test"}"#).unwrap();
    let ca = scratch.write("vendors.crt", server.authority().certificate()).unwrap();
    let flags = [
        GATE.to_owned(),
        "--default-decryption-service-account=app".to_owned(),
        format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_STS={}", server.url()),
        format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDKMS={}", server.url()),
        format!("AZURE_AUTHORITY_HOST={}", server.url()),
        format!("AZURE_ENVIRONMENT_FILEPATH={}", azure.display()),
        format!("HTTPS_PROXY={}", server.proxy()),
        format!("SSL_CERT_FILE={}", ca.display()),
    ];
    let world = World::with(&flags.each_ref().map(String::as_str), GitOptions::default()).await;
    account(&world, json!({"gcp.auth.fluxcd.io/workload-identity-provider": "projects/1"})).await;
    let application = json!({"tenant": "tenant", "appId": "a", "clientCertificate": BASE64_STANDARD.encode(file), "clientCertificatePassword": "p"});
    world.secret("keys", json!({"sops.azure-kv": application.to_string()})).await;
    let google = json!({"resource_id": "projects/p/locations/l/keyRings/r/cryptoKeys/k"});
    let azure = json!({"vault_url": "https://shop.weir.test", "name": "k", "version": "1"});
    world
        .repository
        .write("app/a.yaml", relabelled(&sops, "a", "gcp_kms", google, &BASE64_STANDARD))
        .unwrap();
    world
        .repository
        .write("app/b.yaml", relabelled(&sops, "b", "azure_kv", azure, &BASE64_URL_SAFE_NO_PAD))
        .unwrap();
    let revision = world.commit().await;
    world.apply(&kustomization("app", decrypting(&world, Some("keys")))).await;
    fails_with(&world, "app", "429").await;
    is_down.store(false, Ordering::SeqCst);
    world.ready("app", &revision).await;
    assert_eq!(
        [stored(&world, "a", "password").await, stored(&world, "b", "password").await],
        ["opened"; 2]
    );

    let token = server.asked("/v1/token")[0].field("subject_token");
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    assert_says(
        &String::from_utf8(claims).unwrap(),
        &[&world.fill("serviceaccount:NS:app"), "//iam.googleapis.com/projects/1"],
    );
    let calls = server.asked("").len();
    world.write("app/c.yaml", &config_map("c", "x"));
    world.ready("app", &world.commit().await).await;
    assert_eq!(server.asked("").len(), calls);
}

#[tokio::test]
async fn a_github_app_fetches_and_other_providers_need_the_gate_and_their_own_hosts() {
    let server = Scripted::start(|asked| match &*asked.path {
        "/app/installations/7/access_tokens" => {
            (201, json!({"token": "ghs_1", "expires_at": "2100-01-01T00:00:00Z"}))
        }
        _ => (404, json!({})),
    });
    let (server, basic_auth) = (server.unwrap(), Some(("x-access-token".into(), "ghs_1".into())));
    let world = World::with(&[], GitOptions { basic_auth, ..GitOptions::default() }).await;
    let app = json!({"githubAppID": "1", "githubAppInstallationID": "7", "githubAppBaseURL": server.url(), "githubAppPrivateKey": RsaKey::new().unwrap().pem()});
    world.secret("app", app).await;
    let url = world.repository.url();
    for (name, spec, reason, says) in [
        (
            "github",
            json!({"provider": "github", "secretRef": {"name": "app"}}),
            "Succeeded",
            "stored",
        ),
        ("azure", json!({"provider": "azure"}), "InvalidProviderConfiguration", "dev.azure.com"),
        (
            "aws",
            json!({"provider": "aws", "serviceAccountName": "app"}),
            "FeatureGateDisabled",
            "ObjectLevel",
        ),
    ] {
        world.apply(&git_repository(name, url, spec)).await;
        assert_says(
            &world.reports(&format!("GitRepository/{name}"), "Ready", reason).await,
            &[says],
        );
    }
    world.request("GitRepository/github").await;
    assert_eq!(server.asked("").len(), 1);
}
