//! Bucket.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::source::{AccessFrom, Artifact, Provider, source_kind};
use crate::{Common, Duration, LocalReference, is_false};

/// Which bucket to fetch, and what to keep of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.provider == 'aws' || self.provider == 'generic' || !has(self.sts)", "message": "sts needs the provider 'aws' or 'generic'"},
    {"rule": "self.provider != 'aws' || !has(self.sts) || self.sts.provider == 'aws'", "message": "with the provider 'aws', sts.provider must be 'aws'"},
    {"rule": "self.provider != 'generic' || !has(self.sts) || self.sts.provider == 'ldap'", "message": "with the provider 'generic', sts.provider must be 'ldap'"},
    {"rule": "!has(self.sts) || self.sts.provider != 'aws' || !has(self.sts.secretRef)", "message": "the STS provider 'aws' takes no secretRef"},
    {"rule": "!has(self.sts) || self.sts.provider != 'aws' || !has(self.sts.certSecretRef)", "message": "the STS provider 'aws' takes no certSecretRef"},
    {"rule": "self.provider != 'generic' || !has(self.serviceAccountName)", "message": "serviceAccountName needs a cloud provider"},
    {"rule": "!has(self.secretRef) || !has(self.serviceAccountName)", "message": "set only one of secretRef and serviceAccountName"},
]))]
pub struct BucketSpec {
    /// The bucket's name; for Azure, the container's.
    pub bucket_name: String,
    /// The service's host and port; for Azure, the account's URL.
    pub endpoint: String,
    /// How often to list the bucket.
    pub interval: Duration,
    /// The service. The default, generic, is any that speaks S3.
    #[serde(default)]
    #[schemars(extend("x-default" = "generic"))]
    pub provider: Provider,
    /// The bucket's region. The default is to ask the service.
    pub region: Option<String>,
    /// Takes only the objects whose keys begin with this.
    pub prefix: Option<String>,
    /// A Secret with credentials.
    pub secret_ref: Option<LocalReference>,
    /// The ServiceAccount whose cloud identity is used.
    pub service_account_name: Option<String>,
    /// A service that issues temporary credentials.
    pub sts: Option<Sts>,
    /// A Secret with ca.crt, or tls.crt and tls.key, or all three.
    pub cert_secret_ref: Option<LocalReference>,
    /// A Secret with a proxy's address, and optionally its username and password.
    pub proxy_secret_ref: Option<LocalReference>,
    /// Uses plain HTTP.
    #[serde(default, skip_serializing_if = "is_false")]
    pub insecure: bool,
    /// How long the listing, and then the downloads, may take.
    #[schemars(extend("x-default" = "60s", "pattern" = r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
    pub timeout: Option<Duration>,
    /// Objects to leave out, in the format of .gitignore, after those of the bucket's .sourceignore.
    pub ignore: Option<String>,
    /// Stops fetching. The last artifact stays.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    pub access_from: Option<AccessFrom>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sts {
    /// aws exchanges a cloud identity; ldap, a user name and password.
    pub provider: StsProvider,
    /// The service's URL.
    #[schemars(pattern(r"^(http|https)://.*$"))]
    pub endpoint: String,
    /// For ldap, a Secret with username and password.
    pub secret_ref: Option<LocalReference>,
    /// For ldap, a Secret with ca.crt, or tls.crt and tls.key, or all three.
    pub cert_secret_ref: Option<LocalReference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StsProvider {
    Aws,
    Ldap,
}

/// What was last fetched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The last good artifact.
    pub artifact: Option<Artifact>,
    /// An address that always gives the newest artifact.
    pub url: Option<String>,
    /// The ignore patterns that it was made with.
    pub observed_ignore: Option<String>,
}

source_kind!(BucketSpec, BucketStatus, "Bucket", "buckets", latest: url);
