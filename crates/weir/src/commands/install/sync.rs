//! The flags of `weir install` that say what to sync, and the Secret that it is fetched with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_api::instance::{RootSync, SyncKind};
use weir_fetch::git::{DeployKey, ScannedHost};
use weir_reconcile::ConfigKind;

use crate::commands::place::{Place, progress};

#[derive(clap::Args)]
#[group(id = "sync")]
#[command(next_help_heading = "Syncing")]
pub struct Args {
    /// The repository to sync: https://, ssh:// or oci://
    #[arg(long, value_parser = url)]
    url: Option<String>,
    /// A branch, a full Git ref, or an OCI tag [default: main, or latest]
    #[arg(long = "ref", requires = "url")]
    reference: Option<String>,
    /// The cluster's directory in the repository
    #[arg(long, default_value = "./", requires = "url")]
    path: String,
    /// A Secret that exists already, in place of the flags below
    #[arg(long, value_name = "NAME", requires = "url", conflicts_with_all = ["password_file", "private_key_file", "known_hosts_file"])]
    secret: Option<String>,
    /// The user name that goes with the password
    #[arg(long, default_value = "git", requires = "password_file")]
    username: String,
    /// A file with the password or the token, for https://
    #[arg(long, value_name = "FILE", requires = "url")]
    password_file: Option<PathBuf>,
    /// A private key, for ssh:// [default: a new deploy key]
    #[arg(long, value_name = "FILE", requires = "url")]
    private_key_file: Option<PathBuf>,
    /// The server's keys, for ssh:// [default: the key that it shows now]
    #[arg(long, value_name = "FILE", requires = "url")]
    known_hosts_file: Option<PathBuf>,
}

#[derive(Default)]
pub struct Credentials {
    pub name: Option<String>,
    /// The Secret, unless it exists already as it should be.
    pub object: Option<Value>,
    /// A public key that the server must be given.
    pub to_authorize: Option<String>,
}

fn url(text: &str) -> Result<String, &'static str> {
    let (scheme, _) =
        text.split_once("://").ok_or("write it as ssh://git@host/path or https://host/path")?;
    match scheme {
        "http" | "https" | "ssh" | "oci" => Ok(text.to_owned()),
        _ => Err("it must begin with https://, ssh:// or oci://"),
    }
}

/// With its login and its port.
fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

/// A file as an editor saved it: without a byte-order mark or carriage returns.
pub fn read_text(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

impl Args {
    pub fn spec(&self, pull_secret: Option<String>) -> Option<RootSync> {
        let (url, given) = (self.url.clone()?, self.reference.clone());
        let (kind, reference) = match given {
            _ if url.starts_with("oci://") => (SyncKind::Oci, given.unwrap_or("latest".into())),
            Some(full) if full.starts_with("refs/") => (SyncKind::Git, full),
            branch => {
                (SyncKind::Git, format!("refs/heads/{}", branch.as_deref().unwrap_or("main")))
            }
        };
        Some(RootSync {
            kind,
            url,
            reference,
            path: self.path.clone(),
            pull_secret,
            ..RootSync::default()
        })
    }

    /// What the cluster's Secret holds already is kept, so that a second install changes no key.
    pub async fn secret(
        &self,
        namespace: &str,
        place: Option<&Place>,
        old_url: Option<&str>,
    ) -> Result<Credentials> {
        let host = self.url.as_deref().map(host_of).unwrap_or_default();
        let has_password = host.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'));
        ensure!(!has_password, "take the password out of --url, and give it with --password-file");
        let Some(url) = self.url.as_ref().filter(|_| self.secret.is_none()) else {
            return Ok(Credentials { name: self.secret.clone(), ..Credentials::default() });
        };
        let by_ssh = url.starts_with("ssh://");
        ensure!(
            by_ssh || (self.private_key_file.is_none() && self.known_hosts_file.is_none()),
            "keys are for an ssh:// URL"
        );
        ensure!(
            url.starts_with("http") || self.password_file.is_none(),
            "--password-file is for an https:// URL; for a registry, name a pull secret with --secret"
        );
        let mut entries = match place {
            Some(place) => ConfigKind::Secret
                .read(&place.client, namespace, namespace)
                .await?
                .unwrap_or_default(),
            None => BTreeMap::new(),
        };
        ensure!(
            entries.is_empty() || old_url.is_none_or(|old| host_of(old) == host),
            "the Secret {namespace} was made for another host; delete it, or name one with --secret"
        );
        if let Some(file) = &self.password_file {
            entries.insert("username".into(), self.username.clone());
            entries.insert("password".into(), read_text(file)?.trim_end_matches('\n').into());
        }
        if let Some(file) = &self.private_key_file {
            entries.remove("identity.pub");
            entries.insert("identity".into(), read_text(file)?);
        }
        if let Some(file) = &self.known_hosts_file {
            entries.insert("known_hosts".into(), read_text(file)?);
        }
        let to_authorize = if by_ssh { complete_for_ssh(&mut entries, url).await? } else { None };
        if entries.is_empty() {
            return Ok(Credentials::default());
        }
        let metadata = json!({"name": namespace, "namespace": namespace});
        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries});
        Ok(Credentials { name: Some(namespace.into()), object: Some(object), to_authorize })
    }
}

/// Gives the public key if a new one was made.
async fn complete_for_ssh(
    entries: &mut BTreeMap<String, String>,
    url: &str,
) -> Result<Option<String>> {
    if !entries.contains_key("known_hosts") {
        let ScannedHost { known_hosts, fingerprint } = ScannedHost::of(url)
            .await
            .context("give --known-hosts-file, or let this machine reach the server")?;
        progress(&format!(
            "Trusting the host key {fingerprint}. Compare it with the one that the server's owner publishes."
        ));
        entries.insert("known_hosts".into(), known_hosts);
    }
    if entries.contains_key("identity") {
        return Ok(None);
    }
    let DeployKey { private, public } = DeployKey::generate()?;
    progress(&format!("Give this deploy key read access to the repository:\n{public}"));
    entries.extend([
        ("identity".into(), private.expose().into()),
        ("identity.pub".into(), public.clone()),
    ]);
    Ok(Some(public))
}
