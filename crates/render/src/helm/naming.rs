//! The name and the namespaces of a release, and the version of its chart.

use sha2::{Digest, Sha256};
use weir_api::helm_release::HelmRelease;
use weir_expr::range::Version;

const LONGEST_NAME: usize = 53;
const HASH: usize = 12;

/// Which release a HelmRelease means.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Target {
    pub name: String,
    pub namespace: String,
    /// The namespace of Helm's records.
    pub storage: String,
}

impl Target {
    pub fn of(HelmRelease { metadata, spec, .. }: &HelmRelease) -> Self {
        let name = match (&spec.release_name, &spec.target_namespace) {
            (Some(name), _) => name.clone(),
            (None, Some(namespace)) => format!("{namespace}-{}", metadata.name),
            (None, None) => metadata.name.clone(),
        };
        let or_own =
            |namespace: &Option<String>| namespace.as_ref().unwrap_or(&metadata.namespace).clone();
        Self {
            name: shorten(name),
            namespace: or_own(&spec.target_namespace),
            storage: or_own(&spec.storage_namespace),
        }
    }

    /// The annotations by which Helm knows an object as this release's.
    pub fn deed(&self) -> [(String, String); 2] {
        [("name", &self.name), ("namespace", &self.namespace)]
            .map(|(key, value)| (format!("meta.helm.sh/release-{key}"), value.clone()))
    }
}

fn shorten(name: String) -> String {
    match name.get(..LONGEST_NAME - HASH - 1).filter(|_| name.len() > LONGEST_NAME) {
        Some(start) => format!("{start}-{}", &hex::encode(Sha256::digest(&name))[..HASH]),
        None => name,
    }
}

/// For a chart from an artifact whose revision is `tag@sha256:...` or a bare digest: its version with
/// the digest as build metadata, and the digest as Flux records it.
pub fn versioned_by_digest(version: &str, revision: &str) -> Result<(String, String), String> {
    let short = revision.split_once(':').and_then(|(_, hex)| hex.get(..HASH));
    let short = short.ok_or_else(|| format!("the revision {revision} has no digest"))?;
    let full = in_full(version);
    let tagged = revision.split_once('@').and_then(|(tag, digest)| {
        Some((tag, Version::from_tag(&in_full(&tag.replace('_', "+")))?, digest))
    });
    let digest = match tagged {
        Some((tag, tagged, _)) if Version::from_tag(&full).as_ref() != Some(&tagged) => {
            return Err(format!("the tag {tag} holds version {version} of the chart"));
        }
        Some((.., digest)) => digest,
        None => revision,
    };
    Ok((format!("{full}+{short}"), digest.to_owned()))
}

/// With no `v` and no build metadata, and with all three numbers.
fn in_full(version: &str) -> String {
    let version = version.trim_start_matches('v').split('+').next().unwrap_or_default();
    let (numbers, stage) = version.split_at(version.find('-').unwrap_or(version.len()));
    let missing = 2_usize.saturating_sub(numbers.matches('.').count());
    format!("{numbers}{}{stage}", ".0".repeat(missing))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_past_53_characters_ends_in_a_hash() {
        assert_eq!(shorten("a".repeat(53)), "a".repeat(53));
        let [one, other] = [54, 55].map(|length| shorten("a".repeat(length)));
        assert!(
            one.len() == 53 && one.starts_with(&format!("{}-", "a".repeat(40))) && one != other
        );
    }

    #[test]
    fn a_digest_replaces_the_build_metadata_and_a_version_tag_must_agree() {
        let digest = "sha256:0123456789abcdef";
        let of = |version, tag: &str| versioned_by_digest(version, &format!("{tag}{digest}"));
        assert_eq!(
            of("v1.2.3+old", "1.2.3_old@"),
            Ok(("1.2.3+0123456789ab".into(), digest.into()))
        );
        assert_eq!(of("1.2-rc.1", "").unwrap().0, "1.2.0-rc.1+0123456789ab");
        assert_eq!(of("1.2.3", "latest@").unwrap().1, format!("latest@{digest}"));
        assert!(of("1.2.3", "1.2.4@").unwrap_err().contains("tag 1.2.4"));
    }
}
