//! Reading an artifact back as a tree, checked against its digest.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use sha2::digest::DynDigest;
use sha2::{Sha256, Sha384, Sha512};
use weir_api::source::Artifact;
use weir_tree::Tree;

use crate::{Artifacts, Error, blocking};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

impl Artifacts {
    pub async fn load(&self, artifact: &Artifact) -> Result<Arc<Tree>, Error> {
        self.trees.get((artifact.url.clone(), artifact.digest.clone()), self.read(artifact)).await
    }

    async fn read(&self, artifact: &Artifact) -> Result<Arc<Tree>, Error> {
        let (limits, digest) = (self.settings.limits, artifact.digest.clone());
        let Some(path) = artifact.url.strip_prefix(&self.url("")) else {
            let bytes =
                self.fetcher.download(&artifact.url, limits.bytes, DOWNLOAD_TIMEOUT).await?;
            return blocking(move || unpack(&bytes, digest, limits)).await;
        };
        let file = self.file(path)?;
        match blocking(move || unpack(&std::fs::read(file)?, digest, limits)).await {
            Err(Error::WrongDigest(_) | Error::Storage(_)) => {
                Err(Error::NotStored(artifact.revision.clone()))
            }
            tree => tree,
        }
    }
}

fn unpack(bytes: &[u8], digest: String, limits: weir_tree::Limits) -> Result<Arc<Tree>, Error> {
    if digest_of(&digest, bytes)? != digest {
        return Err(Error::WrongDigest(digest));
    }
    Ok(Arc::new(weir_fetch::archive::unpack(bytes, limits)?))
}

/// A digest with the algorithm that `like` begins with.
pub(crate) fn digest_of(like: &str, mut input: impl Read) -> io::Result<String> {
    let (algorithm, mut hasher): (_, Box<dyn DynDigest>) = match like.split(':').next() {
        Some("sha384") => ("sha384", Box::new(Sha384::default())),
        Some("sha512") => ("sha512", Box::new(Sha512::default())),
        _ => ("sha256", Box::new(Sha256::default())),
    };
    let mut buffer = vec![0; 64 << 10];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(format!("{algorithm}:{}", hex::encode(hasher.finalize()))),
            length => hasher.update(&buffer[..length]),
        }
    }
}
