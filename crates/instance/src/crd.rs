//! Reading a CustomResourceDefinition.

use serde_json::Value;
use weir_api::ObjectId;
use weir_cluster::{Client, Error, Resource};

pub(crate) struct Definition(pub Value);

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Definition {
    pub fn resource() -> Resource {
        let (group, kind) = ("apiextensions.k8s.io", "CustomResourceDefinition");
        Resource {
            namespaced: false,
            ..Resource::namespaced(group, "v1", kind, "customresourcedefinitions")
        }
    }

    pub async fn get(client: &Client, name: &str) -> Result<Option<Self>, Error> {
        Ok(client.get(&Self::resource(), "", name).await?.map(Self))
    }

    pub fn id(&self) -> ObjectId {
        Self::resource().id("", text(&self.0["metadata"]["name"]))
    }

    pub fn versions(&self) -> &[Value] {
        self.0["spec"]["versions"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, version: &str) -> bool {
        self.versions().iter().any(|it| it["name"] == version)
    }

    pub fn serves(&self, version: &str) -> bool {
        self.versions().iter().any(|it| it["name"] == version && it["served"] == true)
    }

    /// The version that objects are written in.
    pub fn storage(&self) -> &str {
        self.versions().iter().find(|it| it["storage"] == true).map_or("", |it| text(&it["name"]))
    }

    /// The versions that objects may be stored in.
    pub fn stored(&self) -> Vec<&str> {
        self.0["status"]["storedVersions"].as_array().into_iter().flatten().map(text).collect()
    }

    pub fn objects_at(&self, version: &str) -> Resource {
        let (spec, names) = (&self.0["spec"], &self.0["spec"]["names"]);
        Resource::namespaced(
            text(&spec["group"]),
            version,
            text(&names["kind"]),
            text(&names["plural"]),
        )
    }

    pub fn objects(&self) -> Resource {
        self.objects_at(self.storage())
    }
}

/// Orders API versions as they follow each other in time: v1beta1, v1beta2, v1, v2beta1.
pub(crate) fn age(version: &str) -> (u32, u8, u32) {
    let version = version.trim_start_matches('v');
    let stages = [("alpha", 0), ("beta", 1)];
    let found = stages.iter().find_map(|(word, stage)| Some((version.split_once(word)?, *stage)));
    let ((major, step), stage) = found.unwrap_or(((version, ""), 2));
    (major.parse().unwrap_or(0), stage, step.parse().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_ordered_in_time() {
        let versions = ["v1alpha2", "v1beta1", "v1beta10", "v1", "v2beta1", "v2"];
        assert!(versions.map(super::age).is_sorted_by(|a, b| a < b));
    }
}
