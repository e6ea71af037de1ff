//! URLs, taken apart and put together by Go's rules, which normalize nothing.

use bstr::ByteSlice;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::Param::{Dict, Text};
use super::{Args, Function, function};
use crate::{Map, Result, Value, budget};

const fn sparing(set: AsciiSet, spared: &[u8]) -> AsciiSet {
    match spared {
        [] => set,
        [first, others @ ..] => sparing(set.remove(*first), others),
    }
}

const QUERY: AsciiSet = sparing(NON_ALPHANUMERIC.remove(b'-'), b"_.~");
const USER: AsciiSet = sparing(QUERY, b"$&+,;=");
const PATH: AsciiSet = sparing(USER, b"/:@");
const FRAGMENT: AsciiSet = sparing(PATH, b"?!()*");
const HOST: AsciiSet = sparing(USER, b"!'()*:[]<>\"");

pub(super) const FUNCTIONS: &[Function] = &[
    function("urlParse", &[Text], |a| {
        Ok(parse(&a.str(0)).map_err(|why| format!("the URL {why}"))?.into())
    }),
    function("urlJoin", &[Dict], join),
];

pub(super) fn query_escape(text: &[u8]) -> Result<Value> {
    Ok(encode(text, &QUERY)?.replace("%20", "+").into())
}

fn encode(text: &[u8], set: &'static AsciiSet) -> Result<String> {
    budget::room(3 * text.len()).map(|()| percent_encode(text, set).collect())
}

fn decode(text: &str) -> Result<Vec<u8>, &'static str> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match text.split('%').skip(1).all(is_escape) {
        true => Ok(percent_decode_str(text).collect()),
        false => Err("has a % that opens no escape"),
    }
}

/// A user and a password, with their escapes made regular.
fn user_info(text: &str) -> Result<String, &'static str> {
    if !text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._:~!$&'()*+,;=%@".contains(&byte))
    {
        return Err("has a user or a password that needs escapes");
    }
    let parts =
        text.splitn(2, ':').map(|part| Ok(percent_encode(&decode(part)?, &USER).to_string()));
    Ok(parts.collect::<Result<Vec<_>, &str>>()?.join(":"))
}

/// A host without its port or brackets.
fn host_name(host: &str) -> Result<&str, &'static str> {
    let (name, port) = match host.strip_prefix('[') {
        Some(inner) => inner.rsplit_once(']').ok_or("has a [ with no ]")?,
        None => host.split_at(host.rfind(':').unwrap_or(host.len())),
    };
    let is_port =
        port.strip_prefix(':').map_or(port.is_empty(), |p| p.bytes().all(|b| b.is_ascii_digit()));
    let is_plain = |byte: u8| {
        !byte.is_ascii() || byte == b'%' || percent_encode(&[byte], &HOST).to_string().len() == 1
    };
    if is_port && host.bytes().all(is_plain) { Ok(name) } else { Err("has a bad host or port") }
}

fn parse(text: &str) -> Result<Map, &'static str> {
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    if text.contains(|c: char| c.is_ascii_control()) {
        return Err("has a control character");
    }
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    let (scheme, rest) =
        text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (opaque, authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !rest.starts_with('/') => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            ("", authority, path)
        }
        _ if !scheme.is_empty() && !rest.starts_with('/') => (rest, "", ""),
        _ if opens_with_colon(rest) => return Err("has a colon but no scheme"),
        _ => ("", "", rest),
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    Ok(Map::from_iter([
        ("scheme", scheme.to_ascii_lowercase().into()),
        ("userinfo", user_info(user)?.into()),
        ("host", decode(host)?.into()),
        ("hostname", decode(host_name(host)?)?.into()),
        ("path", decode(path)?.into()),
        ("query", query.into()),
        ("opaque", opaque.into()),
        ("fragment", decode(fragment)?.into()),
    ]))
}

/// Whether the first part of a relative path could be taken for a scheme.
fn opens_with_colon(path: &str) -> bool {
    path.split('/').next().is_some_and(|first| first.contains(':'))
}

fn join(args: Args) -> Result<Value> {
    let part = |key: &str| match args.map(0).get(key) {
        None => Ok(String::new()),
        Some(Value::Text(text)) => Ok(text.to_str_lossy().into_owned()),
        Some(_) => Err(format!("the {key} of a URL must be a string")),
    };
    let marked = |before: &str, text: String, after: &str| match text.is_empty() {
        true => text,
        false => [before, &text, after].concat(),
    };
    let user = user_info(&part("userinfo")?).map_err(|why| format!("the URL {why}"))?;
    let (host, path) =
        (encode(part("host")?.as_bytes(), &HOST)?, encode(part("path")?.as_bytes(), &PATH)?);
    let slash = if !host.is_empty() && !path.starts_with('/') { "/" } else { "" };
    let (mut url, authority) = (marked("", part("scheme")?, ":"), marked("", user, "@") + &host);
    url += &match part("opaque")? {
        opaque if !opaque.is_empty() => opaque,
        _ if !url.is_empty() || !authority.is_empty() => {
            marked("//", authority + &marked(slash, path, ""), "")
        }
        _ => marked(if opens_with_colon(&path) { "./" } else { "" }, path, ""),
    };
    url += &marked("?", part("query")?, "");
    url += &marked("#", encode(part("fragment")?.as_bytes(), &FRAGMENT)?, "");
    Ok(url.into())
}
