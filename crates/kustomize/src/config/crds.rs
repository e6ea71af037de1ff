//! `crds`: OpenAPI definitions whose extensions mark labels, annotations and references.

use weir_yaml::Node;

use super::field_spec::FieldSpec;
use super::tables::{Configuration, References, Table};
use crate::budget::{Budget, check_depth};
use crate::id::{Gvk, or};
use crate::load::Source;
use crate::{Result, edit};

pub(crate) fn read(source: &Source, budget: &Budget) -> Result<Configuration> {
    let definitions = source.settings()?;
    let mut reader = Reader { definitions: &definitions, budget, tables: Configuration::default() };
    for entry in definitions.entries() {
        let location = source.location.on_line(entry.line);
        if entry.value.as_map().is_none() && !entry.value.is_null() {
            return Err(edit::wrong_kind("an OpenAPI definition", &entry.value)
                .hint("a CustomResourceDefinition belongs in `resources`")
                .at(&location));
        }
        let has = |name| properties(&entry.value).is_some_and(|all| all.get(name).is_some());
        if has("apiVersion") && has("kind") && has("metadata") {
            let kind = Gvk::new("", entry.key().rsplit('.').next().unwrap_or_default());
            reader.definition(&kind, entry.key(), "", 0).map_err(|error| error.at(&location))?;
        }
    }
    Ok(reader.tables)
}

fn properties(definition: &Node) -> Option<&Node> {
    definition.get("Schema").or_else(|| definition.get("schema"))?.get("properties")
}

struct Reader<'a> {
    definitions: &'a Node,
    budget: &'a Budget,
    tables: Configuration,
}

impl Reader<'_> {
    fn definition(&mut self, kind: &Gvk, name: &str, prefix: &str, depth: usize) -> Result<()> {
        check_depth(depth)?;
        let Some(properties) = self.definitions.get(name).and_then(properties) else {
            return Ok(());
        };
        for entry in properties.entries() {
            let path = format!("{prefix}{}", entry.key());
            self.budget.spend(path.len() + 256)?;
            let spec =
                |path: &str| FieldSpec { gvk: kind.clone(), path: path.to_owned(), create: false };
            let extension =
                |name: &str| entry.value.get(&format!("x-kubernetes-{name}")).map(Node::text);
            for (name, table) in [
                ("annotation", Table::CommonAnnotations),
                ("label-selector", Table::CommonLabels),
                ("identity", Table::NamePrefix),
            ] {
                self.tables.fields_mut(table).extend(extension(name).map(|_| spec(&path)));
            }
            if let Some((version, kind)) =
                extension("object-ref-api-version").zip(extension("object-ref-kind"))
            {
                let key = or(extension("object-ref-name-key").unwrap_or_default(), "name");
                let to = Gvk { version: version.to_owned(), ..Gvk::new("", kind) };
                self.tables
                    .references
                    .push(References { to, fields: vec![spec(&format!("{path}/{key}"))] });
            }
            if let Some(reference) = entry.value.get("$ref") {
                self.definition(kind, reference.text(), &format!("{path}/"), depth + 1)?;
            }
        }
        Ok(())
    }
}
