//! Whether an object has reached the state that was asked of it.

mod helm3;
mod pods;
mod workloads;

use serde_json::Value;
use weir_api::kustomization::HealthExpressions;
use weir_api::{ObjectId, split_api_version};
use weir_expr::cel::{self, Condition};

use crate::{items, text};
pub use pods::{pod_selector, pod_trouble};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Current,
    /// Its controller has not caught up with its latest change, which usually takes a moment.
    Unseen,
    /// Not yet, and why.
    InProgress(String),
    /// Waiting is of no use, and why.
    Failed(String),
}

impl Health {
    /// Why the object is not healthy, unless it is.
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Current => None,
            Self::Unseen => Some("its controller has not caught up with the latest change"),
            Self::InProgress(why) | Self::Failed(why) => Some(why),
        }
    }
}

/// The built-in rules, with the user's expressions for the kinds that have some.
#[derive(Debug, Default)]
pub struct Rules {
    standard: Standard,
    custom: Vec<Custom>,
}

/// Which built-in rules apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standard {
    #[default]
    Usual,
    Helm3,
    /// A Pod must run to its end.
    Hook,
}

#[derive(Debug)]
struct Custom {
    group: String,
    kind: Option<String>,
    in_progress: Option<Condition>,
    failed: Option<Condition>,
    current: Condition,
}

impl Rules {
    pub fn by(standard: Standard) -> Self {
        Self { standard, custom: Vec::new() }
    }

    pub fn with_standard(self, standard: Standard) -> Self {
        Self { standard, ..self }
    }

    pub fn compile(expressions: &[HealthExpressions]) -> Result<Self, cel::Error> {
        let optional = |text: &Option<String>| {
            text.as_deref().filter(|t| !t.is_empty()).map(Condition::compile).transpose()
        };
        let compile = |given: &HealthExpressions| {
            Ok(Custom {
                group: split_api_version(&given.api_version).0.to_owned(),
                kind: given.kind.clone().filter(|kind| !kind.is_empty()),
                in_progress: optional(&given.in_progress)?,
                failed: optional(&given.failed)?,
                current: Condition::compile(&given.current)?,
            })
        };
        let custom = expressions.iter().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { standard: Standard::Usual, custom })
    }

    pub fn judge(&self, object: &Value) -> Health {
        let id = ObjectId::of(object);
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Health::InProgress("it is being deleted".into());
        }
        let has_own_rule = self.custom.iter().any(|custom| custom.group == id.group);
        match self.standard {
            Standard::Hook if id.is("", "Pod") => return pods::finished(object),
            Standard::Helm3 if !has_own_rule && let Some(verdict) = helm3::judge(&id, object) => {
                return verdict;
            }
            _ => {}
        }
        // Workload controllers always write it, so there its absence counts.
        let observed = object["status"]["observedGeneration"]
            .as_i64()
            .or((id.group == "apps" && id.kind != "ControllerRevision").then_some(0));
        if observed.is_some_and(|observed| {
            object["metadata"]["generation"].as_i64().is_some_and(|g| g != observed)
        }) {
            // Flux's kinds do not advance it while they fail or wait, and say why in Ready.
            let current = unready(object)
                .filter(|ready| ready["observedGeneration"] == object["metadata"]["generation"]);
            return current.map_or(Health::Unseen, |ready| Health::InProgress(explain(ready)));
        }
        let in_group = self.custom.iter().filter(|custom| custom.group == id.group);
        let fitting =
            in_group.filter(|custom| custom.kind.as_ref().is_none_or(|kind| *kind == id.kind));
        match fitting.max_by_key(|custom| custom.kind.is_some()) {
            // A status that has not been written yet makes most expressions fail, so that is no verdict.
            Some(custom) => {
                custom.judge(object).unwrap_or_else(|error| Health::InProgress(error.to_string()))
            }
            None => built_in(&id, object),
        }
    }
}

impl Custom {
    fn judge(&self, object: &Value) -> Result<Health, cel::Error> {
        let fields =
            || object.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
        if let Some(condition) = &self.in_progress
            && condition.holds(fields())?
        {
            return Ok(Health::InProgress(format!("`{}` is true", condition.text())));
        }
        if let Some(condition) = &self.failed
            && condition.holds(fields())?
        {
            return Ok(Health::Failed(format!("`{}` is true", condition.text())));
        }
        Ok(wait_unless(self.current.holds(fields())?, || {
            format!("`{}` is false", self.current.text())
        }))
    }
}

fn built_in(id: &ObjectId, object: &Value) -> Health {
    if let Some(stalled) = condition(object, "Stalled", "True") {
        return Health::Failed(explain(stalled));
    }
    if let Some(reconciling) = condition(object, "Reconciling", "True") {
        return Health::InProgress(explain(
            condition(object, "Ready", "False").unwrap_or(reconciling),
        ));
    }
    match (id.group.as_str(), id.kind.as_str()) {
        ("apps", "Deployment") => workloads::deployment(object),
        ("apps", "StatefulSet") => workloads::stateful_set(object),
        ("apps", "DaemonSet") => workloads::daemon_set(object),
        ("apps", "ReplicaSet") => workloads::replica_set(object),
        ("batch", "Job") => workloads::job(object),
        ("", "Pod") => pods::pod(object),
        ("", "PersistentVolumeClaim") => {
            wait_unless(object["status"]["phase"] == "Bound", || "it is not bound".into())
        }
        ("", "Service") => {
            let spec = &object["spec"];
            wait_unless(
                spec["type"] != "LoadBalancer" || !text(&spec["clusterIP"]).is_empty(),
                || "it has no address".into(),
            )
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            match condition(object, "NamesAccepted", "False") {
                Some(clash) => Health::Failed(explain(clash)),
                None => wait_unless(condition(object, "Established", "True").is_some(), || {
                    "it is not established".into()
                }),
            }
        }
        _ => unready(object).map_or(Health::Current, |ready| Health::InProgress(explain(ready))),
    }
}

fn unready(object: &Value) -> Option<&Value> {
    condition(object, "Ready", "False").or_else(|| condition(object, "Ready", "Unknown"))
}

fn wait_unless(ready: bool, why: impl FnOnce() -> String) -> Health {
    if ready { Health::Current } else { Health::InProgress(why()) }
}

fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|c| c["type"] == name && c["status"] == status)
}

/// The reason and the message of a condition or of a container's state.
fn explain(state: &Value) -> String {
    let parts: Vec<&str> = [text(&state["reason"]), text(&state["message"])]
        .into_iter()
        .filter(|p| !p.is_empty())
        .collect();
    if parts.is_empty() {
        format!("{} is {}", text(&state["type"]), text(&state["status"]))
    } else {
        parts.join(": ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(
        rules: &Rules,
        api_version: &str,
        kind: &str,
        spec: Value,
        status: Value,
    ) -> &'static str {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
        match rules.judge(&object) {
            Health::Current => "current",
            Health::Unseen | Health::InProgress(_) => "waiting",
            Health::Failed(_) => "failed",
        }
    }

    #[test]
    fn built_in_kinds_follow_their_rules() {
        let is = |name, status, reason| json!({"type": name, "status": status, "reason": reason});
        let rollout = |replicas, progress| {
            json!({"observedGeneration": 2, "replicas": replicas, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
                "conditions": [is("Available", "True", ""), progress]})
        };
        let done = is("Progressing", "True", "NewReplicaSetAvailable");
        let one = json!({"replicas": 1, "progressDeadlineSeconds": 600});
        let set = |revision| json!({"observedGeneration": 2, "replicas": 1, "readyReplicas": 1, "currentReplicas": 1, "currentRevision": "a", "updateRevision": revision});
        let cases = [
            ("apps/v1", "Deployment", one.clone(), rollout(1, done.clone()), "current"),
            ("apps/v1", "Deployment", one.clone(), rollout(2, done), "waiting"),
            (
                "apps/v1",
                "Deployment",
                one.clone(),
                rollout(1, is("Progressing", "False", "ProgressDeadlineExceeded")),
                "failed",
            ),
            ("apps/v1", "StatefulSet", one.clone(), set("a"), "current"),
            ("apps/v1", "StatefulSet", one, set("b"), "waiting"),
            (
                "apps/v1",
                "StatefulSet",
                json!({"updateStrategy": {"type": "OnDelete"}}),
                json!({"observedGeneration": 2}),
                "current",
            ),
            ("apps/v1", "DaemonSet", json!({}), json!({"desiredNumberScheduled": 0}), "waiting"),
            (
                "apps/v1",
                "DaemonSet",
                json!({}),
                json!({"observedGeneration": 2, "desiredNumberScheduled": 0}),
                "current",
            ),
            ("batch/v1", "Job", json!({}), json!({"active": 1}), "waiting"),
            ("batch/v1", "Job", json!({"suspend": true}), json!({}), "current"),
            (
                "batch/v1",
                "Job",
                json!({}),
                json!({"conditions": [is("Failed", "True", "")]}),
                "failed",
            ),
            ("v1", "PersistentVolumeClaim", json!({}), json!({"phase": "Pending"}), "waiting"),
            ("v1", "Pod", json!({}), json!({"phase": "Succeeded"}), "current"),
            ("a.io/v1", "A", json!({}), json!({}), "current"),
            ("a.io/v1", "A", json!({}), json!({"observedGeneration": 1}), "waiting"),
            (
                "a.io/v1",
                "A",
                json!({}),
                json!({"conditions": [is("Ready", "False", "")]}),
                "waiting",
            ),
            (
                "a.io/v1",
                "A",
                json!({}),
                json!({"conditions": [is("Stalled", "True", "")]}),
                "failed",
            ),
        ];
        for (api_version, kind, spec, status, expected) in cases {
            assert_eq!(
                verdict(&Rules::default(), api_version, kind, spec, status.clone()),
                expected,
                "{kind} {status}"
            );
        }
    }

    #[test]
    fn an_object_that_fails_at_its_new_generation_gives_its_own_reason() {
        let ready = json!({"type": "Ready", "status": "False", "reason": "BuildFailed", "observedGeneration": 2});
        let at = |generation| json!({"metadata": {"generation": generation}, "status": {"observedGeneration": 1, "conditions": [ready]}});
        assert_eq!(Rules::default().judge(&at(2)), Health::InProgress("BuildFailed".into()));
        assert_eq!(Rules::default().judge(&at(3)), Health::Unseen);
    }

    #[test]
    fn expressions_for_a_kind_win_over_those_for_its_group() {
        let given = |kind: Option<&str>, current: &str| HealthExpressions {
            api_version: "a.io/v2".into(),
            kind: kind.map(Into::into),
            current: current.into(),
            failed: Some("status.phase == 'Broken'".into()),
            in_progress: None,
        };
        let rules =
            Rules::compile(&[given(Some("A"), "status.phase == 'Up'"), given(None, "true")])
                .unwrap();
        let of = |kind, status| verdict(&rules, "a.io/v1", kind, json!({}), status);
        assert_eq!(of("A", json!({"phase": "Up"})), "current");
        assert_eq!(of("A", json!({"phase": "New"})), "waiting");
        assert_eq!(of("A", json!({})), "waiting");
        assert_eq!(of("A", json!({"phase": "Broken"})), "failed");
        assert_eq!(of("B", json!({"phase": "New"})), "current");
    }
}
