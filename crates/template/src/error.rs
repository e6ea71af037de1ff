//! What went wrong in a template, and where.

use std::fmt;

use bstr::ByteSlice;

/// How many callers are printed at each end of a long chain.
const SHOWN_CALLERS: usize = 6;
const LONGEST_EXPRESSION: usize = 120;

/// A cause, the place where it arose, and the calls that led there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    cause: Cause,
    trace: Vec<Place>,
    /// Whether the template that is being left has added its place.
    is_placed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Syntax(String),
    /// A function or a field was given what it cannot take.
    #[error("{0}")]
    Misuse(String),
    /// The template's own message, from `fail` or `required`.
    #[error("{0}")]
    Refused(String),
    #[error("{what} are nested more than {limit} levels deep; does one contain itself?")]
    TooDeep { what: &'static str, limit: usize },
    #[error("rendering takes more than {0} steps")]
    TooManySteps(u64),
    #[error("the output and the values in use take more than {} MiB", .0 >> 20)]
    TooLarge(usize),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub template: String,
    pub line: usize,
    pub expression: String,
}

impl Error {
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The failing expression, then each call that led to it.
    pub fn trace(&self) -> &[Place] {
        &self.0.trace
    }

    /// Whether a limit was reached, which no function may hide.
    pub(crate) fn is_limit(&self) -> bool {
        !matches!(self.0.cause, Cause::Syntax(_) | Cause::Misuse(_) | Cause::Refused(_))
    }

    /// Records the place, unless an inner expression of the same template has done so.
    #[cold]
    pub(crate) fn at(mut self, template: &str, source: &[u8], start: usize, end: usize) -> Self {
        if !std::mem::replace(&mut self.0.is_placed, true) {
            let line = 1 + memchr::memchr_iter(b'\n', &source[..start]).count();
            let written = source[start..end.min(start + LONGEST_EXPRESSION)].to_str_lossy();
            let expression = written.split_whitespace().collect::<Vec<_>>().join(" ");
            self.0.trace.push(Place { template: template.to_owned(), line, expression });
        }
        self
    }

    /// Lets the calling template add its place.
    pub(crate) fn in_callee(mut self) -> Self {
        self.0.is_placed = false;
        self
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Box::new(Details { cause, trace: Vec::new(), is_placed: false }))
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Cause::Misuse(message).into()
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { cause, trace, .. } = &*self.0;
        write!(f, "{cause}")?;
        let hidden = SHOWN_CALLERS..trace.len().saturating_sub(SHOWN_CALLERS);
        for (index, Place { template, line, expression }) in trace.iter().enumerate() {
            if !hidden.contains(&index) {
                let link = if index == 0 { "at" } else { "from" };
                write!(f, "\n  {link} {template}:{line}: {expression}")?;
            } else if index == hidden.start {
                write!(f, "\n  and {} more calls", hidden.len())?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
