//! Paths with `/`. The forms that begin with `os` are the same, as they are on Linux.

use super::Param::Text;
use super::{Function, function};

pub(super) const FUNCTIONS: &[Function] = &[
    function("base osBase", &[Text], |a| Ok(base(&a.str(0)).into())),
    function("dir osDir", &[Text], |a| Ok(clean(a.str(0).trim_end_matches(|c| c != '/')).into())),
    function("clean osClean", &[Text], |a| Ok(clean(&a.str(0)).into())),
    function("ext osExt", &[Text], |a| {
        let path = a.str(0);
        let last = path.rfind(['.', '/']).map(|at| &path[at..]);
        Ok(last.filter(|last| last.starts_with('.')).unwrap_or_default().into())
    }),
    function("isAbs osIsAbs", &[Text], |a| Ok(a.text(0).starts_with(b"/").into())),
];

fn base(path: &str) -> &str {
    let nameless = if path.is_empty() { "." } else { "/" };
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(nameless)
}

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut kept = String::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let last = kept.rsplit('/').next().filter(|_| part == "..");
        match last {
            Some("") if root == "/" => {}
            None | Some("" | "..") => kept.extend([if kept.is_empty() { "" } else { "/" }, part]),
            Some(last) => kept.truncate((kept.len() - last.len()).saturating_sub(1)),
        }
    }
    if root.is_empty() && kept.is_empty() { ".".to_owned() } else { format!("{root}{kept}") }
}
