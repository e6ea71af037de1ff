//! Writing YAML as SOPS does: four spaces deep, in the order given, and never folded.

use serde_json::Value as Json;
use weir_yaml::{format_float, unfolded_text};

use crate::tree::Value;

const STEP: usize = 4;

pub(super) fn documents(documents: &[Value]) -> String {
    let one = |document| {
        let mut writer = Writer { out: String::new(), after_dash: false };
        writer.collection(document, 0);
        if writer.out.is_empty() { "{}\n".to_owned() } else { writer.out }
    };
    documents.iter().map(one).collect::<Vec<_>>().join("---\n")
}

struct Writer {
    out: String,
    /// The line holds only a list's dashes so far, and what comes next continues it.
    after_dash: bool,
}

/// A map's entries or a list's items. Items and comments have no key.
fn members(value: &Value) -> Vec<(Option<&str>, &Value)> {
    match value {
        Value::Map(entries) => entries.iter().map(|(key, value)| (Some(&**key), value)).collect(),
        Value::List(items) => items.iter().map(|item| (None, item)).collect(),
        _ => Vec::new(),
    }
}

impl Writer {
    fn collection(&mut self, collection: &Value, indent: usize) {
        let mut at_line_end = String::new();
        for (key, value) in members(collection) {
            match value {
                Value::Comment { text, inline: true } => at_line_end = format!(" #{text}"),
                Value::Comment { text, .. } => {
                    self.start_line(indent);
                    self.out += &format!("#{text}\n");
                }
                _ => self.member(key, value, indent, &std::mem::take(&mut at_line_end)),
            }
        }
    }

    fn member(&mut self, key: Option<&str>, value: &Value, indent: usize, comment: &str) {
        self.start_line(indent);
        // Below a key, indents are multiples of the step. Below a dash they are not.
        let (lead, inner) = match key {
            Some(key) => (unfolded_text(key, None) + ":", (indent / STEP + 1) * STEP),
            None => ("-".to_owned(), indent + 2),
        };
        self.out += &lead;
        if members(value).iter().any(|(_, member)| !member.is_comment()) {
            self.after_dash = key.is_none();
            self.out += &if self.after_dash { " ".to_owned() } else { format!("{comment}\n") };
            return self.collection(value, inner);
        }
        let text = scalar(value, inner);
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        self.out += &format!(" {first}{comment}\n{rest}");
        if !self.out.ends_with('\n') {
            self.out.push('\n');
        }
    }

    fn start_line(&mut self, indent: usize) {
        if !std::mem::take(&mut self.after_dash) {
            self.out += &" ".repeat(indent);
        }
    }
}

fn scalar(value: &Value, indent: usize) -> String {
    match value {
        Value::Map(_) => "{}".to_owned(),
        Value::List(_) => "[]".to_owned(),
        Value::Time(time) => time.clone(),
        Value::Scalar(json) if json.is_f64() => format_float(json.as_f64().unwrap_or_default()),
        Value::Scalar(json @ (Json::Null | Json::Bool(_) | Json::Number(_))) => json.to_string(),
        text => unfolded_text(&text.to_text().unwrap_or_default(), Some(indent)),
    }
}
