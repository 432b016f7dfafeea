//! Runs the comparisons and prints them: `bench [--check] [PART...]`.

mod compare;
mod footprint;
mod gateway;
mod real_text;
mod relay;
mod report;
mod rounds;
mod runner;
mod scale;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::{report::Row, runner::Runner};

/// Some rows, and the word that chooses them.
type Part = (&'static str, fn(&Runner) -> Result<Vec<Row>>);

/// One table of docs/performance.md.
struct Group {
    title: &'static str,
    /// Whose figures its rows hold.
    columns: &'static [&'static str],
    parts: &'static [Part],
}

const RMCP: &str = "rmcp 3.17";
/// The part that runs beside all others.
const REST: &str = "rest";

/// What keeps no time comes first, while the resting fleet starts.
const GROUPS: &[Group] = &[
    Group {
        title: "Footprint",
        columns: &["Ours", RMCP, "Floor"],
        parts: &[("crates", footprint::crates), ("memory", footprint::memory)],
    },
    Group {
        title: "Real text: client CPU µs a call",
        columns: &["Ours", RMCP],
        parts: &[
            ("text", real_text::echoes),
            ("table", real_text::tables),
            ("events", real_text::events),
            ("threads", real_text::threads),
        ],
    },
    Group {
        title: "Text without escapes",
        columns: &["Ours", RMCP, "Floor"],
        parts: &[
            ("stdio", compare::stdio),
            ("http", compare::http),
            ("start", compare::start),
            ("recover", compare::recover),
        ],
    },
    Group {
        title: "`serve` on stdio",
        columns: &["Ours", "Floor"],
        parts: &[("relay", relay::all)],
    },
    Group {
        title: "Gateway",
        columns: &["Ours", "mcp-proxy 0.6"],
        parts: &[("gateway", gateway::all)],
    },
    Group { title: "Scale", columns: &["Ours", "Floor"], parts: &[("scale", scale::all)] },
];

fn main() -> Result<ExitCode> {
    let (flags, chosen): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg == "--check");
    let parts = GROUPS.iter().flat_map(|group| group.parts);
    let names = Vec::from_iter(parts.map(|(name, _)| *name).chain([REST]));
    if !chosen.iter().all(|word| names.contains(&word.as_str())) {
        bail!(
            "usage: scripts/bench [--check] [PART...]
  --check  exit with 1 unless every target holds
  PART     any of {}; all by default",
            names.join(", ")
        );
    }
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);

    let runner = Runner::new()?;
    // A fleet at rest disturbs nothing, so it is watched while the other parts run.
    let resting = is_chosen(REST).then(|| footprint::begin_rest(&runner)).transpose()?;
    let mut missed = 0;
    for Group { title, columns, parts } in GROUPS {
        for (index, (_, part)) in parts.iter().filter(|(name, _)| is_chosen(name)).enumerate() {
            if index == 0 {
                report::print_heading(title, columns);
            }
            missed += report::print(&part(&runner)?, columns);
        }
    }
    if let Some(resting) = resting {
        report::print_heading("At rest", &["Ours"]);
        missed += report::print(&[footprint::end_rest(resting)?], &["Ours"]);
    }
    println!("\nTargets missed: {missed}");
    Ok(if missed > 0 && !flags.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
