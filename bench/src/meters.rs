//! What Linux knows about this process.

use std::fs;

use anyhow::{Context, Result};
use rustix::{
    thread::{CpuSet, sched_setaffinity},
    time::{ClockId, clock_gettime},
};

/// Keeps this thread, and all that it starts, on one core.
pub fn pin_to(core: usize) -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(core);
    sched_setaffinity(None, &cores).with_context(|| format!("cannot run on core {core}"))
}

/// User and system time, of all threads.
pub fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The resident heap and stacks.
pub fn memory_kib() -> Result<f64> {
    number_in("/proc/self/smaps_rollup", "Anonymous:")
}

/// The most that has been resident at once, less the pages of files.
pub fn peak_memory_kib() -> Result<f64> {
    Ok(number_in("/proc/self/status", "VmHWM:")? - number_in("/proc/self/status", "RssFile:")?)
}

/// How often this thread has gone to sleep.
pub fn sleeps() -> Result<f64> {
    number_in("/proc/thread-self/status", "voluntary_ctxt_switches:")
}

/// The proportional set size of all children that are shells.
pub fn watchdogs_kib() -> Result<f64> {
    let mut total = 0.0;
    for process in fs::read_dir("/proc")? {
        let path = process?.path().display().to_string();
        let parent = number_in(&format!("{path}/status"), "PPid:");
        if parent.is_ok_and(|parent| parent == f64::from(std::process::id()))
            && fs::read_to_string(format!("{path}/comm"))? == "sh\n"
        {
            total += number_in(&format!("{path}/smaps_rollup"), "Pss:")?;
        }
    }
    Ok(total)
}

/// The sum of one number in one file of each thread of these processes.
pub fn sum_over_threads(pids: &[u32], file: &str, label: &str) -> Result<f64> {
    let mut total = 0.0;
    for pid in pids {
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            total += number_in(&format!("{}/{file}", thread?.path().display()), label)?;
        }
    }
    Ok(total)
}

/// The first word after `label`, at the start of a line.
pub fn number_in(path: &str, label: &str) -> Result<f64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(number.with_context(|| format!("{path} has no {label}"))?.parse()?)
}
