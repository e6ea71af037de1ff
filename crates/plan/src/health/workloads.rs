//! The health of the kinds that run Pods.

use serde_json::Value;

use super::{Health, condition, explain, wait_unless};

pub(super) fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

pub(super) fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// The first of the counts, each a status field and its word, that is short of `wanted`.
fn short_of(object: &Value, wanted: i64, counts: &[(&str, &str)]) -> Option<Health> {
    let (field, word) = counts.iter().find(|(field, _)| count(object, field) < wanted)?;
    Some(Health::InProgress(format!("{} of {wanted} Pods are {word}", count(object, field))))
}

fn surplus(object: &Value) -> Option<Health> {
    let extra = count(object, "replicas") - replicas(object);
    (extra > 0).then(|| Health::InProgress(format!("{extra} old Pods have yet to stop")))
}

fn cannot_create_pods(object: &Value) -> Option<Health> {
    condition(object, "ReplicaFailure", "True").map(|failure| Health::InProgress(explain(failure)))
}

pub(super) fn deployment(object: &Value) -> Health {
    if let Some(late) = condition(object, "Progressing", "False")
        .filter(|c| c["reason"] == "ProgressDeadlineExceeded")
    {
        return Health::Failed(explain(late));
    }
    let counts = [
        ("updatedReplicas", "updated"),
        ("availableReplicas", "available"),
        ("readyReplicas", "ready"),
    ];
    if let Some(short) = short_of(object, replicas(object), &counts) {
        return cannot_create_pods(object).unwrap_or(short);
    }
    // With no deadline the controller never sets Progressing.
    let untimed =
        object["spec"]["progressDeadlineSeconds"].as_i64().is_none_or(|s| s == i64::from(i32::MAX));
    let rolled = condition(object, "Progressing", "True")
        .is_some_and(|c| c["reason"] == "NewReplicaSetAvailable");
    let available = condition(object, "Available", "True").is_some();
    surplus(object).unwrap_or_else(|| {
        wait_unless(available && (untimed || rolled), || "its rollout is not complete".into())
    })
}

pub(super) fn stateful_set(object: &Value) -> Health {
    let (strategy, status, wanted) =
        (&object["spec"]["updateStrategy"], &object["status"], replicas(object));
    if strategy["type"] == "OnDelete" {
        return Health::Current;
    }
    let running = short_of(object, wanted, &[("replicas", "created"), ("readyReplicas", "ready")]);
    let rolled = || match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => short_of(object, wanted - partition, &[("updatedReplicas", "updated")]),
        None => short_of(object, wanted, &[("currentReplicas", "current")]).or_else(|| {
            Some(wait_unless(status["currentRevision"] == status["updateRevision"], || {
                "its rollout is not complete".into()
            }))
        }),
    };
    running.or_else(|| surplus(object)).or_else(rolled).unwrap_or(Health::Current)
}

pub(super) fn daemon_set(object: &Value) -> Health {
    let counts = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberAvailable", "available"),
        ("numberReady", "ready"),
    ];
    short_of(object, count(object, "desiredNumberScheduled"), &counts).unwrap_or(Health::Current)
}

pub(super) fn replica_set(object: &Value) -> Health {
    let counts = [
        ("fullyLabeledReplicas", "created"),
        ("availableReplicas", "available"),
        ("readyReplicas", "ready"),
    ];
    let unready =
        cannot_create_pods(object).or_else(|| short_of(object, replicas(object), &counts));
    unready.or_else(|| surplus(object)).unwrap_or(Health::Current)
}

pub(super) fn job(object: &Value) -> Health {
    if let Some(failed) = condition(object, "Failed", "True") {
        return Health::Failed(explain(failed));
    }
    let done = condition(object, "Complete", "True").is_some() || object["spec"]["suspend"] == true;
    wait_unless(done, || "it has not completed".into())
}
