//! What a FluxInstance says about its cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_false;

const DEFAULT_DOMAIN: &str = "cluster.local";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!(has(self.objectLevelWorkloadIdentity) && has(self.objectIdentityRBAC))",
        "message": "set only one of objectIdentityRBAC and objectLevelWorkloadIdentity",
    },
    {
        "rule": "!(has(self.multitenantWorkloadIdentity) && self.multitenantWorkloadIdentity && has(self.multitenantObjectIdentity) && self.multitenantObjectIdentity)",
        "message": "turn on only one of multitenantObjectIdentity and multitenantWorkloadIdentity",
    },
    {
        "rule": "(has(self.objectLevelWorkloadIdentity) && self.objectLevelWorkloadIdentity) || (has(self.objectIdentityRBAC) && self.objectIdentityRBAC) || (!has(self.multitenantWorkloadIdentity) || !self.multitenantWorkloadIdentity)",
        "message": "multitenantWorkloadIdentity needs objectIdentityRBAC",
    },
]))]
pub struct Cluster {
    /// The DNS domain of the cluster's Services.
    #[schemars(extend("x-default" = DEFAULT_DOMAIN))]
    pub domain: Option<String>,
    /// With openshift, Pods leave their user and their seccomp profile to the cluster.
    #[serde(rename = "type")]
    #[schemars(extend("x-default" = "kubernetes"))]
    pub platform: Option<Platform>,
    /// Chooses the controllers' resources and concurrency.
    pub size: Option<Size>,
    /// Admits only metrics and webhook requests from other namespaces.
    #[schemars(extend("x-default" = true))]
    pub network_policy: Option<bool>,
    /// Refuses references across namespaces and remote bases, and applies as a tenant's account.
    #[serde(default, skip_serializing_if = "is_false")]
    #[schemars(extend("x-default" = false))]
    pub multitenant: bool,
    /// Lets objects use the cloud identity of a ServiceAccount that they name.
    #[serde(rename = "objectIdentityRBAC")]
    pub object_identity_rbac: Option<bool>,
    /// The older spelling of objectIdentityRBAC.
    pub object_level_workload_identity: Option<bool>,
    /// Keeps objects from using the controllers' own cloud identity.
    #[serde(default, skip_serializing_if = "is_false")]
    #[schemars(extend("x-default" = false))]
    pub multitenant_object_identity: bool,
    /// The older spelling of multitenantObjectIdentity.
    #[serde(default, skip_serializing_if = "is_false")]
    #[schemars(extend("x-default" = false))]
    pub multitenant_workload_identity: bool,
    /// Under either lockdown, the ServiceAccount of an object that names none. The default is default.
    pub tenant_default_service_account: Option<String>,
    /// The same, for decryption.
    pub tenant_default_decryption_service_account: Option<String>,
    /// The same, for reaching another cluster.
    pub tenant_default_kube_config_service_account: Option<String>,
}

impl Cluster {
    pub fn domain(&self) -> &str {
        self.domain.as_deref().filter(|domain| !domain.is_empty()).unwrap_or(DEFAULT_DOMAIN)
    }

    /// In either spelling.
    pub fn has_object_identity(&self) -> bool {
        self.object_identity_rbac.or(self.object_level_workload_identity) == Some(true)
    }

    /// In either spelling.
    pub fn locks_object_identity(&self) -> bool {
        self.multitenant_object_identity || self.multitenant_workload_identity
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Kubernetes,
    Openshift,
    Aws,
    Azure,
    Gcp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    Small,
    Medium,
    Large,
}
