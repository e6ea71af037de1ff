//! The `tpl` function, which runs a string as a template.

use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Definition, Renderer, Slot, without_no_value};
use crate::syntax::is_blank;
use crate::{Error, Result, Template, Text, Value, budget};

/// What errors call a string that `tpl` runs.
pub(super) const FILE: &str = "the string given to tpl";
/// The cache is emptied when it grows past this.
const CACHE_BYTES: usize = 1 << 20;

/// The strings that `tpl` has parsed, for all renders of a chart.
#[derive(Debug, Default)]
pub struct TplCache(Mutex<Parsed>);

#[derive(Debug, Default)]
struct Parsed {
    templates: HashMap<Bytes, Arc<Template>>,
    bytes: usize,
}

impl TplCache {
    fn parse(&self, text: &[u8]) -> Result<Arc<Template>> {
        if let Some(known) = self.0.lock().templates.get(text) {
            return Ok(known.clone());
        }
        let source = Bytes::copy_from_slice(text);
        let template = Arc::new(Template::parse(FILE, source.clone()).map_err(Error::in_callee)?);
        let weight = 2 * text.len() + template.weight;
        if weight <= CACHE_BYTES {
            let mut parsed = self.0.lock();
            if parsed.bytes + weight > CACHE_BYTES {
                *parsed = Parsed::default();
            }
            parsed.bytes += weight;
            parsed.templates.insert(source, template.clone());
        }
        Ok(template)
    }
}

impl Renderer<'_> {
    pub(super) fn tpl(&mut self, text: &Text, dot: Slot) -> Result<Value> {
        if !text.contains_str("{{") {
            return Ok(Value::from(&*without_no_value(text)));
        }
        let template = self.cache.parse(text)?;
        let (outer, start) = (self.overlays.len(), self.out.len());
        if !template.definitions.is_empty() {
            self.overlays.push(template.clone());
        }
        budget::hold(text.len());
        let definition = Definition { file: FILE, source: &template.source, body: &template.body };
        let result = self.call(definition, dot);
        budget::release(text.len());
        self.overlays.truncate(outer);
        let output = result.map(|()| Value::from(&*without_no_value(&self.out[start..])));
        self.out.truncate(start);
        output
    }

    /// The definition of `name` in the innermost running `tpl` string that has one.
    pub(super) fn overlaid(
        &self,
        name: &[u8],
        is_known: bool,
    ) -> Result<Option<(Arc<Template>, usize)>> {
        for template in self.overlays.iter().rev() {
            budget::spend(template.definitions.len())?;
            let found = template.definitions.iter().position(|(defined, body)| {
                **defined == *name && !(is_known && is_blank(body, &template.source))
            });
            if let Some(index) = found {
                return Ok(Some((template.clone(), index)));
            }
        }
        Ok(None)
    }
}
