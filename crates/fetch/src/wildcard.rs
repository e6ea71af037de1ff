//! Patterns for one name, with `*` and `?`.

use std::ops::RangeInclusive;
use std::str::Chars;

#[derive(Debug)]
pub struct Wildcard(Vec<Token>);

#[derive(Debug)]
enum Token {
    Star,
    Literal(char),
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Token {
    fn plain(character: char) -> Self {
        match character {
            '*' => Self::Star,
            '?' => Self::Class { negated: true, ranges: Vec::new() },
            literal => Self::Literal(literal),
        }
    }

    /// Reads what follows a `[`.
    fn class(text: &mut Chars) -> Option<Self> {
        let skip =
            |text: &mut Chars, sign| text.as_str().starts_with(sign) && text.next().is_some();
        let member = |text: &mut Chars| match text.next()? {
            '\\' => text.next(),
            '-' | ']' => None,
            member => Some(member),
        };
        let (negated, mut ranges) = (skip(text, '^'), Vec::new());
        while ranges.is_empty() || !skip(text, ']') {
            let first = member(text)?;
            ranges.push(first..=if skip(text, '-') { member(text)? } else { first });
        }
        Some(Self::Class { negated, ranges })
    }

    fn accepts(&self, character: char) -> bool {
        match self {
            Self::Star => true,
            Self::Literal(literal) => *literal == character,
            Self::Class { negated, ranges } => {
                ranges.iter().any(|range| range.contains(&character)) != *negated
            }
        }
    }
}

impl Wildcard {
    /// OpenSSH's dialect, in which every other character stands for itself.
    pub fn host(pattern: &str) -> Self {
        Self(pattern.chars().map(Token::plain).collect())
    }

    /// Go's dialect for file names, which adds `[a-z]`, `[^a]` and `\`. Nothing if malformed.
    pub fn file(pattern: &str) -> Option<Self> {
        let (mut text, mut tokens) = (pattern.chars(), Vec::new());
        while let Some(character) = text.next() {
            tokens.push(match character {
                '\\' => Token::Literal(text.next()?),
                '[' => Token::class(&mut text)?,
                other => Token::plain(other),
            });
        }
        Some(Self(tokens))
    }

    pub fn matches(&self, name: &str) -> bool {
        let (mut tokens, mut rest) = (self.0.as_slice(), name.chars());
        // Only the latest star ever needs to take more, which keeps this from being exponential.
        let mut after_star = None;
        loop {
            if let [Token::Star, others @ ..] = tokens {
                after_star = Some((others, rest.clone()));
                tokens = others;
                continue;
            }
            match (tokens.split_first(), rest.next()) {
                (None, None) => return true,
                (Some((token, others)), Some(next)) if token.accepts(next) => tokens = others,
                _ => {
                    let Some((others, resume)) = &mut after_star else { return false };
                    if resume.next().is_none() {
                        return false;
                    }
                    (tokens, rest) = (others, resume.clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|skip| by_definition(rest, &name[skip..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|next| [b'?', *next].contains(first))
                    && by_definition(rest, &name[1..])
            }
        }
    }

    #[test]
    fn matching_agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |letters: &str| -> String {
            (0..random.usize(..7))
                .map(|_| letters.as_bytes()[random.usize(..letters.len())] as char)
                .collect()
        };
        for _ in 0..5000 {
            let (pattern, name) = (text("ab*?"), text("ab"));
            let expected = by_definition(pattern.as_bytes(), name.as_bytes());
            assert_eq!(Wildcard::host(&pattern).matches(&name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn file_patterns_have_classes_and_escapes() {
        let pattern = Wildcard::file(r"[a-c_][^0-9]\*").unwrap();
        assert!(pattern.matches("bx*") && pattern.matches("_é*"));
        assert!(!pattern.matches("b1*") && !pattern.matches("bxy"));
        assert!(["[a", "[]", "a\\", "[a-]"].into_iter().all(|bad| Wildcard::file(bad).is_none()));
    }
}
