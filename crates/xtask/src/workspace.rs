//! Building and running the workspace's programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    // `cargo run` describes this crate in the environment. Build scripts watch these variables,
    // and would run again each time that they came or went.
    for (key, _) in env::vars_os() {
        let name = key.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&key);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).display().to_string();
    let status = command.status().map_err(|error| format!("cannot run {program}: {error}"))?;
    status.success().then_some(()).ok_or_else(|| format!("{program} failed ({status})").into())
}

/// Builds a helper with the features of the whole workspace, so that it shares the tests' build.
pub fn build_helper(name: &str) -> Result<PathBuf> {
    run(cargo().args(["build", "--workspace", "--bin", name]))?;
    Ok(env::current_exe()?.with_file_name(name))
}

/// The paths of outside programs such as `kustomize`, downloaded if need be. No names means all.
pub fn programs(names: &[&str]) -> Result<Vec<PathBuf>> {
    let mut command = Command::new(build_helper("weir-programs")?);
    let output = command.args(names).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err("the programs that this needs are missing".into());
    }
    Ok(String::from_utf8(output.stdout)?.lines().map(PathBuf::from).collect())
}

/// Builds a program as users get it.
pub fn build_release(name: &str) -> Result<PathBuf> {
    run(cargo().args(["build", "--release", "--package", "weir", "--package", name]))?;
    Ok(env::current_exe()?.with_file_name(format!("../release/{name}")))
}

/// Builds `weir` to run on any Linux, or alone in an image. Only the last crate is compiled for that.
pub fn build_static() -> Result<PathBuf> {
    let flags = ["-C", "target-feature=+crt-static", "-C", "relocation-model=static"];
    let flags = if cfg!(target_os = "linux") { &flags[..] } else { &[] };
    run(cargo()
        .args(["rustc", "--release", "--locked", "--package", "weir", "--bin", "weir", "--"])
        .args(flags))?;
    Ok(env::current_exe()?.with_file_name("../release/weir"))
}
