//! OCIRepository.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::source::{AccessFrom, Artifact, Provider, source_kind};
use crate::{Common, Duration, LocalReference, Object, is_false};

pub type OciRepository = Object<OciRepositorySpec>;

/// Which artifact to pull, and what to keep of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciRepositorySpec {
    /// The repository, as oci://host/path, with no tag or digest.
    #[schemars(pattern(r"^oci://.*$"))]
    pub url: String,
    /// How often to look for a new digest.
    pub interval: Duration,
    /// What to follow. The default is the tag latest.
    #[serde(rename = "ref")]
    pub reference: Option<OciReference>,
    /// Which layer to take, and how.
    pub layer_selector: Option<LayerSelector>,
    /// Who issues the credentials. The default, generic, takes them from pull secrets.
    #[serde(default)]
    #[schemars(extend("x-default" = "generic"))]
    pub provider: Provider,
    /// A pull secret.
    pub secret_ref: Option<LocalReference>,
    /// A ServiceAccount whose pull secrets, or with a provider whose cloud identity, is used.
    pub service_account_name: Option<String>,
    /// A Secret with ca.crt, or tls.crt and tls.key, or all three.
    pub cert_secret_ref: Option<LocalReference>,
    /// A Secret with a proxy's address, and optionally its username and password.
    pub proxy_secret_ref: Option<LocalReference>,
    /// Allows plain HTTP.
    #[serde(default, skip_serializing_if = "is_false")]
    pub insecure: bool,
    /// How long each operation on the registry may take.
    #[schemars(extend("x-default" = "60s", "pattern" = r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
    pub timeout: Option<Duration>,
    /// Whose signature the artifact must have.
    pub verify: Option<OciVerification>,
    /// Files to leave out, in the format of .gitignore. Any pattern replaces the default list.
    pub ignore: Option<String>,
    /// Stops pulling. The last artifact stays.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    pub access_from: Option<AccessFrom>,
}

/// Of several fields the first wins: digest, semver, tag.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciReference {
    /// A manifest's digest.
    pub digest: Option<String>,
    /// A version range; the highest tag in it is taken.
    pub semver: Option<String>,
    /// A regular expression that tags must match to count for semver.
    pub semver_filter: Option<String>,
    /// A tag.
    pub tag: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LayerSelector {
    /// Takes the first layer of this media type. The default is the first of any.
    pub media_type: Option<String>,
    /// extract, the default, unpacks the layer; copy stores it as it is.
    pub operation: Option<LayerOperation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LayerOperation {
    Extract,
    Copy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciVerification {
    /// The tool that signed.
    #[schemars(extend("x-default" = "cosign"))]
    pub provider: Signer,
    /// A Secret with public keys, or for notation a trust policy and certificates.
    /// Without it, cosign signatures are verified keyless.
    pub secret_ref: Option<LocalReference>,
    /// For keyless signatures: the signer must match one of these.
    #[serde(rename = "matchOIDCIdentity", default, skip_serializing_if = "Vec::is_empty")]
    pub match_oidc_identity: Vec<OidcIdentity>,
    /// A Secret whose trusted_root.json replaces Sigstore's public trust root.
    pub trusted_root_secret_ref: Option<LocalReference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Signer {
    Cosign,
    Notation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OidcIdentity {
    /// A regular expression for the OIDC issuer in the signer's certificate.
    pub issuer: String,
    /// A regular expression for the subject in it.
    pub subject: String,
}

/// What was last pulled.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciRepositoryStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The last good artifact.
    pub artifact: Option<Artifact>,
    /// An address that always gives the newest artifact.
    pub url: Option<String>,
    /// The ignore patterns that it was made with.
    pub observed_ignore: Option<String>,
    /// The layer selector that it was made with.
    pub observed_layer_selector: Option<LayerSelector>,
}

source_kind!(OciRepositorySpec, OciRepositoryStatus, "OCIRepository", "ocirepositories", latest: url);
