//! A served repository with a work tree, changed through the real `git`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::{During, Error, Scratch};

/// A commit is served as soon as it is made; there is nothing to push.
#[derive(Clone)]
pub struct Repository {
    path: PathBuf,
    url: String,
    _scratch: Arc<Scratch>,
}

impl Repository {
    pub(super) fn create(scratch: Arc<Scratch>, name: &str, url: String) -> Result<Self, Error> {
        let path = scratch.path().join(name);
        fs::create_dir_all(&path).during(format!("create the repository {name}"))?;
        let repository = Self { path, url, _scratch: scratch };
        repository.git(&["init", "--initial-branch=main", "--template="])?;
        repository.git(&["config", "gc.auto", "0"])?;
        Ok(repository)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The work tree.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        let file = self.path.join(path);
        let directories = file.parent().map_or(Ok(()), fs::create_dir_all);
        directories.and_then(|()| fs::write(file, content)).during(format!("write {path}"))
    }

    /// Removes a file, or a directory with all that it holds.
    pub fn remove(&self, path: &str) -> Result<(), Error> {
        let file = self.path.join(path);
        let removed = if file.is_dir() { fs::remove_dir_all(file) } else { fs::remove_file(file) };
        removed.during(format!("remove {path}"))
    }

    /// Commits the whole work tree and gives the commit's id.
    pub fn commit(&self, message: &str) -> Result<String, Error> {
        self.git(&["add", "--all", "--force"])?;
        self.git(&["commit", "--allow-empty", "--message", message])?;
        self.git(&["rev-parse", "HEAD"])
    }

    /// Puts an annotated tag on the last commit.
    pub fn tag(&self, name: &str) -> Result<(), Error> {
        self.git(&["tag", "--force", "--message", name, name]).map(drop)
    }

    /// Runs any other git command here and gives its trimmed output.
    pub fn git(&self, arguments: &[&str]) -> Result<String, Error> {
        let output = git(&self.path).args(arguments).output().during("run git")?;
        if !output.status.success() {
            let output = String::from_utf8_lossy(&output.stderr).into_owned();
            return Err(Error::Git { arguments: arguments.join(" "), output });
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// git, apart from the user's configuration and environment.
pub(super) fn git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(directory).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")]);
    command.args(["-c", "user.name=Weir sandbox", "-c", "user.email=sandbox@weir.invalid"]);
    command
}
