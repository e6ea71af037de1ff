//! What comes from registries: the distribution artifact, and the digest of Weir's image.

use std::net::IpAddr;

use bytes::Bytes;
use weir_api::instance::{self, ComponentImage};
use weir_distribution::weir;
use weir_expr::range::{Range, Version};
use weir_fetch::oci::{Digest, Remote, Repository, Tag, highest_tag};
use weir_fetch::{Error, Fetcher};
use weir_reconcile::{ConfigKind, Halt};
use weir_tree::Limits;

use crate::Pass;
use crate::running::{Running, image_of};

const PUBLIC_ARTIFACT: &str = "oci://ghcr.io/controlplaneio-fluxcd/flux-operator-manifests:latest";
pub(crate) const ARTIFACT_FAILED: &str = "ArtifactFailed";

/// Kept packed, since it holds many versions and is seldom read.
#[derive(Clone)]
pub(crate) struct Artifact {
    pub digest: Digest,
    pub archive: Bytes,
}

fn failure(what: &str, error: Error) -> Halt {
    let message = format!("{what}: {error}");
    match error {
        Error::InvalidUrl(_) | Error::InvalidReference(_) => {
            Halt::stalled(ARTIFACT_FAILED, message)
        }
        _ => Halt::retry(ARTIFACT_FAILED, message),
    }
}

/// No field allows plain HTTP. As with crane, a registry close by may speak it; but credentials
/// only go unencrypted to this machine.
fn may_lack_tls(host: &str, has_login: bool) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |it| it.0);
    match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_loopback() => true,
        Ok(IpAddr::V4(address)) => address.is_private() && !has_login,
        Ok(IpAddr::V6(_)) => false,
        Err(_) => name == "localhost" || (name.ends_with(".local") && !has_login),
    }
}

async fn remote(
    pass: &mut Pass,
    repository: Repository,
    secret: Option<&str>,
) -> Result<Remote, Error> {
    let secret = secret.filter(|name| !name.is_empty());
    let insecure = may_lack_tls(repository.host(), secret.is_some());
    let mut remote = Remote { insecure, ..Remote::new(repository) };
    if let Some(name) = secret {
        let refuse = |why: String| Error::Authentication(format!("the pull secret {name}: {why}"));
        let entries =
            pass.read(ConfigKind::Secret, name).await.map_err(|error| refuse(error.to_string()))?;
        let entries = entries.ok_or_else(|| refuse("it does not exist".into()))?;
        remote.logins.add_pull_secret(&entries).map_err(|error| refuse(error.to_string()))?;
    }
    Ok(remote)
}

/// Downloads the artifact unless it is the known one.
pub(crate) async fn pull(
    fetcher: &Fetcher,
    pass: &mut Pass,
    known: Option<&Artifact>,
) -> Result<Artifact, Halt> {
    let distribution = pass.object.spec.distribution.clone();
    let url = distribution.artifact.as_deref().unwrap_or(PUBLIC_ARTIFACT);
    let pull = async {
        let named = ComponentImage::parse("", url);
        let repository = Repository::from_url(&named.repository)?;
        let remote = remote(pass, repository, distribution.artifact_pull_secret.as_deref()).await?;
        let registry = fetcher.registry(&remote);
        let digest = match (named.digest, named.tag.as_str()) {
            (Some(digest), _) => digest.try_into()?,
            (None, "") => registry.resolve(&"latest".parse()?).await?,
            (None, tag) => registry.resolve(&tag.parse()?).await?,
        };
        if let Some(known) = known.filter(|known| known.digest == digest) {
            return Ok(known.clone());
        }
        let manifest = registry.manifest(&digest).await?;
        let layer =
            manifest.layer(None).ok_or_else(|| Error::MissingRef(format!("layer in {digest}")))?;
        Ok(Artifact { archive: registry.blob(layer, Limits::default().bytes).await?, digest })
    };
    // A URL that is refused may hold a password.
    pull.await.map_err(|error| match error {
        Error::InvalidUrl(_) => failure("spec.distribution.artifact", error),
        _ => failure(url, error),
    })
}

/// The image of the highest version in the range. Where only the nodes can reach the registry, the
/// image that runs will do if it is in the range.
pub(crate) async fn weir_image(
    fetcher: &Fetcher,
    pass: &mut Pass,
    running: &Running,
) -> Result<ComponentImage, Halt> {
    let distribution = pass.object.spec.distribution.clone();
    let repository = format!("{}/{}", distribution.registry.trim_end_matches('/'), weir::NAME);
    let (version, range) = (&distribution.version, distribution.version.parse::<Range>().ok());
    let pins = !pass.object.metadata.is_marked(instance::PIN_IMAGE, "disabled");
    let find = async {
        if !pins {
            return Ok((version.parse::<Tag>()?, None));
        }
        let remote =
            remote(pass, repository.parse()?, distribution.image_pull_secret.as_deref()).await?;
        let registry = fetcher.registry(&remote);
        let missing = || Error::MissingRef(format!("version within {version:?}"));
        let tag = match &range {
            Some(range) => highest_tag(registry.tags().await?, range).ok_or_else(missing)?,
            None => version.parse()?,
        };
        let digest = registry.resolve(&tag).await?;
        Ok((tag, Some(digest.as_str().to_owned())))
    };
    let fits = |image: &ComponentImage| {
        let within = range
            .as_ref()
            .zip(Version::from_tag(&image.tag))
            .is_some_and(|(range, it)| range.contains(&it));
        image.repository == repository && (within || image.tag == *version)
    };
    let (image, doubt) = match find.await {
        Ok((tag, digest)) => {
            let (name, tag) = (weir::NAME.into(), tag.as_str().into());
            (ComponentImage { name, repository, tag, digest }, None)
        }
        Err(error) => match running.weir().map(image_of).filter(fits) {
            Some(image) => {
                (image, Some(format!("the image that runs is kept; {repository}: {error}")))
            }
            None => return Err(failure(&repository, error)),
        },
    };
    pass.report("ImageUnchecked", ARTIFACT_FAILED, doubt);
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::may_lack_tls;

    #[test]
    fn credentials_go_without_tls_only_to_this_machine() {
        for (host, open, with_login) in [
            ("127.0.0.1:5000", true, true),
            ("[::1]:5000", true, true),
            ("localhost", true, true),
            ("10.0.0.7:5000", true, false),
            ("registry.ops.svc.cluster.local", true, false),
            ("localhost.example.com", false, false),
            ("203.0.113.9", false, false),
        ] {
            assert_eq!(
                (may_lack_tls(host, false), may_lack_tls(host, true)),
                (open, with_login),
                "{host}"
            );
        }
    }
}
