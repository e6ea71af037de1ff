//! A FluxInstance's SPIFFE settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spiffe {
    /// Where the controllers get their own identities.
    #[serde(rename = "workloadAPI")]
    pub workload_api: WorkloadApi,
    /// Where they get the identities of single objects.
    #[serde(rename = "brokerAPI")]
    pub broker_api: Option<BrokerApi>,
    /// Mutual TLS between the controllers.
    pub mtls: Option<Mtls>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.csiDriver) || ((self.endpoint.startsWith('unix:///spiffe-workload-api/') || self.endpoint.startsWith('unix:/spiffe-workload-api/')) && !self.endpoint.matches('(^|/)[.][.](/|$)'))",
    "message": "with a csiDriver, the endpoint must be a Unix socket beneath /spiffe-workload-api/",
}]))]
pub struct WorkloadApi {
    /// Its address, such as unix:///spiffe-workload-api/agent.sock.
    #[schemars(length(min = 1, max = 1024))]
    #[schemars(pattern(
        r"^(?:unix:(?:///[!$&->@-~]+|/[!$&-.0->@-~][!$&->@-~]*)|tcp://(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[[0-9a-fA-F:.]+\]):[0-9]{1,5})$"
    ))]
    pub endpoint: String,
    /// The CSI driver that mounts the socket at /spiffe-workload-api.
    #[schemars(length(min = 1, max = 63))]
    #[schemars(pattern(
        r"^[a-zA-Z0-9](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?(?:\.[a-zA-Z0-9](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)*$"
    ))]
    pub csi_driver: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BrokerApi {
    /// Its address, such as dns:///broker.example.com:443.
    #[schemars(length(min = 1, max = 1024), pattern("^[!-~]+$"))]
    pub endpoint: String,
    /// The ids that the broker may have.
    #[schemars(length(min = 1, max = 64))]
    pub ids: Vec<SpiffeId>,
}

/// A SPIFFE id, or with a slash at its end a prefix of ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SpiffeId(
    #[schemars(length(max = 2048))]
    #[schemars(pattern(
        r"^(?:spiffe://[a-z0-9._-]{1,255}|spiffe://[a-z0-9._-]{1,255}(?:/(?:[a-zA-Z0-9_-]|[.][a-zA-Z0-9_-])[a-zA-Z0-9._-]*)+(?:/)?)$"
    ))]
    pub String,
);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mtls {
    /// Turns it on.
    pub enabled: bool,
    /// The id of each controller, with {component} in place of its name.
    #[serde(rename = "componentIDTemplate")]
    #[schemars(length(max = 2048))]
    #[schemars(pattern(
        r"^spiffe://[a-z0-9._-]{1,255}(?:/(?:[a-zA-Z0-9_-]|[.][a-zA-Z0-9_-]|[{]component[}])[a-zA-Z0-9._-]*(?:[{]component[}][a-zA-Z0-9._-]*)*)+(?:/)?$"
    ))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self.contains('{component}')", "message": "the template needs {component} in it"},
    ]))]
    pub component_id_template: String,
    /// Others that may download artifacts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub extra_artifact_clients: Vec<SpiffeId>,
    /// Others that artifacts may be downloaded from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub extra_artifact_servers: Vec<SpiffeId>,
    /// Others that may send events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub extra_notifiers: Vec<SpiffeId>,
    /// The gateways that may pass webhooks on. With any, no one else may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub receivers: Vec<SpiffeId>,
}
