//! GnuPG and OpenSSH, for tests. They need libraries and their own paths written into them, so a
//! pinned micromamba installs them, checking each package against conda-forge's index.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use super::{Program, cache_directory};
use crate::vendors::output;
use crate::{During, Error};

const PACKAGES: [&str; 2] = ["gnupg=2.5.18", "openssh=10.5p1"];

/// The directory that holds gpg, openssl, ssh-keygen, sshd and their kin.
pub fn suite() -> Result<PathBuf, Error> {
    let home = cache_directory()
        .during("find a cache directory")?
        .join(PACKAGES.join("-").replace('=', "-"));
    fs::create_dir_all(&home).during("make a directory for GnuPG and OpenSSH")?;
    let lock = File::create(home.join(".lock")).during("lock their directory")?;
    lock.lock().during("lock their directory")?;
    let (prefix, done) = (home.join("env"), home.join(".installed"));
    if !done.is_file() {
        let mut command = Command::new(Program::Micromamba.locate()?);
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--no-rc",
            "--override-channels",
            "--channel=conda-forge",
        ]);
        command.arg("--root-prefix").arg(home.join("root")).arg("--prefix").arg(&prefix);
        output(command.args(PACKAGES).env("HOME", &home))?;
        fs::write(done, "").during("mark them as installed")?;
    }
    Ok(prefix.join("bin"))
}
