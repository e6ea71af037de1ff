//! Prints the path of each program named, or of all that the tests use, downloading what is missing.
//! With no names, the last line is the directory of GnuPG and OpenSSH.

use std::process::ExitCode;

use weir_sandbox::Program;

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let wanted = |program: &Program| {
        (names.is_empty() && *program != Program::Kubelet)
            || names.iter().any(|n| n == program.name())
    };
    let paths = Program::ALL.into_iter().filter(wanted).map(Program::locate);
    for path in paths.chain(names.is_empty().then(weir_sandbox::suite)) {
        match path {
            Ok(path) => println!("{}", path.display()),
            Err(error) => {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}
