//! The two envelopes of a notation signature, JWS and COSE, and their integrity.

use aws_lc_rs::signature::{self as crypto, VerificationAlgorithm};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use minicbor::data::Type;
use minicbor::{Decoder, Encoder};
use serde_json::{Map, Value};

use super::chain::Chain;
use super::{COSE, JWS};
use crate::{Error, base64_field};

const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";
const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";
const SIGNING_TIME: &str = "io.cncf.notary.signingTime";
const AUTHENTIC_TIME: &str = "io.cncf.notary.authenticSigningTime";
const X5CHAIN: i64 = 33;
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";

/// Each by its name in JWS and its number in COSE.
static ALGORITHMS: [(&str, i64, &dyn VerificationAlgorithm); 6] = [
    ("PS256", -37, &crypto::RSA_PSS_2048_8192_SHA256),
    ("PS384", -38, &crypto::RSA_PSS_2048_8192_SHA384),
    ("PS512", -39, &crypto::RSA_PSS_2048_8192_SHA512),
    ("ES256", -7, &crypto::ECDSA_P256_SHA256_FIXED),
    ("ES384", -35, &crypto::ECDSA_P384_SHA384_FIXED),
    ("ES512", -36, &crypto::ECDSA_P521_SHA512_FIXED),
];

/// A signature that its own first certificate is known to have made.
pub(super) struct Envelope {
    /// Of the manifest that is signed.
    pub digest: String,
    pub chain: Chain,
    pub scheme: Scheme,
    pub expiry: Option<Timestamp>,
    /// The signature proper, which is what a timestamp covers.
    pub proof: Vec<u8>,
    /// An RFC 3161 token, unchecked.
    pub timestamp: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub(super) enum Scheme {
    X509,
    /// The authority vouches for this time of signing.
    SigningAuthority(Timestamp),
}

/// Either envelope's parts, unchecked.
struct Parts {
    /// The protected headers, as JWS spells them.
    headers: Value,
    payload: Vec<u8>,
    signed: Vec<u8>,
    proof: Vec<u8>,
    certificates: Vec<Vec<u8>>,
    timestamp: Option<Vec<u8>>,
}

impl Envelope {
    pub fn open(media_type: &str, data: &[u8]) -> Result<Self, Error> {
        let parts = match media_type {
            JWS => jws(data),
            COSE => cose(data),
            _ => None,
        };
        let malformed = || Error::malformed("signature");
        let Parts { headers, payload, signed, proof, certificates, timestamp } =
            parts.ok_or_else(malformed)?;
        let chain = Chain::new(&certificates)?;
        let algorithm = ALGORITHMS.iter().find(|(name, ..)| headers["alg"] == *name);
        let (.., algorithm) =
            algorithm.ok_or_else(|| Error::refused("the signature's algorithm is not allowed"))?;
        if !chain.has_signed(*algorithm, &signed, &proof) {
            return Err(Error::refused("the signature does not match its content"));
        }
        let is_known = |name: &&Value| {
            [SCHEME, EXPIRY, SIGNING_TIME, AUTHENTIC_TIME].iter().any(|k| *name == k)
        };
        if let Some(name) =
            headers["crit"].as_array().ok_or_else(malformed)?.iter().find(|n| !is_known(n))
        {
            return Err(Error::Refused(format!(
                "the signature needs {name}, and Weir runs no plugins"
            )));
        }
        let time = |name| {
            let read = |value: &Value| {
                value.as_str().and_then(|text| text.parse().ok()).ok_or_else(malformed)
            };
            headers.get(name).map(read).transpose()
        };
        let scheme = match (headers[SCHEME].as_str(), time(AUTHENTIC_TIME)?) {
            (Some("notary.x509"), _) => Scheme::X509,
            (Some("notary.x509.signingAuthority"), Some(time)) => Scheme::SigningAuthority(time),
            _ => return Err(malformed()),
        };
        let payload: Value = serde_json::from_slice(&payload).map_err(|_| malformed())?;
        let digest = payload["targetArtifact"]["digest"].as_str();
        let digest = digest.filter(|_| headers["cty"] == PAYLOAD_TYPE).ok_or_else(malformed)?;
        Ok(Self {
            digest: digest.to_owned(),
            chain,
            scheme,
            expiry: time(EXPIRY)?,
            proof,
            timestamp,
        })
    }
}

fn jws(data: &[u8]) -> Option<Parts> {
    let jws: Value = serde_json::from_slice(data).ok()?;
    let decode = |name| BASE64_URL_SAFE_NO_PAD.decode(jws[name].as_str()?).ok();
    let certificates = jws["header"]["x5c"].as_array()?.iter();
    Some(Parts {
        headers: serde_json::from_slice(&decode("protected")?).ok()?,
        payload: decode("payload")?,
        signed: format!("{}.{}", jws["protected"].as_str()?, jws["payload"].as_str()?).into(),
        proof: decode("signature")?,
        timestamp: base64_field(&jws["header"][TIMESTAMP], "timestamp").ok(),
        certificates: certificates
            .map(|der| base64_field(der, "certificate").ok())
            .collect::<Option<_>>()?,
    })
}

/// A `COSE_Sign1_Tagged` of RFC 9052.
fn cose(data: &[u8]) -> Option<Parts> {
    let mut input = Decoder::new(data);
    (input.tag().ok()?.as_u64() == 18 && input.array().ok()? == Some(4)).then_some(())?;
    let (protected, mut certificates) = (input.bytes().ok()?, Vec::new());
    let mut timestamp = None;
    for _ in 0..input.map().ok()?? {
        let label = scalar(&mut input)?;
        if label == X5CHAIN {
            let count =
                if input.datatype().ok()? == Type::Bytes { 1 } else { input.array().ok()?? };
            for _ in 0..count {
                certificates.push(input.bytes().ok()?.to_vec());
            }
        } else if label == TIMESTAMP {
            timestamp = Some(input.bytes().ok()?.to_vec());
        } else {
            input.skip().ok()?;
        }
    }
    let (payload, proof) = (input.bytes().ok()?.to_vec(), input.bytes().ok()?.to_vec());
    let mut signed = Encoder::new(Vec::new());
    signed.array(4).ok()?.str("Signature1").ok()?.bytes(protected).ok()?;
    signed.bytes(&[]).ok()?.bytes(&payload).ok()?;
    Some(Parts {
        headers: cose_headers(protected)?,
        payload,
        signed: signed.into_writer(),
        timestamp,
        proof,
        certificates,
    })
}

fn cose_headers(protected: &[u8]) -> Option<Value> {
    let (mut input, mut headers) = (Decoder::new(protected), Map::new());
    for _ in 0..input.map().ok()?? {
        let label = scalar(&mut input)?;
        let (name, value) = match (label.as_i64(), label.as_str()) {
            (Some(1), _) => {
                let number = input.i64().ok()?;
                ("alg", ALGORITHMS.iter().find(|row| row.1 == number).map(|row| row.0).into())
            }
            (Some(2), _) => (
                "crit",
                (0..input.array().ok()??).map(|_| scalar(&mut input)).collect::<Option<_>>()?,
            ),
            (Some(3), _) => ("cty", scalar(&mut input)?),
            (_, Some(SCHEME)) => (SCHEME, scalar(&mut input)?),
            (_, Some(name @ (EXPIRY | AUTHENTIC_TIME))) => {
                (input.tag().ok()?.as_u64() == 1).then_some(())?;
                (name, Timestamp::from_second(input.i64().ok()?).ok()?.to_string().into())
            }
            _ => {
                input.skip().ok()?;
                continue;
            }
        };
        headers.insert(name.to_owned(), value).is_none().then_some(())?;
    }
    Some(headers.into())
}

/// A text or an integer.
fn scalar(input: &mut Decoder) -> Option<Value> {
    match input.datatype().ok()? {
        Type::String => input.str().ok().map(Value::from),
        _ => input.i64().ok().map(Value::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_bytes_in_a_cose_frame_are_refused() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..5000 {
            let mut data = vec![0xd2, 0x84, 0x43];
            data.extend((0..random.usize(..24)).map(|_| {
                random.choice([0, 1, 2, 0x18, 33, 0x41, 0x81, 0x9b, 0xa1, 0xff]).unwrap()
            }));
            assert!(Envelope::open(COSE, &data).is_err());
        }
    }
}
