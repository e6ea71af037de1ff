//! Labels and annotations.

use std::collections::BTreeMap;

use weir_yaml::{Scalar, Tag};

use crate::build::Site;
use crate::config::field_spec::{Create, FieldSpec, merge_specs};
use crate::config::kustomization::Labels;
use crate::config::tables::{Table, Tables};
use crate::objects::Objects;
use crate::{Result, edit};

/// Sets every pair in every mapping that the fields name.
pub(crate) fn set(
    pairs: &BTreeMap<String, String>,
    fields: &[FieldSpec],
    objects: &mut Objects,
    site: Site<'_>,
) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let mut set_all = |node: &mut _| {
        pairs.iter().try_for_each(|(key, value)| {
            site.budget().spend(key.len() + value.len())?;
            edit::set_field(node, key, Scalar::tagged(value, Tag::Text))
        })
    };
    objects.edit_all(site.schemas, |object| {
        fields.iter().try_for_each(|field| field.apply(object, Create::Map, &mut set_all))
    })
}

/// Where an entry of `labels` puts its pairs.
pub(super) fn label_fields(labels: &Labels, tables: &Tables) -> Result<Vec<FieldSpec>> {
    let mut fields = labels.fields.clone();
    merge_specs(&mut fields, tables.fields(Table::Labels))?;
    if labels.include_selectors {
        merge_specs(&mut fields, tables.fields(Table::CommonLabels))?;
        return Ok(fields);
    }
    if labels.include_templates {
        merge_specs(&mut fields, tables.fields(Table::TemplateLabels))?;
    }
    merge_specs(&mut fields, &[FieldSpec::everywhere("metadata/labels")])?;
    Ok(fields)
}
