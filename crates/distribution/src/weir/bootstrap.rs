//! What comes before there is a controller: an image that a user names, the FluxInstance for it,
//! and the few objects that start that controller.

use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};
use weir_api::instance::{self, Distribution, FluxInstanceSpec, Variant};
use weir_api::{ObjectId, Spec};

use super::{NAME, only_operating, own_objects};
use crate::Installation;

/// `<registry>/weir:<tag>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    pub registry: String,
    pub tag: String,
}

impl FromStr for Image {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('@') {
            return Err("give a tag alone; Weir pins its digest");
        }
        let parts = text.rsplit_once(&format!("/{NAME}:"));
        let parts = parts.filter(|(registry, tag)| {
            !registry.is_empty() && !tag.is_empty() && !tag.contains('/') && !text.contains("://")
        });
        let (registry, tag) = parts.ok_or("write it as REGISTRY/weir:TAG")?;
        Ok(Self { registry: registry.into(), tag: tag.into() })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{NAME}:{}", self.registry, self.tag)
    }
}

impl Image {
    pub fn distribution(&self) -> Distribution {
        let (registry, version) = (self.registry.clone(), self.tag.clone());
        Distribution { variant: Some(Variant::Weir), registry, version, ..Distribution::default() }
    }
}

impl Installation {
    /// The FluxInstance that asks for this.
    pub fn to_instance(&self) -> Value {
        let (kind, mut metadata) =
            (FluxInstanceSpec::KIND, json!({"name": instance::NAME, "namespace": self.namespace}));
        if !self.roles.is_empty() {
            metadata["annotations"] = json!({instance::ROLES: self.roles.join(",")});
        }
        json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": weir_api::to_json(&self.spec)})
    }
}

/// Those of an installation's objects that run the `instance` role, with no other role.
pub fn operator(objects: &[Value], namespace: &str) -> Vec<Value> {
    let own = own_objects(namespace);
    let pick = |object: &Value| match ObjectId::of(object) {
        id if id == own[0] => Some(only_operating(object)),
        id => (own.contains(&id) || object["spec"]["group"] == instance::GROUP)
            .then(|| object.clone()),
    };
    objects.iter().filter_map(pick).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_a_registry_and_a_tag() {
        let image: Image = "localhost:5000/team/weir:v1.2.3".parse().unwrap();
        assert_eq!((&*image.registry, &*image.tag), ("localhost:5000/team", "v1.2.3"));
        for bad in [
            "weir:v1",
            "a/weir",
            "a/other:v1",
            "a/weir:v1@sha256:0",
            "oci://a/weir:v1",
            "a/weir:1/b",
        ] {
            assert!(bad.parse::<Image>().is_err(), "{bad}");
        }
    }
}
