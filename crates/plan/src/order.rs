//! The order of applying. Deleting goes the other way.

use weir_api::ObjectId;

const FIRST: [&str; 23] = [
    "CustomResourceDefinition",
    "Namespace",
    "ClusterRole",
    "ClusterClass",
    "RuntimeClass",
    "PriorityClass",
    "StorageClass",
    "VolumeSnapshotClass",
    "IngressClass",
    "GatewayClass",
    "ClusterRoleBinding",
    "ResourceQuota",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// Each stage is checked whole, and applied, before the next is looked at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Definitions,
    Classes,
    /// The kinds that `--custom-apply-stage-kinds` names.
    Custom,
    Rest,
}

impl Stage {
    pub fn of(id: &ObjectId, custom: &[(String, String)]) -> Self {
        if id.is_crd() || id.is_namespace() || id.is("rbac.authorization.k8s.io", "ClusterRole") {
            Self::Definitions
        } else if id.kind.ends_with("Class") {
            Self::Classes
        } else if custom.iter().any(|(group, kind)| id.is(group, kind)) {
            Self::Custom
        } else {
            Self::Rest
        }
    }

    /// Whether the next stage waits until this one's objects are ready.
    pub fn is_awaited(self) -> bool {
        self <= Self::Classes
    }
}

/// Sorts objects within a stage.
pub fn key(id: &ObjectId) -> impl Ord + '_ {
    let first = FIRST.iter().position(|kind| *kind == id.kind);
    let last = LAST.iter().position(|kind| *kind == id.kind).map(|rank| FIRST.len() + 1 + rank);
    (first.or(last).unwrap_or(FIRST.len()), id)
}

/// Objects of one kind do not wait for each other.
pub fn same_kind(a: &ObjectId, b: &ObjectId) -> bool {
    a.is(&b.group, &b.kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_come_first_and_webhooks_last() {
        let kinds =
            ["ValidatingWebhookConfiguration", "Widget", "Deployment", "Secret", "Namespace"];
        let mut ids = kinds.map(|kind| ObjectId::new("", kind, "", "a"));
        ids.sort_by(|a, b| key(a).cmp(&key(b)));
        assert!(ids.iter().map(|id| id.kind.as_str()).eq(kinds.into_iter().rev()));
    }
}
