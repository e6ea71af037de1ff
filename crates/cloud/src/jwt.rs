//! Signing JSON Web Tokens with RSA, and reading their claims.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::Value;

use crate::{Error, Secret};

/// Signs with RS256. `what` names the key in errors.
pub(crate) fn sign(
    what: &str,
    pem: &Secret,
    header: Value,
    claims: &Value,
) -> Result<Secret, Error> {
    sign_with(what, &key_in(what, pem)?, header, claims)
}

pub(crate) fn key_in(what: &str, pem: &Secret) -> Result<PrivateKeyDer<'static>, Error> {
    let key = PrivateKeyDer::from_pem_slice(pem.expose().trim_start_matches('\u{feff}').as_bytes());
    key.map_err(|_| Error::Failed(format!("{what} is not an unencrypted RSA key in PEM")))
}

pub(crate) fn sign_with(
    what: &str,
    key: &PrivateKeyDer,
    mut header: Value,
    claims: &Value,
) -> Result<Secret, Error> {
    let unusable = || Error::Failed(format!("{what} is not an RSA key of at least 2048 bits"));
    let key = match key {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        PrivateKeyDer::Pkcs8(key) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()),
        _ => return Err(unusable()),
    };
    let key = key.map_err(|_| unusable())?;
    header["alg"] = "RS256".into();
    header["typ"] = "JWT".into();
    let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let (signed, mut signature) = (signed.join("."), vec![0; key.public_modulus_len()]);
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| unusable())?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
}

/// The signature is not checked.
pub(crate) fn claims(token: &Secret) -> Option<Value> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.expose().split('.').nth(1)?).ok()?;
    serde_json::from_slice(&claims).ok()
}

pub(crate) fn expiry(token: &Secret) -> Option<Timestamp> {
    Timestamp::from_second(claims(token)?["exp"].as_i64()?).ok()
}
