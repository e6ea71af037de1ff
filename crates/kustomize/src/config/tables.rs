//! The tables that say which fields each transformer touches; `configurations` adds to them.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::defaults;
use super::field_spec::{FieldSpec, merge_specs};
use super::input::{Input, Read};
use crate::Result;
use crate::id::Gvk;
use crate::output::Order;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Table {
    NamePrefix,
    NameSuffix,
    Namespace,
    CommonLabels,
    Labels,
    TemplateLabels,
    CommonAnnotations,
    Vars,
    Images,
    Replicas,
}

/// Each table, and its name in a configuration file.
const TABLES: [(Table, &str); 10] = [
    (Table::NamePrefix, "namePrefix"),
    (Table::NameSuffix, "nameSuffix"),
    (Table::Namespace, "namespace"),
    (Table::CommonLabels, "commonLabels"),
    (Table::Labels, "labels"),
    (Table::TemplateLabels, "templateLabels"),
    (Table::CommonAnnotations, "commonAnnotations"),
    (Table::Vars, "varReference"),
    (Table::Images, "images"),
    (Table::Replicas, "replicas"),
];

/// The fields that name objects of one kind.
#[derive(Debug, Clone, Default)]
pub(crate) struct References {
    pub to: Gvk,
    pub fields: Vec<FieldSpec>,
}

impl Read for References {
    fn read(input: Input<'_>) -> Result<Self> {
        input
            .record(|record| Ok(Self { to: Gvk::read(record)?, fields: record.get("fieldSpecs")? }))
    }
}

/// The tables of one kustomization.
#[derive(Debug, Default)]
pub(crate) enum Tables {
    /// Nothing has been added yet.
    #[default]
    Unset,
    /// Spelled out only as needed, since doing it all takes longer than a small build.
    BuiltIn,
    Configured(Box<Configuration>),
}

impl Tables {
    pub(crate) fn fields(&self, table: Table) -> &[FieldSpec] {
        static BUILT_IN: [OnceLock<Vec<FieldSpec>>; TABLES.len()] = [const { OnceLock::new() }; _];
        match self {
            Self::Configured(configuration) => &configuration.fields[table as usize],
            _ => BUILT_IN[table as usize].get_or_init(|| defaults::fields(table)),
        }
    }

    /// At least the references that objects of this kind make.
    pub(crate) fn references(&self, kind: &str) -> Cow<'_, [References]> {
        match self {
            Self::Configured(configuration) => Cow::Borrowed(&configuration.references),
            _ => defaults::references(kind).into(),
        }
    }

    /// Adding to nothing still drops overlapping specs, though the built-in tables have none.
    pub(crate) fn add(&mut self, more: Self) -> Result<()> {
        *self = match (std::mem::take(self), more) {
            (Self::Unset | Self::BuiltIn, Self::BuiltIn) => Self::BuiltIn,
            (old, more) => old.spell_out().merge(more.spell_out())?.into(),
        };
        Ok(())
    }

    fn spell_out(self) -> Configuration {
        match self {
            Self::Unset => Configuration::default(),
            Self::BuiltIn => {
                let fields = TABLES.map(|(table, _)| defaults::fields(table));
                Configuration { fields, references: defaults::references("") }.sorted()
            }
            Self::Configured(configuration) => *configuration,
        }
    }
}

/// Every table, as a file of `configurations` or `crds` gives them.
#[derive(Debug, Default)]
pub(crate) struct Configuration {
    fields: [Vec<FieldSpec>; TABLES.len()],
    pub references: Vec<References>,
}

impl From<Configuration> for Tables {
    fn from(configuration: Configuration) -> Self {
        Self::Configured(Box::new(configuration))
    }
}

impl Read for Configuration {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            let mut read = Self { references: record.get("nameReference")?, ..Self::default() };
            for (table, name) in TABLES {
                *read.fields_mut(table) = record.get(name)?;
            }
            Ok(read.sorted())
        })
    }
}

impl Configuration {
    pub(crate) fn fields_mut(&mut self, table: Table) -> &mut Vec<FieldSpec> {
        &mut self.fields[table as usize]
    }

    fn merge(mut self, other: Self) -> Result<Self> {
        for (specs, more) in self.fields.iter_mut().zip(&other.fields) {
            merge_specs(specs, more)?;
        }
        for more in other.references {
            match self.references.iter_mut().find(|old| old.to == more.to) {
                Some(old) => merge_specs(&mut old.fields, &more.fields)?,
                None => self.references.push(more),
            }
        }
        Ok(self.sorted())
    }

    /// The order decides which of two overlapping specs survives a merge.
    fn sorted(mut self) -> Self {
        let order = Order::legacy();
        let key = |gvk: &Gvk| (order.rank(&gvk.kind), gvk.sort_text());
        for specs in &mut self.fields {
            specs.sort_by_cached_key(|spec| key(&spec.gvk));
        }
        self.references.sort_by_cached_key(|references| key(&references.to));
        self
    }
}
