//! Patterns for paths, in the two dialects that Helm uses.

use std::ops::RangeInclusive;
use std::str::Chars;

const MAX_NESTING: usize = 32;

/// A pattern in which `*` and `?` stop at a `/`.
#[derive(Debug)]
pub struct Glob(Vec<Part>);

#[derive(Debug)]
enum Part {
    Literal(char),
    One,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
    Run { crosses_folders: bool },
    Either(Vec<Glob>),
}

impl Glob {
    /// The dialect of `.helmignore`, with `[a-z]` and `[^a]`. Nothing if malformed.
    pub fn path(pattern: &str) -> Option<Self> {
        Self::read(&mut pattern.chars(), None)
    }

    /// The dialect of `.Files.Glob`, with `**`, `{a,b}` and `[!a]`. Nothing if malformed.
    pub(crate) fn files(pattern: &str) -> Option<Self> {
        Self::read(&mut pattern.chars(), Some(0))
    }

    /// `braces` counts those that are open, in the dialect that has them.
    fn read(text: &mut Chars, braces: Option<usize>) -> Option<Self> {
        let mut parts = Vec::new();
        while !(braces > Some(0) && text.as_str().starts_with([',', '}'])) {
            let Some(character) = text.next() else { break };
            parts.push(match (character, braces) {
                ('\\', _) => Part::Literal(text.next()?),
                ('?', _) => Part::One,
                ('*', _) => Part::Run { crosses_folders: braces.is_some() && skip(text, '*') },
                ('[', _) => class(text, if braces.is_some() { '!' } else { '^' })?,
                ('{', Some(MAX_NESTING)) => return None,
                ('{', Some(open)) => {
                    let mut choices = vec![Self::read(text, Some(open + 1))?];
                    while text.next() == Some(',') {
                        choices.push(Self::read(text, Some(open + 1))?);
                    }
                    Part::Either(choices)
                }
                (other, _) => Part::Literal(other),
            });
        }
        Some(Self(parts))
    }

    pub fn matches(&self, path: &str) -> bool {
        self.ends(path, vec![0]).last() == Some(&path.len())
    }

    /// Every offset at which a match that begins at one of `starts` can end, in order.
    fn ends(&self, path: &str, mut starts: Vec<usize>) -> Vec<usize> {
        for part in &self.0 {
            match part {
                _ if starts.is_empty() => break,
                Part::Either(choices) => {
                    starts = choices.iter().flat_map(|c| c.ends(path, starts.clone())).collect();
                    starts.sort_unstable();
                    starts.dedup();
                }
                Part::Run { crosses_folders } => starts = runs(path, &starts, *crosses_folders),
                single => starts.retain_mut(|at| {
                    let next = path[*at..].chars().next().filter(|&next| single.accepts(next));
                    next.inspect(|next| *at += next.len_utf8()).is_some()
                }),
            }
        }
        starts
    }
}

impl Part {
    fn accepts(&self, character: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == character,
            Self::Class { negated, ranges } => {
                ranges.iter().any(|range| range.contains(&character)) != *negated
            }
            _ => character != '/',
        }
    }
}

fn runs(path: &str, starts: &[usize], crosses_folders: bool) -> Vec<usize> {
    let mut ends: Vec<usize> = Vec::new();
    for &start in starts {
        if ends.last() < Some(&start) {
            let run = path[start..].char_indices().take_while(|c| crosses_folders || c.1 != '/');
            ends.push(start);
            ends.extend(run.map(|(at, character)| start + at + character.len_utf8()));
        }
    }
    ends
}

fn skip(text: &mut Chars, sign: char) -> bool {
    text.as_str().starts_with(sign) && text.next().is_some()
}

/// Reads what follows a `[`.
fn class(text: &mut Chars, negation: char) -> Option<Part> {
    let negated = skip(text, negation);
    let mut ranges: Vec<RangeInclusive<char>> = Vec::new();
    loop {
        let range = match text.next()? {
            ']' => return (!ranges.is_empty()).then_some(Part::Class { negated, ranges }),
            '-' => *ranges.pop()?.start()..=text.next().filter(|&last| last != ']')?,
            '\\' => text.next().map(|member| member..=member)?,
            member => member..=member,
        };
        ranges.push(range);
    }
}
