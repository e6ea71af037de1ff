//! From a GitRepository and its Secrets to a remote and a reference.

use weir_api::git::GitRepositorySpec;
use weir_fetch::git::{Auth, Reference, Remote, Secret};
use weir_reconcile::Halt;

use super::Pass;
use crate::keys::{self, Keys};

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
    let mut remote = Remote { timeout: object.spec.timeout(), ..Remote::new(&object.spec.url) };
    if let Some(secret) = Keys::read(pass, "spec.secretRef", &object.spec.secret_ref).await? {
        remote.auth =
            if remote.url.starts_with("ssh://") { secret.ssh()? } else { secret.http()? };
        remote.tls = secret.tls()?;
    }
    remote.proxy = keys::proxy(pass, &object.spec.proxy_secret_ref).await?;
    Ok(remote)
}

impl Keys<'_> {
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
}
