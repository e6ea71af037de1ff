//! From the text in a record to objects that the apply engine can send.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_api::ObjectId;
use weir_apply::{Recorder, Wanted};
use weir_helm::record::Record;
use weir_plan::Inventory;
use weir_render::helm::objects_in;
use weir_render::{Ignored, RenderedObject, add_metadata};

use super::Site;

/// A hook's Job outlives its end by at least this many seconds, so that its result can be read.
const LEAST_TTL: u64 = 60;
const TTL: &str = "/spec/ttlSecondsAfterFinished";

/// Whether the hook's object is a Job that its chart counts on being gone by the next run.
pub(super) fn is_short_lived(object: &Wanted) -> bool {
    object.id.is("batch", "Job") && object.to_json().pointer(TTL) == Some(&LEAST_TTL.into())
}

/// A release is on record, manifest and all, before anything of it is created.
pub(super) struct OnRecord;

impl Recorder for OnRecord {
    async fn record(&mut self, _: &Inventory) -> Result<(), weir_cluster::Error> {
        Ok(())
    }
}

impl Site<'_> {
    /// The objects of a manifest, with the marks that Helm adds as it sends them. Those that are
    /// ignored whole are left out.
    pub(super) fn objects(&self, manifest: &str, ignored: &Ignored) -> Result<Vec<Wanted>, String> {
        let labels =
            BTreeMap::from([("app.kubernetes.io/managed-by".to_owned(), "Helm".to_owned())]);
        let mut objects = Vec::new();
        for mut object in objects_in(manifest, "the manifest")? {
            add_metadata(
                &mut object.value,
                &labels,
                self.deed.iter().map(|(key, value)| (key, value)),
            )
            .map_err(|cause| format!("{}: {cause}", object.origin))?;
            let pointers = ignored.pointers(&object.value);
            if !pointers.iter().any(String::is_empty) {
                objects.push(self.wanted(object, pointers));
            }
        }
        Ok(objects)
    }

    /// A hook with a `generateName` gets a name that is the same each time for one revision.
    pub(super) fn hook_objects(
        &self,
        record: &Record,
        place: usize,
    ) -> Result<Vec<Wanted>, String> {
        let hook = &record.hooks[place];
        let mut objects = objects_in(&hook.manifest, &hook.path)?;
        for metadata in objects.iter_mut().map(|object| &mut object.value["metadata"]) {
            if let Some(prefix) =
                metadata["generateName"].as_str().filter(|prefix| metadata["name"] == *prefix)
            {
                let hash =
                    blake3::hash(format!("{} {place}", record.info.last_deployed.0).as_bytes());
                metadata["name"] = format!("{prefix}{}", &hash.to_hex()[..5]).into();
            }
        }
        let jobs =
            objects.iter_mut().filter(|object| ObjectId::of(&object.value).is("batch", "Job"));
        for ttl in jobs.filter_map(|job| job.value.pointer_mut(TTL)) {
            if ttl.as_u64().is_some_and(|seconds| seconds < LEAST_TTL) {
                *ttl = LEAST_TTL.into();
            }
        }
        Ok(objects.into_iter().map(|object| self.wanted(object, Vec::new())).collect())
    }

    /// An object with no namespace gets the release's.
    fn wanted(
        &self,
        RenderedObject { mut value, origin }: RenderedObject,
        ignored: Vec<String>,
    ) -> Wanted {
        let metadata = &mut value["metadata"];
        if metadata["namespace"].as_str().is_none_or(str::is_empty) {
            metadata["namespace"] = self.target.namespace.as_str().into();
        }
        // Helm takes `port: 80` there for text, and so must the cluster.
        for map in ["labels", "annotations"] {
            for entry in metadata
                .get_mut(map)
                .and_then(Value::as_object_mut)
                .into_iter()
                .flat_map(|map| map.values_mut())
            {
                if entry.is_number() || entry.is_boolean() {
                    *entry = entry.to_string().into();
                }
            }
        }
        Wanted::new(value, origin, &self.owner(), ignored)
    }
}

/// The CRDs among a chart's `crds/` files, with these labels.
pub(super) fn crds_in(
    files: &[weir_helm::Crd],
    labels: &BTreeMap<String, String>,
) -> Result<Vec<Value>, String> {
    let mut crds = Vec::new();
    for file in files {
        for mut object in objects_in(&String::from_utf8_lossy(&file.data), &file.path)? {
            if ObjectId::of(&object.value).is_crd() {
                add_metadata(&mut object.value, labels, [])?;
                crds.push(object.value);
            }
        }
    }
    Ok(crds)
}
