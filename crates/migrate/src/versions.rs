//! Flux's kinds, with the version that is served and those that were.

use serde_json::Value;

pub const DOMAIN: &str = ".toolkit.fluxcd.io";

pub struct Kind {
    /// What comes before [`DOMAIN`].
    group: &'static str,
    pub name: &'static str,
    pub served: &'static str,
}

const KINDS: [Kind; 13] = [
    Kind { group: "source", name: "GitRepository", served: "v1" },
    Kind { group: "source", name: "OCIRepository", served: "v1" },
    Kind { group: "source", name: "HelmRepository", served: "v1" },
    Kind { group: "source", name: "HelmChart", served: "v1" },
    Kind { group: "source", name: "Bucket", served: "v1" },
    Kind { group: "kustomize", name: "Kustomization", served: "v1" },
    Kind { group: "helm", name: "HelmRelease", served: "v2" },
    Kind { group: "notification", name: "Alert", served: "v1beta3" },
    Kind { group: "notification", name: "Provider", served: "v1beta3" },
    Kind { group: "notification", name: "Receiver", served: "v1" },
    Kind { group: "image", name: "ImageRepository", served: "v1" },
    Kind { group: "image", name: "ImagePolicy", served: "v1" },
    Kind { group: "image", name: "ImageUpdateAutomation", served: "v1" },
];

const RETIRED: [&str; 7] =
    ["v1alpha1", "v1alpha2", "v1beta1", "v1beta2", "v2alpha1", "v2beta1", "v2beta2"];

/// Other projects have kinds of these names, so a selector with no group may mean theirs.
const COMMON_NAMES: [&str; 5] = ["Alert", "Bucket", "HelmChart", "Provider", "Receiver"];

pub fn is_retired(version: &str) -> bool {
    RETIRED.contains(&version)
}

/// Whether a text that cannot be parsed seems to need migrating.
pub fn mentions_retired(text: &str) -> bool {
    RETIRED.iter().any(|version| text.contains(&format!("{DOMAIN}/{version}")))
}

/// The kinds that a kustomize selector can mean, where an empty part matches all.
pub fn selected(group: &str, name: &str) -> Vec<&'static Kind> {
    let matches = |kind: &&Kind| match group {
        "" => kind.name == name && !COMMON_NAMES.contains(&name),
        _ => group.strip_suffix(DOMAIN) == Some(kind.group) && [kind.name, ""].contains(&name),
    };
    KINDS.iter().filter(matches).collect()
}

/// The kind, group and version of a Flux object, or of a reference to one.
pub fn identify(value: &Value) -> Option<(&'static Kind, &str, &str)> {
    let (group, version) = value["apiVersion"].as_str()?.split_once('/')?;
    let (prefix, name) = (group.strip_suffix(DOMAIN)?, value["kind"].as_str()?);
    let kind = KINDS.iter().find(|kind| kind.group == prefix && kind.name == name)?;
    Some((kind, group, version))
}
