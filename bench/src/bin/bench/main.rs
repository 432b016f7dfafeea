//! Runs the comparisons and prints them: `bench [--check] [WORD...]`.

mod compare;
mod footprint;
mod report;
mod rounds;
mod runner;
mod scale;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::{report::Row, runner::Runner};

const USAGE: &str = "usage: scripts/bench [--check] [PART...]
  --check  exit with 1 unless every target holds
  PART     stdio, http, start, recover, scale, memory, crates or rest; all by default";

type Part = fn(&Runner) -> Result<Vec<Row>>;

/// Those that keep no time come first, while the resting fleet starts.
const PARTS: [(&str, Part); 7] = [
    ("crates", footprint::crates),
    ("memory", footprint::memory),
    ("stdio", compare::stdio),
    ("http", compare::http),
    ("start", compare::start),
    ("recover", compare::recover),
    ("scale", scale::all),
];

fn main() -> Result<ExitCode> {
    let (flags, chosen): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg == "--check");
    let is_known = |word: &String| word == "rest" || PARTS.iter().any(|(name, _)| name == word);
    if !chosen.iter().all(is_known) {
        bail!(USAGE);
    }
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);

    let runner = Runner::new()?;
    // A fleet at rest disturbs nothing, so it is watched for as long as the other parts take.
    let resting = is_chosen("rest").then(|| footprint::begin_rest(&runner)).transpose()?;
    let mut missed = 0;
    report::print_heading();
    for (_, part) in PARTS.iter().filter(|(name, _)| is_chosen(name)) {
        missed += report::print(&part(&runner)?);
    }
    if let Some(resting) = resting {
        missed += report::print(&[footprint::end_rest(resting)?]);
    }
    println!("\nTargets missed: {missed}");
    Ok(if missed > 0 && !flags.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
