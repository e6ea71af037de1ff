//! `spec.kustomize.patches`.

use serde_json::{Value, json};
use weir_api::kustomization::Patch;
use weir_kustomize::{Kustomization, Located, Location, Mode, PatchEntry, Target};
use weir_tree::{Tree, TreePath};

use crate::edit::{is, name, remove, text};
use crate::{Error, Installation};

const FIELD: &str = "spec.kustomize";

/// The spec's patches, each as it is written and as kustomize takes it.
pub(crate) fn of(installation: &Installation) -> Vec<(&Patch, PatchEntry)> {
    let patches = installation.spec.kustomize.as_ref().map_or(&[][..], |it| &it.patches);
    patches.iter().zip(weir_render::patches(patches, FIELD)).collect()
}

/// Whether the patch's target, or else an object that it names, is among the objects.
pub(crate) fn reaches(patch: &Patch, objects: &[Value]) -> bool {
    if let Some(selector) = &patch.target {
        let target = Target::new(&weir_render::selector(selector));
        return target.is_ok_and(|target| objects.iter().any(|object| target.matches(object)));
    }
    let documents = weir_yaml::parse_documents(&patch.patch).unwrap_or_default();
    let is_there = |part: &Value| objects.iter().any(|it| is(it, text(&part["kind"]), name(part)));
    documents.iter().any(is_there)
}

/// The objects get their namespace in a base, so that a patch may name it or leave it out.
pub(crate) fn apply(
    objects: Vec<Value>,
    patches: Vec<(&Patch, PatchEntry)>,
    namespace: &str,
) -> Result<Vec<Value>, Error> {
    if patches.is_empty() {
        return Ok(objects);
    }
    let mut stream = String::new();
    for mut object in objects {
        remove(&mut object, "metadata", "namespace");
        stream.extend(["---\n", &weir_yaml::to_yaml(&object)]);
    }
    let base = json!({"namespace": namespace, "resources": ["objects.yaml"]}).to_string();
    let files =
        [("installation/kustomization.yaml", &*base), ("installation/objects.yaml", &stream)];
    let tree = Tree::from_texts(files).map_err(|error| Error::spec(FIELD, error))?;
    let mut root = Kustomization::generated(FIELD);
    root.resources =
        vec![Located { value: "installation".into(), location: Location::whole(FIELD) }];
    root.patches = patches.into_iter().map(|(_, entry)| entry).collect();
    let built = weir_kustomize::build(&tree, &TreePath::root(), &root, None, Mode::Flux)?;
    Ok(built.into_iter().map(|object| object.value).collect())
}
