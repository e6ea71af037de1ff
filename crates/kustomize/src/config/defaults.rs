//! The fields that kustomize's transformers know without being told.
//! Its gaps (a ReplicaSet's service account, say) are kept, since filling one would change objects.

use super::field_spec::FieldSpec;
use super::tables::{References, Tables};
use crate::id::Gvk;

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";

/// A kind is written `Kind`, `group//Kind` or `group/version/Kind`.
fn gvk(text: &str) -> Gvk {
    let (api_version, kind) = text.rsplit_once('/').unwrap_or(("", text));
    Gvk::new(api_version, kind)
}

/// Every path, in every kind. Both lists are separated by spaces; `*` is any kind.
fn specs(kinds: &str, paths: &str, create: bool) -> Vec<FieldSpec> {
    let kinds = kinds.split(' ').map(|kind| gvk(kind.trim_matches('*')));
    let of_kind = |gvk: Gvk| {
        paths.split(' ').map(move |path| FieldSpec {
            gvk: gvk.clone(),
            path: path.to_owned(),
            create,
        })
    };
    kinds.flat_map(of_kind).collect()
}

fn existing(kinds: &str, paths: &str) -> Vec<FieldSpec> {
    specs(kinds, paths, false)
}

fn created(kinds: &str, paths: &str) -> Vec<FieldSpec> {
    specs(kinds, paths, true)
}

/// Paths from the pod spec of each kind.
fn in_pods(kinds: &str, paths: &str) -> Vec<FieldSpec> {
    let mut specs = existing(kinds, paths);
    for spec in &mut specs {
        let pod = match spec.gvk.kind.as_str() {
            "Pod" => "spec/",
            "PodTemplate" => "template/spec/",
            "CronJob" => "spec/jobTemplate/spec/template/spec/",
            _ => "spec/template/spec/",
        };
        spec.path.insert_str(0, pod);
    }
    specs
}

/// Paths from each container and init container.
fn in_containers(kinds: &str, paths: &str) -> Vec<FieldSpec> {
    let both = paths.split(' ').map(|path| format!("containers/{path} initContainers/{path}"));
    in_pods(kinds, &both.collect::<Vec<_>>().join(" "))
}

fn join<const N: usize>(parts: [Vec<FieldSpec>; N]) -> Vec<FieldSpec> {
    parts.into_iter().flatten().collect()
}

pub(super) fn tables() -> Tables {
    let mut template_labels = metadata("labels", "apps//StatefulSet");
    template_labels
        .extend(created("apps//StatefulSet", "spec/volumeClaimTemplates[]/metadata/labels"));
    let images = "containers[]/image initContainers[]/image volumes[]/image/reference";
    Tables {
        name_prefix: existing("*", "metadata/name"),
        name_suffix: existing("*", "metadata/name"),
        namespace: join([
            created("Namespace", "metadata/name"),
            created("apiregistration.k8s.io//APIService", "spec/service/namespace"),
            existing(
                "apiextensions.k8s.io//CustomResourceDefinition",
                "spec/conversion/webhook/clientConfig/service/namespace",
            ),
        ]),
        common_labels: join([selectors(), template_labels.clone()]),
        labels: Vec::new(),
        template_labels,
        common_annotations: metadata("annotations", "StatefulSet"),
        vars: vars(),
        images: (in_pods("Pod Deployment", images).iter())
            .map(|spec| FieldSpec::everywhere(&spec.path))
            .collect(),
        replicas: created(
            "Deployment ReplicationController ReplicaSet StatefulSet",
            "spec/replicas",
        ),
        references: references(),
    }
}

fn metadata(field: &str, stateful_set: &str) -> Vec<FieldSpec> {
    let workloads = "v1/ReplicationController Deployment ReplicaSet DaemonSet batch//Job";
    join([
        created("*", &format!("metadata/{field}")),
        created(&format!("{workloads} {stateful_set}"), &format!("spec/template/metadata/{field}")),
        created("batch//CronJob", &format!("spec/jobTemplate/metadata/{field}")),
        created("batch//CronJob", &format!("spec/jobTemplate/spec/template/metadata/{field}")),
    ])
}

fn selectors() -> Vec<FieldSpec> {
    let mut terms = vec!["topologySpreadConstraints".to_owned()];
    for affinity in ["affinity/podAffinity", "affinity/podAntiAffinity"] {
        terms.push(format!(
            "{affinity}/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm"
        ));
        terms.push(format!("{affinity}/requiredDuringSchedulingIgnoredDuringExecution"));
    }
    let terms: Vec<_> =
        terms.iter().map(|term| format!("{term}/labelSelector/matchLabels")).collect();
    join([
        created("v1/Service v1/ReplicationController", "spec/selector"),
        created("Deployment ReplicaSet DaemonSet apps//StatefulSet", "spec/selector/matchLabels"),
        in_pods("apps//Deployment apps//StatefulSet", &terms.join(" ")),
        existing("batch//Job policy//PodDisruptionBudget", "spec/selector/matchLabels"),
        existing("batch//CronJob", "spec/jobTemplate/spec/selector/matchLabels"),
        existing(
            "networking.k8s.io//NetworkPolicy",
            "spec/podSelector/matchLabels spec/ingress/from/podSelector/matchLabels \
             spec/egress/to/podSelector/matchLabels",
        ),
    ])
}

fn vars() -> Vec<FieldSpec> {
    join([
        in_containers(
            "CronJob DaemonSet Deployment Job Pod ReplicaSet StatefulSet",
            "args command env/value volumeMounts/mountPath",
        ),
        in_pods("DaemonSet Deployment Job Pod ReplicaSet", "volumes/nfs/server"),
        existing("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
        existing("Deployment", "spec/template/metadata/annotations"),
        existing("Ingress", "spec/rules/host spec/tls/hosts spec/tls/secretName"),
        existing("Service", "spec/ports/port spec/ports/targetPort"),
        existing("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
        existing("PersistentVolume", "spec/nfs/server"),
        existing("*", "metadata/labels metadata/annotations"),
    ])
}

fn references() -> Vec<References> {
    let pods = "Pod StatefulSet Deployment ReplicationController CronJob Job DaemonSet";
    let scaled = || existing("HorizontalPodAutoscaler", "spec/scaleTargetRef/name");
    let bindings = format!("{RBAC}//RoleBinding {RBAC}//ClusterRoleBinding");
    let accounts = join([existing(&bindings, "subjects"), in_pods(pods, "serviceAccountName")]);
    let volumes = join([
        existing("PersistentVolumeClaim", "spec/volumeName"),
        existing("ClusterRole", "rules/resourceNames"),
    ]);
    let storage_classes = join([
        existing("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
        existing("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
    ]);
    let policies =
        existing(&format!("{ADMISSION}//ValidatingAdmissionPolicyBinding"), "spec/policyName");
    let to = |kind: &str, fields| References { to: gvk(kind), fields };
    vec![
        to("Deployment", scaled()),
        to("ReplicationController", scaled()),
        to("ReplicaSet", scaled()),
        to("StatefulSet", scaled()),
        to("v1/ConfigMap", config_map_references()),
        to("v1/Secret", secret_references()),
        to("v1/Service", service_references()),
        to(&format!("{RBAC}//Role"), existing(&format!("{RBAC}//RoleBinding"), "roleRef/name")),
        to(&format!("{RBAC}//ClusterRole"), existing(&bindings, "roleRef/name")),
        to("v1/ServiceAccount", accounts),
        to("v1/PersistentVolumeClaim", in_pods(pods, "volumes/persistentVolumeClaim/claimName")),
        to("v1/PersistentVolume", volumes),
        to("storage.k8s.io/v1/StorageClass", storage_classes),
        to("scheduling.k8s.io/v1/PriorityClass", in_pods(pods, "priorityClassName")),
        to(&format!("{ADMISSION}//ValidatingAdmissionPolicy"), policies),
    ]
}

const DATA_USERS: &str =
    "v1/Pod PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob";

fn config_map_references() -> Vec<FieldSpec> {
    join([
        in_pods(DATA_USERS, "volumes/configMap/name volumes/projected/sources/configMap/name"),
        in_containers(DATA_USERS, "env/valueFrom/configMapKeyRef/name envFrom/configMapRef/name"),
        existing("Node", "spec/configSource/configMap"),
        existing("Role ClusterRole", "rules/resourceNames"),
        existing(
            "Ingress",
            r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap",
        ),
    ])
}

fn secret_references() -> Vec<FieldSpec> {
    join([
        in_pods(DATA_USERS, "volumes/secret/secretName volumes/projected/sources/secret/name"),
        in_pods(DATA_USERS, "imagePullSecrets/name"),
        in_containers(DATA_USERS, "env/valueFrom/secretKeyRef/name envFrom/secretRef/name"),
        existing("Ingress", "spec/tls/secretName"),
        existing("Ingress", r"metadata/annotations/ingress.kubernetes.io\/auth-secret"),
        existing("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret"),
        existing("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
        existing("ServiceAccount", "imagePullSecrets/name"),
        existing("StorageClass", "parameters/secretName parameters/adminSecretName"),
        existing("StorageClass", "parameters/userSecretName parameters/secretRef"),
        existing("Role ClusterRole", "rules/resourceNames"),
        in_pods("serving.knative.dev/v1/Service", "containers/env/valueFrom/secretKeyRef/name"),
        existing("PersistentVolume", "spec/azureFile/secretName"),
    ])
}

fn service_references() -> Vec<FieldSpec> {
    let webhooks = format!(
        "{ADMISSION}//ValidatingWebhookConfiguration {ADMISSION}//MutatingWebhookConfiguration"
    );
    join([
        existing("apps//StatefulSet", "spec/serviceName"),
        existing("Ingress", "spec/rules/http/paths/backend/serviceName spec/backend/serviceName"),
        existing("Ingress", "spec/rules/http/paths/backend/service/name"),
        existing("Ingress", "spec/defaultBackend/service/name"),
        existing("apiregistration.k8s.io//APIService", "spec/service/name"),
        existing(&webhooks, "webhooks/clientConfig/service"),
    ])
}
