//! Lines of `NAME=value`, in which `\n` stands for a line break.

use crate::tree::{Entries, Value};

pub(super) fn read(text: &str) -> Result<Entries, String> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let entry = |(line, number): (&str, u32)| match (line.strip_prefix('#'), line.split_once('=')) {
        (Some(comment), _) => Ok((String::new(), Value::comment(comment))),
        (_, Some((name, value))) => Ok((name.to_owned(), Value::text(value.replace("\\n", "\n")))),
        _ => Err(format!("line {number} is not NAME=value")),
    };
    lines.map(entry).collect()
}

pub(super) fn write(entries: &Entries) -> Option<String> {
    let line = |(name, value): &(String, Value)| match value {
        Value::Comment { text, .. } => Some(format!("#{text}\n")),
        _ => Some(format!("{name}={}\n", value.to_text()?.replace('\n', "\\n"))),
    };
    entries.iter().map(line).collect()
}
