//! The root kustomization: found or generated, with the spec's fields written into it.

use weir_api::kustomization::{self as api, BuildMetadata, KustomizationSpec};
use weir_kustomize::{Error, FILE_NAMES, FileKind, Files, GitBase, Image, Kustomization};
use weir_kustomize::{Located, Location, Mode, PatchEntry, Selector};
use weir_tree::TreePath;

use crate::Cause;
use crate::reads::Recorder;

/// The directory that `spec.path` names. As in Flux, `..` stops at the root of the source.
pub(crate) fn directory(spec: &KustomizationSpec, files: &Recorder<'_>) -> Result<TreePath, Cause> {
    let written = spec.path.as_deref().unwrap_or_default();
    let path =
        written.split('/').fold(TreePath::root(), |path, part| path.join(part).unwrap_or(path));
    match files.locate(&path, ".")? {
        Some((path, FileKind::Directory)) => Ok(path),
        Some(_) => Err(Error::new(format!("spec.path: {written:?} is a file"))
            .hint("name its directory")
            .into()),
        None => Err(Cause::MissingPath(written.to_owned())),
    }
}

pub(crate) fn kustomization(
    spec: &KustomizationSpec,
    directory: &TreePath,
    files: &Recorder<'_>,
) -> Result<Kustomization, Error> {
    let mut root = match Kustomization::find(files, directory, Mode::Flux)? {
        // Flux does this to keep kustomize from refusing an empty file, and it shows in the output.
        Some(mut found) if found.resources.is_empty() => {
            found.build_metadata = vec![option_name(&BuildMetadata::OriginAnnotations)];
            found
        }
        Some(found) => found,
        None => generate(directory, files)?,
    };
    for (field, value) in [
        (&mut root.namespace, &spec.target_namespace),
        (&mut root.name_prefix, &spec.name_prefix),
        (&mut root.name_suffix, &spec.name_suffix),
    ] {
        replace_if_given(field, value.as_deref());
    }
    root.patches.extend(patches(&spec.patches, "spec"));
    for (index, path) in spec.components.iter().enumerate() {
        let location = Location::whole(&format!("spec.components[{index}]"));
        if path.starts_with('/') || path.contains("://") || GitBase::parse(path).is_some() {
            return Err(Error::new("the path must be local and relative").at(&location));
        }
        if !spec.ignore_missing_components || matches!(files.locate(directory, path), Ok(Some(_))) {
            root.components.push(Located { value: path.clone(), location });
        }
    }
    spec.images.iter().for_each(|image| merge_image(&mut root.images, image));
    if !spec.build_metadata.is_empty() {
        root.build_metadata = spec.build_metadata.iter().map(option_name).collect();
    }
    Ok(root)
}

/// The patches of the spec's field `parent`.
/// Inline patches, each labelled with its place beneath the field `parent`.
pub fn patches(patches: &[api::Patch], parent: &str) -> impl Iterator<Item = PatchEntry> {
    patches.iter().enumerate().map(move |(index, patch)| {
        let target = patch.target.as_ref().map(selector);
        PatchEntry::inline(&patch.patch, target, &format!("{parent}.patches[{index}]"))
    })
}

fn option_name(option: &BuildMetadata) -> String {
    match option {
        BuildMetadata::OriginAnnotations => "originAnnotations".to_owned(),
        BuildMetadata::TransformerAnnotations => "transformerAnnotations".to_owned(),
    }
}

fn replace_if_given(field: &mut String, value: Option<&str>) {
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        value.clone_into(field);
    }
}

/// Lists every YAML file beneath `directory`. One with a kustomization file is listed whole.
fn generate(directory: &TreePath, files: &Recorder<'_>) -> Result<Kustomization, Error> {
    let mut root = Kustomization::generated(&directory.to_string());
    let mut open = vec![(".".to_owned(), files.manifests(directory))];
    while let Some((parent, children)) = open.last_mut() {
        let Some((name, kind)) = children.next() else {
            open.pop();
            continue;
        };
        let relative = format!("{parent}/{name}");
        let path = directory.join(&relative).map_err(|error| Error::new(error.to_string()))?;
        let is_file =
            |name: &&str| matches!(files.locate(&path, name), Ok(Some((_, FileKind::File))));
        if kind == FileKind::File || FILE_NAMES.iter().any(is_file) {
            root.resources
                .push(Located { value: relative, location: Location::whole(path.as_str()) });
        } else {
            open.push((relative, files.manifests(&path)));
        }
    }
    Ok(root)
}

/// A new name is taken alone; a tag and a digest are taken as a pair.
pub(crate) fn merge_image(images: &mut Vec<Image>, wanted: &api::Image) {
    let position = images.iter().position(|image| image.name == wanted.name).unwrap_or_else(|| {
        images.push(Image { name: wanted.name.clone(), ..Image::default() });
        images.len() - 1
    });
    let image = &mut images[position];
    replace_if_given(&mut image.new_name, wanted.new_name.as_deref());
    let (tag, digest) = (text(&wanted.new_tag), text(&wanted.digest));
    if !tag.is_empty() || !digest.is_empty() {
        (image.new_tag, image.digest) = (tag, digest);
    }
}

fn text(field: &Option<String>) -> String {
    field.clone().unwrap_or_default()
}

pub fn selector(selector: &api::Selector) -> Selector {
    Selector {
        group: text(&selector.group),
        version: text(&selector.version),
        kind: text(&selector.kind),
        name: text(&selector.name),
        namespace: text(&selector.namespace),
        label_selector: text(&selector.label_selector),
        annotation_selector: text(&selector.annotation_selector),
    }
}
