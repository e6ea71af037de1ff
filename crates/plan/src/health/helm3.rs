//! The looser rules by which Helm 3 waits. They pass a workload that is within `maxUnavailable`.

use serde_json::Value;
use weir_api::ObjectId;

use super::workloads::{count, replicas};
use super::{Health, wait_unless};

/// The kinds that are waited for at all.
const AWAITED: [(&str, &str); 9] = [
    ("", "Pod"),
    ("", "PersistentVolumeClaim"),
    ("", "Service"),
    ("apps", "Deployment"),
    ("apps", "DaemonSet"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

/// The verdict, where it is not the usual one.
pub(super) fn judge(id: &ObjectId, object: &Value) -> Option<Health> {
    let spec = &object["spec"];
    let (wanted, ready, strategy) = match id.kind.as_str() {
        _ if !AWAITED.iter().any(|(group, kind)| id.is(group, kind)) => {
            return Some(Health::Current);
        }
        _ if object["status"]["observedGeneration"] != object["metadata"]["generation"] => {
            return None;
        }
        "Deployment" => {
            // The status does not say which Pods are the ready ones, so the old are taken to be.
            let old = count(object, "replicas") - count(object, "updatedReplicas");
            (replicas(object), count(object, "readyReplicas") - old, &spec["strategy"])
        }
        "DaemonSet" if spec["updateStrategy"]["type"] == "OnDelete" => {
            return Some(Health::Current);
        }
        "DaemonSet" => {
            let wanted = count(object, "desiredNumberScheduled");
            if count(object, "updatedNumberScheduled") < wanted {
                return None;
            }
            (wanted, count(object, "numberReady"), &spec["updateStrategy"])
        }
        _ => return None,
    };
    let spared = match &strategy["rollingUpdate"]["maxUnavailable"] {
        Value::String(share) => {
            share.trim_end_matches('%').parse::<i64>().unwrap_or(0).saturating_mul(wanted) / 100
        }
        number => number.as_i64().unwrap_or(0),
    };
    let needed = wanted.saturating_sub(spared);
    Some(wait_unless(ready.max(0) >= needed, || {
        format!("{} of the {needed} new Pods that it needs are ready", ready.max(0))
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::health::{Health, Rules, Standard};

    #[test]
    fn a_deployment_within_max_unavailable_is_ready_and_a_custom_kind_always_is() {
        let deployment = |ready| {
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": 1},
                "spec": {"replicas": 4, "strategy": {"rollingUpdate": {"maxUnavailable": "25%"}}},
                "status": {"observedGeneration": 1, "replicas": 4, "updatedReplicas": 4, "readyReplicas": ready},
            })
        };
        let widget = json!({"apiVersion": "a.example/v1", "kind": "Widget", "status": {"conditions": [{"type": "Ready", "status": "False"}]}});
        let helm3 = Rules::by(Standard::Helm3);
        for object in [deployment(3), widget] {
            assert_eq!(helm3.judge(&object), Health::Current);
            assert_ne!(Rules::default().judge(&object), Health::Current);
        }
        assert_ne!(helm3.judge(&deployment(2)), Health::Current);
    }
}
