//! Which lists a patch merges and which kinds have no namespace: built in, or from `openapi`.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use weir_yaml::Node;

use super::kinds::{KINDS, SHAPES};
use crate::load::Source;
use crate::load::place::Place;
use crate::{Error, Located, Mode, Result, edit};

const BUILT_IN_VERSION: &str = "v1.21.2";

/// As much of a schema as merging needs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shape {
    /// The name of a definition that stands in for this one.
    reference: Option<String>,
    fields: BTreeMap<String, Shape>,
    other_fields: Option<Box<Shape>>,
    items: Option<Box<Shape>>,
    /// Present if this is a list that is merged.
    pub merge_keys: Option<Vec<String>>,
}

/// The schema of an `openapi` file. Kinds are keyed by API version and kind.
#[derive(Debug, Default)]
struct Custom {
    definitions: HashMap<String, Shape>,
    definition_of: HashMap<(String, String), String>,
    cluster_scoped: HashMap<(String, String), bool>,
}

#[derive(Debug, Default)]
pub(crate) struct Schemas {
    /// The first `openapi` field of a build decides for all of it.
    custom: OnceCell<Option<Custom>>,
    /// A custom schema replaces the built-in one, unless something has asked for that already.
    built_in_loaded: Cell<bool>,
}

impl Schemas {
    pub(crate) fn new(mode: Mode) -> Self {
        Self { custom: OnceCell::new(), built_in_loaded: Cell::new(mode == Mode::Flux) }
    }

    /// Acts on a kustomization's `openapi` field.
    pub(crate) fn choose(
        &self,
        field: &Located<BTreeMap<String, String>>,
        place: &Place<'_>,
    ) -> Result<()> {
        let location = field.location.clone();
        let custom = match (field.value.get("path"), field.value.get("version")) {
            (None, None) => return Ok(()),
            (Some(path), None) => Some(place.load(&Located { value: path.clone(), location })?),
            (None, Some(version)) if version == BUILT_IN_VERSION => None,
            _ => {
                let message =
                    format!("openapi takes either a path or the version {BUILT_IN_VERSION}");
                return Err(Error::new(message).at(&location));
            }
        };
        if self.custom.get().is_none() {
            let custom = custom.as_ref().map(Custom::read).transpose()?;
            self.custom.get_or_init(|| custom);
        }
        Ok(())
    }

    fn custom(&self) -> Option<&Custom> {
        let custom = self.custom.get().and_then(Option::as_ref);
        if custom.is_none() {
            self.built_in_loaded.set(true);
        }
        custom
    }

    pub(crate) fn is_cluster_scoped(&self, api_version: &str, kind: &str) -> bool {
        built_in_scope(api_version, kind).unwrap_or_else(|| {
            let key = || (api_version.to_owned(), kind.to_owned());
            self.custom().is_some_and(|custom| custom.cluster_scoped.get(&key()) == Some(&true))
        })
    }

    /// The shape of an object, by the kind that it names.
    pub(crate) fn of(&self, node: &Node) -> Option<&Shape> {
        let kind = node.get("kind")?.text();
        let api_version = node.get("apiVersion")?.text();
        let custom = self.custom().and_then(|custom| {
            custom
                .definitions
                .get(custom.definition_of.get(&(api_version.to_owned(), kind.to_owned()))?)
        });
        custom.or_else(|| {
            built_in_scope(api_version, kind)?;
            BUILT_IN.get(kind).filter(|_| self.built_in_loaded.get())
        })
    }

    pub(crate) fn field<'a>(&'a self, shape: &'a Shape, name: &str) -> Option<&'a Shape> {
        self.resolve(shape.fields.get(name).or(shape.other_fields.as_deref())?)
    }

    pub(crate) fn items<'a>(&'a self, shape: &'a Shape) -> Option<&'a Shape> {
        self.resolve(shape.items.as_deref()?)
    }

    fn resolve<'a>(&'a self, mut shape: &'a Shape) -> Option<&'a Shape> {
        const LONGEST_CHAIN: usize = 32;
        for _ in 0..LONGEST_CHAIN {
            let Some(name) = &shape.reference else { return Some(shape) };
            shape =
                self.custom().and_then(|custom| custom.definitions.get(name)).or_else(|| {
                    let short = name.strip_prefix("io.k8s.")?.rsplit('.').next()?;
                    BUILT_IN.get(short).filter(|_| self.built_in_loaded.get())
                })?;
        }
        None
    }
}

/// Whether a kind that kustomize knows is cluster-scoped.
fn built_in_scope(api_version: &str, kind: &str) -> Option<bool> {
    let lists = |words: &str, word| words.split_ascii_whitespace().any(|one| one == word);
    let (_, namespaced, clustered) =
        KINDS.iter().find(|(versions, ..)| lists(versions, api_version))?;
    if lists(namespaced, kind) { Some(false) } else { lists(clustered, kind).then_some(true) }
}

static BUILT_IN: LazyLock<HashMap<&str, Shape>> = LazyLock::new(|| {
    let kinds = KINDS.iter().flat_map(|(_, namespaced, clustered)| [*namespaced, *clustered]);
    let mut shapes = HashMap::<_, Shape>::new();
    for (names, rules) in kinds.map(|kinds| (kinds, "metadata:ObjectMeta")).chain(SHAPES) {
        for name in names.split_whitespace() {
            let shape = shapes.entry(name).or_default();
            rules.split(' ').for_each(|rule| shape.add_rule(rule));
        }
    }
    shapes
});

impl Shape {
    /// Reads the notation of [`SHAPES`].
    fn add_rule(&mut self, rule: &str) {
        let (field, of_type) = rule.split_once(':').unzip();
        let field = field.unwrap_or(rule);
        let typed =
            Self { reference: of_type.map(|name| format!("io.k8s.{name}")), ..Self::default() };
        let (path, keys) = field.trim_end_matches(']').split_once('[').unzip();
        let parts = path.unwrap_or(field).split('.');
        let shape =
            parts.fold(self, |shape, part| shape.fields.entry(part.to_owned()).or_default());
        match keys {
            Some(keys) => {
                shape.merge_keys = Some(keys.split_terminator(',').map(str::to_owned).collect());
                shape.items = Some(Box::new(typed));
            }
            None => *shape = typed,
        }
    }

    fn read(schema: &Node) -> Self {
        let child =
            |name| schema.get(name).filter(|n| n.as_map().is_some()).map(|n| Self::read(n).into());
        let properties = schema.get("properties").map_or(&[][..], Node::entries);
        let merges = schema.text_at("x-kubernetes-patch-strategy").split(',').any(|s| s == "merge");
        let keys = (schema.get("x-kubernetes-list-map-keys").and_then(Node::as_list))
            .or_else(|| schema.get("x-kubernetes-patch-merge-key").map(std::slice::from_ref))
            .unwrap_or_default();
        let reference =
            schema.get("$ref").map(|name| name.text().trim_start_matches("#/definitions/"));
        Self {
            reference: reference.map(str::to_owned),
            fields: properties.iter().map(|e| (e.key().to_owned(), Self::read(&e.value))).collect(),
            other_fields: child("additionalProperties"),
            items: child("items").filter(|_| schema.text_at("type") == "array"),
            merge_keys: merges.then(|| keys.iter().map(|key| key.text().to_owned()).collect()),
        }
    }
}

impl Custom {
    fn read(source: &Source) -> Result<Self> {
        const GVK: &str = "x-kubernetes-group-version-kind";
        let document = source.settings()?;
        if document.as_map().is_none() && !document.is_null() {
            return Err(edit::wrong_kind("an OpenAPI document", &document).at(&source.location));
        }
        let key = |gvk: &Node| {
            let api_version = format!("{}/{}", gvk.text_at("group"), gvk.text_at("version"));
            (api_version.trim_start_matches('/').to_owned(), gvk.text_at("kind").to_owned())
        };
        let section = |name| document.get(name).map_or(&[][..], Node::entries);
        let mut custom = Self::default();
        for entry in section("definitions") {
            custom.definitions.insert(entry.key().to_owned(), Shape::read(&entry.value));
            let kinds = entry.value.get(GVK).and_then(Node::as_list).unwrap_or_default();
            custom.definition_of.extend(kinds.iter().map(|gvk| (key(gvk), entry.key().to_owned())));
        }
        for entry in section("paths") {
            if let Some(gvk) = entry.value.get("get").and_then(|get| get.get(GVK)) {
                let clustered = custom.cluster_scoped.entry(key(gvk)).or_insert(true);
                *clustered &= !entry.key().contains("namespaces/{namespace}");
            }
        }
        Ok(custom)
    }
}
