//! FluxReport. The report is its spec, and the controller writes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Kind};

pub const KIND: Kind =
    Kind { group: super::GROUP, version: "v1", kind: "FluxReport", plural: "fluxreports" };

/// The state of the installation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FluxReportSpec {
    /// The cluster.
    pub cluster: Option<ClusterReport>,
    /// What is installed.
    pub distribution: DistributionReport,
    /// The program that wrote this.
    pub operator: Option<OperatorReport>,
    /// The controllers' Deployments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<ComponentReport>,
    /// The objects of each kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reconcilers: Vec<KindReport>,
    /// The Kustomization that the cluster starts from.
    pub sync: Option<SyncReport>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReport {
    /// The version of Kubernetes.
    pub server_version: String,
    /// The API server's system and architecture.
    pub platform: String,
    /// How many nodes there are.
    #[schemars(extend("x-plain-integer" = true))]
    pub nodes: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DistributionReport {
    /// Always Unknown: Weir checks no licence.
    pub entitlement: String,
    /// Installed, or Not Installed.
    pub status: String,
    /// The version.
    pub version: Option<String>,
    /// The tool that installed it.
    pub managed_by: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatorReport {
    /// The API version of FluxInstance.
    pub api_version: String,
    /// The program's version.
    pub version: String,
    /// Its system and architecture.
    pub platform: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentReport {
    /// The Deployment's name.
    pub name: String,
    /// Its image.
    pub image: String,
    /// Whether it is available.
    pub ready: bool,
    /// Its state, for people.
    pub status: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindReport {
    /// The API version that the kind is stored in.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// Its objects, counted.
    pub stats: Option<KindCounts>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindCounts {
    /// Those that are not suspended.
    #[schemars(extend("x-plain-integer" = true))]
    pub running: i64,
    /// Those of them whose Ready condition is false.
    #[schemars(extend("x-plain-integer" = true))]
    pub failing: i64,
    /// Those that are suspended.
    #[schemars(extend("x-plain-integer" = true))]
    pub suspended: i64,
    /// The size of their artifacts.
    pub total_size: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncReport {
    /// The Kustomization, as kustomization/NAME.
    pub id: String,
    /// The address of its source.
    pub source: Option<String>,
    /// The directory that it applies.
    pub path: Option<String>,
    /// Whether it and its source are ready.
    pub ready: bool,
    /// Its state, for people.
    pub status: String,
}

/// When the report was written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FluxReportStatus {
    /// The object's state, by aspect.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The newest value of the reconcile.fluxcd.io/requestedAt annotation that was acted on.
    pub last_handled_reconcile_at: Option<String>,
}
