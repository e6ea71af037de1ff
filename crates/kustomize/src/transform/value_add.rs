//! `ValueAddTransformer`: puts one value, by default the directory's name, into fields.

use weir_yaml::Node;

use super::names::{NAMESPACE, Namespace};
use crate::build::Site;
use crate::config::input::{Input, Read, Record, Strictness};
use crate::load::join_paths;
use crate::objects::Objects;
use crate::transform::field_path::FieldPath;
use crate::{Error, Located, Result, Selector, Target, edit};

#[derive(Default)]
struct Destination {
    selector: Selector,
    path: String,
    /// Counted from 1: the value becomes that part of the file path in the field.
    position: i64,
}

impl Read for Destination {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            let (path, position): (String, i64) =
                (record.get("fieldPath")?, record.get("filePathPosition")?);
            if path.is_empty() || position < 0 {
                return Err(Error::new(
                    "a target needs a fieldPath, and no negative filePathPosition",
                ));
            }
            Ok(Self { selector: record.get("selector")?, path, position })
        })
    }
}

pub(crate) fn apply(record: &mut Record<'_>, objects: &mut Objects, site: Site<'_>) -> Result<()> {
    let value: String = record.get("value")?;
    let value =
        crate::id::or(value.trim(), site.place.directory.parts().last().unwrap_or_default());
    let mut destinations: Vec<Destination> = record.get("targets")?;
    let file: Located<String> = record.get("targetFilePath")?;
    if !file.value.is_empty() {
        let source = site.place.load(&file)?;
        let node = source.settings()?;
        let input = Input::new(&node, &source.location, Strictness::Lenient);
        destinations.extend(input.record(|record| record.get::<Vec<_>>("targets"))?);
    }
    if destinations.is_empty() {
        return Err(Error::new("there are no targets"));
    }
    for destination in destinations {
        let path = FieldPath::split(&destination.path, '/')?;
        for position in Target::new(&destination.selector)?.select(objects) {
            objects.edit(position, site.schemas, |object| {
                if destination.path == NAMESPACE {
                    return Namespace::new(value, &[]).move_object(object);
                }
                path.make_exact(&mut object.node, &mut |node| {
                    let text = insert(node, value, destination.position as usize);
                    site.budget().spend(text.len())?;
                    edit::set_scalar(node, edit::open(text))
                })
            })?;
        }
    }
    Ok(())
}

fn insert(node: &Node, value: &str, position: usize) -> String {
    let Some(index) = position.checked_sub(1) else { return value.to_owned() };
    let mut parts: Vec<_> = node.text().split('/').filter(|part| !part.is_empty()).collect();
    parts.insert(index.min(parts.len()), value);
    join_paths(if node.text().starts_with('/') { "/" } else { "" }, &parts.join("/"))
}
