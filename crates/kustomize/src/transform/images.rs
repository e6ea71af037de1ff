//! Image names, tags and digests.

use regex::Regex;
use weir_yaml::{Node, Value};

use crate::build::Site;
use crate::config::field_spec::{Create, FieldSpec, Visitor};
use crate::config::input::{Input, Read};
use crate::id::or;
use crate::name_index::NameIndex;
use crate::object::Object;
use crate::objects::Objects;
use crate::selector::{compile, is_dotted, strip_dotted};
use crate::{Result, edit};

/// An entry of `images`. An empty field changes nothing.
#[derive(Debug, Clone, Default)]
pub struct Image {
    /// A regular expression for the name without its tag or digest.
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub digest: String,
    pub tag_suffix: String,
}

impl Read for Image {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            Ok(Self {
                name: record.get("name")?,
                new_name: record.get("newName")?,
                new_tag: record.get("newTag")?,
                digest: record.get("digest")?,
                tag_suffix: record.get("tagSuffix")?,
            })
        })
    }
}

struct Rule<'a> {
    image: &'a Image,
    /// Absent if the name is plain.
    pattern: Option<Regex>,
}

impl<'a> Rule<'a> {
    fn new(image: &'a Image) -> Result<Self> {
        let compiled =
            || compile(&format!(r"^{}(:[\w.{{}}-]*)?(@sha256:[\w.{{}}-]*)?$", image.name));
        Ok(Self { image, pattern: (!is_dotted(&image.name)).then(compiled).transpose()? })
    }

    fn matches(&self, reference: &str) -> bool {
        if let Some(pattern) = &self.pattern {
            return pattern.is_match(reference);
        }
        let plain =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_.{}-".contains(c));
        strip_dotted(reference, &self.image.name).is_some_and(|rest| {
            let (tag, digest) = rest.split_once("@sha256:").unwrap_or((rest, ""));
            plain(digest) && (tag.is_empty() || tag.strip_prefix(':').is_some_and(plain))
        })
    }

    fn rewrite(&self, reference: &str) -> String {
        // A colon before the first slash belongs to the registry's port.
        let path = reference.find('/').unwrap_or(0);
        let split =
            |text: &'_ str, mark: char| text[path..].find(mark).map_or(text.len(), |at| path + at);
        let (tagged, digest) = reference.split_at(split(reference, '@'));
        let (name, tag) = tagged.split_at(split(tagged, ':'));
        let (tag, digest) = (tag.get(1..).unwrap_or_default(), digest.get(1..).unwrap_or_default());
        let image = self.image;
        let (tag, digest) = if !image.new_tag.is_empty() || !image.digest.is_empty() {
            (image.new_tag.clone(), image.digest.as_str())
        } else if !image.tag_suffix.is_empty() {
            (format!("{tag}{}", image.tag_suffix), "")
        } else {
            (tag.to_owned(), digest)
        };
        let mark = |mark, part: &str| if part.is_empty() { "" } else { mark };
        [or(&image.new_name, name), mark(":", &tag), &tag, mark("@", digest), digest].concat()
    }
}

pub(crate) fn apply(
    images: &[&Image],
    fields: &[FieldSpec],
    objects: &mut Objects,
    site: Site<'_>,
) -> Result<()> {
    let rules = images.iter().map(|image| Rule::new(image)).collect::<Result<Vec<_>>>()?;
    let mut index = NameIndex::default();
    let all = objects.positions();
    for &position in &all {
        objects.edit(position, site.schemas, |object| {
            visit_images(object, fields, &mut |node| {
                let scalar =
                    node.as_scalar().ok_or_else(|| edit::wrong_kind("an image name", node))?;
                index.add(&scalar.text, position);
                Ok(())
            })
        })?;
    }
    for rule in rules {
        let candidates = if rule.pattern.is_some() {
            all.clone()
        } else {
            index.starting_with(&rule.image.name)
        };
        for position in objects.in_order(candidates) {
            let mut rewrite = |node: &mut Node| {
                if !rule.matches(node.text()) {
                    return Ok(());
                }
                let rewritten = rule.rewrite(node.text());
                site.budget().spend(rewritten.len())?;
                index.add(&rewritten, position);
                edit::set_scalar(node, edit::open(rewritten))
            };
            objects.edit(position, site.schemas, |object| {
                visit_images(object, fields, &mut rewrite)
            })?;
        }
    }
    Ok(())
}

/// Most images are visited twice, which is why kustomize adds a `tagSuffix` twice.
fn visit_images(object: &mut Object, fields: &[FieldSpec], visit: &mut Visitor<'_>) -> Result<()> {
    if object.id.gvk.kind == "CustomResourceDefinition" {
        return Ok(());
    }
    visit_containers(&mut object.node, visit)?;
    fields.iter().try_for_each(|field| field.apply(object, Create::Nothing, visit))
}

fn visit_containers(node: &mut Node, visit: &mut Visitor<'_>) -> Result<()> {
    match &mut node.value {
        Value::Scalar(_) => Ok(()),
        Value::List(list) => {
            list.items.iter_mut().try_for_each(|item| visit_containers(item, visit))
        }
        Value::Map(map) => map.entries_mut().try_for_each(|entry| {
            visit_containers(&mut entry.value, visit)?;
            let holds_containers = matches!(entry.key(), "containers" | "initContainers");
            for container in
                entry.value.as_list_mut().filter(|_| holds_containers).into_iter().flatten()
            {
                if container.as_map().is_none() && !container.is_null() {
                    return Err(edit::wrong_kind("a container", container));
                }
                container.get_mut("image").map_or(Ok(()), &mut *visit)?;
            }
            Ok(())
        }),
    }
}
