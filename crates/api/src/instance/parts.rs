//! The smaller parts of a FluxInstance's spec.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kustomization::Patch;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Distribution {
    /// A version, or a range such as 2.x.
    pub version: String,
    /// Where the images are, such as ghcr.io/fluxcd.
    pub registry: String,
    /// Which images the registry holds. With weir, Weir takes the place of Flux's controllers.
    pub variant: Option<Variant>,
    /// A Secret with credentials for the images.
    pub image_pull_secret: Option<String>,
    /// The OCI artifact that holds the manifests of Flux's versions.
    #[schemars(pattern("^oci://.*$"))]
    pub artifact: Option<String>,
    /// A Secret with credentials for the artifact.
    pub artifact_pull_secret: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    UpstreamAlpine,
    EnterpriseAlpine,
    EnterpriseDistroless,
    EnterpriseDistrolessFips,
    Weir,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Component {
    #[serde(rename = "source-controller")]
    Source,
    #[serde(rename = "kustomize-controller")]
    Kustomize,
    #[serde(rename = "helm-controller")]
    Helm,
    #[serde(rename = "notification-controller")]
    Notification,
    #[serde(rename = "image-reflector-controller")]
    ImageReflector,
    #[serde(rename = "image-automation-controller")]
    ImageAutomation,
    #[serde(rename = "source-watcher")]
    SourceWatcher,
}

impl Component {
    pub const DEFAULT: [Self; 4] = [Self::Source, Self::Kustomize, Self::Helm, Self::Notification];
    pub const ALL: [Self; 7] = [
        Self::Source,
        Self::Kustomize,
        Self::Helm,
        Self::Notification,
        Self::ImageReflector,
        Self::ImageAutomation,
        Self::SourceWatcher,
    ];

    /// The name of its Deployment, its ServiceAccount and its image.
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source-controller",
            Self::Kustomize => "kustomize-controller",
            Self::Helm => "helm-controller",
            Self::Notification => "notification-controller",
            Self::ImageReflector => "image-reflector-controller",
            Self::ImageAutomation => "image-automation-controller",
            Self::SourceWatcher => "source-watcher",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|component| component.name() == name)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kustomize {
    /// Patches, run after everything else in the spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    /// The claim's storage class.
    pub class: String,
    /// The claim's size, such as 10Gi.
    pub size: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sharding {
    /// The label that says which shard an object belongs to.
    #[schemars(extend("x-default" = Sharding::DEFAULT_KEY))]
    pub key: Option<String>,
    /// The label's values.
    #[schemars(length(min = 1))]
    pub shards: Vec<String>,
    /// With persistent, each shard has a claim as spec.storage describes it.
    pub storage: Option<ShardStorage>,
}

impl Sharding {
    const DEFAULT_KEY: &str = "sharding.fluxcd.io/key";

    pub fn key(&self) -> &str {
        self.key.as_deref().filter(|key| !key.is_empty()).unwrap_or(Self::DEFAULT_KEY)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShardStorage {
    Ephemeral,
    Persistent,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.provider) || self.provider != 'gcp' || self.kind == 'OCIRepository' || self.kind == 'Bucket'",
        "message": "the provider gcp is only for an OCIRepository or a Bucket",
    },
    {
        "rule": "!has(self.provider) || self.provider != 'github' || self.kind == 'GitRepository'",
        "message": "the provider github is only for a GitRepository",
    },
]))]
pub struct RootSync {
    /// The name of the source and of the Kustomization. The default is the namespace's.
    #[schemars(length(max = 63))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "the name cannot be changed"},
    ]))]
    pub name: Option<String>,
    /// The source's kind.
    pub kind: SyncKind,
    /// The repository's URL, or the bucket's endpoint.
    pub url: String,
    /// A Git reference such as refs/heads/main, an OCI tag, or the bucket's name.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The directory to apply.
    pub path: String,
    /// How often the source is fetched.
    #[schemars(with = "Option<crate::Duration>", extend("x-default" = "1m"))]
    pub interval: Option<String>,
    /// A Secret with credentials for the source.
    pub pull_secret: Option<String>,
    /// Whose identity service gives credentials for the source.
    #[schemars(extend("enum" = ["generic", "aws", "azure", "gcp", "github"]))]
    pub provider: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SyncKind {
    #[serde(rename = "OCIRepository")]
    Oci,
    #[default]
    #[serde(rename = "GitRepository")]
    Git,
    Bucket,
}
