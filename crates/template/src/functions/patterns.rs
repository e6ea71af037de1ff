//! Regular expressions in Go's syntax, each compiled once for the process.

use std::str::Chars;
use std::sync::{Arc, LazyLock};

use bstr::{ByteSlice, ByteVec};
use foldhash::HashMap;
use parking_lot::Mutex;
use regex::bytes::{Captures, Regex, RegexBuilder};

use super::Param::{Int, Text};
use super::{Args, Function, function, or_else};
use crate::value::ListType;
use crate::{List, Result, Value, budget};

const MAX_CACHED: usize = 128;
const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
const STEPS_TO_COMPILE: usize = 2_000;

pub(super) const FUNCTIONS: &[Function] = &[
    function("regexMatch", &[Text, Text], |a| or_else(is_match(a), |_| false.into())),
    function("mustRegexMatch", &[Text, Text], is_match),
    function("regexFind mustRegexFind", &[Text, Text], |a| {
        Ok(compile(a)?.find(a.text(1)).map_or(&b""[..], |found| found.as_bytes()).into())
    }),
    function("regexFindAll mustRegexFindAll", &[Text, Text, Int], find_all),
    function("regexReplaceAll mustRegexReplaceAll", &[Text; 3], |a| replace(a, true)),
    function("regexReplaceAllLiteral mustRegexReplaceAllLiteral", &[Text; 3], |a| {
        replace(a, false)
    }),
    function("regexSplit mustRegexSplit", &[Text, Text, Int], split),
    function("regexQuoteMeta", &[Text], |a| {
        let marked = |&byte: &u8| {
            br"\.+*?()|[]{}^$".contains(&byte).then_some(b'\\').into_iter().chain([byte])
        };
        Ok(a.text(0).iter().flat_map(marked).collect::<Vec<u8>>().into())
    }),
];

/// Compiles the first argument, and pays for a search of the second.
fn compile(args: Args) -> Result<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<Vec<u8>, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let pattern = args.text(0);
    budget::scan(args.text(1).len().saturating_mul(8 + pattern.len() / 8))?;
    if let Some(known) = CACHE.lock().get(pattern) {
        return Ok(known.clone());
    }
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("the pattern is longer than {MAX_PATTERN_BYTES} bytes").into());
    }
    budget::spend(STEPS_TO_COMPILE + 64 * pattern.len())?;
    let mut builder = RegexBuilder::new(&respell_pattern(&args.str(0)));
    let built =
        builder.octal(true).size_limit(MAX_COMPILED_BYTES).dfa_size_limit(256 << 10).build();
    let regex = Arc::new(built.map_err(|error| {
        let message = error.to_string();
        format!("bad regular expression: {}", message.rsplit("error: ").next().unwrap_or_default())
    })?);
    let mut cache = CACHE.lock();
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.insert(pattern.to_vec(), regex.clone());
    Ok(regex)
}

/// Go's pattern in Rust's syntax, where `\d` goes beyond ASCII and more signs have a meaning.
pub fn respell_pattern(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern.chars());
    while let Some(character) = rest.next() {
        match character {
            '\\' => escape(&mut rest, &mut out),
            '[' => class(&mut rest, &mut out),
            '{' if !opens_count(rest.as_str()) => out.push_str(r"\{"),
            other => out.push(other),
        }
    }
    out
}

fn opens_count(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after = rest.trim_start_matches(is_digit);
    let after = after.strip_prefix(',').map_or(after, |more| more.trim_start_matches(is_digit));
    rest.starts_with(is_digit) && after.starts_with('}')
}

/// Moves past `end`, and gives what came before it.
fn until<'a>(rest: &mut Chars<'a>, end: &str) -> &'a str {
    let (before, after) = rest.as_str().split_once(end).unwrap_or((rest.as_str(), ""));
    *rest = after.chars();
    before
}

fn escape(rest: &mut Chars, out: &mut String) {
    let Some(sign) = rest.next() else { return out.push('\\') };
    let not = if sign.is_ascii_uppercase() { "^" } else { "" };
    out.push_str(&match sign {
        'd' | 'D' => format!("[{not}0-9]"),
        'w' | 'W' => format!("[{not}0-9A-Za-z_]"),
        's' | 'S' => format!(r"[{not}\t\n\f\r ]"),
        'b' | 'B' => format!(r"(?-u:\{sign})"),
        '<' | '>' => sign.to_string(),
        'Q' => regex::escape(until(rest, r"\E")),
        'p' if rest.as_str().starts_with("{^") => format!(r"\P{{{}}}", &until(rest, "}")[2..]),
        'p' | 'P' | 'x' if rest.as_str().starts_with('{') => {
            format!(r"\{sign}{}}}", until(rest, "}"))
        }
        // Go has no backreferences, and Rust would read one as an octal code.
        '1'..='9' if !rest.as_str().starts_with(|c: char| c.is_digit(8)) => r"\g".to_owned(),
        _ => format!(r"\{sign}"),
    });
}

fn class(rest: &mut Chars, out: &mut String) {
    out.push('[');
    if rest.as_str().starts_with('^') {
        out.extend(rest.next());
    }
    let start = out.len();
    // Whether a `-` here would make a range, and whether the next member ends one.
    let (mut can_open_range, mut is_in_range) = (false, false);
    while let Some(character) = rest.next() {
        let mut is_single = true;
        match character {
            ']' if out.len() > start => return out.push(']'),
            '-' if can_open_range && !rest.as_str().starts_with(']') => {
                out.push('-');
                (can_open_range, is_in_range) = (false, true);
                continue;
            }
            '[' if rest.as_str().starts_with(':') && rest.as_str().contains(":]") => {
                is_single = false;
                out.extend(["[", until(rest, ":]"), ":]"]);
            }
            '\\' => {
                is_single = !rest.as_str().starts_with(|c| "dDwWsSpP".contains(c));
                escape(rest, out);
            }
            '[' | ']' | '&' | '~' | '-' | '^' => out.extend(['\\', character]),
            other => out.push(other),
        }
        (can_open_range, is_in_range) = (is_single && !is_in_range, false);
    }
}

fn is_match(args: Args) -> Result<Value> {
    Ok(compile(args)?.is_match(args.text(1)).into())
}

/// Every match, less the empty ones inside a character.
fn matches<'a>(regex: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = Captures<'a>> {
    regex.captures_iter(text).filter(|found| {
        let whole = found.get_match();
        !whole.is_empty() || !matches!(text.get(whole.start()), Some(0x80..0xc0))
    })
}

fn find_all(args: Args) -> Result<Value> {
    let regex = compile(args)?;
    let found = matches(&regex, args.text(1)).take(args.count(2).unwrap_or(usize::MAX));
    let list = Value::checked_strings(found.map(|found| found.get_match().as_bytes()))?;
    Ok(if list.is_true() { list } else { Value::List(List::nil(ListType::Strings)) })
}

fn replace(args: Args, expands: bool) -> Result<Value> {
    let (regex, text, with) = (compile(args)?, args.text(1), args.text(2));
    let references = if expands { with.find_iter("$").count() } else { 0 };
    let (mut out, mut done) = (Vec::new(), 0);
    for found in matches(&regex, text) {
        let whole = found.get_match();
        budget::spend(1 + references)?;
        budget::room(out.len() + with.len() + references.saturating_mul(whole.len()))?;
        out.push_str(&text[done..whole.start()]);
        if expands {
            found.expand(with, &mut out)
        } else {
            out.push_str(with)
        }
        done = whole.end();
    }
    out.push_str(&text[done..]);
    Ok(out.into())
}

fn split(args: Args) -> Result<Value> {
    let (regex, text) = (compile(args)?, args.text(1));
    let Some(most_cuts) = args.count(2).unwrap_or(usize::MAX).checked_sub(1) else {
        return Ok(Value::List(List::nil(ListType::Strings)));
    };
    if text.is_empty() && args.text(0).is_empty() {
        return Value::checked_strings(std::iter::empty());
    }
    // An empty match at either end cuts nothing.
    let cuts = matches(&regex, text).map(|found| found.get_match().range());
    let cuts = cuts.filter(|cut| cut.end > 0 && cut.start < text.len()).take(most_cuts);
    let mut done = 0;
    let parts = cuts.map(Some).chain([None]).map(|cut| match cut {
        Some(cut) => &text[std::mem::replace(&mut done, cut.end)..cut.start],
        None => &text[done..],
    });
    Value::checked_strings(parts)
}
