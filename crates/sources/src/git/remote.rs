//! From a GitRepository and its Secrets to a remote and a reference.

use std::sync::Arc;
use std::time::Duration;

use weir_api::LocalReference;
use weir_api::git::GitRepositorySpec;
use weir_fetch::git::{Auth, ClientCertificate, Proxy, Reference, Remote, Secret, Tls};
use weir_reconcile::{ConfigKind, Entries, Halt};

use super::Pass;

pub(super) fn timeout(spec: &GitRepositorySpec) -> Duration {
    spec.timeout.map_or(Duration::from_secs(60), |timeout| timeout.0)
}

pub(super) fn reference(spec: &GitRepositorySpec) -> Reference {
    let given = spec.reference.clone().unwrap_or_default();
    let [commit, name, tag, semver, branch] =
        [given.commit, given.name, given.tag, given.semver, given.branch]
            .map(|field| field.filter(|text| !text.is_empty()));
    let first = commit.map(|id| Reference::Commit { id, branch: branch.clone() });
    first
        .or(name.map(Reference::Name))
        .or(tag.map(Reference::Tag))
        .or(semver.map(Reference::Semver))
        .unwrap_or_else(|| Reference::Branch(branch.unwrap_or_else(|| "master".into())))
}

pub(super) async fn of(pass: &mut Pass) -> Result<Remote, Halt> {
    let object = pass.object.clone();
    let mut remote = Remote { timeout: timeout(&object.spec), ..Remote::new(&object.spec.url) };
    if let Some(secret) = Keys::read(pass, "spec.secretRef", &object.spec.secret_ref).await? {
        remote.auth =
            if remote.url.starts_with("ssh://") { secret.ssh()? } else { secret.http()? };
        remote.tls = secret.tls()?;
    }
    if let Some(secret) =
        Keys::read(pass, "spec.proxySecretRef", &object.spec.proxy_secret_ref).await?
    {
        let (username, password) =
            (secret.get("username").map(str::to_owned), secret.get("password").map(Secret::new));
        remote.proxy = Some(Proxy {
            address: Secret::new(secret.need("address")?.trim()),
            username,
            password,
        });
    }
    Ok(remote)
}

/// A Secret's keys, and its name for errors.
struct Keys<'a> {
    name: &'a str,
    entries: Arc<Entries>,
}

impl<'a> Keys<'a> {
    async fn read(
        pass: &mut Pass,
        field: &str,
        reference: &'a Option<LocalReference>,
    ) -> Result<Option<Self>, Halt> {
        let Some(LocalReference { name }) = reference else { return Ok(None) };
        match pass.read(ConfigKind::Secret, name).await {
            Ok(Some(entries)) => Ok(Some(Self { name, entries })),
            Ok(None) => Err(Halt::blocked(
                "AuthenticationFailed",
                format!("{field}: there is no Secret/{}/{name}", pass.namespace()),
            )),
            Err(error) => Err(Halt::retry("AuthenticationFailed", format!("{field}: {error}"))),
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn need(&self, key: &str) -> Result<&str, Halt> {
        self.get(key).ok_or_else(|| {
            Halt::retry(
                "AuthenticationFailed",
                format!("the Secret {} lacks the key {key}", self.name),
            )
        })
    }

    fn ssh(&self) -> Result<Auth, Halt> {
        let (identity, passphrase) =
            (Secret::new(self.need("identity")?), self.get("password").map(Secret::new));
        Ok(Auth::Ssh { identity, passphrase, known_hosts: self.need("known_hosts")?.to_owned() })
    }

    fn http(&self) -> Result<Auth, Halt> {
        Ok(match (self.get("bearerToken"), self.get("username"), self.get("password")) {
            (Some(token), ..) => Auth::Bearer(Secret::new(token.trim())),
            (None, None, None) if self.get("githubAppID").is_some() => {
                return Err(Halt::stalled(
                    "InvalidProviderConfiguration",
                    "a GitHub App's Secret needs spec.provider: github",
                ));
            }
            (None, None, None) => Auth::None,
            (None, _, password) => Auth::Basic {
                username: self.need("username")?.to_owned(),
                password: Secret::new(password.unwrap_or_default()),
            },
        })
    }

    fn tls(&self) -> Result<Tls, Halt> {
        let client = match self.get("tls.crt").or(self.get("tls.key")) {
            Some(_) => Some(ClientCertificate {
                certificate: self.need("tls.crt")?.to_owned(),
                key: Secret::new(self.need("tls.key")?),
            }),
            None => None,
        };
        Ok(Tls { ca: self.get("ca.crt").or(self.get("caFile")).map(str::to_owned), client })
    }
}
