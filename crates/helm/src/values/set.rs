//! Assignments such as `a.b[0]=x,c={1,2}`.

use serde_json::{Map, Value as Json};

use super::Error;

/// The highest index in a path.
pub const MAX_INDEX: usize = 65_536;
/// How many dots a path may have, and how many indexes.
pub const MAX_PATH_DEPTH: usize = 30;
/// How many nulls one call may add to reach its indexes.
pub(super) const MAX_PADDING: usize = 1 << 20;

/// How the text after `=` is read.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// `--set`: integers, booleans and `null` are recognised.
    Typed,
    /// `--set-string`
    String,
    /// `--set-json`
    Json,
    /// `--set-literal`: one assignment, with no escapes and no lists.
    Literal,
    /// `--set-file`: each value is a name, whose content the function gives.
    File(&'a dyn Fn(&str) -> Result<String, String>),
}

enum Step {
    Key(String),
    Index(usize),
}

/// Makes each assignment in `text`. Gives the JSON pointers of the integers that it set, for
/// [`crate::Request::integers`].
pub fn set(values: &mut Map<String, Json>, text: &str, kind: Kind) -> Result<Vec<String>, Error> {
    let mut root = Json::Object(std::mem::take(values));
    let integers = Reader { rest: text, kind, padding: 0 }.assign_all(&mut root);
    if let Json::Object(changed) = root {
        *values = changed;
    }
    integers
}

struct Reader<'a> {
    rest: &'a str,
    kind: Kind<'a>,
    padding: usize,
}

impl Reader<'_> {
    fn assign_all(&mut self, root: &mut Json) -> Result<Vec<String>, Error> {
        let mut integers = Vec::new();
        while !self.rest.is_empty() {
            let (path, value) = (self.path()?, self.value()?);
            if path.iter().any(|step| matches!(step, Step::Key(key) if key.is_empty())) {
                continue;
            }
            if let Kind::Typed = self.kind {
                integers.extend(integer_pointers(&path, &value));
            }
            *self.reach(root, path)? = value;
        }
        Ok(integers)
    }

    /// The text before the first unescaped character of `stops`, and that character.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let escapes = !matches!(self.kind, Kind::Literal);
        let (mut text, mut rest) = (String::new(), self.rest.chars());
        let stop = loop {
            match rest.next() {
                Some('\\') if escapes => text.extend(rest.next()),
                Some(next) if !stops.contains(next) => text.push(next),
                stop => break stop,
            }
        };
        self.rest = rest.as_str();
        (text, stop)
    }

    fn skip(&mut self, sign: char) -> bool {
        self.rest.strip_prefix(sign).inspect(|rest| self.rest = rest).is_some()
    }

    /// Reads up to and including the `=`.
    fn path(&mut self) -> Result<Vec<Step>, Error> {
        let stops = if matches!(self.kind, Kind::Literal) { "=[." } else { "=[.," };
        let (mut path, mut indexes) = (Vec::new(), 0);
        for _ in 0..=MAX_PATH_DEPTH {
            let (key, mut stop) = self.until(stops);
            path.push(Step::Key(key));
            while stop == Some('[') && indexes <= MAX_PATH_DEPTH {
                let index = self.until("]").0.parse().ok().filter(|index| *index <= MAX_INDEX);
                path.push(Step::Index(index.ok_or(Error::BadIndex)?));
                indexes += 1;
                let (stray, next) = self.until("=[.");
                stop = if stray.is_empty() { next } else { return Err(Error::BadIndex) };
            }
            match stop {
                _ if indexes > MAX_PATH_DEPTH => break,
                Some('=') => return Ok(path),
                Some('.') => {}
                _ => return Err(Error::NoValue),
            }
        }
        Err(Error::TooDeep)
    }

    /// Reads a value and the comma after it.
    fn value(&mut self) -> Result<Json, Error> {
        match self.kind {
            Kind::Literal => return Ok(std::mem::take(&mut self.rest).into()),
            Kind::Json => return self.json(),
            _ if self.rest.is_empty() => return Ok("".into()),
            _ => {}
        }
        if !self.skip('{') {
            let text = self.until(",").0;
            return self.scalar(text);
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(",}");
            items.push(self.scalar(text)?);
            if stop.ok_or(Error::OpenList)? == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn json(&mut self) -> Result<Json, Error> {
        self.rest = self.rest.trim_start();
        if self.skip(',') {
            return Ok(Json::Null);
        }
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = stream.next().transpose().map_err(|error| Error::Json(error.to_string()))?;
        self.rest = self.rest[stream.byte_offset()..].trim_start();
        self.skip(',');
        Ok(value.unwrap_or_default())
    }

    fn scalar(&self, text: String) -> Result<Json, Error> {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        Ok(match self.kind {
            Kind::File(read) => read(&text).map_err(Error::File)?.into(),
            Kind::Typed if is("true") || is("false") => is("true").into(),
            Kind::Typed if is("null") => Json::Null,
            Kind::Typed if is("0") || !text.starts_with('0') => {
                text.parse::<i64>().map_or(text.into(), Json::from)
            }
            _ => text.into(),
        })
    }

    /// The place that `path` names, made if need be.
    fn reach<'v>(&mut self, root: &'v mut Json, path: Vec<Step>) -> Result<&'v mut Json, Error> {
        let (mut place, mut is_new, mut in_list) = (root, false, false);
        for step in path {
            match step {
                Step::Key(key) => {
                    if is_new || (in_list && !place.is_object()) {
                        *place = Map::new().into();
                    }
                    let map = place.as_object_mut().ok_or(Error::Clash("a mapping"))?;
                    (is_new, in_list) = (!map.contains_key(&key), false);
                    place = map.entry(key).or_insert(Json::Null);
                }
                Step::Index(index) => {
                    if is_new {
                        *place = Json::Array(Vec::new());
                    }
                    let list = place.as_array_mut().ok_or(Error::Clash("a list"))?;
                    self.padding += index.saturating_sub(list.len());
                    if self.padding > MAX_PADDING {
                        return Err(Error::TooSparse);
                    }
                    list.resize(list.len().max(index + 1), Json::Null);
                    place = &mut list[index];
                    (is_new, in_list) = (place.is_null(), true);
                }
            }
        }
        Ok(place)
    }
}

fn integer_pointers(path: &[Step], value: &Json) -> Vec<String> {
    let steps = path.iter().map(|step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    });
    let pointer: String = steps.collect();
    match value {
        Json::Number(_) => vec![pointer],
        Json::Array(items) => {
            let numbers = (0..items.len()).filter(|&index| items[index].is_number());
            numbers.map(|index| format!("{pointer}/{index}")).collect()
        }
        _ => Vec::new(),
    }
}
