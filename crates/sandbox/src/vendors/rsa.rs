//! A throwaway RSA key, such as GitHub, Google and Azure issue or accept.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{KeyPair, PKCS_RSA_SHA256};
use serde_json::Value;

use crate::Error;

pub struct RsaKey(KeyPair);

impl RsaKey {
    pub fn new() -> Result<Self, Error> {
        Ok(Self(KeyPair::generate_for(&PKCS_RSA_SHA256)?))
    }

    pub fn pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// The header and the claims of a JSON Web Token, if this key has signed it.
    pub fn verify(&self, token: &str) -> Option<[Value; 2]> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed, signature) = token.rsplit_once('.')?;
        let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, self.0.public_key_raw());
        public.verify(signed.as_bytes(), &decode(signature)?).ok()?;
        let (header, claims) = signed.split_once('.')?;
        let read = |part| serde_json::from_slice(&decode(part)?).ok();
        Some([read(header)?, read(claims)?])
    }
}
