//! An installation in the making: Flux's controllers, and the objects around them.

use std::collections::HashSet;

use serde_json::{Value, json};
use weir_api::ObjectId;
use weir_api::instance::{self, Component, ComponentImage, Platform};

use crate::edit::{POD, at, is, list, main_container_mut, name, set, text};
use crate::{Error, Installation, MANAGED_BY_LABEL, MANAGER, Release, VERSION_LABEL};

const CLUSTER_WIDE: [&str; 4] =
    ["CustomResourceDefinition", "Namespace", "ClusterRole", "ClusterRoleBinding"];

/// Whose program a controller is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Maker {
    /// Flux 2, in this minor version.
    Flux(u64),
    Weir,
}

impl Maker {
    /// Refuses a field that Flux has only from a later minor version.
    pub fn require(self, least: u64, field: &'static str) -> Result<(), Error> {
        match self {
            Self::Flux(minor) if minor < least => {
                Err(Error::spec(field, format!("it needs Flux 2.{least} or later, not 2.{minor}")))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Controller {
    pub component: Component,
    pub shard: Option<String>,
    pub maker: Maker,
    pub deployment: Value,
}

impl Controller {
    pub fn is_applier(&self) -> bool {
        matches!(self.component, Component::Kustomize | Component::Helm)
    }

    pub fn container(&mut self) -> &mut Value {
        main_container_mut(&mut self.deployment)
    }

    pub fn add_flag(&mut self, flag: &str, value: impl std::fmt::Display) {
        list(at(self.container(), "args")).push(format!("--{flag}={value}").into());
    }

    /// Changes a flag where it stands, since users patch arguments by their index.
    pub fn replace_flag(&mut self, flag: &str, value: &str) {
        for arg in list(at(self.container(), "args")) {
            if text(arg).trim_start_matches('-').split('=').next() == Some(flag) {
                *arg = format!("--{flag}={value}").into();
            }
        }
    }

    /// Takes the place of whatever is mounted at the same path.
    pub fn mount(&mut self, volume: Value, mount: Value) {
        list(at(at(&mut self.deployment, POD), "volumes")).push(volume);
        let mounts = list(at(self.container(), "volumeMounts"));
        match mounts.iter_mut().find(|old| old["mountPath"] == mount["mountPath"]) {
            Some(old) => *old = mount,
            None => mounts.push(mount),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub controllers: Vec<Controller>,
    pub others: Vec<Value>,
}

impl Draft {
    pub fn new(installation: &Installation) -> Self {
        let mut namespace = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {
                "name": installation.namespace,
                "annotations": {format!("{}/prune", instance::GROUP): "disabled"},
            },
        });
        if installation.spec.cluster().platform != Some(Platform::Openshift) {
            namespace["metadata"]["labels"] = json!({
                "pod-security.kubernetes.io/warn": "restricted",
                "pod-security.kubernetes.io/warn-version": "latest",
            });
        }
        Self { controllers: Vec::new(), others: vec![namespace] }
    }

    pub fn has(&self, component: Component) -> bool {
        self.controllers.iter().any(|controller| controller.component == component)
    }

    pub fn find(&mut self, kind: &str, named: &str) -> Option<&mut Value> {
        self.others.iter_mut().find(|object| is(object, kind, named))
    }

    /// Adds one of Flux's own controllers, with its CRDs, and returns its image.
    pub fn add_released(
        &mut self,
        release: &Release<'_>,
        component: Component,
    ) -> Result<ComponentImage, Error> {
        let mut image = ComponentImage::default();
        for object in release.objects(component.name())? {
            if !is(&object, "Deployment", component.name()) {
                self.others.push(object);
                continue;
            }
            let maker = Maker::Flux(release.minor);
            let mut controller = Controller { component, shard: None, maker, deployment: object };
            image = release.image(component, text(&controller.container()["image"]))?;
            *at(controller.container(), "image") = image.reference().into();
            self.controllers.push(controller);
        }
        Ok(image)
    }

    /// Adds roles, bindings and quotas, each with the namespace at the end of its name.
    pub fn add_access(&mut self, mut objects: Vec<Value>, namespace: &str) {
        let own: Vec<String> = objects.iter().map(|object| name(object).to_owned()).collect();
        for object in &mut objects {
            *at(object, "metadata/name") = format!("{}-{namespace}", name(object)).into();
            let role = text(&object["roleRef"]["name"]).to_owned();
            if own.contains(&role) {
                *at(object, "roleRef/name") = format!("{role}-{namespace}").into();
            }
            for subject in object.get_mut("subjects").map(list).into_iter().flatten() {
                *at(subject, "namespace") = namespace.into();
            }
        }
        self.others.extend(objects);
    }

    pub fn into_objects(self, namespace: &str) -> Vec<Value> {
        let deployments = self.controllers.into_iter().map(|controller| controller.deployment);
        let mut objects: Vec<Value> = self.others.into_iter().chain(deployments).collect();
        for object in objects.iter_mut().filter(|it| !CLUSTER_WIDE.contains(&text(&it["kind"]))) {
            *at(object, "metadata/namespace") = namespace.into();
        }
        objects
    }
}

/// Labels every object, keeps Kustomizations away from it, and puts all in the order of applying.
pub(crate) fn finish(
    mut objects: Vec<Value>,
    installation: &Installation,
    version: &str,
) -> Result<Vec<Value>, Error> {
    let common = installation.spec.common_metadata.clone().unwrap_or_default();
    let labels = [
        (MANAGED_BY_LABEL, MANAGER),
        ("app.kubernetes.io/instance", &installation.namespace),
        ("app.kubernetes.io/part-of", "flux"),
        (VERSION_LABEL, version),
    ];
    let annotations = [
        ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
        ("kustomize.toolkit.fluxcd.io/prune", "Disabled"),
    ];
    let mut seen = HashSet::new();
    for object in &mut objects {
        let id = ObjectId::of(object);
        if !seen.insert(id.clone()) {
            return Err(Error::spec("spec", format!("it gives two objects named {id}")));
        }
        labels.iter().for_each(|(key, value)| set(object, "metadata/labels", key, *value));
        annotations
            .iter()
            .for_each(|(key, value)| set(object, "metadata/annotations", key, *value));
        weir_render::add_metadata(object, &common.labels, &common.annotations)
            .map_err(|problem| Error::spec("spec.commonMetadata", problem))?;
    }
    objects.sort_by(|a, b| {
        let (a, b) = (ObjectId::of(a), ObjectId::of(b));
        weir_plan::order::key(&a).cmp(&weir_plan::order::key(&b))
    });
    Ok(objects)
}
