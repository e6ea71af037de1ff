//! Signatures by short-lived certificates. Each needs a chain to the trust root, a certificate
//! transparency receipt, and the transparency log's evidence, all of which the signature carries.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::{Value, json};
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};
use sigstore_verify::types::{Artifact, Bundle, Sha256Hash};
use sigstore_verify::{VerificationPolicy, Verifier, crypto};

use super::{SIGNATURE, Signature, parse};
use crate::{Error, base64_field, pem_contents};

/// Regular expressions, which as in cosign need not match the whole text.
pub struct Identity {
    issuer: Regex,
    subject: Regex,
}

pub struct Keyless {
    verifier: Verifier,
    identities: Vec<Identity>,
}

impl Identity {
    pub fn new(issuer: &str, subject: &str) -> Result<Self, Error> {
        let compile =
            |pattern| Regex::new(pattern).map_err(|error| Error::Trust(error.to_string()));
        Ok(Self { issuer: compile(issuer)?, subject: compile(subject)? })
    }
}

impl Keyless {
    /// With no trust root, Sigstore's public one is used. With no identities, anyone may sign.
    pub fn new(trusted_root: Option<&str>, identities: Vec<Identity>) -> Result<Self, Error> {
        let json = trusted_root.unwrap_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT);
        // The parser's own message may quote the Secret.
        let root = TrustedRoot::from_json(json.trim_start_matches('\u{feff}'))
            .map_err(|_| Error::Trust("trusted_root.json is not a Sigstore trust root".into()))?;
        let verifier = Verifier::new(&root).map_err(|error| Error::Trust(error.to_string()))?;
        Ok(Self { verifier, identities })
    }

    pub(super) fn verify(&self, digest: &str, signature: Signature) -> Result<String, Error> {
        let (bundle, artifact) = match signature {
            Signature::Bundle(bundle) => {
                let hash =
                    digest.strip_prefix("sha256:").and_then(|h| Sha256Hash::from_hex(h).ok());
                let hash = hash.ok_or_else(|| Error::refused("a bundle needs a sha256 digest"))?;
                (parse(bundle)?, Artifact::from(hash))
            }
            Signature::Layer { payload, annotations } => {
                (as_bundle(payload, annotations)?, Artifact::from(payload))
            }
        };
        if bundle["verificationMaterial"].get("publicKey").is_some() {
            return Err(made_with_key());
        }
        let bundle =
            Bundle::from_json(&bundle.to_string()).map_err(|_| Error::malformed("bundle"))?;
        let found = self.verifier.verify(artifact, &bundle, &VerificationPolicy::any_identity());
        let found = found.map_err(|error| Error::Refused(error.to_string()))?;
        let subject = found.identity().map(|name| name.as_str());
        let (subject, issuer) = subject
            .zip(found.issuer())
            .ok_or_else(|| Error::refused("the certificate names no subject or no issuer"))?;
        let signer = format!("{subject:?} of the issuer {issuer:?}");
        let matches =
            |wanted: &Identity| wanted.issuer.is_match(issuer) && wanted.subject.is_match(subject);
        match (self.identities.is_empty(), self.identities.iter().any(matches)) {
            (true, _) => Ok(format!("{signer}; without matchOIDCIdentity, any signer is accepted")),
            (_, true) => Ok(signer),
            _ => Err(Error::Refused(format!("it is signed by {signer}, who matches no identity"))),
        }
    }
}

fn made_with_key() -> Error {
    Error::refused("the signature was made with a key; name the public key's Secret in secretRef")
}

/// The first version of bundle says the same as the older format's annotations.
fn as_bundle(payload: &[u8], annotations: &BTreeMap<String, String>) -> Result<Value, Error> {
    let annotation = |name: &str| {
        annotations.get(&format!("dev.sigstore.cosign/{name}")).filter(|text| !text.is_empty())
    };
    let certificate = pem_contents(annotation("certificate").ok_or_else(made_with_key)?);
    let certificate = certificate.ok_or_else(|| Error::malformed("certificate"))?.swap_remove(0);
    let unlogged = || Error::refused("the signature carries no proof from a transparency log");
    let promise = parse(annotation("bundle").ok_or_else(unlogged)?.as_bytes())?;
    let entry = &promise["Payload"];
    let body = parse(&base64_field(&entry["body"], "log entry")?)?;
    let log = entry["logID"].as_str().and_then(|id| hex::decode(id).ok());
    let log = log.ok_or_else(|| Error::malformed("log entry"))?;
    Ok(json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": BASE64_STANDARD.encode(certificate)}]},
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": {"keyId": BASE64_STANDARD.encode(log)},
                "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": {"signedEntryTimestamp": promise["SignedEntryTimestamp"]},
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": {
                "algorithm": "SHA2_256",
                "digest": BASE64_STANDARD.encode(crypto::sha256(payload).as_bytes()),
            },
            "signature": annotations.get(SIGNATURE),
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_public_trust_root_loads_and_a_broken_one_is_not_quoted() {
        assert!(Keyless::new(None, Vec::new()).is_ok());
        let error = Keyless::new(Some(r#"{"tlogs": "hidden"}"#), Vec::new()).err().unwrap();
        assert!(!error.to_string().contains("hidden"));
    }
}
