//! An object as it should be, ready to send and small to keep.

use bytes::Bytes;
use serde_json::Value;
use weir_api::{Metadata, ObjectId, keys};
use weir_plan::{Mark, Owner, normalize};

#[derive(Debug, Clone)]
pub struct Wanted {
    /// As written: a cluster-scoped object may still have a namespace here.
    pub id: ObjectId,
    pub api_version: String,
    /// The file and line that it came from.
    pub(crate) origin: String,
    pub(crate) body: Bytes,
    pub(crate) digest: blake3::Hash,
    /// JSON pointers to fields that others may change.
    pub(crate) ignored: Vec<String>,
    marks: Vec<Mark>,
    pub(crate) undoes_edits_at_once: bool,
    /// A Job that is deleted when it has finished.
    pub(crate) expires: bool,
    pub(crate) defines: Option<Box<Definition>>,
}

/// The kind that a CRD defines.
#[derive(Debug, Clone)]
pub struct Definition {
    pub group: String,
    pub kind: String,
    pub namespaced: bool,
}

impl Wanted {
    pub fn new(mut object: Value, origin: String, owner: &Owner, ignored: Vec<String>) -> Self {
        normalize::normalize(&mut object);
        let (id, spec) = (ObjectId::of(&object), &object["spec"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let strings = |map: &str| {
            let entries = object["metadata"][map].as_object().into_iter().flatten();
            entries.map(|(key, value)| (key.clone(), text(value))).collect()
        };
        let metadata = Metadata {
            labels: strings("labels"),
            annotations: strings("annotations"),
            ..Metadata::default()
        };
        let marks =
            [Mark::Ignore, Mark::CreateOnly, Mark::Merge, Mark::Force, Mark::Keep, Mark::Unchecked];
        let body = Bytes::from(object.to_string().into_bytes().into_boxed_slice());
        Self {
            api_version: text(&object["apiVersion"]),
            origin,
            digest: blake3::hash(&body),
            body,
            ignored,
            marks: marks.into_iter().filter(|mark| owner.sees(*mark, &metadata)).collect(),
            undoes_edits_at_once: metadata.is_marked(keys::DRIFT, "immediate"),
            expires: id.is("batch", "Job") && !spec["ttlSecondsAfterFinished"].is_null(),
            defines: id.is_crd().then(|| {
                let (group, kind) = (text(&spec["group"]), text(&spec["names"]["kind"]));
                Box::new(Definition { group, kind, namespaced: spec["scope"] != "Cluster" })
            }),
            id,
        }
    }

    pub fn to_json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Made if it is missing, and otherwise left as it is.
    pub fn create_only(mut self) -> Self {
        self.marks.push(Mark::CreateOnly);
        self
    }

    /// Whether this is the CRD of the object's kind.
    pub fn defines(&self, id: &ObjectId) -> Option<&Definition> {
        self.defines.as_deref().filter(|defined| id.is(&defined.group, &defined.kind))
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }
}
