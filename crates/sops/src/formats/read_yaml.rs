//! Reading YAML, and so JSON, in the order written and with each comment in its place.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;
use weir_yaml::{Comment, Dialect, Node, Tag};

use crate::tree::{Entries, Value};

static MERGE_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?m)^([ -]*)!!merge <<:").expect("the pattern is valid"));

pub(super) fn documents(text: &str) -> Result<Vec<Entries>, String> {
    // To SOPS a merge is a key like any other, and part of the path to the values below it.
    let text = &*MERGE_KEY.replace_all(text, r#"$1"<<":"#);
    let nodes = weir_yaml::parse(text, Dialect::Kustomize, 1).map_err(|e| e.to_string())?;
    let comments = weir_yaml::comments(text).into();
    let mut reader = Reader { comments, lines: text.lines().collect() };
    let document = |node: &Node| match node.as_map() {
        Some(_) => reader.map(node, 0).map_err(|error| error.to_string()),
        None => Err(format!("line {}: a document is not a mapping", node.line)),
    };
    nodes.iter().map(document).collect()
}

struct Reader<'a> {
    comments: VecDeque<Comment>,
    lines: Vec<&'a str>,
}

impl Reader<'_> {
    /// `end` is the line of whatever follows the node, and `dashes` how many lists it is directly in.
    fn value(&mut self, node: &Node, end: u32, dashes: usize) -> Result<Value, weir_yaml::Error> {
        Ok(match &node.value {
            weir_yaml::Value::Map(_) => Value::Map(self.map(node, end)?),
            weir_yaml::Value::List(list) => Value::List(self.list(&list.items, end, dashes)?),
            weir_yaml::Value::Scalar(scalar) => match node.to_json()? {
                serde_json::Value::String(time) if scalar.tag == Tag::Time => Value::Time(time),
                json => Value::Scalar(json),
            },
        })
    }

    fn map(&mut self, node: &Node, end: u32) -> Result<Entries, weir_yaml::Error> {
        let mut written: Vec<_> = node.entries().iter().collect();
        written.sort_by_key(|entry| entry.rank);
        let keyless = |comment| (String::new(), comment);
        let mut entries = Entries::new();
        for (index, entry) in written.iter().enumerate() {
            entries.extend(self.take(|comment| comment.line <= entry.line).map(keyless));
            let next = written.get(index + 1).map_or(end, |next| next.line);
            entries.push((entry.key().to_owned(), self.value(&entry.value, next, 0)?));
        }
        if let Some(column) = written.first().map(|first| self.indent(first.line, &[' ', '-'])) {
            let closing = self.take(|comment| comment.line < end && comment.column >= column);
            entries.extend(closing.map(keyless));
        }
        Ok(entries)
    }

    fn list(
        &mut self,
        nodes: &[Node],
        end: u32,
        dashes: usize,
    ) -> Result<Vec<Value>, weir_yaml::Error> {
        let mut items = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let is_scalar = node.as_scalar().is_some();
            // A comment after the dash is the item's own.
            items.extend(self.take(|c| c.line <= node.line && (c.is_alone || is_scalar)));
            items.push(self.value(
                node,
                nodes.get(index + 1).map_or(end, |next| next.line),
                dashes + 1,
            )?);
        }
        if let Some(column) =
            nodes.first().map(|first| self.indent(first.line, &[' ']) + 2 * dashes)
        {
            items.extend(self.take(|c| c.line < end && c.is_alone && c.column >= column));
        }
        Ok(items)
    }

    fn indent(&self, line: u32, blanks: &[char]) -> usize {
        let text = self.lines.get((line as usize).saturating_sub(1)).unwrap_or(&"");
        text.len() - text.trim_start_matches(blanks).len()
    }

    fn take(&mut self, fits: impl Fn(&Comment) -> bool) -> impl Iterator<Item = Value> {
        std::iter::from_fn(move || {
            let comment = self.comments.pop_front_if(|comment| fits(comment))?;
            let line = self.lines.get(comment.line as usize - 1).unwrap_or(&"");
            let inline = !line.trim_start_matches([' ', '-']).starts_with('#');
            Some(Value::Comment { text: comment.text, inline })
        })
    }
}
