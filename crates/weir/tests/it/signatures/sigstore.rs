//! A stand-in for Fulcio, its certificate transparency log and Rekor, written from RFC 6962 and
//! Sigstore's specifications.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use x509_cert::der::asn1::{OctetString, Utf8StringRef};
use x509_cert::der::{Decode, Encode};

use super::{base64, key};

pub const ISSUER: &str = "https://issuer.example.com";
pub const SUBJECT: &str = "https://ci.example.com/release";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// 1 January 2025 at 00:05. Certificates last for that day, so all have long expired.
const SIGNED_AT: u64 = 1_735_689_900;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    OtherAuthority,
    NoReceipt,
    OtherLog,
    Unlogged,
    LoggedLate,
    /// The signature is not by the certificate's key.
    OtherKey,
}

pub struct Sigstore {
    fulcio: CertifiedIssuer<'static, KeyPair>,
    certificate_log: KeyPair,
    rekor: KeyPair,
}

fn id(key: &KeyPair) -> Vec<u8> {
    Sha256::digest(key.subject_public_key_info()).to_vec()
}

fn hash(data: impl AsRef<[u8]>) -> Value {
    json!({"algorithm": "sha256", "value": hex::encode(Sha256::digest(data))})
}

/// TLS's encoding of bytes, after a length of this many bytes.
fn sized(width: usize, data: &[u8]) -> Vec<u8> {
    [&(data.len() as u64).to_be_bytes()[8 - width..], data].concat()
}

impl Sigstore {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let fulcio = CertifiedIssuer::self_signed(params, key()).unwrap();
        Self { fulcio, certificate_log: key(), rekor: key() }
    }

    pub fn trusted_root(&self) -> Value {
        let valid = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &KeyPair| {
            let public = json!({"rawBytes": base64(key.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": valid});
            json!([{"baseUrl": "https://log.example.com", "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": {"keyId": base64(id(key))}}])
        };
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": log(&self.rekor),
            "ctlogs": log(&self.certificate_log),
            "certificateAuthorities": [{
                "subject": {"organization": "Example", "commonName": "Example"},
                "uri": "https://fulcio.example.com",
                "certChain": {"certificates": [{"rawBytes": base64(self.fulcio.der())}]},
                "validFor": valid,
            }],
        })
    }

    /// A certificate, and its key's signature of the data.
    fn sign(&self, data: &[u8], fault: Option<Fault>) -> (rcgen::Certificate, String) {
        let (other, holder) = (Self::new(), key());
        let fulcio =
            if fault == Some(Fault::OtherAuthority) { &other.fulcio } else { &self.fulcio };
        let mut params = CertificateParams::default();
        params.distinguished_name = rcgen::DistinguishedName::new();
        params.subject_alt_names = vec![SanType::URI(SUBJECT.try_into().unwrap())];
        (params.not_before, params.not_after) =
            (rcgen::date_time_ymd(2025, 1, 1), rcgen::date_time_ymd(2025, 1, 2));
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        let issuer = Utf8StringRef::new(ISSUER).unwrap().to_der().unwrap();
        // Fulcio names the issuer in both its older and its newer extension.
        params.custom_extensions = [(1, ISSUER.into()), (8, issuer)]
            .map(|(last, name)| {
                CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, last], name)
            })
            .into();
        if fault != Some(Fault::NoReceipt) {
            let receipt = self.receipt(fulcio.key(), &params.signed_by(&holder, fulcio).unwrap());
            params.custom_extensions.push(receipt);
        }
        let signer = if fault == Some(Fault::OtherKey) { &other.rekor } else { &holder };
        (params.signed_by(&holder, fulcio).unwrap(), base64(signer.sign(data).unwrap()))
    }

    /// The extension with a signed certificate timestamp.
    fn receipt(&self, issuer: &KeyPair, draft: &rcgen::Certificate) -> CustomExtension {
        let draft = x509_cert::Certificate::from_der(draft.der()).unwrap().tbs_certificate;
        let (log, time) = (&self.certificate_log, (SIGNED_AT * 1000).to_be_bytes());
        let signed = [
            &[0, 0][..],
            &time,
            &[0, 1],
            &id(issuer),
            &sized(3, &draft.to_der().unwrap()),
            &[0, 0],
        ];
        let signature = sized(2, &log.sign(&signed.concat()).unwrap());
        let receipt = [&[0][..], &id(log), &time, &[0, 0, 4, 3], &signature].concat();
        let list = OctetString::new(sized(2, &sized(2, &receipt))).unwrap().to_der().unwrap();
        CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2], list)
    }

    /// Rekor's signed promise to include an entry.
    fn promise(&self, body: &str, fault: Option<Fault>) -> Value {
        let other = key();
        let log = if fault == Some(Fault::OtherLog) { &other } else { &self.rekor };
        let time = SIGNED_AT + if fault == Some(Fault::LoggedLate) { 86_400 } else { 0 };
        let payload = format!(
            r#"{{"body":"{}","integratedTime":{time},"logID":"{}","logIndex":0}}"#,
            base64(body),
            hex::encode(id(log))
        );
        let signature = base64(log.sign(payload.as_bytes()).unwrap());
        json!({"SignedEntryTimestamp": signature, "Payload": payload.parse::<Value>().unwrap()})
    }

    /// The payload and the annotations of a layer in the older format.
    pub fn layer(&self, digest: &str, fault: Option<Fault>) -> (String, Value) {
        let critical = json!({"image": {"docker-manifest-digest": digest}, "type": "cosign container image signature"});
        let payload = json!({"critical": critical}).to_string();
        let (certificate, signature) = self.sign(payload.as_bytes(), fault);
        let logged =
            json!({"content": signature, "publicKey": {"content": base64(certificate.pem())}});
        let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {"data": {"hash": hash(&payload)}, "signature": logged}});
        let mut annotations = json!({"dev.cosignproject.cosign/signature": signature, "dev.sigstore.cosign/certificate": certificate.pem()});
        if fault != Some(Fault::Unlogged) {
            annotations["dev.sigstore.cosign/bundle"] =
                self.promise(&body.to_string(), fault).to_string().into();
        }
        (payload, annotations)
    }

    pub fn bundle(&self, digest: &str, fault: Option<Fault>) -> Value {
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"digest": {"sha256": digest.trim_start_matches("sha256:")}, "annotations": {}}],
            "predicateType": "https://sigstore.dev/cosign/sign/v1",
            "predicate": {},
        })
        .to_string();
        let signed = format!("DSSEv1 {} {IN_TOTO} {} {statement}", IN_TOTO.len(), statement.len());
        let (certificate, signature) = self.sign(signed.as_bytes(), fault);
        let envelope = json!({"payload": base64(&statement), "payloadType": IN_TOTO, "signatures": [{"sig": signature}]});
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash(envelope.to_string()),
            "payloadHash": hash(&statement),
            "signatures": [{"signature": signature, "verifier": base64(certificate.pem())}],
        }});
        let entries = Vec::from_iter(
            (fault != Some(Fault::Unlogged)).then(|| self.entry(&body.to_string(), fault)),
        );
        json!({
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"certificate": {"rawBytes": base64(certificate.der())}, "tlogEntries": entries},
            "dsseEnvelope": envelope,
        })
    }

    /// An entry with its proof, in a log that holds nothing else.
    fn entry(&self, body: &str, fault: Option<Fault>) -> Value {
        let promise = self.promise(body, fault);
        let root = base64(Sha256::digest(format!("\0{body}")));
        let note = format!("log.example.com - 1\n1\n{root}\n");
        let signature =
            [&id(&self.rekor)[..4], &self.rekor.sign(note.as_bytes()).unwrap()].concat();
        let checkpoint = format!("{note}\n\u{2014} log.example.com {}\n", base64(signature));
        json!({
            "logIndex": "0",
            "logId": {"keyId": base64(hex::decode(promise["Payload"]["logID"].as_str().unwrap()).unwrap())},
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": promise["Payload"]["integratedTime"].to_string(),
            "inclusionPromise": {"signedEntryTimestamp": promise["SignedEntryTimestamp"]},
            "inclusionProof": {"logIndex": "0", "rootHash": root, "treeSize": "1", "hashes": [], "checkpoint": {"envelope": checkpoint}},
            "canonicalizedBody": base64(body),
        })
    }
}
