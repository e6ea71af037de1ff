//! Name references: when an object was renamed or moved, the fields that name it follow.

mod namesakes;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use weir_yaml::{Node, Value};

use crate::build::Site;
use crate::config::field_spec::{Create, FieldSpec};
use crate::config::tables::Tables;
use crate::id::{Gvk, NO_NAMESPACE, or};
use crate::object::Object;
use crate::objects::Objects;
use crate::{Error, Result, edit};
use namesakes::Namesakes;

pub(crate) fn update(tables: &Tables, objects: &mut Objects, site: Site<'_>) -> Result<()> {
    // Names are looked up in a copy without the trees, which are being edited.
    let outlines: Vec<_> =
        objects.iter().map(|(position, object)| (position, outline(object))).collect();
    let mut by_kind = HashMap::new();
    for (_, outline) in &outlines {
        by_kind.entry(outline.original().kind).or_insert_with_key(|kind| tables.references(kind));
    }
    let mut fields_by_kind = HashMap::new();
    let index = Index::new(outlines.iter().map(|(_, outline)| outline));

    for (position, referrer) in &outlines {
        let (gvk, kind) = (&referrer.id.gvk, referrer.original().kind);
        let fields: &Vec<_> = fields_by_kind.entry((gvk, kind)).or_insert_with(|| {
            let all = by_kind[kind]
                .iter()
                .flat_map(|row| row.fields.iter().map(|field| (&row.to, field)));
            all.filter(|(_, field)| field.gvk.selects_as(gvk, kind)).collect()
        });
        if fields.is_empty() {
            continue;
        }
        let updated = objects.edit(*position, site.schemas, |object| {
            let subject_namespaces = &Rc::new(subject_namespaces(object)?);
            fields.iter().try_for_each(|&(to, field)| {
                let role = role_of(&object.node, field);
                let search = Search { index: &index, referrer, subject_namespaces, to, role };
                field.visit(&mut object.node, Create::Nothing, &mut |node| search.update(node))
            })
        });
        updated.map_err(|error| error.at(&referrer.location))?;
    }
    Ok(())
}

fn outline(object: &Object) -> Object {
    let (id, location, history) =
        (object.id.clone(), object.location.clone(), object.history.clone());
    Object { id, location, history, ..Object::default() }
}

/// A RoleBinding can see into the namespaces of its service accounts.
fn subject_namespaces(object: &Object) -> Result<BTreeSet<String>> {
    let subjects = object.node.get("subjects").filter(|_| object.id.gvk.kind == "RoleBinding");
    let accounts = subjects.and_then(Node::as_list).unwrap_or_default().iter();
    let accounts = accounts.filter(|subject| subject.text_at("kind") == "ServiceAccount");
    let namespaces = accounts.filter_map(|subject| subject.get("namespace")).map(|namespace| {
        if edit::is_text(namespace) {
            Ok(namespace.text().to_owned())
        } else {
            Err(edit::wrong_kind("text", namespace).during("subjects/namespace"))
        }
    });
    namespaces.collect()
}

/// A `roleRef` says itself whether it means a Role or a ClusterRole.
fn role_of(node: &Node, field: &FieldSpec) -> Option<Gvk> {
    let role = node.get("roleRef").filter(|_| field.path.ends_with("roleRef/name"))?;
    let (group, kind) = (role.get("apiGroup")?.text(), role.get("kind")?.text());
    Some(Gvk { group: group.to_owned(), ..Gvk::new("", kind) })
}

/// An object and its place in the order.
type Numbered<'a> = (usize, &'a Object);

#[derive(Default)]
struct Index<'a> {
    /// By a former name, then by the first scope, the present scope, and the empty text for any.
    renamed: HashMap<&'a str, HashMap<&'a str, Vec<Numbered<'a>>>>,
    /// From a first scope to the scopes where such objects are now.
    moves: HashMap<&'a str, HashSet<&'a str>>,
    /// Each overlay of one base asks the same questions, so the candidates are kept.
    answers: RefCell<HashMap<Question<'a>, Namesakes<'a>>>,
}

/// Everything that decides the candidates for a reference.
#[derive(PartialEq, Eq, Hash)]
struct Question<'a> {
    name: String,
    namespace: Option<String>,
    scope: &'a str,
    subject_namespaces: Rc<BTreeSet<String>>,
    to: &'a Gvk,
    role: Option<Gvk>,
}

impl<'a> Index<'a> {
    fn new(objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut index = Self::default();
        for (order, object) in objects.enumerate() {
            let (first, now) = (object.original().scope, object.id.scope());
            index.moves.entry(first).or_default().insert(now);
            for (name, scope) in object.former().flat_map(|a| ["", first, now].map(|s| (a.name, s)))
            {
                let list = index.renamed.entry(name).or_default().entry(scope).or_default();
                if list.last().is_none_or(|(last, _)| *last != order) {
                    list.push((order, object));
                }
            }
        }
        index
    }
}

/// The search for what one field of one object names.
struct Search<'a, 'i> {
    index: &'i Index<'a>,
    referrer: &'a Object,
    subject_namespaces: &'i Rc<BTreeSet<String>>,
    to: &'a Gvk,
    role: Option<Gvk>,
}

impl<'a> Search<'a, '_> {
    fn update(&self, node: &mut Node) -> Result<()> {
        match &mut node.value {
            Value::List(list) => list.items.iter_mut().try_for_each(|item| self.update_one(item)),
            _ => self.update_one(node),
        }
    }

    fn update_one(&self, node: &mut Node) -> Result<()> {
        match &node.value {
            _ if node.is_null() => Ok(()),
            Value::List(_) => Err(edit::wrong_kind("a name", node)),
            Value::Scalar(scalar) => match self.find(&scalar.text, None, false)? {
                Some(found) if found.id.name != scalar.text => {
                    edit::set_scalar(node, edit::open(&found.id.name))
                }
                _ => Ok(()),
            },
            Value::Map(map) => {
                let name =
                    map.get("name").ok_or_else(|| Error::new("the reference has no name"))?;
                let namespace = map.get("namespace").map(Node::text);
                let Some(found) = self.find(name.text(), namespace, true)? else { return Ok(()) };
                let fields =
                    [("name", found.id.name.clone()), ("namespace", found.id.namespace.clone())];
                let mut given = fields.into_iter().filter(|(_, value)| !value.is_empty());
                given.try_for_each(|(key, value)| edit::set_field(node, key, edit::open(value)))
            }
        }
    }

    /// The scopes that a namespaced referrer can see. One that is cluster-scoped sees all.
    fn visible_scopes(&self) -> Option<impl Iterator<Item = &str>> {
        let others = self.subject_namespaces.iter().map(|namespace| or(namespace, "default"));
        let id = &self.referrer.id;
        (!id.cluster_scoped).then(|| [id.scope(), NO_NAMESPACE].into_iter().chain(others))
    }

    fn can_name(&self, object: &Object) -> bool {
        let (own, id) = (&self.referrer.id, &object.id);
        let was = |gvk: &Gvk| object.former().any(|alias| gvk.selects_as(&id.gvk, alias.kind));
        let reachable = own.cluster_scoped
            || id.cluster_scoped
            || own.scope() == id.scope()
            || (id.gvk.kind == "ServiceAccount" && self.subject_namespaces.contains(&id.namespace));
        reachable && was(self.to) && self.role.as_ref().is_none_or(was)
    }

    /// The objects that had this name. A namespace means where they began, if any object began there.
    fn candidates(&self, name: &str, namespace: Option<&str>) -> Vec<&'a Object> {
        let Some(by_scope) = self.index.renamed.get(name) else { return Vec::new() };
        let list = |scope: Option<&str>| {
            by_scope.get(scope.unwrap_or_default()).into_iter().flatten().copied()
        };
        let mut found: Vec<_> = match (namespace, self.visible_scopes()) {
            (Some(namespace), visible) => {
                let began = self.index.moves.get(namespace).is_some_and(|now| {
                    visible.is_none_or(|mut scopes| scopes.any(|scope| now.contains(scope)))
                });
                let is_there =
                    |o: &Object| namespace == if began { o.original().scope } else { o.id.scope() };
                list(Some(namespace)).filter(|(_, object)| is_there(object)).collect()
            }
            (None, Some(scopes)) => scopes.flat_map(|scope| list(Some(scope))).collect(),
            (None, None) => list(None).collect(),
        };
        found.sort_by_key(|(order, _)| *order);
        found.dedup_by_key(|(order, _)| *order);
        found.into_iter().map(|(_, object)| object).filter(|object| self.can_name(object)).collect()
    }

    fn find(
        &self,
        name: &str,
        namespace: Option<&str>,
        sets_namespace: bool,
    ) -> Result<Option<&'a Object>> {
        let question = Question {
            name: name.to_owned(),
            namespace: namespace.map(str::to_owned),
            scope: self.referrer.id.scope(),
            subject_namespaces: self.subject_namespaces.clone(),
            to: self.to,
            role: self.role.clone(),
        };
        let mut answers = self.index.answers.borrow_mut();
        let namesakes = answers
            .entry(question)
            .or_insert_with(|| Namesakes::new(self.candidates(name, namespace)));
        let found = namesakes.nearest(&self.referrer.history);
        let Some(first) = found.first() else { return Ok(None) };
        let differs = |other: &&&Object| {
            other.id.name != first.id.name
                || (sets_namespace && other.id.namespace != first.id.namespace)
        };
        match found.iter().find(differs) {
            Some(other) => {
                Err(Error::new(format!("{name} could mean {} or {}", first.id, other.id))
                    .hint(format!("they are from {} and {}", first.location, other.location)))
            }
            None => Ok(Some(first)),
        }
    }
}
