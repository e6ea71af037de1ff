//! Prints the path of each program named, or of all of them, downloading what is missing.

use std::process::ExitCode;

use weir_sandbox::Program;

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let wanted = |program: &Program| names.is_empty() || names.iter().any(|n| n == program.name());
    for program in Program::ALL.into_iter().filter(wanted) {
        match program.locate() {
            Ok(path) => println!("{}", path.display()),
            Err(error) => {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}
