//! For tools that keep a file's order and comments, as those built on Go's `yaml.v3` do.

use granit_parser::{Event, Parser};

use crate::emit::Writer;
use crate::quote::string_style;
use crate::{MAX_OUTPUT_BYTES, Style};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comment {
    /// What follows the `#`.
    pub text: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 0.
    pub column: usize,
    /// Nothing comes before it on its line.
    pub is_alone: bool,
}

/// The comments up to the end, or up to the first syntax error.
pub fn comments(text: &str) -> Vec<Comment> {
    let lines: Vec<_> = text.lines().collect();
    let events = Parser::new_from_str(text).map_while(Result::ok);
    let comment = |(event, span): (Event<'_>, granit_parser::Span)| {
        let Event::Comment { value, .. } = event else { return None };
        let (line, column) = (span.start.line(), span.start.col());
        let is_alone = lines.get(line.checked_sub(1)?)?.trim_start().starts_with('#');
        Some(Comment { text: value.into_owned(), line: line as u32, column, is_alone })
    };
    let mut comments: Vec<_> = events.filter_map(comment).collect();
    comments.sort_by_key(|comment| comment.line);
    comments
}

/// A string as it is written with an indent of four spaces and no limit on width. With no
/// `indent` for its further lines, it stays on one.
pub fn unfolded_text(text: &str, indent: Option<usize>) -> String {
    if text == "<<" {
        return "!!merge <<".to_owned();
    }
    // Unlike its forerunner, this library lets a block hold tabs.
    let is_block = string_style(&text.replace('\t', "t")) == Style::Literal;
    let style = match string_style(text) {
        _ if is_block && indent.is_some() => Style::Literal,
        Style::Literal => Style::DoubleQuoted,
        style => style,
    };
    let mut out = String::new();
    let mut writer = Writer::new(&mut out, usize::MAX, MAX_OUTPUT_BYTES);
    // At the start of a line, the writer would indent.
    writer.put(" ");
    writer.string(text, style, indent);
    out.strip_prefix(" |2").map_or_else(|| out[1..].to_owned(), |rest| format!("|4{rest}"))
}
