//! What `spec.decryption` gives a build: private keys, and the way to key services.

mod credentials;
mod services;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use weir_api::ObjectId;
use weir_api::kustomization::Decryption;
use weir_fetch::Fetcher;
use weir_reconcile::{ConfigKind, Entries, Halt, Purpose, Recent, Runtime};
use weir_sops::{KeyService, LocalKeys, WrappedKey};

use super::Pass;
use crate::Options;

const FAILED: &str = "BuildFailed";
/// How long a key service's answer is used for, and so how long a revoked right may linger.
const DATA_KEYS_KEPT: Duration = Duration::from_secs(3600);

/// The keys of one Kustomization.
#[derive(serde::Serialize)]
pub(super) struct Keyring {
    #[serde(skip)]
    owner: ObjectId,
    /// Empty for a Kustomization that does not exist yet.
    uid: String,
    account: Option<String>,
    /// The Secret's keys and credentials.
    entries: Entries,
}

/// What all builds share.
pub(super) struct Keys {
    runtime: Arc<Runtime>,
    fetcher: Arc<Fetcher>,
    age_secret: Option<String>,
    vault_config_map: Option<String>,
    /// By a digest of whoever asked.
    data_keys: Recent<(blake3::Hash, WrappedKey), Vec<u8>>,
    handle: Handle,
}

/// One build's keys. It must be used outside the runtime's own threads.
pub(super) struct Session<'a> {
    keys: &'a Keys,
    ring: &'a Keyring,
    local: LocalKeys,
    /// Asks the services even about keys that they have answered for.
    afresh: bool,
    /// Told of each call, so that a slow service need not stop other builds.
    waiting: &'a dyn Fn(),
    service_failed: Cell<bool>,
}

impl Keys {
    pub fn new(runtime: Arc<Runtime>, fetcher: Arc<Fetcher>, options: &Options) -> Self {
        let given = |flag: &Option<String>| flag.clone().filter(|name| !name.is_empty());
        Self {
            runtime,
            fetcher,
            age_secret: given(&options.sops_age_secret),
            vault_config_map: given(&options.sops_vault_config_map),
            data_keys: Recent::new(DATA_KEYS_KEPT),
            handle: Handle::current(),
        }
    }

    /// The namespace and the name of the Secret with a Kustomization's keys, if it has one.
    pub fn secret<'a>(
        &'a self,
        namespace: &'a str,
        decryption: &'a Decryption,
    ) -> Option<(&'a str, &'a str)> {
        let own = decryption.secret_ref.as_ref().map(|secret| (namespace, secret.name.as_str()));
        own.or(self.age_secret.as_deref().map(|name| (&*self.runtime.settings.namespace, name)))
    }

    /// Of the controller's own Secret, only the age keys count.
    pub fn ring(
        &self,
        (owner, uid): (&ObjectId, &str),
        decryption: &Decryption,
        mut entries: Entries,
    ) -> Keyring {
        entries.retain(|name, _| decryption.secret_ref.is_some() || name.ends_with(".agekey"));
        let account = decryption.service_account_name.clone();
        Keyring { owner: owner.clone(), uid: uid.to_owned(), account, entries }
    }

    /// Reads and follows the keys of the pass's Kustomization.
    pub async fn read(&self, pass: &mut Pass) -> Result<Option<Keyring>, Halt> {
        let object = pass.object.clone();
        let Some(decryption) = &object.spec.decryption else { return Ok(None) };
        let (own, account) = (&object.metadata.namespace, &decryption.service_account_name);
        self.runtime.settings.identities.account(account.as_deref(), Purpose::Decryption)?;
        let owner = (&object.id(), &*object.metadata.uid);
        let Some((namespace, name)) = self.secret(own, decryption) else {
            return Ok(Some(self.ring(owner, decryption, Entries::new())));
        };
        let field = match decryption.secret_ref {
            Some(_) => "spec.decryption.secretRef",
            None => "--sops-age-secret",
        };
        match pass.read_in(ConfigKind::Secret, namespace, name).await {
            Ok(Some(entries)) => Ok(Some(self.ring(owner, decryption, Entries::clone(&entries)))),
            Ok(None) => Err(Halt::blocked(
                FAILED,
                format!(
                    "{field}: there is no Secret/{namespace}/{name}, so nothing can be decrypted; \
                     create it as in `kubectl -n {namespace} create secret generic {name} \
                     --from-file=identity.agekey=KEY_FILE`"
                ),
            )),
            Err(error) => Err(Halt::retry(FAILED, format!("{field}: {error}"))),
        }
    }

    pub fn session<'a>(
        &'a self,
        ring: &'a Keyring,
        afresh: bool,
        waiting: &'a dyn Fn(),
    ) -> Result<Session<'a>, Halt> {
        let mut local = LocalKeys::default();
        for (name, text) in &ring.entries {
            let added = match name.rsplit_once('.') {
                Some((_, "agekey")) => local.add_age(text),
                Some((_, "asc")) => local.add_pgp(text),
                _ => Ok(()),
            };
            added.map_err(|error| {
                Halt::retry(FAILED, format!("cannot use {name} in the decryption Secret: {error}"))
            })?;
        }
        Ok(Session { keys: self, ring, local, afresh, waiting, service_failed: Cell::new(false) })
    }
}

impl Session<'_> {
    /// Whether a key service failed, which it may not do the next time.
    pub fn service_failed(&self) -> bool {
        self.service_failed.get()
    }

    async fn ask_service(&self, key: &WrappedKey) -> Result<Vec<u8>, Halt> {
        let (keys, ring) = (self.keys, self.ring);
        keys.runtime.cloud.check_on()?;
        let credentials = keys.credentials(ring, &key.master).await?;
        let asking = keys.unwrap_with(&credentials, key);
        if self.afresh {
            return asking.await;
        }
        keys.data_keys.get((credentials.digest(), key.clone()), asking).await
    }
}

impl KeyService for Session<'_> {
    fn unwrap_key(&self, key: &WrappedKey) -> Result<Vec<u8>, String> {
        if key.master.is_local() {
            return self.local.unwrap_key(key);
        }
        (self.waiting)();
        self.keys.handle.block_on(self.ask_service(key)).map_err(|halt| {
            self.service_failed.set(true);
            halt.explain().1.to_owned()
        })
    }
}
