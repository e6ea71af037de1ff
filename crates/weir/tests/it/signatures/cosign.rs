//! Artifacts signed with keys by the real cosign, and keyless by a Sigstore of the tests' own.

use serde_json::{Value, json};
use weir_sandbox::{FrontOptions, Program};

use super::sigstore::{Fault, ISSUER, SUBJECT, Sigstore};
use super::{assert_refused, assert_verified, attach, fallback_tag, push_layer};
use crate::oci::{REGISTRY, SOURCE, apply_source, push, secret, source};
use crate::world::*;

const FAILED: &str = "VerificationError";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

fn run(program: Program, line: &str) {
    REGISTRY.run(program, &line.split(' ').collect::<Vec<_>>()).unwrap();
}

/// Makes a key pair, and gives the public key.
pub fn generate(name: &str) -> String {
    run(Program::Cosign, &format!("generate-key-pair --output-key-prefix {name}"));
    std::fs::read_to_string(REGISTRY.scratch().path().join(format!("{name}.pub"))).unwrap()
}

pub fn sign(key: &str, artifact: &str, bundles: bool) {
    let offline = "--use-signing-config=false --tlog-upload=false";
    run(
        Program::Cosign,
        &format!("sign -y --key {key}.key {offline} --new-bundle-format={bundles} {artifact}"),
    );
}

async fn keys_decide_what_is_applied(bundles: bool) {
    let world = World::new().await;
    let name = format!("{}/{}", REGISTRY.host(), world.ns);
    let (ours, theirs) = (world.fill("NS-ours"), world.fill("NS-theirs"));
    let (our_key, their_key) = (generate(&ours), generate(&theirs));
    let sign = |key: &str, digest: &str| sign(key, &format!("{name}@{digest}"), bundles);
    let first = push(&world, "latest", "signed");
    let (url, good) = (REGISTRY.url(&world.ns), format!("latest@{first}"));
    secret(&world, "keys", json!({"ours.pub": our_key})).await;
    let verify = json!({"verify": {"provider": "cosign", "secretRef": {"name": "keys"}}});
    let unsigned = source(&world, &url, verify.clone()).await;
    assert_refused(&unsigned, FAILED, &["not signed"]);
    assert_eq!(unsigned["status"]["artifact"], Value::Null);
    sign(&ours, &first);
    assert_verified(&world.request(SOURCE).await, &good, &["ours.pub"]);
    apply_source(&world).await;
    world.ready("app", &good).await;

    // Other content is pushed, and given the first one's signature.
    let (second, suffix) = (push(&world, "latest", "altered"), if bundles { "" } else { ".sig" });
    let [from, to] = [&first, &second].map(|digest| fallback_tag(digest) + suffix);
    run(Program::Crane, &format!("tag {name}:{from} {to}"));
    assert_refused(&world.request(SOURCE).await, FAILED, &["another artifact"]);
    let third = push(&world, "latest", "foreign");
    sign(&theirs, &third);
    let refused = world.request(SOURCE).await;
    assert_refused(&refused, FAILED, &["none of the keys"]);
    assert_eq!(refused["status"]["artifact"]["revision"], *good);
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "signed");

    // The keys decide afresh when they change, here through the referrers API.
    let front = REGISTRY.front(FrontOptions { tokens: true, ..FrontOptions::default() }).unwrap();
    source(&world, &front.url(&world.ns), verify).await;
    secret(&world, "keys", json!({"ours.pub": our_key, "theirs.pub": their_key})).await;
    world.ready("app", &format!("latest@{third}")).await;
    secret(&world, "keys", json!({"theirs.pub": our_key})).await;
    world.reports(SOURCE, "SourceVerified", FAILED).await;
}

#[tokio::test]
async fn bundles_made_with_a_key_decide_what_is_applied() {
    keys_decide_what_is_applied(true).await;
}

#[tokio::test]
async fn the_older_format_made_with_a_key_decides_what_is_applied() {
    keys_decide_what_is_applied(false).await;
}

#[tokio::test]
async fn a_keyless_signature_needs_the_identity_the_authority_and_both_logs() {
    let (world, sigstore) = (World::new().await, Sigstore::new());
    secret(&world, "root", json!({"trusted_root.json": sigstore.trusted_root().to_string()})).await;
    let url = REGISTRY.url(&world.ns);
    let expect = async |issuer: &str, subject: &str| {
        let identities =
            json!([{"issuer": "^none$", "subject": ".*"}, {"issuer": issuer, "subject": subject}]);
        let verify = json!({"provider": "cosign", "matchOIDCIdentity": identities, "trustedRootSecretRef": {"name": "root"}});
        source(&world, &url, json!({"verify": verify})).await
    };
    for bundles in [true, false] {
        let digest = push(&world, "latest", &format!("bundles-{bundles}"));
        assert_refused(&expect(ISSUER, SUBJECT).await, FAILED, &["not signed"]);
        let sign = |signed: &str, fault| {
            if bundles {
                attach(
                    &world,
                    &digest,
                    BUNDLE,
                    BUNDLE,
                    sigstore.bundle(signed, fault).to_string().as_bytes(),
                );
            } else {
                let (payload, annotations) = sigstore.layer(signed, fault);
                let media_type = "application/vnd.dev.cosign.simplesigning.v1+json";
                let mut layer =
                    REGISTRY.push_blob(&world.ns, media_type, payload.as_bytes()).unwrap();
                layer["annotations"] = annotations;
                push_layer(&world, &(fallback_tag(&digest) + ".sig"), layer);
            }
        };
        for (fault, cause) in [
            (Fault::OtherAuthority, "chain"),
            (Fault::NoReceipt, "signed certificate timestamp"),
            (Fault::OtherLog, "log"),
            (Fault::Unlogged, "proof"),
            (Fault::LoggedLate, "expired"),
            (Fault::OtherKey, "signature"),
        ] {
            sign(&digest, Some(fault));
            assert_refused(&world.request(SOURCE).await, FAILED, &[cause]);
        }
        sign(&format!("sha256:{}", "0".repeat(64)), None);
        assert_refused(&world.request(SOURCE).await, FAILED, &["artifact"]);
        sign(&digest, None);
        assert_verified(
            &world.request(SOURCE).await,
            &format!("latest@{digest}"),
            &[SUBJECT, ISSUER],
        );
        for (issuer, subject) in [(ISSUER, "^https://other"), ("^https://other", SUBJECT)] {
            assert_refused(
                &expect(issuer, subject).await,
                FAILED,
                &[SUBJECT, "matches no identity"],
            );
        }
        let public = source(&world, &url, json!({"verify": {"provider": "cosign"}})).await;
        assert_refused(&public, FAILED, &["log"]);
    }
    assert_refused(&expect("(", SUBJECT).await, FAILED, &["matchOIDCIdentity"]);
}
