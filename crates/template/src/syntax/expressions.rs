//! Reads pipelines, commands and their operands.

use bstr::ByteSlice;

use super::actions::{Parser, syntax};
use super::{Expr, Form, Receiver, Span, Variable};
use crate::{Result, functions};

impl<'a> Parser<'a> {
    /// Letters, digits and underscores.
    pub(super) fn word(&mut self) -> &'a [u8] {
        let start = self.at;
        loop {
            self.at += match self.rest().first() {
                Some(b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_') => 1,
                Some(0x80..) => match bstr::decode_utf8(self.rest()) {
                    (Some(character), length) if character.is_alphanumeric() => length,
                    _ => break,
                },
                _ => break,
            };
        }
        &self.source[start..self.at]
    }

    /// What follows a `$`.
    fn variable(&mut self) -> Result<Variable> {
        let (name, next) = (self.word(), self.variables.len() as Variable);
        if self.rest().starts_with(b"=") {
            return Err(syntax("put a space between the variable and the ="));
        }
        Ok(*self.variables.entry(name).or_insert(next))
    }

    pub(super) fn pipeline(&mut self, is_range: bool) -> Result<Expr> {
        self.skip_space();
        let start = self.at;
        if self.skip("$") {
            let (first, mut second) = (self.variable()?, None);
            self.skip_space();
            if is_range && self.skip(",") {
                self.skip_space();
                second =
                    Some(if self.skip("$") { self.variable()? } else { Err(self.unexpected())? });
                self.skip_space();
            }
            let declares = self.skip(":=");
            if declares || self.skip("=") {
                [first].into_iter().chain(second).for_each(|name| self.visible.declare(name));
                let form = Form::Bind { first, second, declares, value: self.stages()?.into() };
                return Ok(Expr { span: self.span_from(start), form });
            }
            self.at = start;
        }
        self.stages()
    }

    fn is_at_end(&self) -> bool {
        self.is_at_close() || self.rest().starts_with(b")")
    }

    fn stages(&mut self) -> Result<Expr> {
        let (first, mut stages) = (self.command()?, Vec::new());
        while self.skip("|") {
            self.skip_space();
            if self.is_at_end() {
                break;
            }
            let mut stage = self.command()?;
            match stage.form {
                Form::Call { .. } | Form::Fields { .. } | Form::NotCallable => {}
                Form::Variable(_) | Form::Pipeline(_) => stage.form = Form::NotCallable,
                _ => return Err(syntax("only a function can follow a |")),
            }
            stages.push(stage);
        }
        let Some(last) = stages.last() else { return Ok(first) };
        let span = Span { start: first.span.start, end: last.span.end };
        stages.insert(0, first);
        Ok(Expr { span, form: Form::Pipeline(stages.into()) })
    }

    /// An operand and its arguments.
    fn command(&mut self) -> Result<Expr> {
        self.skip_space();
        if self.is_at_end() {
            return Err(syntax("a value is missing"));
        }
        let (mut head, mut given) = (self.operand()?, Vec::new());
        loop {
            let is_spaced = self.skip_space();
            if self.is_at_end() || self.rest().starts_with(b"|") {
                break;
            }
            given.push(if is_spaced { self.operand()? } else { Err(self.unexpected())? });
        }
        if let Some(last) = given.last() {
            head.span.end = last.span.end;
            match &mut head.form {
                Form::Call { args, .. } | Form::Fields { args, .. } => *args = given.into(),
                other => *other = Form::NotCallable,
            }
        } else if let Form::Nil = head.form {
            head.form = Form::NotCallable;
        }
        Ok(head)
    }

    fn operand(&mut self) -> Result<Expr> {
        self.grow()?;
        let start = self.at;
        let form = match self.rest() {
            [b'"' | b'`', ..] => Form::Text(self.string()?),
            [b'\'', ..] => Form::Int(self.character()?),
            [b'0'..=b'9' | b'+' | b'-', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            [b'.', ..] => match self.fields() {
                Some(names) => Form::Fields { of: Receiver::Dot, names, args: Box::default() },
                None => {
                    self.at += 1;
                    Form::Dot
                }
            },
            _ => {
                let form = self.term()?;
                self.with_fields(Expr { span: self.span_from(start), form })
            }
        };
        Ok(Expr { span: self.span_from(start), form })
    }

    /// A variable, a name, or a pipeline in parentheses.
    fn term(&mut self) -> Result<Form> {
        let start = self.at;
        if self.skip("$") {
            let variable = self.variable()?;
            if !self.visible.has(variable) {
                return Err(syntax(format!(
                    "{} is not defined",
                    self.source[start..self.at].as_bstr()
                )));
            }
            return Ok(Form::Variable(variable));
        }
        if self.skip("(") {
            let inner = self.deeper(|parser| parser.pipeline(false))?;
            return match inner.form {
                _ if !self.skip(")") => Err(syntax("a ( is never closed")),
                Form::Pipeline(_) => Ok(inner.form),
                _ => Ok(Form::Pipeline([inner].into())),
            };
        }
        match self.word() {
            b"" => Err(self.unexpected()),
            b"nil" => Ok(Form::Nil),
            word @ (b"true" | b"false") => Ok(Form::Bool(word == b"true")),
            name => match functions::find(name) {
                Some(function) => Ok(Form::Call { function, args: Box::default() }),
                None => Err(syntax(format!("there is no function {:?}", name.as_bstr()))),
            },
        }
    }

    fn with_fields(&mut self, term: Expr) -> Form {
        let names =
            if matches!(term.form, Form::Nil | Form::Bool(_)) { None } else { self.fields() };
        let Some(names) = names else { return term.form };
        let of = match term.form {
            Form::Variable(variable) => Receiver::Variable(variable),
            _ => Receiver::Value(term.into()),
        };
        Form::Fields { of, names, args: Box::default() }
    }

    /// A run of `.name`, less its first dot.
    fn fields(&mut self) -> Option<Span> {
        let start = self.at;
        let mut end = start;
        while self.skip(".")
            && !self.rest().first().is_some_and(u8::is_ascii_digit)
            && !self.word().is_empty()
        {
            end = self.at;
        }
        self.at = end;
        (end > start).then(|| self.span_from(start + 1))
    }
}
