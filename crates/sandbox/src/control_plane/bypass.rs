//! Keeps the API server from calling backends that do not exist. Admission webhooks are turned
//! off; conversion webhooks and extension API servers are edited out as they are written.

use serde_json::{Value, json};

use super::CRDS;
use super::access::Setup;
use crate::Error;

pub const FLAGS: [&str; 3] = [
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

const POLICIES: &str = "admissionregistration.k8s.io/v1beta1";
const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

pub fn install(setup: &Setup) -> Result<(), Error> {
    add_policy(
        setup,
        ("apiextensions.k8s.io", "customresourcedefinitions"),
        "has(object.spec.conversion) && has(object.spec.conversion.webhook)",
        "[JSONPatch{op: 'remove', path: '/spec/conversion/webhook'},
          JSONPatch{op: 'add', path: '/spec/conversion/strategy', value: 'None'}]",
    )?;
    // With no service, the API server itself answers for the group, with no kinds.
    add_policy(
        setup,
        ("apiregistration.k8s.io", "apiservices"),
        "has(object.spec.service)",
        "[JSONPatch{op: 'remove', path: '/spec/service'},
          JSONPatch{op: 'add', path: '/spec/caBundle', value: ''},
          JSONPatch{op: 'add', path: '/spec/insecureSkipTLSVerify', value: false}]",
    )
}

fn add_policy(
    setup: &Setup,
    (group, resource): (&str, &str),
    condition: &str,
    patch: &str,
) -> Result<(), Error> {
    let name = format!("weir-sandbox-{resource}");
    let create = |plural: &str, kind: &str, spec: Value| {
        let object =
            json!({"apiVersion": POLICIES, "kind": kind, "metadata": {"name": name}, "spec": spec});
        setup.create(&format!("/apis/{POLICIES}/{plural}"), object).map(drop)
    };
    let rule = json!({
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "resources": [resource],
        "operations": ["CREATE", "UPDATE"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "has-a-backend", "expression": condition}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        "reinvocationPolicy": "Never",
    });
    create("mutatingadmissionpolicies", "MutatingAdmissionPolicy", policy)?;
    let binding = json!({"policyName": name});
    create("mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding", binding)
}

/// Policies take a moment to load; a dry run of each kind shows when they have.
pub fn is_in_force(setup: &Setup) -> bool {
    let service = json!({"namespace": "default", "name": "absent"});
    let crd = json!({"metadata": {"name": "probes.weir.dev"}, "spec": {
        "group": "weir.dev",
        "scope": "Cluster",
        "names": {"kind": "Probe", "plural": "probes"},
        "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object"}},
        }],
        "conversion": {
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}},
        },
    }});
    let api = json!({"metadata": {"name": "v1.weir.dev"}, "spec": {
        "group": "weir.dev", "version": "v1", "service": service,
        "groupPriorityMinimum": 1, "versionPriority": 1,
    }});
    let loses = |collection: &str, object: Value, field: &str| {
        let reply = setup.create(&format!("{collection}?dryRun=All"), object);
        reply.is_ok_and(|reply| reply.pointer(field).is_none())
    };
    loses(CRDS, crd, "/spec/conversion/webhook") && loses(API_SERVICES, api, "/spec/service")
}
