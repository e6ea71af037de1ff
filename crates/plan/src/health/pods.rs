//! The health of a Pod, and the reason why a workload's Pods do not come up.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Health, condition, explain, wait_unless};
use crate::{items, text};

/// How long a Pod may be unschedulable before that counts as failure.
const SCHEDULING: SignedDuration = SignedDuration::from_secs(15);

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"])
        .iter()
        .chain(items(&pod["status"]["containerStatuses"]))
}

pub(super) fn pod(pod: &Value) -> Health {
    if matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed") {
        return Health::Current;
    }
    let crashing = containers(pod)
        .any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff");
    let created = text(&pod["metadata"]["creationTimestamp"]).parse::<Timestamp>();
    let unplaced = condition(pod, "PodScheduled", "False")
        .is_some_and(|c| c["reason"] == "Unschedulable")
        && created.is_ok_and(|created| Timestamp::now().duration_since(created) > SCHEDULING);
    match pod_trouble(pod) {
        Some(trouble) if crashing || unplaced => Health::Failed(trouble),
        trouble => wait_unless(trouble.is_none(), || trouble.unwrap_or_default()),
    }
}

/// For a Pod that is meant to run to its end.
pub(super) fn finished(pod: &Value) -> Health {
    match text(&pod["status"]["phase"]) {
        "Succeeded" => Health::Current,
        "Failed" => Health::Failed(pod_trouble(pod).unwrap_or_else(|| "it failed".into())),
        _ => Health::InProgress(pod_trouble(pod).unwrap_or_else(|| "it is still running".into())),
    }
}

/// Why a Pod is not ready, or nothing if it is ready or has succeeded.
pub fn pod_trouble(pod: &Value) -> Option<String> {
    if condition(pod, "Ready", "True").is_some() || pod["status"]["phase"] == "Succeeded" {
        return None;
    }
    let stuck = containers(pod).find_map(|container| {
        let (name, state) = (text(&container["name"]), &container["state"]);
        let waiting = state.get("waiting").filter(|waiting| waiting["reason"] != "PodInitializing");
        let crashed = state.get("terminated").filter(|ended| ended["exitCode"] != 0);
        let why = waiting
            .map(explain)
            .or_else(|| Some(format!("exited with code {}", crashed?["exitCode"])))?;
        Some(format!("container {name}: {why}"))
    });
    let refused = || {
        ["PodScheduled", "Ready"].iter().find_map(|name| condition(pod, name, "False")).map(explain)
    };
    let unplaced = pod["spec"]["nodeName"].is_null();
    Some(
        stuck
            .or_else(refused)
            .unwrap_or_else(|| if unplaced { "not scheduled" } else { "not started" }.into()),
    )
}

/// The label selector for a workload's Pods.
pub fn pod_selector(workload: &Value) -> Option<String> {
    let labels = workload["spec"]["template"]["metadata"]["labels"].as_object();
    let labels = workload["spec"]["selector"]["matchLabels"]
        .as_object()
        .or(labels)
        .filter(|labels| !labels.is_empty())?;
    Some(
        labels
            .iter()
            .map(|(key, value)| format!("{key}={}", text(value)))
            .collect::<Vec<_>>()
            .join(","),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crash_loop_fails_a_pod_and_an_image_pull_only_holds_it_up() {
        let waiting = |reason| json!({"status": {"containerStatuses": [{"name": "web", "state": {"waiting": {"reason": reason}}}]}});
        assert_eq!(
            pod(&waiting("CrashLoopBackOff")),
            Health::Failed("container web: CrashLoopBackOff".into())
        );
        assert_eq!(
            pod(&waiting("ErrImagePull")),
            Health::InProgress("container web: ErrImagePull".into())
        );
    }

    #[test]
    fn a_pod_that_stays_unschedulable_fails_with_the_schedulers_words() {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"});
        let old = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "status": {"conditions": [refusal]}});
        assert_eq!(pod(&old), Health::Failed("Unschedulable: no room".into()));
    }
}
