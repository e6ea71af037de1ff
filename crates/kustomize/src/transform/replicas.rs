//! Replica counts.

use weir_yaml::{Scalar, Tag};

use crate::build::Site;
use crate::config::field_spec::{Create, FieldSpec};
use crate::config::input::{Input, Read};
use crate::id::{Gvk, Id};
use crate::objects::Objects;
use crate::{Error, Location, Result, edit};

#[derive(Debug, Default)]
pub(crate) struct Replicas {
    name: String,
    count: i64,
    location: Location,
}

impl Read for Replicas {
    fn read(input: Input<'_>) -> Result<Self> {
        let location = input.location();
        input.record(|record| {
            Ok(Self { name: record.get("name")?, count: record.get("count")?, location })
        })
    }
}

impl Replicas {
    pub(crate) fn apply(
        &self,
        fields: &[FieldSpec],
        objects: &mut Objects,
        site: Site<'_>,
    ) -> Result<()> {
        let mut chosen = Vec::new();
        for (position, object) in objects.named(&self.name, None) {
            let fits = |field: &&FieldSpec| {
                object
                    .aliases()
                    .any(|a| a.name == self.name && field.gvk.selects_as(&object.id.gvk, a.kind))
            };
            chosen.extend(fields.iter().filter(fits).map(|field| (position, field)));
        }
        if chosen.is_empty() {
            let error = Error::new(format!("there is no workload named {} to scale", self.name));
            let id =
                Id { gvk: Gvk::new("", "Deployment"), name: self.name.clone(), ..Id::default() };
            return Err(objects.suggest(error, &id).at(&self.location));
        }
        let count = Scalar::tagged(self.count.to_string(), Tag::Integer);
        chosen.into_iter().try_for_each(|(position, field)| {
            objects.edit(position, site.schemas, |object| {
                field.apply(object, Create::Scalar, &mut |node| {
                    edit::set_scalar(node, count.clone())
                })
            })
        })
    }
}
