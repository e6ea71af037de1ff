//! SPIFFE with registries, key services and the API server.

use std::sync::Arc;

use base64::prelude::*;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use weir_sandbox::{FrontOptions, GitOptions, Scripted, Sops, User};

use super::runtime::{Agent, Authority};
use super::{brokered, claims_in, logged, opt_in, subject_of};
use crate::key_services::{as_account, relabelled};
use crate::oci::{REGISTRY, SOURCE, source};
use crate::secrets::stored;
use crate::world::*;

#[tokio::test]
async fn a_registry_is_sent_the_objects_token() {
    let own = Authority::new();
    let (world, _agent) = brokered(&own, "t/server", &[]).await;
    let login = Some(("jwt".into(), "another".into()));
    let front = REGISTRY.front(FrontOptions { login, ..Default::default() }).unwrap();
    // This server is the registry's address. It passes requests on, and keeps what they say.
    let heard = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let (log, behind) = (heard.clone(), front.host().to_owned());
    let relay = move |stream| {
        let (log, behind) = (log.clone(), behind.clone());
        async move {
            let (from, mut back) = tokio::io::split(stream);
            let (mut replies, mut onward) = TcpStream::connect(behind).await.unwrap().into_split();
            let mut from =
                tokio_util::io::InspectReader::new(from, |it: &[u8]| log.lock().extend(it));
            let _ = tokio::try_join!(
                tokio::io::copy(&mut from, &mut onward),
                tokio::io::copy(&mut replies, &mut back)
            );
        }
    };
    let host = own.serve(own.issue("t/registry"), false, relay).await;
    let last = |scheme: &str| {
        let heard = String::from_utf8(heard.lock().clone()).unwrap();
        heard.rsplit_once(scheme).unwrap().1.lines().next().unwrap().to_owned()
    };
    let refused =
        source(&world, &format!("oci://{host}/app"), json!({"serviceAccountName": "app"})).await;
    assert_says(&message(&refused, "Ready"), &["refused the credentials"]);
    let claims = claims_in(&last("Bearer ")).unwrap();
    let subject = format!("ocirepositories/{}/app/{}", world.ns, world.uid(SOURCE).await);
    assert!(claims["sub"].as_str().unwrap().ends_with(&subject), "{claims}");
    assert_eq!(claims["aud"], json!([host.to_string()]));

    opt_in(&world, json!({"provider": "spiffe", "type": "jwt", "username": "jwt"})).await;
    world.request(SOURCE).await;
    let pair = String::from_utf8(BASE64_STANDARD.decode(last("Basic ")).unwrap()).unwrap();
    assert_eq!(claims_in(pair.strip_prefix("jwt:").unwrap()).unwrap()["sub"], claims["sub"]);
}

#[tokio::test]
async fn each_kustomization_decrypts_as_itself() {
    let (world, _agent) = brokered(&Authority::new(), "t/server", &[]).await;
    let vault = Scripted::start(|asked| match &*asked.path {
        "/v1/auth/jwt/login" if asked.json()["role"] == "sops" => {
            (200, json!({"auth": {"client_token": asked.json()["jwt"], "lease_duration": 600}}))
        }
        "/v1/transit/decrypt/k" => {
            (200, json!({"data": {"plaintext": asked.json()["ciphertext"]}}))
        }
        _ => (403, json!({})),
    });
    let vault = vault.unwrap();
    let key = json!({"vault_address": vault.url(), "engine_path": "transit", "key_name": "k"});
    let file = relabelled(&Sops::new().unwrap(), "a", "hc_vault", key, &BASE64_STANDARD);
    let (role, path) =
        ("transit-engine.auth.fluxcd.io/role", "transit-engine.auth.fluxcd.io/login-path");
    opt_in(
        &world,
        json!({"provider": "spiffe", "type": "jwt", role: "sops", path: "auth/jwt/login"}),
    )
    .await;
    for name in ["one", "two"] {
        world.repository.write(&format!("{name}/a.yaml"), &file).unwrap();
    }
    world.deploy(&[], &[("one", as_account(&world)), ("two", as_account(&world))]).await;
    assert_eq!(stored(&world, "a", "password").await, "opened");
    let asked = vault.asked("decrypt");
    let callers: Vec<_> =
        asked.iter().filter_map(|it| claims_in(it.header("x-vault-token"))).collect();
    for name in ["one", "two"] {
        let subject = subject_of(&world, name).await;
        assert!(callers.iter().any(|claims| claims["sub"] == subject), "{callers:?}");
    }
}

/// A variable that leads Weir to the API server through a front with this id.
async fn kubeconfig_through(own: &Authority, id: &str) -> String {
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(PLANE.kubeconfig(User::Weir)).unwrap()).unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let pem = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&pem.unwrap()).unwrap()).unwrap();
    let tls = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = TlsConnector::from(Arc::new(tls.with_no_client_auth()));
    let relay = move |mut stream| {
        let connector = connector.clone();
        async move {
            let onward = TcpStream::connect(PLANE.url().trim_start_matches("https://")).await;
            let onward = connector.connect("localhost".try_into().unwrap(), onward.unwrap()).await;
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut onward.unwrap()).await;
        }
    };
    let front = own.serve(own.issue(id), false, relay).await;
    cluster["server"] = format!("https://{front}").into();
    let file = PLANE.scratch().write(&format!("kubeconfig-{}", front.port()), config.to_string());
    format!("KUBECONFIG={}", file.unwrap().display())
}

#[tokio::test]
async fn the_api_server_is_known_by_its_id() {
    let own = Authority::new();
    let agent = Agent::giving(&own, "t/weir");
    let (variable, flag) =
        (agent.variable(), "--authorized-kube-apiserver-spiffe-id=spiffe://t/api");
    let right = kubeconfig_through(&own, "t/api").await;
    let mut world = World::with(&[&variable, flag, &right], GitOptions::default()).await;
    world.deploy(&[("app/a.yaml", &config_map("a", "one"))], &[("app", json!({}))]).await;
    world.restart_with([kubeconfig_through(&own, "t/other").await]);
    logged(&world.weir, "spiffe://t/other is not an authorized SPIFFE id", 1).await;
}
