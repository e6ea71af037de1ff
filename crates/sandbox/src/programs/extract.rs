//! Takes programs out of a conda package: a `.tar.bz2`, or a `.conda` zip around a zstd tar.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Puts `bin/NAME`, for each of `names`, into `directory`. A program appears whole or not at all.
pub fn programs(package: File, file: &str, names: Vec<&str>, directory: &Path) -> io::Result<()> {
    let package = BufReader::new(package);
    let Some(stem) = file.strip_suffix(".conda") else {
        return from_tar(bzip2::bufread::MultiBzDecoder::new(package), names, directory);
    };
    let mut zip = zip::ZipArchive::new(package)?;
    from_tar(zstd::Decoder::new(zip.by_name(&format!("pkg-{stem}.tar.zst"))?)?, names, directory)
}

fn from_tar(tar: impl Read, mut missing: Vec<&str>, directory: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        let wanted = missing.iter().position(|name| path == Path::new("bin").join(name));
        let Some(name) = wanted.map(|index| missing.swap_remove(index)) else { continue };
        let partial = directory.join(".partial");
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(0o755);
        io::copy(&mut entry, &mut options.open(&partial)?)?;
        fs::rename(partial, directory.join(name))?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    Err(io::Error::other(format!("the package does not hold {}", missing.join(" or "))))
}
