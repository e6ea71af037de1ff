//! Mends forms that are not YAML but that Go accepts, and that real repositories therefore hold.

use granit_parser::{ErrorKind, ScanError};

/// The text with the cause of `error` mended, if it is such a form. No line moves.
pub(crate) fn repair(text: &str, error: &ScanError) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    let mended = match error.kind() {
        ErrorKind::CommentNotSeparated if rest.starts_with('#') => format!(" {rest}"),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            format!("'-'{}", rest.strip_prefix('-')?)
        }
        ErrorKind::UnknownQuotedScalarEscape => unescape_apostrophes(rest)?,
        _ => return None,
    };
    Some(format!("{before}{mended}"))
}

/// Turns `\'` into `'` in the double-quoted scalar that opens `text`.
fn unescape_apostrophes(text: &str) -> Option<String> {
    let mut rest = text.strip_prefix('"')?.chars();
    let mut mended = String::from('"');
    loop {
        match rest.next()? {
            '"' => break,
            '\\' => match rest.next()? {
                '\'' => mended.push('\''),
                other => mended.extend(['\\', other]),
            },
            other => mended.push(other),
        }
    }
    mended.extend(['"'].into_iter().chain(rest));
    (mended.len() < text.len()).then_some(mended)
}
