//! Finds a chart in a folder, an archive or a registry.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use weir_helm::{Chart, Ignore, MAX_CHART_BYTES};
use weir_tree::{File, Limits, TreeBuilder, TreePath};

use super::registry;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A folder, a .tgz, or oci://HOST/PATH with an optional :TAG or @DIGEST
    chart: String,
    /// The version or range to pull from a registry [default: the highest release]
    #[arg(long, value_name = "RANGE")]
    version: Option<String>,
    /// Allow a registry that does not speak TLS
    #[arg(long)]
    plain_http: bool,
}

impl Args {
    pub fn load(&self) -> Result<Chart> {
        let path = Path::new(&self.chart);
        let chart = if let Some(reference) = self.chart.strip_prefix("oci://") {
            let pulled = registry::pull(reference, self.version.as_deref(), self.plain_http);
            return Ok(Chart::from_archive(&pulled.context("cannot pull the chart")?)?);
        } else if path.is_dir() {
            from_folder(path)
        } else {
            read(path, MAX_CHART_BYTES).and_then(|archive| Ok(Chart::from_archive(&archive)?))
        };
        chart.with_context(|| format!("cannot load {}", self.chart))
    }
}

fn read(path: &Path, most: u64) -> Result<Vec<u8>> {
    let file = fs::File::open(path)?;
    let mut data = Vec::with_capacity(file.metadata()?.len().min(most) as usize + 1);
    file.take(most + 1).read_to_end(&mut data)?;
    ensure!(data.len() as u64 <= most, weir_helm::Error::TooLarge);
    Ok(data)
}

/// Follows links, as Helm does, and never opens what `.helmignore` names.
fn from_folder(root: &Path) -> Result<Chart> {
    ensure!(root.join("Chart.yaml").exists(), weir_helm::Error::NoChart);
    let list = root.join(Ignore::FILE);
    let ignore =
        Ignore::parse(&if list.exists() { read(&list, MAX_CHART_BYTES)? } else { vec![] })?;
    let name = |root: &Path, path: &Path| {
        path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
    };
    let top = PathBuf::from(root);
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).follow_links(true).filter_entry(move |entry| {
        !ignore.covers(&name(&top, entry.path()), entry.file_type().is_some_and(|t| t.is_dir()))
    });
    let (mut tree, mut left) = (TreeBuilder::new(Limits::default()), MAX_CHART_BYTES);
    for entry in walk.build() {
        let entry = entry?;
        if let Some(kind) = entry.file_type().filter(|kind| !kind.is_dir()) {
            let name = name(root, entry.path());
            ensure!(kind.is_file(), "{name} is not a regular file");
            let data = read(entry.path(), left).with_context(|| name.clone())?;
            left -= data.len() as u64;
            tree.add_file(&TreePath::parse(&name)?, File::new(data, false))?;
        }
    }
    Ok(Chart::from_tree(&tree.finish(), &TreePath::root())?)
}
