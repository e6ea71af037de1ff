//! `index.yaml`, in YAML or JSON. It is read as a stream, and only what finds a chart is kept.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::BufRead;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span};
use jiff::Timestamp;
use utf8_chars::BufReadCharsExt;
use weir_expr::range::{Range, Version};

use crate::Error;

/// The longest name, version or URL that is kept.
const MAX_TEXT: usize = 8192;

/// The versions of each chart.
#[derive(Debug, Default, PartialEq)]
pub struct Index(HashMap<Box<str>, Box<[Listing]>>);

/// One version of a chart.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Listing {
    /// Only letters, digits and `.+-`.
    pub version: Box<str>,
    pub(super) url: Box<str>,
    pub(super) digest: Option<[u8; 32]>,
    /// In seconds. It decides between versions that differ only in their build.
    created: i64,
}

impl Index {
    /// An entry that is null, of the wrong shape or without a usable version is passed over.
    pub fn read(mut input: impl BufRead) -> Result<Self, Error> {
        let options = granit_parser::options! { emit_comments: false };
        let text = input.chars_raw().map(|read| {
            read.map_err(|error| ErrorKind::InputIo { error: error.into_io_error().into() })
        });
        Reader { events: Parser::new_from_fallible_iter_with_options(text, options), line: 1 }
            .index()
    }

    /// The version that is spelled like `wanted`, else the highest in that range.
    pub fn find(&self, chart: &str, wanted: &str) -> Result<&Listing, Error> {
        let all = self.0.get(chart).ok_or_else(|| Error::MissingRef(format!("chart {chart:?}")))?;
        if let Some(exact) = all.iter().find(|listing| &*listing.version == wanted) {
            return Ok(exact);
        }
        let range = wanted.parse::<Range>();
        let range = range.map_err(|error| Error::InvalidReference(error.to_string()))?;
        let fitting = all.iter().filter_map(|listing| {
            let version = Version::from_tag(&listing.version).filter(|one| range.contains(one))?;
            Some(((version, listing.created), listing))
        });
        let highest = fitting.rev().max_by(|a, b| a.0.cmp(&b.0)).map(|(_, listing)| listing);
        highest.ok_or_else(|| Error::MissingRef(format!("version of {chart:?} within {wanted:?}")))
    }
}

/// The start of a value, or the end of the collection that would have held it.
enum Item<'a> {
    Text(Cow<'a, str>),
    Null,
    Alias,
    Map,
    List,
    End,
}

struct Reader<E> {
    events: E,
    line: usize,
}

impl<'a, E: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Reader<E> {
    fn index(&mut self) -> Result<Index, Error> {
        let (mut index, mut has_version) = (Index::default(), false);
        let mut top = self.next()?;
        while matches!(top, Item::Null) {
            top = self.next()?;
        }
        let top = match top {
            Item::End => return Err(Error::Failed("the index is empty".into())),
            top => top,
        };
        self.fields(top, |this, key, value| match key {
            "entries" => this.fields(value, |this, chart, value| {
                let listings = this.listings(value)?;
                index.0.insert(chart.into(), listings.into());
                Ok(())
            }),
            "apiVersion" => this.text(value).map(|text| has_version = !text.is_empty()),
            _ => this.skip(value),
        })?;
        match has_version {
            true => Ok(index),
            false => Err(Error::Failed("it has no apiVersion, so it is no Helm index".into())),
        }
    }

    fn listings(&mut self, list: Item<'a>) -> Result<Vec<Listing>, Error> {
        let mut listings = Vec::new();
        self.items(list, |this, entry| {
            let listing = this.listing(entry)?;
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".+-".contains(&byte);
            if (1..=128).contains(&listing.version.len()) && listing.version.bytes().all(allowed) {
                listings.push(listing);
            }
            Ok(())
        })?;
        Ok(listings)
    }

    fn listing(&mut self, entry: Item<'a>) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        self.fields(entry, |this, key, value| {
            match key {
                "version" => listing.version = this.text(value)?.into(),
                "digest" => {
                    let text = this.text(value)?;
                    listing.digest =
                        hex::FromHex::from_hex(text.trim_start_matches("sha256:")).ok();
                }
                "created" => {
                    listing.created = this.text(value)?.parse().map_or(0, Timestamp::as_second);
                }
                "urls" => this.items(value, |this, url| {
                    let url = this.text(url)?;
                    if listing.url.is_empty() {
                        listing.url = url.into();
                    }
                    Ok(())
                })?,
                "<<" => this.pass_over(value)?,
                _ => this.skip(value)?,
            }
            Ok(())
        })?;
        Ok(listing)
    }

    /// `each` must read the value to its end. What is no mapping has no fields.
    fn fields(
        &mut self,
        start: Item<'a>,
        mut each: impl FnMut(&mut Self, &str, Item<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !matches!(start, Item::Map) {
            return self.pass_over(start);
        }
        loop {
            let key = match self.next()? {
                Item::End => return Ok(()),
                key => self.text(key)?,
            };
            let value = self.next()?;
            each(self, &key, value)?;
        }
    }

    fn items(
        &mut self,
        start: Item<'a>,
        mut each: impl FnMut(&mut Self, Item<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !matches!(start, Item::List) {
            return self.pass_over(start);
        }
        loop {
            match self.next()? {
                Item::End => return Ok(()),
                item => each(self, item)?,
            }
        }
    }

    /// Empty for what is not text.
    fn text(&mut self, item: Item<'a>) -> Result<Cow<'a, str>, Error> {
        match item {
            Item::Text(text) if text.len() <= MAX_TEXT => Ok(text),
            other => self.pass_over(other).map(|()| Cow::default()),
        }
    }

    /// Skips what stands in the place of something needed. An alias might have been just that.
    fn pass_over(&mut self, item: Item<'a>) -> Result<(), Error> {
        if matches!(item, Item::Alias) {
            let line = self.line;
            return Err(Error::Failed(format!(
                "line {line}: an alias stands for an entry, its version or its URLs; write them out"
            )));
        }
        self.skip(item)
    }

    fn skip(&mut self, mut item: Item<'a>) -> Result<(), Error> {
        let mut depth = 0;
        loop {
            match item {
                Item::Map | Item::List => depth += 1,
                Item::End => depth -= 1,
                _ => {}
            }
            if depth <= 0 {
                return Ok(());
            }
            item = self.next()?;
        }
    }

    fn next(&mut self) -> Result<Item<'a>, Error> {
        for event in &mut self.events {
            let (event, span) = event.map_err(|error| {
                let (line, why) = (error.marker().line(), error.info());
                Error::Failed(format!("line {line}: it is neither YAML nor JSON: {why}"))
            })?;
            self.line = span.start.line();
            return Ok(match event {
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }
                    if matches!(&*value, "" | "~" | "null") =>
                {
                    Item::Null
                }
                Event::Scalar { value, .. } => Item::Text(value),
                Event::Alias { .. } => Item::Alias,
                Event::MappingStart { .. } => Item::Map,
                Event::SequenceStart { .. } => Item::List,
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => Item::End,
                _ => continue,
            });
        }
        Ok(Item::End)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INDEX: &str = "\
apiVersion: v1
entries:
  gone:
  odd: {version: 1.0.0}
  web:
  - null
  - text
  - {version: [1], urls: [list.tgz]}
  - {version: ../9.0.0, urls: [path.tgz]}
  - version: 1.10.0+old
    created: 2024-01-01T00:00:00Z
    maintainers: &people [{name: Ann, version: 8.0.0}]
    urls: [old.tgz]
  - {version: 1.10.0+new, created: '2024-01-01T00:00:01.5Z', urls: [new.tgz, mirror.tgz]}
  - {version: v1.9.0, maintainers: *people, urls: [nine.tgz]}
  - {version: 2.0.0-rc.1, urls: [rc.tgz]}
  - {version: 1.10, urls: [short.tgz]}
";

    fn read(text: &str) -> Result<Index, Error> {
        Index::read(text.as_bytes())
    }

    #[test]
    fn the_exact_spelling_wins_and_then_the_highest_and_newest_in_the_range() {
        let index = read(INDEX).unwrap();
        for (wanted, url) in [
            ("*", "new.tgz"),
            ("1.10.0+old", "old.tgz"),
            ("1.9.0", "nine.tgz"),
            (">=1.0.0-0", "rc.tgz"),
            ("1.10", "short.tgz"),
        ] {
            assert_eq!(&*index.find("web", wanted).unwrap().url, url, "{wanted}");
        }
        for (chart, wanted) in [("web", "3.x"), ("web", "newest"), ("odd", "*"), ("absent", "*")] {
            assert!(index.find(chart, wanted).is_err(), "{chart} {wanted}");
        }
    }

    #[test]
    fn json_and_other_spellings_read_alike() {
        for text in [
            INDEX.replace('\n', "\r\n"),
            format!("\u{feff}{INDEX}"),
            format!("---\n---\n# A note\n{INDEX}---\n"),
        ] {
            assert_eq!(read(&text), read(INDEX));
        }
        let json = "{\n\t\"entries\":{\"web\":[null,{\"description\":\"\\ud83d\\ude00\",\"urls\":[\"a\\/b\"],\"version\":\"1.0.0\"}]},\n\t\"apiVersion\":\"v1\"\n}";
        assert_eq!(
            read(json),
            read("apiVersion: v1\nentries: {web: [{version: 1.0.0, urls: [a/b]}]}")
        );
    }

    #[test]
    fn what_is_no_index_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "empty"),
            ("<html>Sign in</html>", "no apiVersion"),
            (r#"{"apiVersion": "v1", "entries": {"web": ["#, "line 1"),
            ("apiVersion: &v 1.0.0\nentries: {web: [{version: *v}]}", "line 2: an alias"),
            (&"[".repeat(100_000), "neither YAML nor JSON"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_damaged_index_never_gives_a_version_that_is_unfit_for_a_file_name() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let mut bytes = INDEX.as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                bytes[at] = *random.choice(b"[]{}:-&*?/\"\n \xff").unwrap();
            }
            let index = Index::read(bytes.as_slice()).unwrap_or_default();
            assert!(index.0.values().flatten().all(|one| !one.version.contains(['/', '?'])));
        }
    }
}
