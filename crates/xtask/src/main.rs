//! `cargo xtask`: chores for working on Weir. Cargo builds this crate apart from the workspace,
//! so it stays light, and heavier chores are programs of the workspace that it builds and runs.

mod workspace;

use std::process::ExitCode;

use workspace::{Result, cargo, run};

const USAGE: &str = "\
usage: cargo xtask test [ARGUMENTS FOR cargo test]";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((chore, rest)) if chore == "test" => test(rest),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn test(arguments: &[String]) -> Result<()> {
    workspace::programs(&[])?;
    run(cargo().args(["test", "--workspace"]).args(arguments))
}
