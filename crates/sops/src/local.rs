//! Private age and PGP keys.

use std::io::Read;

use age::armor::ArmoredReader;
use pgp::composed::{DecryptionOptions, Deserializable, Message, SignedSecretKey, TheRing};
use pgp::types::Password;

use crate::{Error, KeyService, MasterKey, WrappedKey};

/// A data key has 32 bytes, and a share of one has 33.
const LONGEST_KEY: u64 = 64;
const PGP_BLOCK: &str = "-----BEGIN PGP ";

#[derive(Default)]
pub struct LocalKeys {
    age: Vec<Box<dyn age::Identity + Send + Sync>>,
    pgp: Vec<SignedSecretKey>,
}

impl LocalKeys {
    /// Adds the identities in a file as `age-keygen` writes it.
    pub fn add_age(&mut self, text: &str) -> Result<(), Error> {
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let file = age::IdentityFile::from_buffer(lines.join("\n").as_bytes()).ok();
        let identities = file.and_then(|file| file.into_identities().ok());
        self.age.extend(identities.ok_or(Error::BadPrivateKey("a list of age identities"))?);
        Ok(())
    }

    /// Adds the private keys in armored key rings. Public ones are passed over.
    pub fn add_pgp(&mut self, text: &str) -> Result<(), Error> {
        let bad = Error::BadPrivateKey("an armored PGP key ring");
        if !text.contains(PGP_BLOCK) {
            return Err(bad);
        }
        for block in text.split(PGP_BLOCK).filter(|block| block.starts_with("PRIVATE KEY")) {
            let block = format!("{PGP_BLOCK}{block}");
            let (keys, _) = SignedSecretKey::from_string_many(&block).map_err(|_| bad.clone())?;
            self.pgp.extend(keys.collect::<Result<Vec<_>, _>>().map_err(|_| bad.clone())?);
        }
        Ok(())
    }

    fn open_age(&self, armored: &str) -> Option<Vec<u8>> {
        let file = age::Decryptor::new(ArmoredReader::new(armored.as_bytes())).ok()?;
        let identities = self.age.iter().map(|identity| &**identity as &dyn age::Identity);
        read_key(file.decrypt(identities).ok()?)
    }

    fn open_pgp(&self, armored: &str) -> Option<Vec<u8>> {
        let password = Password::empty();
        self.pgp.iter().find_map(|key| {
            let (message, _) = Message::from_armor(armored.as_bytes()).ok()?;
            // GnuPG writes its own kind of authenticated packet for keys that it has made.
            let ring = TheRing {
                secret_keys: vec![key],
                key_passwords: vec![&password],
                decrypt_options: DecryptionOptions::new().enable_gnupg_aead(),
                ..Default::default()
            };
            let (message, _) = message.decrypt_the_ring(ring, true).ok()?;
            read_key(message.decompress().ok()?)
        })
    }
}

fn read_key(plain: impl Read) -> Option<Vec<u8>> {
    let mut key = Vec::new();
    plain.take(LONGEST_KEY).read_to_end(&mut key).ok().map(|_| key)
}

impl KeyService for LocalKeys {
    fn unwrap_key(&self, key: &WrappedKey) -> Result<Vec<u8>, String> {
        let opened = match key.master {
            MasterKey::Age { .. } if self.age.is_empty() => Err("no *.agekey was given"),
            MasterKey::Age { .. } => self.open_age(&key.wrapped).ok_or("no *.agekey matches it"),
            MasterKey::Pgp { .. } if self.pgp.is_empty() => Err("no private *.asc was given"),
            MasterKey::Pgp { .. } => {
                self.open_pgp(&key.wrapped).ok_or("no *.asc without a passphrase matches it")
            }
            _ => Err("it is held by a key service"),
        };
        opened.map_err(str::to_owned)
    }
}
