//! Go's `fmt`: reads the verbs of `printf`, and joins the operands of `print`.

mod number;
mod quote;
mod verbs;

use bstr::ByteSlice;

pub(crate) use self::number::{parse_float, parse_int};
pub(crate) use self::quote::{ESCAPES, is_printable, quote};
use crate::{Result, Value, budget};

const MAX_WIDTH: usize = 1_000_000;

/// A verb with its flags.
#[derive(Clone, Copy, Default)]
struct Spec {
    verb: char,
    plus: bool,
    /// `%+v`, which names the fields of a struct and gives no number a sign.
    names_fields: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    width: usize,
    precision: Option<usize>,
}

impl Spec {
    fn of(verb: char) -> Self {
        Self { verb, ..Self::default() }
    }
}

/// `%v`
pub(crate) fn print(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    match value {
        Value::Text(text) => budget::scan(text.len()).map(|()| out.extend_from_slice(text)),
        _ => verbs::write(out, value, Spec::of('v'), 0),
    }
}

/// Prints values with a space between two, unless `tight` and one of them is text.
pub(crate) fn print_all(values: &[Value], tight: bool) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    let is_text = |index: usize| matches!(values[index], Value::Text(_));
    for (index, value) in values.iter().enumerate() {
        if index > 0 && !(tight && (is_text(index - 1) || is_text(index))) {
            out.push(b' ');
        }
        print(&mut out, value)?;
        budget::room(out.len())?;
    }
    Ok(out)
}

/// A mistake in the format shows in the text, as it does in Go.
pub(crate) fn printf(format: &[u8], args: &[Value]) -> Result<Vec<u8>> {
    let out = Vec::with_capacity(format.len() + 64);
    let mut printer =
        Printer { out, rest: format, args, next: 0, has_indexes: false, is_lost: false };
    while let Some(at) = printer.rest.find_byte(b'%') {
        printer.out.extend_from_slice(&printer.rest[..at]);
        printer.rest = &printer.rest[at + 1..];
        printer.directive()?;
    }
    let Printer { mut out, rest, next, has_indexes, .. } = printer;
    out.extend_from_slice(rest);
    if !has_indexes && next < args.len() {
        for (index, extra) in args[next..].iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"%!(EXTRA " } else { b", " });
            verbs::write_with_type(&mut out, extra, Spec::default(), 0)?;
        }
        out.push(b')');
    }
    Ok(out)
}

struct Printer<'a> {
    out: Vec<u8>,
    rest: &'a [u8],
    args: &'a [Value],
    next: usize,
    has_indexes: bool,
    /// Whether this directive names an argument that is not there.
    is_lost: bool,
}

impl Printer<'_> {
    fn skip(&mut self, sign: u8) -> bool {
        self.rest.strip_prefix(&[sign]).inspect(|rest| self.rest = rest).is_some()
    }

    /// Reads and prints what follows a `%`.
    fn directive(&mut self) -> Result<()> {
        let flags = self.rest.iter().take_while(|byte| b"+-# 0".contains(byte)).count();
        let [plus, minus, sharp, space, zero] = b"+-# 0".map(|f| self.rest[..flags].contains(&f));
        let mut spec = Spec { plus, minus, sharp, space, zero, ..Spec::default() };
        (self.rest, self.is_lost) = (&self.rest[flags..], false);
        let width = self.size("%!(BADWIDTH)").unwrap_or(0);
        (spec.width, spec.minus) = (width.unsigned_abs() as usize, minus || width < 0);
        if self.rest.len() > 1 && self.skip(b'.') {
            spec.precision = self.size("%!(BADPREC)").and_then(|size| size.try_into().ok());
        }
        self.index();
        let Some((_, length, verb)) = self.rest.char_indices().next() else {
            self.out.extend_from_slice(b"%!(NOVERB)");
            return Ok(());
        };
        (self.rest, spec.verb) = (&self.rest[length..], verb);
        (spec.plus, spec.names_fields) = (plus && verb != 'v', plus && verb == 'v');
        match self.args.get(self.next) {
            _ if verb == '%' => self.out.push(b'%'),
            _ if self.is_lost => self.out.extend(format!("%!{verb}(BADINDEX)").bytes()),
            None => self.out.extend(format!("%!{verb}(MISSING)").bytes()),
            Some(value) => {
                self.next += 1;
                verbs::write(&mut self.out, value, spec, 0)?;
            }
        }
        Ok(())
    }

    fn digits(&mut self) -> usize {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|b| b.is_ascii_digit()).count());
        self.rest = rest;
        digits.iter().fold(0, |sum, digit| (sum * 10 + usize::from(digit - b'0')).min(MAX_WIDTH))
    }

    /// Reads an `[n]` if there is one.
    fn index(&mut self) {
        if self.skip(b'[') {
            self.has_indexes = true;
            let position = self.digits();
            if self.skip(b']') && (1..=self.args.len()).contains(&position) {
                self.next = position - 1;
            } else {
                self.is_lost = true;
            }
        }
    }

    /// A width or a precision, which `*` takes from the arguments.
    fn size(&mut self, complaint: &str) -> Option<i64> {
        self.index();
        if !self.skip(b'*') {
            return Some(self.digits() as i64);
        }
        let given = self.args.get(self.next).inspect(|_| self.next += 1);
        match given {
            Some(Value::Int(size, _)) if size.unsigned_abs() <= MAX_WIDTH as u64 => Some(*size),
            _ => {
                self.out.extend_from_slice(complaint.as_bytes());
                None
            }
        }
    }
}
