//! Writes an edited tree with the key order, quoting and comments of the text that it came from,
//! as kustomize does for a document that is embedded in a string.

use std::collections::VecDeque;

use granit_parser::{Event, Parser};

use crate::emit::Writer;
use crate::quote::possible_style;
use crate::scalar::meaning;
use crate::{Dialect, Entry, MAX_OUTPUT_BYTES, Map, Node, Scalar, Style, Tag, Value};

/// `node` was parsed from `original`, with its first line numbered 1.
pub fn rewrite(original: &str, node: &Node) -> String {
    let lines: Vec<_> = original.lines().collect();
    let events = Parser::new_from_str(original).map_while(Result::ok);
    let comments = events.filter_map(|(event, span)| {
        let Event::Comment { value, .. } = event else { return None };
        let line = span.start.line();
        let alone = lines.get(line.checked_sub(1)?)?.trim_start().starts_with('#');
        Some(Comment { line: line as u32, alone, text: format!("#{value}") })
    });
    let mut text = String::new();
    let out = Writer::new(&mut text, usize::MAX, MAX_OUTPUT_BYTES);
    let mut rewriter = Rewriter { out, comments: comments.collect() };
    rewriter.block(node, 0);
    rewriter.out.new_line(0);
    rewriter.comments_before(u32::MAX, 0);
    text
}

struct Comment {
    line: u32,
    /// Nothing else is on its line.
    alone: bool,
    text: String,
}

struct Rewriter<'a> {
    out: Writer<'a>,
    comments: VecDeque<Comment>,
}

fn in_written_order(map: &Map) -> Vec<&Entry> {
    let mut entries: Vec<_> = map.entries().iter().collect();
    entries.sort_by_key(|entry| entry.rank);
    entries
}

fn is_block(node: &Node) -> bool {
    match &node.value {
        Value::Scalar(_) => false,
        Value::List(list) => !list.flow && !node.is_empty(),
        Value::Map(map) => !map.flow && !node.is_empty(),
    }
}

impl Rewriter<'_> {
    fn block(&mut self, node: &Node, indent: usize) {
        match &node.value {
            Value::List(list) if is_block(node) => {
                for (index, item) in list.items.iter().enumerate() {
                    self.start_line(index, item.line, indent);
                    self.out.put("- ");
                    self.block(item, indent + 2);
                }
            }
            Value::Map(map) if is_block(node) => {
                for (index, entry) in in_written_order(map).into_iter().enumerate() {
                    self.start_line(index, entry.line, indent);
                    self.entry(entry, indent);
                }
            }
            _ => {
                self.inline(node, Some(indent));
                self.comment_on(node.line);
            }
        }
    }

    fn entry(&mut self, entry: &Entry, indent: usize) {
        self.scalar(&entry.key, None);
        self.out.put(":");
        let value = &entry.value;
        if is_block(value) {
            self.comment_on(entry.line);
            let inner = if value.as_list().is_some() { indent } else { indent + 2 };
            self.out.new_line(inner);
            return self.block(value, inner);
        }
        if !(value.is_null() && value.text().is_empty()) {
            self.out.put(" ");
        }
        self.block(value, indent + 2);
    }

    /// With no `indent`, the node is between brackets.
    fn inline(&mut self, node: &Node, indent: Option<usize>) {
        match &node.value {
            Value::Scalar(scalar) => self.scalar(scalar, indent),
            Value::List(list) => {
                self.out.put("[");
                for (index, item) in list.items.iter().enumerate() {
                    self.out.put(if index > 0 { ", " } else { "" });
                    self.inline(item, None);
                }
                self.out.put("]");
            }
            Value::Map(map) => {
                self.out.put("{");
                for (index, entry) in in_written_order(map).into_iter().enumerate() {
                    self.out.put(if index > 0 { ", " } else { "" });
                    self.scalar(&entry.key, None);
                    self.out.put(": ");
                    self.inline(&entry.value, None);
                }
                self.out.put("}");
            }
        }
    }

    fn scalar(&mut self, scalar: &Scalar, indent: Option<usize>) {
        let Scalar { text, tag, style } = scalar;
        let mistyped = *tag != Tag::Open && *tag != meaning(text, Dialect::Kustomize).tag();
        self.out.put(match tag {
            Tag::Integer if mistyped => "!!int ",
            Tag::Float if mistyped => "!!float ",
            Tag::Bool if mistyped => "!!bool ",
            Tag::Null if mistyped => "!!null ",
            Tag::Binary => "!!binary ",
            _ => "",
        });
        let wanted = match style {
            Style::Plain | Style::SingleQuoted | Style::Literal | Style::Folded
                if text.contains('\n') =>
            {
                if indent.is_some() {
                    Style::Literal
                } else {
                    Style::DoubleQuoted
                }
            }
            Style::Plain if mistyped && *tag == Tag::Text => Style::DoubleQuoted,
            Style::Plain if indent.is_none() && text.contains([',', '?', '[', ']', '{', '}']) => {
                Style::SingleQuoted
            }
            Style::Literal | Style::Folded if indent.is_none() => Style::DoubleQuoted,
            style => *style,
        };
        self.out.string(text, possible_style(text, wanted), indent);
    }

    fn start_line(&mut self, index: usize, line: u32, indent: usize) {
        if index > 0 {
            self.out.new_line(indent);
        }
        self.comments_before(line, indent);
    }

    fn comments_before(&mut self, line: u32, indent: usize) {
        while let Some(comment) = self.comments.pop_front_if(|comment| comment.line < line) {
            self.out.put(&comment.text);
            self.out.new_line(indent);
        }
    }

    fn comment_on(&mut self, line: u32) {
        if let Some(comment) = self.comments.pop_front_if(|c| c.line == line && !c.alone) {
            self.out.put(" ");
            self.out.put(&comment.text);
        }
    }
}
