//! What is needed to begin fetching over SSH: a key of our own, and the server's.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::client;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{HashAlg, PrivateKey, PublicKey, PublicKeyOrCertificate};
use url::Url;

use super::ssh::dial_directly;
use crate::{Error, Secret, network};

const TIMEOUT: Duration = Duration::from_secs(30);

/// A new Ed25519 key, in OpenSSH's forms.
pub struct DeployKey {
    pub private: Secret,
    pub public: String,
}

impl DeployKey {
    pub fn generate() -> Result<Self, Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)
            .map_err(|error| Error::Failed(format!("cannot make a key: {error}")))?;
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        let failed = |error| Error::during("write the key", &error);
        Ok(Self {
            private: key.to_openssh(LineEnding::LF).map_err(failed)?.to_string().into(),
            public: key.public_key().to_openssh().map_err(failed)?,
        })
    }
}

/// The key that a server shows. Nothing proves that it is the right server's.
pub struct ScannedHost {
    pub known_hosts: String,
    pub fingerprint: String,
}

struct Scanner(Arc<Mutex<Option<PublicKey>>>);

impl client::Handler for Scanner {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        if let PublicKeyOrCertificate::PublicKey { key, .. } = shown {
            *self.0.lock() = Some(key.clone());
        }
        Ok(false)
    }
}

impl ScannedHost {
    pub async fn of(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).map_err(|error| Error::InvalidUrl(error.to_string()))?;
        let (host, port, seen) = (network::host(&url), url.port().unwrap_or(22), Arc::default());
        let greet = async {
            let socket = dial_directly(host, port).await?;
            // It ends in a refusal, once the key has been seen.
            drop(client::connect_stream(Arc::default(), socket, Scanner(Arc::clone(&seen))).await);
            Ok::<_, Error>(())
        };
        tokio::time::timeout(TIMEOUT, greet).await.unwrap_or(Ok(()))?;
        let key = seen
            .lock()
            .take()
            .ok_or_else(|| Error::Failed(format!("{host} port {port} showed no SSH host key")))?;
        let name = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") };
        let line = key.to_openssh().map_err(|error| Error::during("write the host key", &error))?;
        Ok(Self {
            known_hosts: format!("{name} {line}\n"),
            fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
        })
    }
}
