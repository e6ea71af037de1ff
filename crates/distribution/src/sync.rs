//! `spec.sync`: the source that a cluster starts from, and the Kustomization that applies it.

use serde_json::{Value, json};
use weir_api::instance::{Component, SyncKind};

use crate::draft::{Draft, Maker};
use crate::edit::{items, text};
use crate::{Error, Installation};

pub(crate) fn add(
    draft: &mut Draft,
    installation: &Installation,
    maker: Maker,
) -> Result<(), Error> {
    let Some(sync) = &installation.spec.sync else { return Ok(()) };
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    let name = given(&sync.name).unwrap_or_else(|| installation.namespace.clone());
    let provider = given(&sync.provider);
    let mut source = match sync.kind {
        SyncKind::Git => json!({"url": sync.url, "ref": {"name": sync.reference}}),
        SyncKind::Oci => json!({"url": sync.url, "ref": {"tag": sync.reference}}),
        SyncKind::Bucket => json!({"endpoint": sync.url, "bucketName": sync.reference}),
    };
    if sync.kind == SyncKind::Git && provider.as_deref() == Some("aws") {
        maker.require(9, "spec.sync.provider")?;
    }
    source["interval"] = given(&sync.interval).unwrap_or_else(|| "1m".into()).into();
    if let Some(provider) = provider {
        source["provider"] = provider.into();
    }
    if let Some(secret) = given(&sync.pull_secret) {
        source["secretRef"] = json!({"name": secret});
    }
    let kind = weir_api::to_json(&sync.kind);
    let mut applier = json!({
        "interval": "10m0s",
        "path": sync.path,
        "prune": true,
        "sourceRef": {"kind": kind, "name": name},
    });
    if installation.spec.cluster().multitenant {
        applier["serviceAccountName"] = Component::Kustomize.name().into();
    }
    for (kind, spec) in [(text(&kind), source), ("Kustomization", applier)] {
        let api_version = stored_as(&draft.others, kind).ok_or_else(|| {
            let problem = format!("it needs {} and {}", Component::Source, Component::Kustomize);
            Error::spec("spec.sync", problem)
        })?;
        draft.others.push(
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        );
    }
    Ok(())
}

/// The API version that a kind is stored in, if its CRD is among the objects.
fn stored_as(objects: &[Value], kind: &str) -> Option<String> {
    let crd = &objects.iter().find(|object| object["spec"]["names"]["kind"] == kind)?["spec"];
    let version = items(&crd["versions"]).iter().find(|version| version["storage"] == true)?;
    Some(format!("{}/{}", text(&crd["group"]), text(&version["name"])))
}
