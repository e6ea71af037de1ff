//! Reading and writing a release's records, as the tenant.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_api::Metadata;
use weir_cluster::{Client, DryRun, Partial, Query};
use weir_helm::record::{Record, State};
use weir_reconcile::{Halt, Reconciler};
use weir_render::helm::Target;

use super::Controller;
use super::catalog::{Catalog, Revision, secret_name, secrets};
use super::policy::Action;

/// The annotation that holds a [`Note`]. Helm drops it when it rewrites the Secret.
const NOTE: &str = "weir.dev/action";

/// What Weir writes on a record that it makes: enough to finish the action, and to account for it,
/// with nothing else remembered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Note {
    /// The HelmRelease's uid.
    pub owner: String,
    pub action: Action,
    /// The step to go on from, while the action is under way.
    pub step: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_renderers: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_metadata: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oci_digest: Option<String>,
}

/// A record with its Secret.
#[derive(Debug, Clone)]
pub(super) struct Stored {
    pub record: Record,
    pub note: Option<Note>,
    /// With no resource version until it is first written.
    pub secret: Metadata,
}

pub(super) struct Storage<'a> {
    pub client: &'a Client,
    /// Only the local cluster has one.
    pub catalog: Option<&'a Catalog>,
    pub target: &'a Target,
}

impl Stored {
    /// The note, if this HelmRelease wrote it.
    pub fn note_of(&self, owner: &Metadata) -> Option<&Note> {
        self.note.as_ref().filter(|note| note.owner == owner.uid)
    }
}

impl Storage<'_> {
    /// Oldest first.
    pub async fn revisions(&self) -> Result<Vec<Revision>, Halt> {
        let Target { storage, name, .. } = self.target;
        match self.catalog {
            Some(catalog) if let Some(known) = catalog.revisions(storage, name).await => Ok(known),
            _ => self.list().await,
        }
    }

    /// As [`Self::revisions`], from the cluster itself.
    pub async fn list(&self) -> Result<Vec<Revision>, Halt> {
        let Target { storage, name, .. } = self.target;
        check_name(name)?;
        let labels = Some(format!("owner=helm,name={name}"));
        let query =
            Query { namespace: storage.clone(), labels, metadata_only: true, ..Query::default() };
        let listed: Vec<Partial> =
            self.client.list(&secrets(), &query).await.map_err(|e| self.failed("list", e))?;
        let mut revisions = Vec::new();
        for Partial { metadata } in &listed {
            self.catalog.inspect(|catalog| catalog.note(metadata));
            revisions.extend(Revision::of(metadata).map(|(_, revision)| revision));
        }
        revisions.sort_by_key(|revision| revision.number);
        Ok(revisions)
    }

    /// Starts the pass again if the revision is gone.
    pub async fn read(&self, revision: &Revision) -> Result<Stored, Halt> {
        let Target { storage, name, .. } = self.target;
        let secret_name = secret_name(name, revision.number);
        let found = self.client.get(&secrets(), storage, &secret_name).await;
        let Some(found) = found.map_err(|error| self.failed("read", error))? else {
            self.catalog.inspect(|catalog| catalog.note_gone(storage, name, revision));
            return Err(Halt::Superseded);
        };
        let entry = BASE64_STANDARD.decode(found["data"]["release"].as_str().unwrap_or_default());
        let record = Record::decode(&entry.unwrap_or_default()).map_err(|error| {
            Halt::retry(
                "StateError",
                format!("Secret/{storage}/{secret_name} holds no Helm record: {error}"),
            )
        })?;
        let mut secret = Metadata::of(&found);
        self.catalog.inspect(|catalog| catalog.note(&secret));
        let note =
            secret.annotations.remove(NOTE).and_then(|note| serde_json::from_str(&note).ok());
        Ok(Stored { record, note, secret })
    }

    /// Creates or updates the Secret. Starts the pass again if another hand got there first.
    pub async fn write(&self, stored: &mut Stored) -> Result<(), Halt> {
        let (Stored { record, note, secret }, Target { storage, name, .. }) = (stored, self.target);
        check_name(name)?;
        let is_new = secret.resource_version.is_empty();
        let id = secrets().id(storage, &secret_name(name, record.version));
        secret.labels.extend([
            ("name".into(), name.clone()),
            ("owner".into(), "helm".into()),
            ("status".into(), record.info.status.word()),
            ("version".into(), record.version.to_string()),
            (
                if is_new { "createdAt" } else { "modifiedAt" }.into(),
                jiff::Timestamp::now().as_second().to_string(),
            ),
        ]);
        let mut annotations = secret.annotations.clone();
        annotations.extend(note.as_ref().map(|note| (NOTE.to_owned(), json!(note).to_string())));
        let body = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {
                "name": id.name, "namespace": storage, "resourceVersion": secret.resource_version,
                "labels": secret.labels, "annotations": annotations, "finalizers": secret.finalizers,
            },
            "data": {"release": BASE64_STANDARD.encode(record.encode())},
        });
        let (resource, manager, body) = (secrets(), Controller::MANAGER, body.to_string().into());
        let written: Result<Partial, _> = match is_new {
            true => self.client.post(&resource, &id, manager, body, DryRun::No).await,
            false => self.client.put(&resource, &id, manager, body, DryRun::No).await,
        };
        match written {
            Ok(Partial { metadata }) => {
                self.catalog.inspect(|catalog| catalog.note(&metadata));
                Metadata { uid: secret.uid, resource_version: secret.resource_version, .. } =
                    metadata;
                Ok(())
            }
            Err(error) if error.is_conflict() || (error.is_not_found() && !is_new) => {
                self.list().await.and(Err(Halt::Superseded))
            }
            Err(error) => Err(self.failed("write", error)),
        }
    }

    pub async fn delete(&self, revision: &Revision) -> Result<(), Halt> {
        let Target { storage, name, .. } = self.target;
        let secret = Metadata {
            name: secret_name(name, revision.number),
            namespace: storage.clone(),
            uid: revision.uid.clone(),
            resource_version: revision.resource_version.clone(),
            ..Metadata::default()
        };
        self.client
            .delete(&secrets(), &secret)
            .await
            .map_err(|error| self.failed("delete", error))?;
        self.catalog.inspect(|catalog| catalog.note_gone(storage, name, revision));
        Ok(())
    }

    /// Deletes the oldest revisions until `most` are left. The last good one always stays, since
    /// the next upgrade and any rollback start from it.
    pub async fn trim(&self, revisions: &[Revision], most: usize) -> Result<(), Halt> {
        let kept = last_good(revisions).map(|revision| revision.number);
        let others = revisions.iter().filter(|revision| Some(revision.number) != kept);
        for revision in others.take(revisions.len().saturating_sub(most)) {
            self.delete(revision).await?;
        }
        Ok(())
    }

    fn failed(&self, verb: &str, error: weir_cluster::Error) -> Halt {
        let Target { storage, name, .. } = self.target;
        Halt::retry(
            "StateError",
            format!("cannot {verb} the Helm records of {storage}/{name}: {error}"),
        )
    }
}

/// The newest revision that was deployed, unless the release has been uninstalled since.
pub(super) fn last_good(revisions: &[Revision]) -> Option<&Revision> {
    let living =
        || revisions.iter().rev().take_while(|revision| revision.state != State::Uninstalled);
    [State::Deployed, State::Superseded]
        .into_iter()
        .find_map(|state| living().find(|r| r.state == state))
}

/// Helm's rule. It also keeps the name a plain value inside a label selector.
fn check_name(name: &str) -> Result<(), Halt> {
    let is_label = |part: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty()
            && part.chars().all(allowed)
            && !part.starts_with('-')
            && !part.ends_with('-')
    };
    if name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Halt::stalled(
        "InstallFailed",
        format!(
            "the release name {name:?} may hold only lower-case letters, digits, and inner dashes and dots"
        ),
    ))
}
