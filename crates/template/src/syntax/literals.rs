//! Reads Go's strings, characters and numbers.

use bstr::{ByteSlice, ByteVec};

use super::Form;
use super::actions::{Parser, syntax};
use crate::format::{ESCAPES, parse_float, parse_int};
use crate::{Result, Text};

enum Unit {
    Byte(u8),
    Char(char),
}

impl Parser<'_> {
    pub(super) fn string(&mut self) -> Result<Text> {
        let unclosed = || syntax("the string is never closed");
        if self.skip("`") {
            let raw = &self.rest()[..self.rest().find_byte(b'`').ok_or_else(unclosed)?];
            self.at += raw.len() + 1;
            return Ok(raw.replace("\r", "").into());
        }
        self.at += 1;
        let mut text = Vec::new();
        loop {
            let rest = self.rest();
            let plain = &rest[..memchr::memchr3(b'"', b'\\', b'\n', rest).ok_or_else(unclosed)?];
            self.at += plain.len();
            if self.skip("\"") {
                text.extend_from_slice(if text.is_empty() {
                    return Ok(plain.into());
                } else {
                    plain
                });
                return Ok(text.into());
            }
            text.extend_from_slice(plain);
            match self.unit(b'"').ok_or_else(|| syntax("the string has a bad escape or no end"))? {
                Unit::Byte(byte) => text.push(byte),
                Unit::Char(character) => text.push_char(character),
            }
        }
    }

    pub(super) fn character(&mut self) -> Result<i64> {
        self.at += 1;
        match self.unit(b'\'').filter(|_| self.skip("'")) {
            Some(Unit::Byte(byte)) => Ok(byte.into()),
            Some(Unit::Char(character)) => Ok(u32::from(character).into()),
            None => Err(syntax("single quotes hold one character; put text in double quotes")),
        }
    }

    /// One character or escape between `quote`s.
    fn unit(&mut self, quote: u8) -> Option<Unit> {
        let rest = self.rest();
        let code = |from: usize, to: usize, radix| {
            let digits = rest.get(from..to)?.to_str().ok().filter(|text| !text.starts_with('+'))?;
            u32::from_str_radix(digits, radix).ok()
        };
        let (unit, length) = match *rest {
            [b'\\', b'x', ..] => (Unit::Byte(code(2, 4, 16)?.try_into().ok()?), 4),
            [b'\\', b'0'..=b'7', ..] => (Unit::Byte(code(1, 4, 8)?.try_into().ok()?), 4),
            [b'\\', b'u', ..] => (Unit::Char(char::from_u32(code(2, 6, 16)?)?), 6),
            [b'\\', b'U', ..] => (Unit::Char(char::from_u32(code(2, 10, 16)?)?), 10),
            [b'\\', sign, ..] if sign == quote => (Unit::Byte(quote), 2),
            [b'\\', sign, ..] => (Unit::Char(ESCAPES.iter().find(|pair| pair.1 == sign)?.0), 2),
            [first, ..] if first == quote || first == b'\n' => return None,
            _ => rest.char_indices().next().map(|(_, end, c)| (Unit::Char(c), end))?,
        };
        self.at += length;
        Some(unit)
    }

    pub(super) fn number(&mut self) -> Result<Form> {
        let rest = self.rest();
        let continues = |pair: &&[u8]| match pair {
            [b'e' | b'E' | b'p' | b'P', b'+' | b'-'] | [_, b'.' | b'_'] => true,
            _ => pair[1].is_ascii_alphanumeric(),
        };
        let text = rest[..1 + rest.windows(2).take_while(continues).count()].to_str_lossy();
        self.at += text.len();
        let float = || parse_float(&text).filter(|_| text.contains(['.', 'e', 'E', 'p', 'P']));
        let form = parse_int(&text).map(Form::Int).or_else(|| float().map(Form::Float));
        form.ok_or_else(|| syntax(format!("{text} is not a number that fits in 64 bits")))
    }
}
