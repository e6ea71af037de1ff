//! From Flux's running Deployments to a spec that gives the same settings.

use serde_json::{Value, json};
use weir_api::instance::{Component, FluxInstanceSpec, Kustomize, Sharding};
use weir_api::kustomization::{Patch, Selector};

use crate::edit::{args, items, main_container, name};
use crate::flags;

const CONTAINER_FIELDS: [&str; 5] = ["args", "env", "envFrom", "resources", "volumeMounts"];
const POD_FIELDS: [&str; 11] = [
    "volumes",
    "initContainers",
    "nodeSelector",
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "priorityClassName",
    "imagePullSecrets",
    "hostAliases",
    "dnsConfig",
    "serviceAccountName",
];
/// Labels and annotations that say who installed an object, and nothing of what it does.
const BOOKKEEPING: [&str; 8] = [
    "weir.dev/",
    "app.kubernetes.io/",
    "kubectl.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/",
    "fluxcd.controlplane.io/",
    "helm.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "helm.sh/",
];

/// The components, the shards and the patches that these objects of one namespace amount to.
/// The distribution is left for the caller to fill in.
pub fn spec_of(deployments: &[Value], accounts: &[Value]) -> FluxInstanceSpec {
    let (mut spec, mut patches) = (FluxInstanceSpec::default(), Vec::new());
    for component in Component::ALL {
        let Some(main) = deployments.iter().find(|it| name(it) == component.name()) else {
            continue;
        };
        spec.components.push(component);
        patches.push(patch("Deployment", component.name(), pod_operations(main)));
        for (deployment, key, shard) in deployments.iter().filter_map(|it| as_shard(it, component))
        {
            let sharding = spec
                .sharding
                .get_or_insert_with(|| Sharding { key: Some(key), ..Sharding::default() });
            let copy = format!("{component}-{shard}");
            patches.push(patch("Deployment", &copy, pod_operations(deployment)));
            if !sharding.shards.contains(&shard) {
                sharding.shards.push(shard);
            }
        }
        let account = accounts.iter().find(|it| name(it) == component.name());
        let marks = account.map(|account| marks(&account["metadata"])).unwrap_or_default();
        if marks.as_object().is_some_and(|marks| !marks.is_empty()) {
            patches.push(merge("ServiceAccount", component.name(), json!({"metadata": marks})));
        }
        let template = json!({"metadata": self::marks(&main["spec"]["template"]["metadata"])});
        patches.push(merge(
            "Deployment",
            &format!("{component}(-.+)?"),
            json!({"spec": {"template": template}}),
        ));
    }
    spec.kustomize = Some(Kustomize { patches });
    spec
}

/// Those of a Deployment's controller.
pub fn arguments(deployment: &Value) -> Vec<String> {
    args(deployment)
}

pub fn takes_a_lease(deployment: &Value) -> bool {
    flags::meaning(&args(deployment))
        .get("enable-leader-election")
        .is_some_and(|it| *it == ["true"])
}

/// The variables whose values look like credentials, which a patch would show to all who read it.
pub fn secret_variables(deployment: &Value) -> Vec<&str> {
    let pod = &deployment["spec"]["template"]["spec"];
    let containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    let variables = containers.flat_map(|container| items(&container["env"]));
    let given = variables.filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
    let is_secret = |(name, value): &(&str, &str)| {
        let ends = ["SECRET", "TOKEN", "PASSWORD", "KEY", "CONNECTION_STRING"];
        let has_login = value.split_once('@').is_some_and(|(login, _)| {
            login.rsplit('/').next().is_some_and(|login| login.contains(':'))
        });
        has_login
            || (!value.is_empty() && ends.iter().any(|end| name.to_uppercase().ends_with(end)))
    };
    given.filter(is_secret).map(|(name, _)| name).collect()
}

/// The field in which users narrow who may do what, for the kinds that have one.
pub fn access_field(object: &Value) -> Option<&'static str> {
    match object["kind"].as_str()? {
        "NetworkPolicy" => Some("spec"),
        "ClusterRoleBinding" => Some("subjects"),
        _ => None,
    }
}

/// What keeps an object with an [`access_field`] as it is, if Weir's own would differ.
pub fn access_patch(own: &Value, live: Option<&Value>) -> Option<Patch> {
    let (kind, field) = (own["kind"].as_str()?, access_field(own)?);
    let content = match live {
        Some(live) if live[field] != own[field] => {
            json!([{"op": "add", "path": format!("/{field}"), "value": live[field]}])
        }
        None if kind == "NetworkPolicy" => {
            json!({"$patch": "delete", "apiVersion": own["apiVersion"], "kind": kind, "metadata": {"name": "any"}})
        }
        _ => return None,
    };
    Some(patch(kind, name(own), content))
}

/// The Deployment, with the label and the value that choose its objects, if it is a shard.
fn as_shard(deployment: &Value, component: Component) -> Option<(&Value, String, String)> {
    name(deployment).strip_prefix(component.name())?.strip_prefix('-')?;
    let selector = flags::meaning(&args(deployment)).remove("watch-label-selector")?.pop()?;
    let (key, value) = selector.split_once('=').or_else(|| selector.split_once(" in "))?;
    Some((deployment, key.trim().into(), value.trim_matches(['=', ' ', '(', ')']).into()))
}

fn pod_operations(deployment: &Value) -> Value {
    let (pod, container) = (&deployment["spec"]["template"]["spec"], main_container(deployment));
    let mut fields = vec![("replicas".to_owned(), &deployment["spec"]["replicas"])];
    fields.extend(POD_FIELDS.map(|field| (format!("template/spec/{field}"), &pod[field])));
    if let Some(container) = container {
        let path = |field| format!("template/spec/containers/0/{field}");
        fields.extend(CONTAINER_FIELDS.map(|field| (path(field), &container[field])));
    }
    let all = items(&pod["containers"]).iter();
    let sidecars = all.filter(|other| Some(*other) != container);
    fields.extend(sidecars.map(|sidecar| ("template/spec/containers/-".to_owned(), sidecar)));
    let given = fields.into_iter().filter(|(_, value)| !value.is_null());
    given
        .map(|(path, value)| json!({"op": "add", "path": format!("/spec/{path}"), "value": value}))
        .collect()
}

/// The labels and the annotations that someone added for a purpose, such as a cloud identity.
fn marks(metadata: &Value) -> Value {
    let mut marks = json!({});
    for map in ["labels", "annotations"] {
        for (key, value) in metadata[map].as_object().into_iter().flatten() {
            if key != "app" && !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)) {
                marks[map][key] = value.clone();
            }
        }
    }
    marks
}

fn merge(kind: &str, name: &str, mut change: Value) -> Patch {
    change["apiVersion"] = if kind == "Deployment" { "apps/v1" } else { "v1" }.into();
    change["kind"] = kind.into();
    change["metadata"]["name"] = "any".into();
    patch(kind, name, change)
}

fn patch(kind: &str, name: &str, content: Value) -> Patch {
    let target =
        Selector { kind: Some(kind.into()), name: Some(name.into()), ..Selector::default() };
    Patch { patch: weir_yaml::to_yaml(&content), target: Some(target) }
}
