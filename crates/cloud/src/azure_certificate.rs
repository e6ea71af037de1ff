//! An Azure application's client certificate, in PEM or in PKCS #12.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use p12_keystore::error::Error as Unreadable;
use p12_keystore::{KeyStore, Pkcs12ImportPolicy, Pkcs12Limits};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use sha1::{Digest, Sha1};

use crate::{Error, Secret, jwt};

const KEY: &str = "the client certificate's key";
/// The file chooses how much work its password costs. This is about a second's.
const MAX_KEY_DERIVATION: u64 = 3_000_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AzureCertificate {
    /// A certificate and its unencrypted RSA key in PEM, or a PKCS #12 file in base64.
    pub text: Secret,
    /// Of the PKCS #12 file.
    pub password: Secret,
    pub send_chain: bool,
}

impl AzureCertificate {
    /// The form that [`Self::text`] takes of a file's bytes. PKCS #12 is never valid UTF-8.
    pub fn text_of(file: Vec<u8>) -> Secret {
        String::from_utf8(file)
            .unwrap_or_else(|binary| BASE64_STANDARD.encode(binary.as_bytes()))
            .into()
    }

    /// Proves to `endpoint` that the client holds the certificate's key.
    pub(crate) fn assertion(&self, client: &str, endpoint: &str) -> Result<Secret, Error> {
        let (chain, key) = self.open()?;
        let mut header = json!({"x5t": BASE64_URL_SAFE_NO_PAD.encode(Sha1::digest(&chain[0]))});
        if self.send_chain {
            header["x5c"] = chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect();
        }
        let now = Timestamp::now();
        let claims = json!({
            "aud": endpoint, "iss": client, "sub": client, "jti": now.as_nanosecond().to_string(),
            "nbf": now.as_second() - 10, "exp": now.as_second() + 590,
        });
        jwt::sign_with(KEY, &key, header, &claims)
    }

    /// The chain is never empty, and begins with the key's own certificate.
    fn open(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
        let text = self.text.expose().trim_start_matches('\u{feff}');
        let chain: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
        if !chain.is_empty() {
            return Ok((chain, jwt::key_in(KEY, &self.text)?));
        }
        let failure = |why: &str| Error::Failed(format!("the client certificate {why}"));
        let file = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
        let file = file.map_err(|_| failure("is neither PEM nor PKCS #12"))?;
        let limits = Pkcs12Limits::default().max_kdf_cost(MAX_KEY_DERIVATION).allow_scrypt(false);
        let (password, policy) = (self.password.expose(), Pkcs12ImportPolicy::Strict);
        let store = KeyStore::from_pkcs12_with_limits(&file, password, policy, &limits);
        let store = store.map_err(|error| match error {
            Unreadable::MacError(_) | Unreadable::UnpadError => failure("has another password"),
            error => failure(&format!("cannot be read as PKCS #12: {error}")),
        })?;
        let (_, found) =
            store.private_key_chain().ok_or_else(|| failure("does not come with its key"))?;
        let chain = found.certs().iter().map(|one| one.as_der().to_vec().into()).collect();
        Ok((chain, PrivateKeyDer::Pkcs8(found.key().as_der().to_vec().into())))
    }
}
