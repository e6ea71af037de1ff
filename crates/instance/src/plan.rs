//! From an instance, and what the registries hold, to the objects that are to be applied.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use weir_api::instance::{self, ComponentImage, FluxInstance};
use weir_api::{Metadata, ObjectId};
use weir_apply::Wanted;
use weir_distribution::{Built, Installation, Release, upstream, weir};
use weir_plan::Owner;
use weir_reconcile::Halt;
use weir_tree::{Limits, Tree};

use crate::crd::Definition;
use crate::origin::{self, ARTIFACT_FAILED, Artifact};
use crate::running::{FLUX, Running, WEIR, image_of};
use crate::{Controller, Pass, is_deployment};

pub(crate) const BUILD_FAILED: &str = "BuildFailed";
const BUILD_TIME: Duration = Duration::from_secs(120);

/// What a plan is made from, besides the instance.
#[derive(Clone)]
pub(crate) struct Inputs {
    pub artifact: Option<Artifact>,
    /// Weir's, with the variant `weir`.
    image: Option<ComponentImage>,
}

impl Inputs {
    fn key(&self) -> (Option<String>, Option<ComponentImage>) {
        (self.artifact.as_ref().map(|it| it.digest.to_string()), self.image.clone())
    }
}

pub(crate) struct Plan {
    pub objects: Vec<Wanted>,
    pub version: String,
    pub digest: String,
    /// The version of Flux, of Weir, or of both.
    pub versions: BTreeMap<String, String>,
    pub images: Vec<ComponentImage>,
    pub left_out: Vec<instance::Component>,
    pub dropped: Vec<String>,
    made_from: (Option<String>, Option<ComponentImage>),
}

impl Plan {
    pub fn revision(&self) -> String {
        format!("{}@{}", self.version, self.digest)
    }

    pub fn is_made_from(&self, inputs: &Inputs) -> bool {
        self.made_from == inputs.key()
    }

    pub fn definitions(&self) -> impl Iterator<Item = Definition> {
        self.objects.iter().filter(|it| it.id.is_crd()).map(|it| Definition(it.to_json()))
    }
}

impl Controller {
    /// Weir needs the artifact only for components that it lacks, and then takes the public one
    /// only to keep those going that run already.
    pub(crate) async fn inputs(
        &self,
        pass: &mut Pass,
        running: &Running,
        known: Option<&Artifact>,
    ) -> Result<Inputs, Halt> {
        let (object, mut inputs) = (pass.object.clone(), Inputs { artifact: None, image: None });
        let mut needs_artifact = true;
        if object.spec.wants_weir() {
            inputs.image = Some(origin::weir_image(&self.fetcher, pass, running).await?);
            let lacking = weir::lacking(&Installation::of(&object));
            let is_at_hand =
                object.spec.distribution.artifact.is_some() || running.flux(&lacking).is_some();
            needs_artifact = !lacking.is_empty() && is_at_hand;
        } else {
            pass.remove_condition("ImageUnchecked");
        }
        if needs_artifact {
            inputs.artifact = Some(origin::pull(&self.fetcher, pass, known).await?);
        }
        Ok(inputs)
    }

    pub(crate) async fn plan(
        &self,
        pass: &Pass,
        inputs: &Inputs,
        running: Running,
    ) -> Result<Plan, Halt> {
        let (object, inputs) = (pass.object.clone(), inputs.clone());
        let installation =
            Installation { operator_has_spiffe: self.has_spiffe, ..Installation::of(&object) };
        let work = move |_permit| {
            let unpack =
                |it: &Artifact| weir_fetch::archive::unpack(&*it.archive, Limits::default());
            let files = inputs.artifact.as_ref().map(unpack).transpose();
            let files = files.map_err(|error| {
                Halt::stalled(ARTIFACT_FAILED, format!("cannot unpack the artifact: {error}"))
            })?;
            let (built, flux) = build(&object, &installation, files.as_ref(), &inputs, &running)
                .map_err(|error| Halt::stalled(BUILD_FAILED, error))?;
            finish(&object, built, flux, &inputs, &running)
        };
        pass.runtime.compute(pass.namespace(), BUILD_TIME, work).await?
    }
}

/// Also gives the version of Flux, if any of it is to run.
fn build(
    object: &FluxInstance,
    installation: &Installation,
    files: Option<&Tree>,
    inputs: &Inputs,
    running: &Running,
) -> Result<(Built, Option<String>), weir_distribution::Error> {
    let distribution = &object.spec.distribution;
    let Some(image) = &inputs.image else {
        let none = Tree::default();
        let release = Release::choose(files.unwrap_or(&none), &distribution.version)?
            .from_registry(&distribution.registry, distribution.variant);
        return Ok((upstream::build(installation, &release)?, Some(release.version)));
    };
    let beside =
        files.map(|files| beside(&object.metadata, installation, files, running)).transpose()?;
    Ok((
        weir::build(installation, &image.reference(), beside.as_ref())?,
        beside.map(|it| it.version),
    ))
}

/// The spec's version and registry are Weir's, so those of Flux's controllers stay as they were.
fn beside<'a>(
    object: &Metadata,
    installation: &Installation,
    files: &'a Tree,
    running: &Running,
) -> Result<Release<'a>, weir_distribution::Error> {
    let range = object.annotation(instance::FLUX_VERSION).or(running.flux_version.as_deref());
    let release = Release::choose(files, range.unwrap_or("2.x"))?;
    let image = running.flux(&weir::lacking(installation)).map(image_of);
    let in_use = image.as_ref().and_then(|image| Some(image.repository.rsplit_once('/')?.0));
    Ok(match object.annotation(instance::FLUX_REGISTRY).or(in_use) {
        Some(registry) => release.from_registry(registry, None),
        None => release,
    })
}

fn finish(
    object: &FluxInstance,
    built: Built,
    flux: Option<String>,
    inputs: &Inputs,
    running: &Running,
) -> Result<Plan, Halt> {
    let (digest, owner, mut objects) = (built.digest(), Owner(object.id()), built.objects);
    let mut versions: BTreeMap<_, _> =
        flux.map(|version| (FLUX.to_owned(), version)).into_iter().collect();
    if object.spec.wants_weir() {
        versions.insert(WEIR.into(), built.version.clone());
    } else {
        objects.extend(running.weir().map(|live| weir::operating_flux(live, &objects)));
    }
    for wanted in &mut objects {
        let id = ObjectId::of(wanted);
        if let Some(live) = running.named(&id.name).filter(|_| is_deployment(&id)) {
            upstream::keep_equal_arguments(wanted, live);
        }
    }
    Ok(Plan {
        objects: objects.into_iter().map(|it| owned(it, &owner)).collect::<Result<_, _>>()?,
        version: built.version,
        digest,
        versions,
        images: built.images,
        left_out: built.left_out,
        dropped: built.dropped,
        made_from: inputs.key(),
    })
}

pub(crate) fn owned(mut object: Value, owner: &Owner) -> Result<Wanted, Halt> {
    let labels = BTreeMap::from(owner.labels());
    weir_render::add_metadata(&mut object, &labels, [])
        .map_err(|error| Halt::stalled(BUILD_FAILED, error))?;
    Ok(Wanted::new(object, String::new(), owner, Vec::new()))
}
