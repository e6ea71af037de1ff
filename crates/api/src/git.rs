//! GitRepository.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::source::{AccessFrom, Artifact, source_kind};
use crate::{Common, Duration, LocalReference, Object, is_false};

pub type GitRepository = Object<GitRepositorySpec>;

/// Which repository to fetch, and what to keep of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.serviceAccountName) || (has(self.provider) && (self.provider == 'azure' || self.provider == 'aws'))",
    "message": "serviceAccountName needs the provider 'azure' or 'aws'",
}]))]
pub struct GitRepositorySpec {
    /// The repository's HTTP, HTTPS or SSH address.
    #[schemars(pattern(r"^(http|https|ssh)://.*$"))]
    pub url: String,
    /// How often to look for a new commit.
    pub interval: Duration,
    /// What to follow. The default is the branch master.
    #[serde(rename = "ref")]
    pub reference: Option<GitReference>,
    /// A Secret with username and password, or bearerToken, and optionally ca.crt, tls.crt and tls.key;
    /// for SSH, with identity and known_hosts.
    pub secret_ref: Option<LocalReference>,
    /// A Secret with a proxy's address, and optionally its username and password.
    pub proxy_secret_ref: Option<LocalReference>,
    /// Who issues the credentials. The default, generic, takes them from secretRef.
    pub provider: Option<GitProvider>,
    /// The ServiceAccount whose cloud identity the provider uses.
    pub service_account_name: Option<String>,
    /// How long each Git operation may take.
    #[schemars(extend("x-default" = "60s", "pattern" = r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
    pub timeout: Option<Duration>,
    /// Which signatures must be valid.
    pub verify: Option<GitVerification>,
    /// Files to leave out, in the format of .gitignore. Any pattern replaces the default list.
    pub ignore: Option<String>,
    /// Stops fetching. The last artifact stays.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    /// Fetches submodules too.
    #[serde(default, skip_serializing_if = "is_false")]
    pub recurse_submodules: bool,
    /// Other GitRepositories whose files are copied into this one's artifact.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<Include>,
    /// Keeps only these directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sparse_checkout: Vec<String>,
    pub access_from: Option<AccessFrom>,
}

/// Of several fields the first wins: commit, name, tag, semver, branch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GitReference {
    /// A branch.
    pub branch: Option<String>,
    /// A tag.
    pub tag: Option<String>,
    /// A version range; the highest tag in it is taken.
    pub semver: Option<String>,
    /// A full reference, such as refs/pull/7/head.
    pub name: Option<String>,
    /// A commit's full id.
    pub commit: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GitProvider {
    Generic,
    Aws,
    Azure,
    Github,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitVerification {
    /// Whether the commit, the tag or both must be signed.
    #[schemars(extend("x-default" = "HEAD"))]
    pub mode: Option<VerificationMode>,
    /// A Secret with the trusted public keys.
    pub secret_ref: LocalReference,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VerificationMode {
    #[serde(rename = "head")]
    LowerCaseHead,
    #[serde(rename = "HEAD")]
    Head,
    Tag,
    #[serde(rename = "TagAndHEAD")]
    TagAndHead,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Include {
    /// The GitRepository to copy from.
    pub repository: LocalReference,
    /// What to copy. The default is everything.
    pub from_path: Option<String>,
    /// Where to put it. The default is a directory with the repository's name.
    pub to_path: Option<String>,
}

/// What was last fetched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitRepositoryStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The last good artifact.
    pub artifact: Option<Artifact>,
    /// The artifacts that were copied into it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub included_artifacts: Vec<Artifact>,
    /// The ignore patterns that it was made with.
    pub observed_ignore: Option<String>,
    /// The includes that it was made with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed_include: Vec<Include>,
    /// Whether it holds submodules.
    #[serde(default, skip_serializing_if = "is_false")]
    pub observed_recurse_submodules: bool,
    /// The directories that it is limited to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed_sparse_checkout: Vec<String>,
    /// Which of its signatures were verified.
    pub source_verification_mode: Option<String>,
}

source_kind!(GitRepositorySpec, GitRepositoryStatus, "GitRepository", "gitrepositories");
