//! Namespaces, prefixes and suffixes.

use weir_yaml::{Node, Scalar, Tag};

use crate::build::Site;
use crate::config::field_spec::{Create, FieldSpec};
use crate::config::input::{Input, Read};
use crate::id::Id;
use crate::object::Object;
use crate::objects::Objects;
use crate::{Error, Result, edit};

const NAME: &str = "metadata/name";
pub(super) const NAMESPACE: &str = "metadata/namespace";

pub(crate) struct Namespace<'a> {
    name: &'a str,
    fields: &'a [FieldSpec],
    pub unset_only: bool,
    pub subjects: Subjects,
}

/// Which subjects of a role binding are moved too.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Subjects {
    #[default]
    NamedDefault,
    ServiceAccounts,
    None,
}

impl Read for Subjects {
    fn read(input: Input<'_>) -> Result<Self> {
        match String::read(input)?.as_str() {
            "" | "defaultOnly" => Ok(Self::NamedDefault),
            "allServiceAccounts" => Ok(Self::ServiceAccounts),
            "none" => Ok(Self::None),
            _ => Err(Error::new(
                "setRoleBindingSubjects is not defaultOnly, allServiceAccounts or none",
            )),
        }
    }
}

impl<'a> Namespace<'a> {
    pub(crate) fn new(name: &'a str, fields: &'a [FieldSpec]) -> Self {
        Self { name, fields, unset_only: false, subjects: Subjects::default() }
    }

    pub(crate) fn apply(&self, objects: &mut Objects, site: Site<'_>) -> Result<()> {
        if self.name.is_empty() {
            return Ok(());
        }
        objects.edit_all(site.schemas, |object| {
            site.budget().spend(self.name.len())?;
            // A base's `openapi` may have come after the object was read.
            object.id = Id::of(&object.node, site.schemas);
            object.remember_name();
            self.move_object(object)
        })?;
        objects
            .check_all_unique()
            .map_err(|e| e.during(format_args!("with namespace {}", self.name)))
    }

    pub(super) fn move_object(&self, object: &mut Object) -> Result<()> {
        let set = &mut |node: &mut Node| self.set(node);
        if !object.id.cluster_scoped {
            FieldSpec::everywhere(NAMESPACE).apply(object, Create::Scalar, set)?;
        }
        let is_binding = |kind: &str| matches!(kind, "RoleBinding" | "ClusterRoleBinding");
        if is_binding(&object.id.gvk.kind) {
            self.move_subjects(&mut object.node).map_err(|error| error.during("subjects"))?;
        }
        for field in self.fields {
            let skipped = match field.path.as_str() {
                NAMESPACE => true,
                NAME => object.node.text_at("apiVersion") != "v1",
                "subjects/namespace" => is_binding(&field.gvk.kind),
                _ => false,
            };
            if !skipped {
                field.apply(object, Create::Scalar, set)?;
            }
        }
        Ok(())
    }

    fn move_subjects(&self, binding: &mut Node) -> Result<()> {
        let (key, value) = match self.subjects {
            Subjects::NamedDefault => ("name", "default"),
            Subjects::ServiceAccounts => ("kind", "ServiceAccount"),
            Subjects::None => return Ok(()),
        };
        let Some(subjects) = binding.get_mut("subjects") else { return Ok(()) };
        let chosen =
            edit::items(subjects)?.iter_mut().filter(|subject| subject.text_at(key) == value);
        chosen.filter_map(Node::as_map_mut).try_for_each(|subject| {
            self.set(subject.get_or_insert_with("namespace", Node::default))
        })
    }

    fn set(&self, node: &mut Node) -> Result<()> {
        if self.unset_only && !node.is_null() && !node.text().is_empty() {
            return Ok(());
        }
        edit::set_scalar(node, Scalar::tagged(self.name, Tag::Text))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Affix {
    Prefix,
    Suffix,
}

impl Affix {
    pub(crate) fn apply(
        self,
        text: &str,
        fields: &[FieldSpec],
        objects: &mut Objects,
        site: Site<'_>,
    ) -> Result<()> {
        let mut extend = |node: &mut Node| {
            site.budget().spend(text.len() + node.text().len())?;
            let parts = match self {
                Self::Prefix => [text, node.text()],
                Self::Suffix => [node.text(), text],
            };
            edit::set_scalar(node, edit::open(parts.concat()))
        };
        objects.edit_all(site.schemas, |object| {
            let kind = object.original().kind.to_owned();
            let is_api_service =
                kind == "APIService" && object.id.gvk.group == "apiregistration.k8s.io";
            if is_api_service || kind == "CustomResourceDefinition" || kind == "Namespace" {
                return Ok(());
            }
            for field in fields {
                if !field.gvk.selects_as(&object.id.gvk, &kind) {
                    continue;
                }
                if field.path == NAME && !text.is_empty() {
                    object.remember_name();
                    match self {
                        Self::Prefix => object.history.prefixes.push(text.to_owned()),
                        Self::Suffix => object.history.suffixes.push(text.to_owned()),
                    }
                }
                field.apply(object, Create::Scalar, &mut extend)?;
            }
            Ok(())
        })
    }
}
