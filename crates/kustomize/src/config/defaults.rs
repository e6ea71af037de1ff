//! The fields that kustomize's transformers know without being told. Its gaps (a ReplicaSet's
//! service account, say) are kept, since filling one would change objects.
//!
//! Kinds and paths are lists, separated by spaces. A kind is written `Kind`, `group//Kind` or
//! `group/version/Kind`, and `*` is any.

use super::field_spec::FieldSpec;
use super::tables::{References, Table};
use crate::id::Gvk;

/// Every one of the paths, in every one of the kinds.
#[derive(Clone, Copy)]
enum Row {
    Existing(&'static str, &'static str),
    /// Made if missing.
    Created(&'static str, &'static str),
    /// Paths from the kind's pod spec.
    InPod(&'static str, &'static str),
    /// Paths from each container and init container.
    InContainers(&'static str, &'static str),
}

use Row::{Created, Existing, InContainers, InPod};

const NAME: &[Row] = &[Existing("*", "metadata/name")];

const NAMESPACE: &[Row] = &[
    Created("Namespace", "metadata/name"),
    Created("apiregistration.k8s.io//APIService", "spec/service/namespace"),
    Existing(
        "apiextensions.k8s.io//CustomResourceDefinition",
        "spec/conversion/webhook/clientConfig/service/namespace",
    ),
];

const TEMPLATED: &str = "v1/ReplicationController Deployment ReplicaSet DaemonSet batch//Job";

const LABELS: &[Row] = &[
    Created("*", "metadata/labels"),
    Created(TEMPLATED, "spec/template/metadata/labels"),
    Created("apps//StatefulSet", "spec/template/metadata/labels"),
    Created("apps//StatefulSet", "spec/volumeClaimTemplates[]/metadata/labels"),
    Created("batch//CronJob", "spec/jobTemplate/metadata/labels"),
    Created("batch//CronJob", "spec/jobTemplate/spec/template/metadata/labels"),
];

const ANNOTATIONS: &[Row] = &[
    Created("*", "metadata/annotations"),
    Created(TEMPLATED, "spec/template/metadata/annotations"),
    Created("StatefulSet", "spec/template/metadata/annotations"),
    Created("batch//CronJob", "spec/jobTemplate/metadata/annotations"),
    Created("batch//CronJob", "spec/jobTemplate/spec/template/metadata/annotations"),
];

const SELECTORS: &[Row] = &[
    Created("v1/Service v1/ReplicationController", "spec/selector"),
    Created("Deployment ReplicaSet DaemonSet apps//StatefulSet", "spec/selector/matchLabels"),
    InPod(
        "apps//Deployment apps//StatefulSet",
        "topologySpreadConstraints/labelSelector/matchLabels \
         affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/\
             podAffinityTerm/labelSelector/matchLabels \
         affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution/\
             labelSelector/matchLabels \
         affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/\
             podAffinityTerm/labelSelector/matchLabels \
         affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/\
             labelSelector/matchLabels",
    ),
    Existing("batch//Job policy//PodDisruptionBudget", "spec/selector/matchLabels"),
    Existing("batch//CronJob", "spec/jobTemplate/spec/selector/matchLabels"),
    Existing(
        "networking.k8s.io//NetworkPolicy",
        "spec/podSelector/matchLabels spec/ingress/from/podSelector/matchLabels \
         spec/egress/to/podSelector/matchLabels",
    ),
];

const IMAGES: &[Row] = &[Created(
    "*",
    "spec/containers[]/image spec/initContainers[]/image spec/volumes[]/image/reference \
     spec/template/spec/containers[]/image spec/template/spec/initContainers[]/image \
     spec/template/spec/volumes[]/image/reference",
)];

const REPLICAS: &[Row] =
    &[Created("Deployment ReplicationController ReplicaSet StatefulSet", "spec/replicas")];

const VARS: &[Row] = &[
    InContainers(
        "CronJob DaemonSet Deployment Job Pod ReplicaSet StatefulSet",
        "args command env/value volumeMounts/mountPath",
    ),
    InPod("DaemonSet Deployment Job Pod ReplicaSet", "volumes/nfs/server"),
    Existing("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
    Existing("Deployment", "spec/template/metadata/annotations"),
    Existing("Ingress", "spec/rules/host spec/tls/hosts spec/tls/secretName"),
    Existing("Service", "spec/ports/port spec/ports/targetPort"),
    Existing("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
    Existing("PersistentVolume", "spec/nfs/server"),
    Existing("*", "metadata/labels metadata/annotations"),
];

const PODS: &str = "Pod StatefulSet Deployment ReplicationController CronJob Job DaemonSet";
const DATA_USERS: &str =
    "v1/Pod PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob";
const BINDINGS: &str =
    "rbac.authorization.k8s.io//RoleBinding rbac.authorization.k8s.io//ClusterRoleBinding";

const CONFIG_MAP_REFERENCES: &[Row] = &[
    InPod(DATA_USERS, "volumes/configMap/name volumes/projected/sources/configMap/name"),
    InContainers(DATA_USERS, "env/valueFrom/configMapKeyRef/name envFrom/configMapRef/name"),
    Existing("Node", "spec/configSource/configMap"),
    Existing("Role ClusterRole", "rules/resourceNames"),
    Existing(
        "Ingress",
        r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap",
    ),
];

const SECRET_REFERENCES: &[Row] = &[
    InPod(DATA_USERS, "volumes/secret/secretName volumes/projected/sources/secret/name"),
    InPod(DATA_USERS, "imagePullSecrets/name"),
    InContainers(DATA_USERS, "env/valueFrom/secretKeyRef/name envFrom/secretRef/name"),
    Existing("Ingress", "spec/tls/secretName"),
    Existing("Ingress", r"metadata/annotations/ingress.kubernetes.io\/auth-secret"),
    Existing("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret"),
    Existing("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
    Existing("ServiceAccount", "imagePullSecrets/name"),
    Existing("StorageClass", "parameters/secretName parameters/adminSecretName"),
    Existing("StorageClass", "parameters/userSecretName parameters/secretRef"),
    Existing("Role ClusterRole", "rules/resourceNames"),
    InPod("serving.knative.dev/v1/Service", "containers/env/valueFrom/secretKeyRef/name"),
    Existing("PersistentVolume", "spec/azureFile/secretName"),
];

const SERVICE_REFERENCES: &[Row] = &[
    Existing("apps//StatefulSet", "spec/serviceName"),
    Existing("Ingress", "spec/rules/http/paths/backend/serviceName spec/backend/serviceName"),
    Existing("Ingress", "spec/rules/http/paths/backend/service/name"),
    Existing("Ingress", "spec/defaultBackend/service/name"),
    Existing("apiregistration.k8s.io//APIService", "spec/service/name"),
    Existing(
        "admissionregistration.k8s.io//ValidatingWebhookConfiguration \
         admissionregistration.k8s.io//MutatingWebhookConfiguration",
        "webhooks/clientConfig/service",
    ),
];

const SCALE_TARGET: &[Row] = &[Existing("HorizontalPodAutoscaler", "spec/scaleTargetRef/name")];

/// A kind and the fields that name it, in the order in which kustomize updates them.
const REFERENCES: &[(&str, &[Row])] = &[
    (
        "storage.k8s.io/v1/StorageClass",
        &[
            Existing("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
            Existing("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
        ],
    ),
    ("v1/ServiceAccount", &[Existing(BINDINGS, "subjects"), InPod(PODS, "serviceAccountName")]),
    (
        "rbac.authorization.k8s.io//Role",
        &[Existing("rbac.authorization.k8s.io//RoleBinding", "roleRef/name")],
    ),
    ("rbac.authorization.k8s.io//ClusterRole", &[Existing(BINDINGS, "roleRef/name")]),
    ("v1/ConfigMap", CONFIG_MAP_REFERENCES),
    ("v1/Secret", SECRET_REFERENCES),
    ("v1/Service", SERVICE_REFERENCES),
    ("scheduling.k8s.io/v1/PriorityClass", &[InPod(PODS, "priorityClassName")]),
    (
        "v1/PersistentVolume",
        &[
            Existing("PersistentVolumeClaim", "spec/volumeName"),
            Existing("ClusterRole", "rules/resourceNames"),
        ],
    ),
    ("v1/PersistentVolumeClaim", &[InPod(PODS, "volumes/persistentVolumeClaim/claimName")]),
    ("Deployment", SCALE_TARGET),
    ("StatefulSet", SCALE_TARGET),
    (
        "admissionregistration.k8s.io//ValidatingAdmissionPolicy",
        &[Existing(
            "admissionregistration.k8s.io//ValidatingAdmissionPolicyBinding",
            "spec/policyName",
        )],
    ),
    ("ReplicaSet", SCALE_TARGET),
    ("ReplicationController", SCALE_TARGET),
];

pub(super) fn fields(table: Table) -> Vec<FieldSpec> {
    let rows = match table {
        Table::NamePrefix | Table::NameSuffix => NAME,
        Table::Namespace => NAMESPACE,
        Table::CommonLabels => &[SELECTORS, LABELS].concat(),
        Table::Labels => &[],
        Table::TemplateLabels => LABELS,
        Table::CommonAnnotations => ANNOTATIONS,
        Table::Vars => VARS,
        Table::Images => IMAGES,
        Table::Replicas => REPLICAS,
    };
    expand(rows, "")
}

/// At least the references that objects of this kind make; all of them if it is empty.
pub(super) fn references(kind: &str) -> Vec<References> {
    let rows = REFERENCES.iter().map(|(to, rows)| (to, expand(rows, kind)));
    let used = rows.filter(|(_, fields)| !fields.is_empty());
    used.map(|(to, fields)| References { to: gvk(to), fields }).collect()
}

fn gvk(text: &str) -> Gvk {
    let (api_version, kind) = text.rsplit_once('/').unwrap_or(("", text));
    Gvk::new(api_version, kind.trim_matches('*'))
}

/// The specs for the kinds whose name ends in `ending`.
fn expand(rows: &[Row], ending: &str) -> Vec<FieldSpec> {
    let mut specs = Vec::new();
    for &row in rows {
        let (Existing(kinds, paths)
        | Created(kinds, paths)
        | InPod(kinds, paths)
        | InContainers(kinds, paths)) = row;
        for gvk in kinds.split(' ').filter(|kind| kind.ends_with(ending)).map(gvk) {
            let pod = match gvk.kind.as_str() {
                _ if matches!(row, Existing(..) | Created(..)) => "",
                "Pod" => "spec/",
                "PodTemplate" => "template/spec/",
                "CronJob" => "spec/jobTemplate/spec/template/spec/",
                _ => "spec/template/spec/",
            };
            let lists: &[_] = if let InContainers(..) = row {
                &["containers/", "initContainers/"]
            } else {
                &[""]
            };
            let paths = lists
                .iter()
                .flat_map(|list| paths.split(' ').map(|path| [pod, list, path].concat()));
            specs.extend(paths.map(|path| FieldSpec {
                gvk: gvk.clone(),
                path,
                create: matches!(row, Created(..)),
            }));
        }
    }
    specs
}
