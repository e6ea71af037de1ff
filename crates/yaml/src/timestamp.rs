//! The spellings that Go's YAML libraries take for a time.

use std::ops::RangeInclusive;

/// The time as Go writes it in JSON, or nothing if the text is not a time.
pub(crate) fn normalize(text: &str) -> Option<String> {
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let mut rest = text;
    let year = field(&mut rest, "", 4..=4, 9999)?;
    let month = field(&mut rest, "-", 1..=2, 12)?;
    let day = field(&mut rest, "-", 1..=2, 31)?;
    let date = jiff::civil::Date::new(year, month as i8, day as i8).ok()?;
    if rest.is_empty() {
        return Some(format!("{date}T00:00:00Z"));
    }
    let zoned = !rest.starts_with(' ');
    rest = if zoned { rest.strip_prefix(['T', 't'])? } else { rest.trim_start_matches(' ') };
    let hour = field(&mut rest, "", 1..=2, 23)?;
    let minute = field(&mut rest, ":", 1..=2, 59)?;
    let second = field(&mut rest, ":", 1..=2, 59)?;
    let fraction = fraction(&mut rest)?;
    let zone = if zoned { zone(rest)? } else { rest.is_empty().then_some("Z")? };
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{date}T{hour:02}:{minute:02}:{second:02}{point}{fraction}{zone}"))
}

fn digits<'a>(rest: &mut &'a str) -> &'a str {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    digits
}

fn field(rest: &mut &str, before: &str, width: RangeInclusive<usize>, most: i16) -> Option<i16> {
    *rest = rest.strip_prefix(before)?;
    let digits = digits(rest);
    digits.parse().ok().filter(|value| *value <= most && width.contains(&digits.len()))
}

fn fraction<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let Some(after) = rest.strip_prefix(['.', ',']) else { return Some("") };
    *rest = after;
    let digits = digits(rest);
    (!digits.is_empty()).then(|| digits[..digits.len().min(9)].trim_end_matches('0'))
}

fn zone(text: &str) -> Option<&str> {
    if matches!(text, "Z" | "+00:00" | "-00:00") {
        return Some("Z");
    }
    let mut rest = text.strip_prefix(['+', '-'])?;
    field(&mut rest, "", 2..=2, 24)?;
    field(&mut rest, ":", 2..=2, 60)?;
    rest.is_empty().then_some(text)
}
