//! notation's checks of revocation and timestamps, against an authority that the real openssl runs.

use std::sync::Arc;
use std::sync::Mutex;

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use rcgen::KeyPair;
use serde_json::{Value, json};
use weir_sandbox::Openssl;

use super::notation::{COSE, FAILED, JWS, Signer, trust};
use super::{assert_refused, assert_verified, key};
use crate::oci::{SOURCE, push};
use crate::world::*;

const CONFIGURATION: &str = "
[ca]
default_ca = own
[own]
database = index.txt
new_certs_dir = .
rand_serial = yes
certificate = root.crt
private_key = root.key
default_md = sha256
default_days = 2
default_crl_days = 1
unique_subject = no
policy = names
[names]
C = supplied
ST = supplied
O = supplied
CN = supplied
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign, cRLSign
[plain]
keyUsage = critical, digitalSignature
[by_ocsp]
keyUsage = critical, digitalSignature
authorityInfoAccess = OCSP;URI:URL/ocsp
[by_either]
keyUsage = critical, digitalSignature
authorityInfoAccess = OCSP;URI:URL/absent
crlDistributionPoints = URI:URL/full.crl
[responder]
extendedKeyUsage = OCSPSigning
[clock]
keyUsage = critical, digitalSignature
extendedKeyUsage = critical, timeStamping
crlDistributionPoints = URI:URL/full.crl
[partition]
issuingDistributionPoint = critical, @elsewhere
[elsewhere]
fullname = URI:URL/other.crl
[full]
2.5.29.20 = ASN1:INTEGER:5
freshestCRL = URI:URL/delta.crl
[delta]
2.5.29.20 = ASN1:INTEGER:6
2.5.29.27 = critical, ASN1:INTEGER:5
[tsa]
default_tsa = stamps
[stamps]
serial = stamps.serial
default_policy = 1.2.3.4
digests = sha256
signer_digest = sha384
ess_cert_id_alg = sha256
accuracy = secs:1, millisecs:500
clock_precision_digits = 3
";
const SINCE_2020: &str = "-not_before 20200101000000Z";

struct Authority {
    openssl: Openssl,
    /// Who signs OCSP answers, and for how long they hold.
    responder: Mutex<&'static str>,
}

impl Authority {
    /// It serves OCSP at `/ocsp`, and its files.
    async fn start() -> Arc<Self> {
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let openssl = Openssl::new(&CONFIGURATION.replace("URL", &url)).unwrap();
        openssl.folder.write("index.txt", "").unwrap();
        openssl.folder.write("root.key", key().serialize_pem()).unwrap();
        let authority = Arc::new(Self { openssl, responder: Mutex::new("") });
        authority.run(&format!(
            "req -x509 -key root.key -subj /CN=Root -extensions root {SINCE_2020} -out root.crt"
        ));
        let serving = authority.clone();
        let routes = axum::Router::new()
            .fallback(async move |uri: Uri, body: Bytes| serving.answer(&uri.path()[1..], &body));
        tokio::spawn(axum::serve(socket, routes).into_future());
        authority
    }

    fn run(&self, arguments: &str) -> Vec<u8> {
        self.openssl.run(arguments).unwrap()
    }

    fn answer(&self, file: &str, request: &[u8]) -> Result<Vec<u8>, StatusCode> {
        if file == "ocsp" {
            self.openssl.folder.write("request", request).unwrap();
            let responder = self.responder.lock().unwrap();
            self.run(&format!(
                "ocsp -index index.txt -CA root.crt -reqin request -respout ocsp {responder}"
            ));
        }
        self.openssl.read(file).map_err(|_| StatusCode::NOT_FOUND)
    }

    fn root(&self) -> String {
        String::from_utf8(self.openssl.read("root.crt").unwrap()).unwrap()
    }

    /// The certificate is named after its section of the configuration.
    fn issue(&self, name: &str, key: KeyPair, dates: &str) -> Signer {
        self.openssl.folder.write(&format!("{name}.key"), key.serialize_pem()).unwrap();
        self.run(&format!(
            "req -new -key {name}.key -subj /C=US/ST=WA/O=Example/CN={name} -out csr"
        ));
        self.run(&format!("ca -batch -notext -in csr -extensions {name} -out {name}.crt {dates}"));
        let der = |name| self.run(&format!("x509 -in {name}.crt -outform der"));
        Signer::of(key, vec![der(name), der("root")])
    }

    fn publish(&self, file: &str, options: &str) {
        self.run(&format!("ca -gencrl -out list -crlexts {options}"));
        self.run(&format!("crl -in list -outform der -out {file}"));
    }

    fn stamp(&self, signature: &[u8]) -> Vec<u8> {
        self.openssl.folder.write("signature", signature).unwrap();
        self.run("ts -query -data signature -sha256 -cert -out query");
        self.run("ts -reply -queryfile query -signer clock.crt -inkey clock.key -token_out")
    }

    /// As if it were 1 January of this year: openssl's token is taken apart, and signed again.
    fn stamp_in(&self, year: u16, signature: &[u8]) -> Vec<u8> {
        self.openssl.folder.write("token", self.stamp(signature)).unwrap();
        let mut claim = self.run("cms -verify -noverify -binary -inform der -in token");
        let is_time = |field: &[u8]| field[0] == 0x18 && field[2..].iter().all(u8::is_ascii_digit);
        let at = claim.windows(16).position(is_time).unwrap() + 2;
        claim[at..at + 8].copy_from_slice(format!("{year}0101").as_bytes());
        self.openssl.folder.write("claim", claim).unwrap();
        self.run(
            "cms -sign -cades -binary -nodetach -md sha256 -econtent_type id-smime-ct-TSTInfo \
             -in claim -signer clock.crt -inkey clock.key -outform der",
        )
    }
}

#[tokio::test]
async fn a_revoked_certificate_or_no_good_answer_about_it_is_refused() {
    let (world, authority) = (World::new().await, Authority::start().await);
    let digest = push(&world, "latest", "x");
    let passes =
        async || assert_verified(&world.request(SOURCE).await, &format!("latest@{digest}"), &[]);
    let fails = async |cause| assert_refused(&world.request(SOURCE).await, FAILED, &[cause]);
    let [by_ocsp, by_either, ..] = ["by_ocsp", "by_either", "responder", "plain"]
        .map(|name| authority.issue(name, key(), SINCE_2020));
    let answer_as = |options| *authority.responder.lock().unwrap() = options;

    answer_as("-rsigner root.crt -rkey root.key -nmin 5");
    by_ocsp.attach(&world, JWS, &digest, &digest);
    trust(&world, &authority.root(), json!({"level": "strict"}), &["ca:all"]).await;
    passes().await;
    answer_as("-rsigner plain.crt -rkey plain.key -nmin 5");
    fails("not signed by the issuer or its responder").await;
    answer_as("-rsigner root.crt -rkey root.key");
    fails("out of date").await;
    answer_as("-rsigner responder.crt -rkey responder.key -nmin 5");
    passes().await;
    authority.run("ca -revoke by_ocsp.crt");
    fails("C=US\" is revoked").await;

    by_either.attach(&world, COSE, &digest, &digest);
    fails("cannot tell whether").await;
    authority.publish("full.crl", "partition");
    fails("for other certificates").await;
    authority.publish(
        "full.crl",
        "full -crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z",
    );
    fails("CRL: the list is out of date").await;
    authority.publish("full.crl", "full -cert plain.crt -keyfile plain.key");
    fails("not signed by the issuer").await;
    authority.publish("full.crl", "full");
    authority.publish("delta.crl", "delta");
    passes().await;
    authority.run("ca -revoke by_either.crt");
    authority.publish("delta.crl", "delta");
    let revoked = world.request(SOURCE).await;
    assert_refused(&revoked, FAILED, &["is revoked"]);
    assert!(!message(&revoked, "Ready").contains("cannot tell"));
    for verification in [
        json!({"level": "permissive"}),
        json!({"level": "strict", "override": {"revocation": "skip"}}),
    ] {
        trust(&world, &authority.root(), verification, &["ca:all"]).await;
        passes().await;
    }
}

#[tokio::test]
async fn a_timestamp_must_be_trusted_and_fall_within_the_certificates_dates() {
    let (world, authority) = (World::new().await, Authority::start().await);
    let stranger = Authority::start().await;
    let digest = push(&world, "latest", "x");
    let passes = |source: Value| assert_verified(&source, &format!("latest@{digest}"), &[]);
    let fails = async |cause| assert_refused(&world.request(SOURCE).await, FAILED, &[cause]);
    let policy = async |when: &str| {
        let verification = json!({"level": "strict", "verifyTimestamp": when});
        trust(&world, &authority.root(), verification, &["ca:all", "tsa:all"]).await
    };
    authority.issue("clock", KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap(), SINCE_2020);
    stranger.issue("clock", key(), SINCE_2020);
    authority.publish("full.crl", "full");
    authority.publish("delta.crl", "delta");
    let mut signer = authority.issue("plain", key(), SINCE_2020);
    signer.attach(&world, JWS, &digest, &digest);
    passes(policy("afterCertExpiry").await);
    assert_refused(&policy("always").await, FAILED, &["has none"]);

    let stamping = |by: &Arc<Authority>, edit: fn(&mut Vec<u8>)| {
        let by = by.clone();
        Some(Box::new(move |signature: &[u8]| {
            let mut token = by.stamp(signature);
            edit(&mut token);
            token
        }) as Box<_>)
    };
    let other = authority.stamp(b"another");
    for (stamp, cause) in [
        (stamping(&stranger, |_| ()), "does not lead to a trusted one"),
        (stamping(&authority, |token| *token.last_mut().unwrap() ^= 1), "does not match"),
        (stamping(&authority, |token| token.truncate(99)), "malformed"),
        (
            Some(Box::new(move |_: &[u8]| other.clone()) as Box<dyn Fn(&[u8]) -> Vec<u8>>),
            "another signature",
        ),
    ] {
        signer.stamp = stamp;
        signer.attach(&world, JWS, &digest, &digest);
        fails(cause).await;
    }
    signer.stamp = stamping(&authority, |_| ());
    for media_type in [JWS, COSE] {
        signer.attach(&world, media_type, &digest, &digest);
        passes(world.request(SOURCE).await);
    }

    let mut expired =
        authority.issue("plain", key(), &format!("{SINCE_2020} -not_after 20220601000000Z"));
    expired.attach(&world, JWS, &digest, &digest);
    assert_refused(&policy("afterCertExpiry").await, FAILED, &["has none"]);
    for year in [2023, 2021] {
        let clock = authority.clone();
        expired.stamp = Some(Box::new(move |signature| clock.stamp_in(year, signature)));
        expired.attach(&world, JWS, &digest, &digest);
        match year {
            2021 => passes(world.request(SOURCE).await),
            _ => fails("valid only from").await,
        }
    }

    signer.attach(&world, JWS, &digest, &digest);
    authority.run("ca -revoke clock.crt");
    authority.publish("full.crl", "full");
    assert_refused(&policy("always").await, FAILED, &["CN=clock", "is revoked"]);
}
