//! The tables that say which fields each transformer touches; `configurations` adds to them.

use std::sync::{Arc, LazyLock};

use super::defaults;
use super::field_spec::{FieldSpec, merge_specs};
use super::input::{Input, Read};
use crate::Result;
use crate::id::Gvk;
use crate::output::Order;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Tables {
    pub name_prefix: Vec<FieldSpec>,
    pub name_suffix: Vec<FieldSpec>,
    pub namespace: Vec<FieldSpec>,
    pub common_labels: Vec<FieldSpec>,
    pub labels: Vec<FieldSpec>,
    pub template_labels: Vec<FieldSpec>,
    pub common_annotations: Vec<FieldSpec>,
    pub vars: Vec<FieldSpec>,
    pub images: Vec<FieldSpec>,
    pub replicas: Vec<FieldSpec>,
    pub references: Vec<References>,
}

/// The fields that name objects of one kind.
#[derive(Debug, Clone, Default, PartialEq)]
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

impl Read for Tables {
    fn read(input: Input<'_>) -> Result<Self> {
        input.record(|record| {
            let mut tables = Self { references: record.get("nameReference")?, ..Self::default() };
            for (name, specs) in tables.lists() {
                *specs = record.get(name)?;
            }
            Ok(tables.sorted())
        })
    }
}

impl Tables {
    pub(crate) fn built_in() -> Arc<Self> {
        static BUILT_IN: LazyLock<Arc<Tables>> =
            LazyLock::new(|| defaults::tables().sorted().into());
        BUILT_IN.clone()
    }

    fn lists(&mut self) -> [(&'static str, &mut Vec<FieldSpec>); 10] {
        [
            ("namePrefix", &mut self.name_prefix),
            ("nameSuffix", &mut self.name_suffix),
            ("namespace", &mut self.namespace),
            ("commonLabels", &mut self.common_labels),
            ("labels", &mut self.labels),
            ("templateLabels", &mut self.template_labels),
            ("commonAnnotations", &mut self.common_annotations),
            ("varReference", &mut self.vars),
            ("images", &mut self.images),
            ("replicas", &mut self.replicas),
        ]
    }

    pub(crate) fn merge(mut self, mut other: Self) -> Result<Self> {
        for ((_, specs), (_, more)) in self.lists().into_iter().zip(other.lists()) {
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
        for (_, specs) in self.lists() {
            specs.sort_by_cached_key(|spec| key(&spec.gvk));
        }
        self.references.sort_by_cached_key(|references| key(&references.to));
        self
    }
}
