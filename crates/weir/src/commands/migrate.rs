//! `weir migrate`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use weir_migrate::Rewritten;

#[derive(clap::Args)]
pub struct Args {
    /// A manifest, or a folder whose .yaml, .yml and .json files are rewritten
    path: PathBuf,
    /// List the changes, write nothing, and exit with 1 if there are any
    #[arg(long, visible_alias = "dry-run")]
    check: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut changed, mut report, mut problems) = (Vec::new(), String::new(), String::new());
    for file in manifests(&args.path)? {
        match migrate(&file) {
            Ok(new) if new.changes.is_empty() => {}
            Ok(new) => {
                for change in &new.changes {
                    writeln!(report, "{}:{}: {}", file.display(), change.line, change.description)?;
                }
                changed.push((file, new.text));
            }
            Err(error) => write!(problems, "\n{}: {error:#}", file.display())?,
        }
    }
    // A patch and its target may be in different files, so all change or none does.
    if !problems.is_empty() {
        bail!("nothing was written, since these need a change by hand:{problems}");
    }
    crate::terminal::print(&crate::terminal::plain(&report))?;
    let files = format!("{} file{}", changed.len(), if changed.len() == 1 { "" } else { "s" });
    if args.check {
        ensure!(changed.is_empty(), "{files} would change");
    }
    let staged = changed.iter().map(|(file, text)| {
        stage(file, text).with_context(|| format!("cannot write {}", file.display()))
    });
    for (draft, file) in staged.collect::<anyhow::Result<Vec<_>>>()? {
        draft.persist(&file).with_context(|| format!("cannot replace {}", file.display()))?;
    }
    eprintln!("{files} changed");
    Ok(())
}

/// Links inside a folder are not followed, so nothing outside it is written.
fn manifests(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        return Ok(vec![path.to_owned()]);
    }
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Vec::new();
    for entry in walk.sort_by_file_name(Ord::cmp).build() {
        let entry = entry?;
        let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        let is_manifest = ["yaml", "yml", "json"].iter().any(|known| extension == *known)
            || entry.file_name() == "Kustomization";
        if is_manifest && entry.file_type().is_some_and(|kind| kind.is_file()) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn migrate(file: &Path) -> anyhow::Result<Rewritten> {
    let text = std::fs::read_to_string(file)?;
    Ok(stacker::grow(weir_kustomize::STACK_BYTES, || weir_migrate::text(&text))?)
}

/// Writes the new text beside the file, with its permissions. Returns it and the path to replace.
fn stage(file: &Path, text: &str) -> std::io::Result<(tempfile::TempPath, PathBuf)> {
    let file = file.canonicalize()?;
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(file.metadata()?.permissions())?;
    draft.as_file().sync_all()?;
    Ok((draft.into_temp_path(), file))
}
