//! The forms in which Weir is given out. The same input always gives the same bytes.

pub mod chart;
pub mod image;

use std::io;

use flate2::Compression;
use flate2::write::GzEncoder;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A file of an archive.
pub struct Entry<'a> {
    pub path: &'a str,
    pub mode: u32,
    pub content: &'a [u8],
}

impl<'a> Entry<'a> {
    pub fn text(path: &'a str, text: &'a str) -> Self {
        Self { path, mode: 0o644, content: text.as_bytes() }
    }
}

/// A path that ends in a slash is a directory.
pub fn tar(entries: &[Entry<'_>]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for Entry { path, mode, content } in entries {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(if path.ends_with('/') {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_size(content.len() as u64);
        header.set_mode(*mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, *content)?;
    }
    archive.into_inner()
}

pub fn gzip(mut bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    io::copy(&mut bytes, &mut packer)?;
    packer.finish()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

/// The machine's architecture, as images and Go name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
