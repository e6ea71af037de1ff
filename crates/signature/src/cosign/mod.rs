//! cosign's signatures: Sigstore bundles, and the older layers under a `.sig` tag.

mod keyless;

use std::collections::BTreeMap;

use serde_json::Value;
use sigstore_verify::crypto::{SigningScheme, VerificationKey};
use sigstore_verify::types::{DerPublicKey, SignatureBytes};

pub use self::keyless::{Identity, Keyless};
use crate::{Error, Files, base64_field, files_named, pem_contents};

/// How the artifact type and the media type of every version of bundle begin.
pub const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";

#[derive(Clone, Copy)]
pub enum Signature<'a> {
    Bundle(&'a [u8]),
    /// A layer under the `.sig` tag: what is signed, with the proof in its annotations.
    Layer {
        payload: &'a [u8],
        annotations: &'a BTreeMap<String, String>,
    },
}

/// Whose signatures are trusted.
pub enum Signers {
    Keys(Vec<Key>),
    Keyless(Box<Keyless>),
}

pub struct Key {
    file: String,
    key: VerificationKey,
}

impl Signers {
    /// The public keys in the files named `*.pub`.
    pub fn keys(files: &Files) -> Result<Self, Error> {
        let mut keys = Vec::new();
        for (file, text) in files_named(files, |name| name.ends_with(".pub")) {
            let unusable = || Error::Trust(format!("{file} is not a public key in PEM"));
            for der in pem_contents(text).ok_or_else(unusable)? {
                let der = DerPublicKey::new(der);
                let usual = VerificationKey::from_spki(&der).map_err(|_| unusable())?;
                // cosign 2 hashes with SHA-256 whatever the curve.
                let older =
                    VerificationKey::from_spki_with_scheme(&der, SigningScheme::EcdsaP384Sha256);
                keys.extend(
                    [usual].into_iter().chain(older).map(|key| Key { file: file.into(), key }),
                );
            }
        }
        if keys.is_empty() {
            return Err(Error::Trust("it holds no key whose name ends in .pub".into()));
        }
        Ok(Self::Keys(keys))
    }

    /// Says who signed the manifest with this digest.
    pub fn verify(&self, digest: &str, signature: Signature) -> Result<String, Error> {
        let claim = Claim::read(signature)?;
        let signer = match self {
            Self::Keys(keys) => {
                let proof = SignatureBytes::from_bytes(&claim.proof);
                let found = keys.iter().find(|key| key.key.verify(&claim.signed, &proof).is_ok());
                let found =
                    found.ok_or_else(|| Error::refused("none of the keys made the signature"))?;
                format!("the key {}", found.file)
            }
            Self::Keyless(keyless) => keyless.verify(digest, signature)?,
        };
        if !claim.digests.iter().any(|signed| signed == digest) {
            return Err(Error::refused("the signature is for another artifact"));
        }
        Ok(signer)
    }
}

/// What a signature says, before it is believed.
struct Claim {
    signed: Vec<u8>,
    proof: Vec<u8>,
    /// Taken from the signed bytes.
    digests: Vec<String>,
}

impl Claim {
    fn read(signature: Signature) -> Result<Self, Error> {
        match signature {
            Signature::Bundle(bundle) => Self::of_envelope(&parse(bundle)?["dsseEnvelope"]),
            Signature::Layer { payload, annotations } => {
                let proof = base64_field(&annotations.get(SIGNATURE).cloned().into(), "signature")?;
                let digest = &parse(payload)?["critical"]["image"]["docker-manifest-digest"];
                let digests = digest.as_str().map(str::to_owned).into_iter().collect();
                Ok(Self { signed: payload.to_vec(), proof, digests })
            }
        }
    }

    fn of_envelope(envelope: &Value) -> Result<Self, Error> {
        if envelope["payloadType"] != IN_TOTO {
            return Err(Error::refused("the bundle holds no in-toto statement"));
        }
        let payload = base64_field(&envelope["payload"], "bundle")?;
        let statement = parse(&payload)?;
        let subjects = statement["subject"].as_array().into_iter().flatten();
        let digests = subjects.filter_map(|subject| subject["digest"].as_object()).flatten();
        let digests = digests.filter_map(|(hash, hex)| Some(format!("{hash}:{}", hex.as_str()?)));
        let preamble = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
        Ok(Self {
            signed: [preamble.as_bytes(), &payload].concat(),
            proof: base64_field(&envelope["signatures"][0]["sig"], "bundle")?,
            digests: digests.collect(),
        })
    }
}

fn parse(json: &[u8]) -> Result<Value, Error> {
    serde_json::from_slice(json).map_err(|_| Error::malformed("signature"))
}
