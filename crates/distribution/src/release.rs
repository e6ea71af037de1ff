//! One version of Flux in a distribution artifact.

use std::ops::RangeInclusive;

use serde_json::Value;
use weir_api::instance::{Component, ComponentImage, Variant};
use weir_expr::range::{Range, Version};
use weir_tree::{Entry, Tree, TreePath};

use crate::Error;
use crate::edit::{is, items, main_container, text};

/// The minor versions of Flux 2 whose flags are known here.
const MINORS: RangeInclusive<u64> = 2..=10;
pub(crate) const UPSTREAM_REGISTRY: &str = "ghcr.io/fluxcd";
/// Registries that hold only one variant.
const REGISTRIES: [(&str, Variant); 4] = [
    (UPSTREAM_REGISTRY, Variant::UpstreamAlpine),
    ("ghcr.io/controlplaneio-fluxcd/alpine", Variant::EnterpriseAlpine),
    ("ghcr.io/controlplaneio-fluxcd/distroless", Variant::EnterpriseDistroless),
    ("ghcr.io/controlplaneio-fluxcd/distroless-fips", Variant::EnterpriseDistrolessFips),
];

/// A version's manifests, and where its images are pulled from.
#[derive(Debug, Clone)]
pub struct Release<'a> {
    artifact: &'a Tree,
    /// Such as `v2.9.4`.
    pub version: String,
    pub minor: u64,
    registry: String,
    variant: Option<Variant>,
}

impl<'a> Release<'a> {
    /// The highest version in the range, with images from Flux's own registry.
    pub fn choose(artifact: &'a Tree, range: &str) -> Result<Self, Error> {
        const FIELD: &str = "spec.distribution.version";
        let wanted: Range = range.parse().map_err(|error| Error::spec(FIELD, error))?;
        let folder = TreePath::parse("flux").map_err(|error| Error::spec(FIELD, error))?;
        let mut known: Vec<(Version, &str)> = artifact
            .list(&folder)
            .filter_map(|(name, _)| Some((Version::from_tag(name)?, name)))
            .filter(
                |(version, _)| matches!(version.series(), (2, minor) if MINORS.contains(&minor)),
            )
            .collect();
        known.sort();
        let Some((version, name)) = known.iter().rfind(|(version, _)| wanted.contains(version))
        else {
            let newest: Vec<&str> = known.iter().rev().take(8).map(|(_, name)| *name).collect();
            let offer = match newest.is_empty() {
                true => "it has no folder flux/v2.X.Y that Weir can install".to_owned(),
                false => format!("the newest that Weir can install are {}", newest.join(", ")),
            };
            let problem = format!("no version in the artifact matches {range:?}; {offer}");
            return Err(Error::spec(FIELD, problem));
        };
        Ok(Self {
            artifact,
            version: (*name).to_owned(),
            minor: version.series().1,
            registry: UPSTREAM_REGISTRY.into(),
            variant: Some(Variant::UpstreamAlpine),
        })
    }

    /// Without a variant, images are pinned by digest only if the registry is a known one.
    pub fn from_registry(self, registry: &str, variant: Option<Variant>) -> Self {
        let registry = registry.trim_end_matches('/');
        let known = REGISTRIES.iter().find(|(name, _)| *name == registry).map(|(_, it)| *it);
        Self { registry: registry.into(), variant: variant.or(known), ..self }
    }

    fn read(&self, file: &str) -> Result<Option<Vec<Value>>, Error> {
        let refuse = |problem: String| Error::Artifact { file: file.into(), problem };
        let path = TreePath::parse(file).map_err(|error| refuse(error.to_string()))?;
        let Some(Entry::File(found)) = self.artifact.get(&path) else { return Ok(None) };
        let content = std::str::from_utf8(found.data()).map_err(|e| refuse(e.to_string()))?;
        weir_yaml::parse_documents(content).map(Some).map_err(|error| refuse(error.to_string()))
    }

    /// The objects of `rbac`, of `policies` or of a component. A file that is missing or empty is
    /// an error, since all that it should hold would be pruned.
    pub(crate) fn objects(&self, stem: &str) -> Result<Vec<Value>, Error> {
        let file = format!("flux/{}/{stem}.yaml", self.version);
        let objects = self.read(&file)?.unwrap_or_default();
        let is_whole = |object: &Value| {
            [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
                .iter()
                .all(|field| !text(field).is_empty())
        };
        let runs =
            |object: &Value| is(object, "Deployment", stem) && main_container(object).is_some();
        let problem = if objects.is_empty() {
            "it is missing or empty".to_owned()
        } else if !objects.iter().all(is_whole) {
            "an object lacks its apiVersion, its kind or its name".to_owned()
        } else if Component::named(stem).is_some() && !objects.iter().any(runs) {
            format!("it has no Deployment {stem} with a container named manager")
        } else {
            return Ok(objects);
        };
        Err(Error::Artifact { file, problem })
    }

    /// `written` is the image that the manifest names.
    pub(crate) fn image(
        &self,
        component: Component,
        written: &str,
    ) -> Result<ComponentImage, Error> {
        let mut image = ComponentImage::parse(component.name(), written);
        image.repository = format!("{}/{component}", self.registry);
        let Some(variant) = self.variant.map(|variant| weir_api::to_json(&variant)) else {
            return Ok(image);
        };
        let file = format!("flux-images/{}/{}.yaml", self.version, text(&variant));
        let lists = self.read(&file)?.unwrap_or_default();
        let mut entries = lists.iter().flat_map(|list| items(&list["images"]));
        let names_it =
            |entry: &&Value| text(&entry["name"]).rsplit('/').next() == Some(component.name());
        if let Some(entry) = entries.find(names_it) {
            image.tag = entry["newTag"].as_str().map_or(image.tag, Into::into);
            image.digest = entry["digest"].as_str().map(Into::into);
        }
        Ok(image)
    }
}
