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
        ErrorKind::TabInBlockIndentation => return untab_flow(text, before),
        // A block scalar may open in the column of its key.
        ErrorKind::SimpleKeyExpected if rest.starts_with(['|', '>']) && follows(before, &[':']) => {
            format!(" {rest}")
        }
        _ => return None,
    };
    Some(format!("{before}{mended}"))
}

fn follows(before: &str, signs: &[char]) -> bool {
    before.trim_end().ends_with(signs)
}

/// Between brackets, as in JSON, tabs may indent. Mends the run of such lines that `before` leads to.
fn untab_flow(text: &str, before: &str) -> Option<String> {
    let (before, rest) =
        text.split_at(before.rfind('\n').filter(|_| follows(before, &['[', '{', ',']))? + 1);
    let (mut mended, mut is_in_run) = (before.to_owned(), true);
    for line in rest.split_inclusive('\n') {
        let (indent, content) =
            line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len());
        is_in_run &= indent.contains('\t');
        mended += &if is_in_run { indent.replace('\t', " ") + content } else { line.to_owned() };
    }
    (mended != text).then_some(mended)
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
