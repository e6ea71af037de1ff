//! `cargo xtask parity DIR`: runs a corpus through Weir and the real kustomize, and compares.
//!
//! `DIR/cases.tsv` has a header, then a line a case: tool, path, values, and `ok` or `error`.
//! Weir's CRDs are compared with those beneath the directory `schemas` beside `DIR`.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use crate::workspace::{self, Result};

/// Each program's time for a case is its best of this many runs, since a run takes so little time
/// that one pause of the machine outweighs it.
const RUNS: usize = 3;

struct Tools {
    corpus: PathBuf,
    weir: PathBuf,
    kustomize: PathBuf,
}

struct Run {
    output: Output,
    time: Duration,
}

pub fn run(arguments: &[String]) -> Result<()> {
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let (corpus, weir) = match arguments[..] {
        [corpus, "--weir", weir] | ["--weir", weir, corpus] => {
            (corpus, Some(path::absolute(weir)?))
        }
        [corpus] if !corpus.starts_with('-') => (corpus, None),
        _ => return Err("usage: cargo xtask parity DIR [--weir PATH]".into()),
    };
    let schemas = Path::new(corpus).join("../schemas");
    if schemas.is_dir() {
        workspace::run(Command::new(workspace::build_helper("weir-schemas")?).arg(schemas))?;
    } else {
        println!("schemas: none compared, since there is no {}", schemas.display());
    }
    let list = Path::new(corpus).join("cases.tsv");
    let list =
        fs::read_to_string(&list).map_err(|e| format!("cannot read {}: {e}", list.display()))?;
    let tools = Tools {
        corpus: corpus.into(),
        weir: weir.map_or_else(|| workspace::build_release("weir"), Ok)?,
        kustomize: workspace::programs(&["kustomize"])?.pop().ok_or("kustomize is missing")?,
    };
    let (mut speedups, mut different, mut uncovered) = (Vec::new(), 0, 0);
    for line in list.lines().skip(1).filter(|line| !line.is_empty()) {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["kustomize", path, _, expected, ..] => {
                let (weir, kustomize) = tools.run_both(path)?;
                if let Some(difference) =
                    difference(&weir.output, &kustomize.output, expected == "error")
                {
                    println!("{path}: {difference}");
                    different += 1;
                }
                speedups.push((tools.speedup(path, &weir, &kustomize)?, path));
            }
            [_, _, _, _, ..] => uncovered += 1,
            _ => {
                return Err(
                    format!("cases.tsv has a line of fewer than four fields: {line}").into()
                );
            }
        }
    }
    report(&speedups, different, uncovered)
}

impl Tools {
    fn run_both(&self, case: &str) -> Result<(Run, Run)> {
        Ok((self.time(&self.weir, "kustomize", case)?, self.time(&self.kustomize, "build", case)?))
    }

    fn time(&self, program: &Path, subcommand: &str, case: &str) -> Result<Run> {
        let start = Instant::now();
        let output =
            Command::new(program).args([subcommand, case]).current_dir(&self.corpus).output();
        let output =
            output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
        Ok(Run { output, time: start.elapsed() })
    }

    /// `weir` and `kustomize` are the first runs.
    fn speedup(&self, case: &str, weir: &Run, kustomize: &Run) -> Result<f64> {
        let (mut ours, mut theirs) = (weir.time, kustomize.time);
        for _ in 1..RUNS {
            let (weir, kustomize) = self.run_both(case)?;
            (ours, theirs) = (ours.min(weir.time), theirs.min(kustomize.time));
        }
        Ok(theirs.div_duration_f64(ours))
    }
}

fn difference(weir: &Output, kustomize: &Output, must_fail: bool) -> Option<String> {
    let message = |output: &Output| String::from_utf8_lossy(&output.stderr).trim().to_owned();
    match (weir.status.code(), kustomize.status.success()) {
        (_, true) if must_fail => Some("kustomize builds a case that is listed as an error".into()),
        (_, false) if !must_fail => Some(format!("kustomize fails: {}", message(kustomize))),
        (Some(1), false) => None,
        (Some(0), false) => {
            Some(format!("Weir builds what kustomize refuses: {}", message(kustomize)))
        }
        (Some(0), true) => (weir.stdout != kustomize.stdout).then(|| {
            let same = weir.stdout.iter().zip(&kustomize.stdout).take_while(|(a, b)| a == b);
            format!(
                "the output differs from line {}",
                same.filter(|(a, _)| **a == b'\n').count() + 1
            )
        }),
        _ => Some(format!("Weir fails ({}): {}", weir.status, message(weir))),
    }
}

fn report(speedups: &[(f64, &str)], different: usize, uncovered: usize) -> Result<()> {
    let least = speedups.iter().min_by(|a, b| a.0.total_cmp(&b.0));
    let (least, least_case) = least.ok_or("cases.tsv has no kustomize case")?;
    let cases = speedups.len();
    let mean = (speedups.iter().map(|(speedup, _)| speedup.ln()).sum::<f64>() / cases as f64).exp();
    println!("kustomize: {} of {cases} cases agree", cases - different);
    println!("speed: {mean:.1}x kustomize's (geometric mean, whole process, best of {RUNS})");
    println!("least: {least:.1}x, in {least_case}");
    println!("not covered: {uncovered} cases of other tools");
    if different > 0 { Err(format!("{different} cases disagree").into()) } else { Ok(()) }
}
