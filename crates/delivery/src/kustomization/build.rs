//! From a Kustomization and an artifact to wanted objects, built again only when an input changes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use weir_api::ObjectId;
use weir_api::kustomization::{KustomizationSpec, SubstituteReference};
use weir_api::source::Artifact;
use weir_apply::Wanted;
use weir_artifacts::Artifacts;
use weir_cluster::Permit;
use weir_plan::Owner;
use weir_reconcile::{ConfigKind, Entries, Halt, Runtime};
use weir_render::{Reads, Remote, Request, Target};
use weir_tree::Tree;

use crate::{Options, RemoteBases, Skip};

pub(super) struct Builds {
    runtime: Arc<Runtime>,
    pub artifacts: Arc<Artifacts>,
    bases: Option<RemoteBases>,
    strict: bool,
    skip: Option<Skip>,
    /// The last build of each Kustomization. The inner lock lets one caller build for all.
    last: Mutex<HashMap<ObjectId, Arc<tokio::sync::Mutex<Option<Cached>>>>>,
}

struct Cached {
    /// A digest of the spec and the variables.
    recipe: blake3::Hash,
    /// The digest of the newest artifact that the build is known to hold for.
    artifact: String,
    build: Arc<Build>,
}

pub(super) struct Build {
    pub reads: Reads,
    pub result: Result<Built, Halt>,
}

pub(super) struct Built {
    pub objects: Vec<Wanted>,
    pub digest: String,
}

pub(super) struct Order<'a> {
    pub id: &'a ObjectId,
    pub spec: &'a KustomizationSpec,
    pub artifact: &'a Artifact,
    pub variables: Entries,
    pub reuse: Reuse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    /// Whatever holds for this artifact, remote bases included.
    Any,
    /// Only a build that fetched no remote base.
    Local,
    Nothing,
    /// Builds a guess, in which unset variables are empty, and does not keep it.
    Guess,
}

pub(super) fn variable_sources(
    spec: &KustomizationSpec,
) -> impl Iterator<Item = (ConfigKind, &SubstituteReference)> {
    let references = spec.post_build.iter().flat_map(|post_build| &post_build.substitute_from);
    references.map(|reference| {
        (
            if reference.kind == "Secret" { ConfigKind::Secret } else { ConfigKind::ConfigMap },
            reference,
        )
    })
}

impl Builds {
    pub fn new(
        runtime: Arc<Runtime>,
        artifacts: Arc<Artifacts>,
        bases: Option<RemoteBases>,
        options: &Options,
    ) -> Self {
        let (strict, skip) = (options.gates.strict_substitution, options.skip.clone());
        Self { runtime, artifacts, bases, strict, skip, last: Mutex::default() }
    }

    pub fn forget(&self, id: &ObjectId) {
        self.last.lock().remove(id);
    }

    /// Fails only if no build could be tried.
    pub async fn get(self: &Arc<Self>, order: Order<'_>) -> Result<Arc<Build>, Halt> {
        let slot = match order.reuse {
            Reuse::Guess => Arc::default(),
            _ => self.last.lock().entry(order.id.clone()).or_default().clone(),
        };
        let mut slot = slot.lock().await;
        let recipe =
            blake3::hash(&serde_json::to_vec(&(order.spec, &order.variables)).unwrap_or_default());
        let usable =
            slot.as_ref().filter(|cached| cached.recipe == recipe && order.reuse != Reuse::Nothing);
        if let Some(Cached { build, .. }) =
            usable.filter(|cached| cached.artifact == order.artifact.digest)
            && (!build.reads.used_remote() || (order.reuse == Reuse::Any && build.result.is_ok()))
        {
            return Ok(build.clone());
        }
        let tree = self.artifacts.load(order.artifact).await.map_err(|error| match error {
            weir_artifacts::Error::NotStored(_) => Halt::blocked("ArtifactFailed", error),
            _ => Halt::retry("ArtifactFailed", error),
        })?;
        let (builds, earlier) = (self.clone(), usable.map(|cached| cached.build.clone()));
        let (owner, spec, variables) =
            (Owner(order.id.clone()), order.spec.clone(), order.variables);
        let strict = self.strict && order.reuse != Reuse::Guess;
        let work = move |permit| match earlier.filter(|build| build.reads.unchanged_in(&tree)) {
            Some(build) => build,
            None => Arc::new(builds.build(&owner, &spec, &tree, &variables, strict, permit)),
        };
        let build = self.runtime.compute(&order.id.namespace, order.spec.timeout(), work).await?;
        *slot =
            Some(Cached { recipe, artifact: order.artifact.digest.clone(), build: build.clone() });
        Ok(build)
    }

    fn build(
        &self,
        owner: &Owner,
        spec: &KustomizationSpec,
        tree: &Tree,
        variables: &Entries,
        strict: bool,
        permit: Permit,
    ) -> Build {
        let mut permit = Some(permit);
        let connection = self.bases.as_ref().map(|bases| bases.connect(permit.take()));
        let remote = connection.as_ref().map(|connection| connection as &dyn Remote);
        match weir_render::render(&Request { tree, spec, variables, strict, remote }) {
            Ok(rendered) => {
                let kept = rendered
                    .objects
                    .into_iter()
                    .filter(|object| self.skip.as_ref().is_none_or(|skip| !skip(&object.value)));
                let objects =
                    prepare(kept, owner, spec).map_err(|cause| Halt::retry("BuildFailed", cause));
                Build {
                    reads: rendered.reads,
                    result: objects.map(|objects| Built { objects, digest: rendered.digest }),
                }
            }
            Err(error) => {
                let reason = if error.is_missing_path() { "ArtifactFailed" } else { "BuildFailed" };
                Build { reads: error.reads().clone(), result: Err(Halt::retry(reason, error)) }
            }
        }
    }
}

/// Adds the owner's labels and the common metadata, and finds each object's ignored fields.
fn prepare(
    objects: impl Iterator<Item = weir_render::RenderedObject>,
    owner: &Owner,
    spec: &KustomizationSpec,
) -> Result<Vec<Wanted>, String> {
    let rules = spec
        .ignore
        .iter()
        .map(|rule| Ok((rule.target.as_ref().map(Target::new).transpose()?, &rule.paths)));
    let rules: Vec<_> = rules
        .collect::<Result<_, weir_render::Error>>()
        .map_err(|error| format!("spec.ignore: {error}"))?;
    if let Some(path) =
        rules.iter().flat_map(|(_, paths)| *paths).find(|path| !path.starts_with('/'))
    {
        return Err(format!("spec.ignore: {path:?} is not a JSON pointer such as /spec/replicas"));
    }
    let common = spec.common_metadata.clone().unwrap_or_default();
    let labels: Entries = owner.labels().into_iter().chain(common.labels).collect();
    let wanted = objects.map(|weir_render::RenderedObject { mut value, origin }| {
        let id = ObjectId::of(&value);
        if id.is("", "Secret") && value.get("sops").is_some() {
            return Err(format!(
                "{id} ({origin}) is encrypted with SOPS, and spec.decryption does not decrypt it"
            ));
        }
        add_entries(&mut value, "labels", &labels)
            .and_then(|()| add_entries(&mut value, "annotations", &common.annotations))
            .map_err(|map| format!("{id} ({origin}): metadata.{map} is not a map"))?;
        let chosen = rules
            .iter()
            .filter(|(target, _)| target.as_ref().is_none_or(|target| target.matches(&value)));
        let ignored = chosen.flat_map(|(_, paths)| paths.iter().cloned()).collect();
        Ok(Wanted::new(value, origin, owner, ignored))
    });
    wanted.collect()
}

fn add_entries(
    object: &mut Value,
    map: &'static str,
    entries: &Entries,
) -> Result<(), &'static str> {
    for (key, value) in entries {
        match &mut object["metadata"][map] {
            existing @ (Value::Null | Value::Object(_)) => existing[key] = value.as_str().into(),
            _ => return Err(map),
        }
    }
    Ok(())
}
