//! Charts as gzipped tar archives, with everything inside one folder.

use std::io::{self, Read};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use weir_tree::TreePath;

use super::load::Budget;
use super::{Chart, File, Metadata};
use crate::Error;

pub(super) fn read(archive: &[u8], budget: &mut Budget) -> Result<Vec<File>, Error> {
    // The limit is on the stream, so that headers and long names count too.
    let allowed = budget.left() + 1;
    let mut stream = MultiGzDecoder::new(archive).take(allowed);
    let files = entries(&mut stream, allowed);
    // The checksum comes after the files. What follows it may be padding, which has no header.
    let rest = io::copy(&mut stream, &mut io::sink());
    budget.spend(allowed - stream.limit())?;
    match rest {
        Err(error) if stream.get_ref().header().is_some() => Err(broken(error)),
        _ => files,
    }
}

fn broken(error: io::Error) -> Error {
    Error::Archive(error.to_string().escape_debug().to_string())
}

fn entries(stream: impl Read, allowed: u64) -> Result<Vec<File>, Error> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(stream).entries().map_err(broken)? {
        let mut entry = entry.map_err(broken)?;
        let kind = entry.header().entry_type();
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with('/') {
            continue;
        }
        if kind.is_gnu_sparse() {
            return Err(Error::Archive(format!("{path:?} is a sparse file")));
        }
        let inner = path.split_once('/').map(|(_, inner)| inner).filter(|p| !p.starts_with('/'));
        let inner = inner.and_then(|inner| TreePath::parse(inner).ok());
        let name = inner.filter(|name| *name != TreePath::root()).ok_or(Error::Outside(path))?;
        if entry.size() >= allowed {
            return Err(Error::TooLarge);
        }
        let mut data = vec![0; entry.size() as usize];
        entry.read_exact(&mut data).map_err(broken)?;
        files.push(File::new(name.as_str().to_owned(), data.into()));
    }
    Ok(files)
}

type Builder = tar::Builder<GzEncoder<Vec<u8>>>;

pub(super) fn write(chart: &Chart) -> Vec<u8> {
    let mut builder = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    append(&mut builder, chart, &chart.metadata.name)
        .and_then(|()| builder.into_inner()?.finish())
        .expect("a loaded chart's names are clean, and memory takes every write")
}

fn append(builder: &mut Builder, chart: &Chart, folder: &str) -> io::Result<()> {
    let mut add = |name: &str, data: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        builder.append_data(&mut header, format!("{folder}/{name}"), data)
    };
    let has = |name: &str| chart.files().iter().any(|file| file.name == name);
    let mut metadata = Metadata::clone(&chart.metadata);
    if has("requirements.yaml") {
        metadata.dependencies.clear();
    }
    add("Chart.yaml", yaml(&metadata)?.as_bytes())?;
    if let Some(lock) = chart.lock().filter(|_| !has("requirements.lock")) {
        add("Chart.lock", yaml(lock)?.as_bytes())?;
    }
    if let Some(text) = &chart.defaults.text {
        add("values.yaml", text)?;
    }
    if let Some(schema) = chart.schema() {
        add("values.schema.json", schema)?;
    }
    for file in chart.templates().iter().chain(chart.files()) {
        add(&file.name, &file.data)?;
    }
    let mut taken = std::collections::BTreeSet::new();
    for (index, subchart) in chart.subcharts.iter().enumerate() {
        // One chart can be there in two versions, and some names mean something under `charts/`.
        let name = &subchart.metadata.name;
        let usable = !name.starts_with(['_', '.']) && !name.ends_with(".tgz") && taken.insert(name);
        let entry = if usable { name.clone() } else { format!("{index}-{name}-{index}") };
        append(builder, subchart, &format!("{folder}/charts/{entry}"))?;
    }
    Ok(())
}

fn yaml(value: &impl Serialize) -> io::Result<String> {
    Ok(weir_yaml::to_yaml(&serde_json::to_value(value)?))
}
