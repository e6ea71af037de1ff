//! Finding what is attached to a manifest, such as its signatures. Nothing here is trusted: a
//! signature counts only if what it signs names the manifest's digest.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::content::MAX_MANIFEST;
use super::{Client, Descriptor, Digest, Manifest};
use crate::Error;
use crate::fetcher::within;

const MAX_ATTACHMENTS: usize = 100;
const MAX_ATTACHMENT_BYTES: u64 = 4 << 20;
/// Where a registry lacks the referrers API, some clients label every entry with this type.
const UNTYPED: &str = "application/vnd.oci.empty.v1+json";

/// One layer of an attached artifact.
#[derive(Debug, Clone)]
pub struct Attachment {
    pub media_type: String,
    pub annotations: BTreeMap<String, String>,
    pub data: Bytes,
}

impl Client<'_> {
    /// The layers under the tag `sha256-HEX.SUFFIX`, which is how cosign used to attach them.
    pub async fn tagged_layers(
        &self,
        subject: &Digest,
        suffix: &str,
    ) -> Result<Vec<Descriptor>, Error> {
        let tag = format!("{}.{suffix}", tag_for(subject));
        let json = within(self.remote.timeout, self.manifest_at(&tag, self.deadline())).await?;
        bounded(json.map_or(Ok(Vec::new()), |json| Manifest::parse(&json).map(|m| m.layers))?)
    }

    /// The layers of the artifacts that refer to `subject`, and whose type may begin with `kind`.
    pub async fn referring_layers(
        &self,
        subject: &Digest,
        kind: &str,
    ) -> Result<Vec<Descriptor>, Error> {
        within(self.remote.timeout, async {
            let (mut referrers, mut layers) = (self.referrers(subject).await?, Vec::new());
            referrers.retain(|referrer| {
                let label = referrer.artifact_type.as_deref().unwrap_or_default();
                label.starts_with(kind) || label.is_empty() || label == UNTYPED
            });
            for referrer in bounded(referrers)? {
                match self.manifest(&referrer.digest).await {
                    Ok(manifest) => layers.extend(manifest.layers),
                    // The fallback index goes on listing what has been deleted.
                    Err(Error::MissingRef(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            bounded(layers)
        })
        .await
    }

    /// Gives nothing for a layer that is too large to be a signature.
    pub async fn attachment(&self, layer: Descriptor) -> Result<Option<Attachment>, Error> {
        if layer.size > MAX_ATTACHMENT_BYTES {
            return Ok(None);
        }
        let data = self.blob(&layer, MAX_ATTACHMENT_BYTES).await?;
        Ok(Some(Attachment { media_type: layer.media_type, annotations: layer.annotations, data }))
    }

    async fn referrers(&self, subject: &Digest) -> Result<Vec<Descriptor>, Error> {
        let (mut found, deadline) = (Vec::new(), self.deadline());
        let mut read =
            |json: &[u8]| Manifest::parse(json).map(|index| found.extend(index.manifests));
        let list = format!("referrers/{subject}");
        // Registries that predate the API refuse it in many ways; the tag then tells the truth.
        let listed = self.pages(&list, "", MAX_MANIFEST, deadline, &mut read).await;
        if listed != Ok(true)
            && let Some(json) = self.manifest_at(&tag_for(subject), deadline).await?
        {
            read(&json)?;
        }
        match listed {
            Err(error) if found.is_empty() => Err(error),
            _ => Ok(found),
        }
    }
}

fn tag_for(subject: &Digest) -> String {
    subject.as_str().replace(':', "-").chars().take("sha256-".len() + 64).collect()
}

fn bounded(found: Vec<Descriptor>) -> Result<Vec<Descriptor>, Error> {
    if found.len() > MAX_ATTACHMENTS {
        return Err(Error::Failed(format!("more than {MAX_ATTACHMENTS} signatures are attached")));
    }
    Ok(found)
}
