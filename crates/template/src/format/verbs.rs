//! What each verb of `printf` makes of each kind of value.

use bstr::ByteSlice;

use super::{Spec, number, quote};
use crate::budget::{self, descend};
use crate::value::IntType;
use crate::{Map, Object, Result, Value, time};

pub(super) fn write(out: &mut Vec<u8>, value: &Value, spec: Spec, depth: usize) -> Result<()> {
    let inner = descend(depth)?;
    let as_text = matches!(spec.verb, 's' | 'q' | 'x' | 'X') || (spec.verb == 'v' && !spec.sharp);
    let name = if as_text { own_text(value) } else { None };
    match (value, spec.verb) {
        (_, 'T') => pad(out, value.type_name().as_bytes(), spec),
        _ if name.is_some() => text(out, name.unwrap_or_default().as_bytes(), spec)?,
        (Value::Nil, 'v') if spec.sharp && depth > 0 => out.extend(b"interface {}(nil)"),
        (Value::Nil, _) if depth > 0 => out.extend(b"<nil>"),
        (Value::Nil, 'v') => pad(out, b"<nil>", spec),
        (Value::Bool(flag), 'v' | 't') => pad(out, if *flag { b"true" } else { b"false" }, spec),
        (Value::Int(whole, _), 'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X' | 'c' | 'q' | 'U') => {
            number::integer(out, *whole, spec);
        }
        (Value::Float(float), 'v' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'b' | 'x' | 'X') => {
            number::float(out, *float, spec);
        }
        (Value::Text(bytes), 'v')
        | (Value::Text(bytes) | Value::Bytes(bytes), 's' | 'q' | 'x' | 'X') => {
            text(out, bytes, spec)?;
        }
        (Value::Bytes(_) | Value::List(_), _) => list(out, value, spec, inner)?,
        (Value::Map(entries), _) => map(out, entries, spec, inner)?,
        (Value::Object(object), _) => record(out, &**object, spec, inner)?,
        (_, verb) => {
            out.extend(format!("%!{verb}(").bytes());
            write_with_type(out, value, spec, depth)?;
            out.push(b')');
        }
    }
    budget::room(out.len())
}

/// Such as `int=1`.
pub(super) fn write_with_type(
    out: &mut Vec<u8>,
    value: &Value,
    spec: Spec,
    depth: usize,
) -> Result<()> {
    if value.is_nil() {
        out.extend(b"<nil>");
        return Ok(());
    }
    out.extend(value.type_name().bytes().chain([b'=']));
    write(out, value, Spec { verb: 'v', sharp: false, ..spec }, depth)
}

/// What the value's `String` method gives.
fn own_text(value: &Value) -> Option<String> {
    let name = |names: &[&str], index: i64| names.get(index as usize).map(|&name| name.to_owned());
    match *value {
        Value::Int(nanoseconds, IntType::Duration) => Some(time::format_duration(nanoseconds)),
        Value::Int(month, IntType::Month) => name(&time::MONTHS, month - 1),
        Value::Int(day, IntType::Weekday) => name(&time::WEEKDAYS, day),
        Value::Object(ref object) => object.text(),
        _ => None,
    }
}

pub(super) fn pad(out: &mut Vec<u8>, text: &[u8], spec: Spec) {
    let missing = spec.width - text.chars().take(spec.width).count();
    if !spec.minus {
        out.resize(out.len() + missing, if spec.zero { b'0' } else { b' ' });
    }
    out.extend_from_slice(text);
    if spec.minus {
        out.resize(out.len() + missing, b' ');
    }
}

fn text(out: &mut Vec<u8>, text: &[u8], spec: Spec) -> Result<()> {
    budget::scan(text.len() + spec.width)?;
    if let 'x' | 'X' = spec.verb {
        let bytes = &text[..text.len().min(spec.precision.unwrap_or(usize::MAX))];
        budget::room(bytes.len() * 5)?;
        let mut digits = String::new();
        for (index, byte) in bytes.iter().enumerate() {
            digits += if spec.space && index > 0 { " " } else { "" };
            digits += if spec.sharp && (spec.space || index == 0) { "0x" } else { "" };
            digits += &format!("{byte:02x}");
        }
        let digits = if spec.verb == 'X' { digits.to_uppercase() } else { digits };
        pad(out, digits.as_bytes(), spec);
        return Ok(());
    }
    let cut = spec.precision.and_then(|count| text.char_indices().nth(count));
    let text = cut.map_or(text, |(at, ..)| &text[..at]);
    let is_raw = |c: char| !matches!(c, '`' | '\u{feff}' | '\u{fffd}' | '\0'..='\x08' | '\n'..='\x1f' | '\x7f');
    match (spec.verb, spec.sharp) {
        ('q', true) if text.chars().all(is_raw) => pad(out, &[b"`", text, b"`"].concat(), spec),
        ('q', _) | ('v', true) => {
            pad(out, &quote(text, '"', spec.plus)?, spec);
        }
        _ => pad(out, text, spec),
    }
    Ok(())
}

/// How a collection opens, parts its items and closes. `%#v` asks for Go's own syntax.
fn punctuation(
    spec: Spec,
    type_name: &str,
    plain: [&'static str; 2],
) -> (String, &'static str, &'static str) {
    match (spec.verb, spec.sharp) {
        ('v', true) => (format!("{type_name}{{"), ", ", "}"),
        _ => (plain[0].to_owned(), " ", plain[1]),
    }
}

fn list(out: &mut Vec<u8>, value: &Value, spec: Spec, depth: usize) -> Result<()> {
    let (open, between, close) = punctuation(spec, value.type_name(), ["[", "]"]);
    out.extend(open.bytes());
    for (index, item) in value.to_list()?.iter().flat_map(|list| list.iter()).enumerate() {
        out.extend(if index > 0 { between } else { "" }.bytes());
        write(out, item, spec, depth)?;
    }
    out.extend(close.bytes());
    Ok(())
}

fn map(out: &mut Vec<u8>, map: &Map, spec: Spec, depth: usize) -> Result<()> {
    let (open, between, close) = punctuation(spec, map.type_name(), ["map[", "]"]);
    out.extend(open.bytes());
    for (index, (key, item)) in map.entries().iter().enumerate() {
        out.extend(if index > 0 { between } else { "" }.bytes());
        write(out, &key.clone().into(), spec, depth)?;
        out.push(b':');
        write(out, item, spec, depth)?;
    }
    out.extend(close.bytes());
    Ok(())
}

fn record(out: &mut Vec<u8>, object: &dyn Object, spec: Spec, depth: usize) -> Result<()> {
    if let Some(contents) = object.contents() {
        return write(out, &contents, spec, depth);
    }
    let (open, between, close) = punctuation(spec, object.type_name(), ["{", "}"]);
    out.extend(open.bytes());
    for (index, (name, field)) in object.fields().iter().enumerate() {
        out.extend(if index > 0 { between } else { "" }.bytes());
        if spec.names_fields || (spec.verb == 'v' && spec.sharp) {
            out.extend(name.bytes().chain([b':']));
        }
        write(out, field, spec, depth)?;
    }
    out.extend(close.bytes());
    Ok(())
}
