//! What becomes of each field that a later version dropped.

use jiff::SignedDuration;

use crate::Error;
use crate::edit::{Action, Edit, Place};

pub const MERGE_PATCHES: &str = "patchesStrategicMerge";
pub const JSON_PATCHES: &str = "patchesJson6902";
/// The fields whose content moves to another.
pub const MOVED: [&str; 3] = [MERGE_PATCHES, JSON_PATCHES, "valuesFile"];
/// The fields that had no effect by the time they were dropped.
pub const IDLE: [&str; 3] = ["gitImplementation", "accessFrom", "validation"];

/// The mappings that can hold patches.
fn patch_holders<'a>(kind: &str, spec: &Place<'a>) -> Vec<Place<'a>> {
    match kind {
        "Kustomization" => vec![spec.clone()],
        "HelmRelease" => {
            spec.get("postRenderers").items().iter().map(|each| each.get("kustomize")).collect()
        }
        _ => Vec::new(),
    }
}

fn chart<'a>(kind: &str, spec: &Place<'a>) -> Option<Place<'a>> {
    match kind {
        "HelmChart" => Some(spec.clone()),
        "HelmRelease" => Some(spec.get("chart").get("spec")),
        _ => None,
    }
}

/// Drops what has no effect.
pub fn drop_idle(kind: &str, spec: &Place) -> Vec<Edit> {
    let mut idle = match kind {
        "GitRepository" => vec!["gitImplementation", "accessFrom"],
        "Bucket" | "HelmChart" => vec!["accessFrom"],
        "Kustomization" => vec!["validation"],
        _ => Vec::new(),
    };
    let mut edits = Vec::new();
    match chart(kind, spec).filter(|chart| chart.value["valuesFile"] == "") {
        Some(chart) if chart.path == spec.path => idle.push("valuesFile"),
        Some(chart) => edits.extend(chart.remove(&["valuesFile"])),
        None => {}
    }
    edits.extend(spec.remove(&idle));
    // These patches ran after `targetNamespace` was set on every object. In `patches` they run
    // before it, where that namespace would select nothing.
    let namespace = spec.text("targetNamespace");
    let targets = spec.get(JSON_PATCHES).items().into_iter().map(|patch| patch.get("target"));
    let moved = targets.filter(|target| target.text("namespace") == namespace);
    edits.extend(moved.filter_map(|target| target.remove(&["namespace"])));
    edits
}

/// Gives old patches the form of the items of `patches`.
pub fn quote_patches(kind: &str, spec: &Place) -> Result<Vec<Edit>, Error> {
    let mut edits = Vec::new();
    for holder in patch_holders(kind, spec) {
        for patch in list(&holder, MERGE_PATCHES)? {
            if !patch.value.is_object() {
                return Err(patch.refuse("a strategic merge patch must be a mapping"));
            }
            edits.push(patch.edit(Action::QuoteAsPatch));
        }
        for patch in list(&holder, JSON_PATCHES)? {
            if !patch.value["patch"].is_array() || !patch.value["target"].is_object() {
                return Err(patch.refuse("it needs a target, and a list of operations as patch"));
            }
            edits.push(patch.get("patch").edit(Action::Quote));
        }
    }
    Ok(edits)
}

fn list<'a>(holder: &Place<'a>, key: &str) -> Result<Vec<Place<'a>>, Error> {
    let list = holder.get(key);
    if list.value.is_array() || list.value.is_null() {
        Ok(list.items())
    } else {
        Err(list.refuse("it must be a list"))
    }
}

/// Joins old and new lists in the order in which kustomize and Helm took them.
pub fn join_lists(kind: &str, spec: &Place) -> Vec<Edit> {
    let join = |holder: Place, keys: &[&'static str], into| {
        let keys: Vec<_> = keys.iter().copied().filter(|key| holder.has(key)).collect();
        keys.iter().any(|key| *key != into).then(|| holder.edit(Action::Join { keys, into }))
    };
    let patches = |holder| join(holder, &[MERGE_PATCHES, "patches", JSON_PATCHES], "patches");
    let values = |chart| join(chart, &["valuesFile", "valuesFiles"], "valuesFiles");
    let holders = patch_holders(kind, spec).into_iter();
    holders.filter_map(patches).chain(chart(kind, spec).and_then(values)).collect()
}

/// Meets the rules that only the served version has, or says which cannot be met.
pub fn conform(kind: &str, object: &Place) -> Result<Option<Edit>, Error> {
    let spec = object.get("spec");
    let template = spec.get("git").get("commit").get("messageTemplate");
    let uses = |name| template.value.as_str().is_some_and(|text| text.contains(name));
    match kind {
        "ImageUpdateAutomation" if spec.has("checkout") => {
            Err(spec.get("checkout").refuse("write it as spec.sourceRef and spec.git"))
        }
        "ImageUpdateAutomation" if uses(".Updated") || uses(".Changed.ImageResult") => {
            Err(template
                .refuse("templates no longer get .Updated or .Changed.ImageResult; use .Changed"))
        }
        "Kustomization" if spec.has("serviceAccount") => Err(spec
            .get("serviceAccount")
            .refuse("use serviceAccountName, with an account in the object's own namespace")),
        "GitRepository" if spec.has("url") && spec.has("verify") => {
            let verify = spec.get("verify");
            if verify.has("secretRef") {
                Ok(timeout_without_hours(&spec))
            } else {
                Err(verify.refuse("it needs a secretRef that holds the trusted keys"))
            }
        }
        "GitRepository" | "Bucket" | "HelmRepository" | "ImageRepository" => {
            Ok(timeout_without_hours(&spec))
        }
        "Alert" | "Provider" => Ok(object.remove(&["status"])),
        _ => Ok(None),
    }
}

fn timeout_without_hours(spec: &Place) -> Option<Edit> {
    let written = Some(spec.text("timeout")).filter(|text| text.contains('h'))?;
    let seconds = written.parse::<SignedDuration>().ok()?.as_secs_f64();
    Some(spec.get("timeout").edit(Action::Set(format!("{seconds}s"))))
}
