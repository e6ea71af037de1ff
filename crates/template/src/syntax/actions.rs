//! Reads text, comments and the actions that have blocks.

use std::sync::LazyLock;

use bstr::ByteSlice;
use bytes::Bytes;
use foldhash::HashMap;
use memchr::memmem::Finder;

use super::{Block, Expr, Node, ROOT, Range, Span, Template, Variable, is_blank};
use crate::{Cause, Error, MAX_DEPTH, Result, Text, budget};

static OPENING: LazyLock<Finder> = LazyLock::new(|| Finder::new("{{"));

pub(super) struct Parser<'a> {
    pub source: &'a [u8],
    pub at: usize,
    /// Where the action that is being read opens.
    action: usize,
    /// Whether the last action closed with `-}}`.
    trims_next: bool,
    depth: usize,
    weight: usize,
    /// The variables and loops of the definition that is being read.
    pub visible: Visible,
    pub variables: HashMap<&'a [u8], Variable>,
    definitions: HashMap<Text, Block>,
}

#[derive(Default)]
pub(super) struct Visible {
    declared: Vec<Variable>,
    /// How often each variable is in `declared`.
    counts: HashMap<Variable, u32>,
    in_loop: bool,
}

impl Visible {
    pub fn declare(&mut self, variable: Variable) {
        self.declared.push(variable);
        *self.counts.entry(variable).or_default() += 1;
    }

    pub fn has(&self, variable: Variable) -> bool {
        variable == ROOT || self.counts.get(&variable).is_some_and(|count| *count > 0)
    }

    fn keep_first(&mut self, count: usize) {
        for variable in self.declared.drain(count..) {
            self.counts.entry(variable).and_modify(|count| *count -= 1);
        }
    }
}

/// What ended a block. After `Else` the rest of the action is still to be read.
#[derive(PartialEq)]
enum Stop {
    Source,
    End,
    Else,
}

pub(super) fn parse(name: &str, source: &Bytes) -> Result<Template> {
    if u32::try_from(source.len()).is_err() {
        return Err(Cause::TooLarge(u32::MAX as usize).into());
    }
    let mut parser = Parser {
        source,
        at: 0,
        action: 0,
        trims_next: false,
        depth: 0,
        weight: 0,
        visible: Visible::default(),
        variables: HashMap::from_iter([(&b""[..], ROOT)]),
        definitions: HashMap::default(),
    };
    let body = parser.block().and_then(|(body, stop)| match stop {
        Stop::Source => Ok(body),
        _ => Err(syntax("this closes nothing")),
    });
    match body {
        Ok(body) => {
            let definitions = parser.definitions.into_iter().collect();
            Ok(Template { source: source.clone(), body, definitions, weight: parser.weight })
        }
        Err(error) => {
            let length = source[parser.action..].find("}}").map_or(source.len(), |at| at + 2);
            Err(error.at(name, source, parser.action, source.len().min(parser.action + length)))
        }
    }
}

pub(super) fn syntax(message: impl Into<String>) -> Error {
    Cause::Syntax(message.into()).into()
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

impl<'a> Parser<'a> {
    pub fn rest(&self) -> &'a [u8] {
        &self.source[self.at..]
    }

    pub fn span_from(&self, start: usize) -> Span {
        Span { start: start as u32, end: self.at as u32 }
    }

    pub fn skip(&mut self, sign: &str) -> bool {
        let found = self.rest().starts_with(sign.as_bytes());
        self.at += if found { sign.len() } else { 0 };
        found
    }

    /// Skips white space, short of the one that belongs to ` -}}`.
    pub fn skip_space(&mut self) -> bool {
        let start = self.at;
        while self.rest().first().is_some_and(is_space) && !self.is_at_close() {
            self.at += 1;
        }
        self.at > start
    }

    pub fn is_at_close(&self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => true,
            [space, b'-', b'}', b'}', ..] => is_space(space),
            _ => false,
        }
    }

    fn close(&mut self) -> Result<()> {
        self.skip_space();
        if !self.is_at_close() {
            return Err(self.unexpected());
        }
        self.trims_next = !self.skip("}}");
        self.at += if self.trims_next { " -}}".len() } else { 0 };
        Ok(())
    }

    pub fn unexpected(&self) -> Error {
        match self.rest().chars().next() {
            Some(character) => syntax(format!("unexpected {character:?}")),
            None => syntax("the action is never closed"),
        }
    }

    /// Counts the memory of one more part of the tree.
    pub fn grow(&mut self) -> Result<()> {
        self.weight += size_of::<Node>();
        budget::room(self.weight)
    }

    pub fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Cause::TooDeep { what: "blocks and parentheses", limit: MAX_DEPTH }.into());
        }
        self.depth += 1;
        let result = budget::nested(|| read(self));
        self.depth -= 1;
        result
    }

    /// Reads text, and the `{{` after it if there is one.
    fn text(&mut self, nodes: &mut Vec<Node>) -> bool {
        if self.trims_next {
            self.at += self.rest().iter().take_while(|byte| is_space(byte)).count();
        }
        let (start, found) = (self.at, OPENING.find(self.rest()));
        let mut end = found.map_or(self.source.len(), |length| start + length);
        self.at = end;
        if self.skip("{{") {
            self.action = end;
            if matches!(self.rest(), [b'-', next, ..] if is_space(next)) {
                self.at += 2;
                end -= self.source[start..end].iter().rev().take_while(|b| is_space(b)).count();
            }
        }
        if end > start {
            nodes.push(Node::Text(Span { start: start as u32, end: end as u32 }));
        }
        found.is_some()
    }

    fn block(&mut self) -> Result<(Block, Stop)> {
        let mut nodes = Vec::new();
        while self.text(&mut nodes) {
            self.grow()?;
            if self.skip("/*") {
                self.comment()?;
                continue;
            }
            self.skip_space();
            let start = self.at;
            match self.word() {
                b"end" => return self.close().map(|()| (nodes.into(), Stop::End)),
                b"else" => return Ok((nodes.into(), Stop::Else)),
                b"define" if self.depth == 0 => {
                    let name = self.template_name()?;
                    self.define(name)?;
                }
                keyword => nodes.push(self.action(keyword, start)?),
            }
        }
        Ok((nodes.into(), Stop::Source))
    }

    fn comment(&mut self) -> Result<()> {
        self.at += self.rest().find("*/").ok_or_else(|| syntax("the comment is never closed"))? + 2;
        if !self.is_at_close() {
            return Err(syntax("a comment must end with */}} or */ -}}"));
        }
        self.close()
    }

    fn action(&mut self, keyword: &[u8], start: usize) -> Result<Node> {
        match keyword {
            b"if" | b"with" => self.scoped(|parser| parser.choice(keyword)),
            b"range" => self.scoped(Self::range),
            b"template" | b"block" => self.call(keyword == b"block", start),
            b"break" | b"continue" if self.visible.in_loop => self
                .close()
                .map(|()| if keyword == b"break" { Node::Break } else { Node::Continue }),
            b"break" | b"continue" => Err(syntax("this belongs inside a range")),
            b"define" => Err(syntax("a definition cannot stand inside another block")),
            _ => {
                self.at = start;
                self.head(false).map(Node::Action)
            }
        }
    }

    /// A pipeline, and the end of its action.
    fn head(&mut self, is_range: bool) -> Result<Expr> {
        let expr = self.pipeline(is_range)?;
        self.close().map(|()| expr)
    }

    fn scoped(&mut self, read: impl FnOnce(&mut Self) -> Result<Node>) -> Result<Node> {
        let outer = self.visible.declared.len();
        let node = read(self)?;
        self.visible.keep_first(outer);
        Ok(node)
    }

    /// The block of the action that was just read, and whether an `else` ends it.
    fn body(&mut self) -> Result<(Block, bool)> {
        let opened = self.action;
        match self.deeper(Self::block)? {
            (_, Stop::Source) => {
                self.action = opened;
                Err(syntax("this has no {{ end }}"))
            }
            (block, stop) => Ok((block, stop == Stop::Else)),
        }
    }

    /// The end of an action, and a block that only `end` may follow.
    fn last_body(&mut self) -> Result<Block> {
        self.close()?;
        match self.body()? {
            (_, true) => Err(syntax("expected {{ end }}")),
            (block, false) => Ok(block),
        }
    }

    fn choice(&mut self, keyword: &[u8]) -> Result<Node> {
        let mut branches = Vec::new();
        let otherwise = loop {
            let condition = self.head(false)?;
            let (block, has_else) = self.body()?;
            branches.push((condition, block));
            if !has_else {
                break Block::default();
            }
            self.skip_space();
            let start = self.at;
            if self.word() != keyword {
                self.at = start;
                break self.last_body()?;
            }
        };
        Ok(Node::Choice { sets_dot: keyword == b"with", branches: branches.into(), otherwise })
    }

    fn range(&mut self) -> Result<Node> {
        let over = self.head(true)?;
        let in_loop = std::mem::replace(&mut self.visible.in_loop, true);
        let (body, has_else) = self.body()?;
        self.visible.in_loop = in_loop;
        let otherwise = if has_else { self.last_body()? } else { Block::default() };
        Ok(Node::Range(Box::new(Range { over, body, otherwise })))
    }

    fn template_name(&mut self) -> Result<Text> {
        self.skip_space();
        match self.rest().first() {
            Some(b'"' | b'`') => self.string(),
            _ => Err(syntax("the template's name must be in quotes")),
        }
    }

    /// `template`, or `block`, which also defines what it calls.
    fn call(&mut self, defines: bool, start: usize) -> Result<Node> {
        let name = self.template_name()?;
        self.skip_space();
        let dot = if defines || !self.is_at_close() { Some(self.pipeline(false)?) } else { None };
        let span = self.span_from(start);
        if defines {
            self.define(name.clone())?
        } else {
            self.close()?
        }
        Ok(Node::Template { span, name, dot: dot.map(Box::new) })
    }

    fn define(&mut self, name: Text) -> Result<()> {
        let (outer, opened) = (std::mem::take(&mut self.visible), self.action);
        let block = self.last_body()?;
        self.visible = outer;
        if self.definitions.get(&name).is_none_or(|old| is_blank(old, self.source)) {
            self.definitions.insert(name, block);
        } else if !is_blank(&block, self.source) {
            self.action = opened;
            return Err(syntax(format!("{:?} is defined twice in this file", name.as_bstr())));
        }
        Ok(())
    }
}
