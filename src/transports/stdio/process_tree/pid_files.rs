//! Pid files of running servers, from which a later host finds and ends a dead host's orphans.
//!
//! Each server has a file of its own, so hosts share the directory without a lock.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, getpgid, getpid, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};

use super::process_id::{ProcessId, ProcessState, SCOPE};
use super::{GRACE, detached::Mark, members};
use crate::util::lock::Lock;
use crate::util::storage::{self, Durability};

const DIRECTORY: &str = "processes";
const VERSION: u32 = 1;
/// Many times the size of a real record.
const MAX_FILE_BYTES: u64 = 4096;
/// Launches within this time share one scan for orphans.
const SCAN_INTERVAL: Duration = Duration::from_secs(60);
/// The age at which a file that this host cannot check, such as an earlier boot's, is deleted.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long a scan waits for the servers that it killed to release their ports and locks.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
struct PidRecord {
    version: u32,
    scope: String,
    host: ProcessId,
    watchdog: Option<ProcessId>,
    server: ProcessId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<Mark>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Dropping it deletes the file.
#[derive(Debug)]
pub(super) struct PidFile(PathBuf);

impl Drop for PidFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Records a server that this host has started. Blocks.
pub(super) fn write(
    state_dir: &Path,
    watchdog: Option<Pid>,
    server: Pid,
    mark: Option<Mark>,
) -> io::Result<PidFile> {
    let record = PidRecord {
        version: VERSION,
        scope: SCOPE.clone(),
        host: ProcessId::of(getpid())?,
        watchdog: watchdog.map(ProcessId::of).transpose()?,
        server: ProcessId::of(server)?,
        mark,
    };
    let name = format!("{}-{:016x}.json", record.server.pid, rand::random::<u64>());
    let path = state_dir.join(DIRECTORY).join(name);
    storage::replace(&path, &serde_json::to_vec(&record)?, Durability::Crash)?;
    Ok(PidFile(path))
}

/// Ends the servers of dead hosts, unless that was done a moment ago. Blocks.
pub(crate) fn kill_orphans(state_dir: &Path) {
    static LAST_SCANS: Lock<BTreeMap<PathBuf, Instant>> = Lock::new(BTreeMap::new());
    // Held throughout, so that no server starts while the orphan that it replaces still runs.
    let mut last_scans = LAST_SCANS.lock();
    last_scans.retain(|_, when| when.elapsed() < SCAN_INTERVAL);
    if !last_scans.contains_key(state_dir) {
        kill_orphans_now(&state_dir.join(DIRECTORY));
        last_scans.insert(state_dir.to_owned(), Instant::now());
    }
}

fn kill_orphans_now(directory: &Path) {
    let (mut orphans, mut finished) = (Vec::new(), Vec::new());
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let is_finished = match read(&path) {
            Some(Ok(record)) if record.is_orphaned() => {
                orphans.push(record);
                true
            }
            Some(Ok(_)) => false,
            Some(Err(_damaged)) => true,
            None => storage::is_older_than(&path, ABANDONED_AFTER),
        };
        finished.extend(is_finished.then_some(path));
    }
    end(&orphans);
    finished.iter().for_each(|path| _ = fs::remove_file(path));
}

/// Takes the steps of a shutdown, or gives a watchdog that is taking them the time to finish.
fn end(orphans: &[PidRecord]) {
    let (mut groups, mut watchdogs) = (Vec::new(), Vec::new());
    for orphan in orphans {
        let own = orphan.groups();
        match orphan.watchdog.as_ref().filter(|it| matches!(it.state(), Ok(ProcessState::Running)))
        {
            Some(watchdog) => watchdogs.extend(signallable(watchdog)),
            None => signal(&own, orphan.mark.as_slice(), &[Signal::TERM, Signal::CONT]),
        }
        if !own.is_empty() {
            tracing::info!(pid = orphan.server.pid, "ending a server that a dead host left behind");
        }
        groups.extend(own);
    }
    let marks: Vec<_> = orphans.iter().filter_map(|orphan| orphan.mark).collect();
    let grace = if watchdogs.is_empty() { GRACE } else { 2 * GRACE };
    wait_until_empty(&mut groups, &watchdogs, &marks, grace);
    signal(&groups, &marks, &[Signal::KILL]);
    let recorded = orphans.iter().flat_map(|orphan| orphan.watchdog.iter().chain([&orphan.server]));
    recorded.filter_map(existing_pid).for_each(|pid| _ = kill_process(pid, Signal::KILL));
    wait_until_empty(&mut groups, &watchdogs, &marks, EXIT_TIMEOUT);
}

fn signal(groups: &[Pid], marks: &[Mark], signals: &[Signal]) {
    for signal in signals {
        groups.iter().for_each(|group| _ = kill_process_group(*group, *signal));
    }
    // This host may be a program that the dead host's server had detached.
    let spared = Vec::from_iter(groups.iter().copied().chain(members::own_group()));
    marks.iter().for_each(|mark| _ = mark.signal(&spared, signals));
}

/// Drops each group as soon as it is empty, because another may get its id.
fn wait_until_empty(groups: &mut Vec<Pid>, watchdogs: &[Pid], marks: &[Mark], limit: Duration) {
    let began = Instant::now();
    let has_detached = || marks.iter().any(|mark| !mark.bearers(&[]).is_empty());
    while (!groups.is_empty() || has_detached()) && began.elapsed() < limit {
        thread::sleep(members::POLL_INTERVAL);
        *groups = members::occupied(groups, watchdogs);
    }
}

/// `None` if the file is being written, or is from another version, boot, container or machine.
fn read(path: &Path) -> Option<serde_json::Result<PidRecord>> {
    path.extension().filter(|extension| *extension == "json")?;
    let bytes = storage::read_capped(path, MAX_FILE_BYTES).ok()?;
    if serde_json::from_slice(&bytes).is_ok_and(|Versioned { version }| version != VERSION) {
        return None;
    }
    match serde_json::from_slice::<PidRecord>(&bytes) {
        Ok(record) if record.scope != *SCOPE => None,
        parsed => Some(parsed),
    }
}

impl PidRecord {
    fn is_orphaned(&self) -> bool {
        matches!(self.host.state(), Ok(ProcessState::Zombie | ProcessState::Gone))
    }

    /// The groups that the watchdog and the server lead. A group's id can be reused like any pid,
    /// so one counts only if a process whose start time still matches is its leader or in it.
    fn groups(&self) -> Vec<Pid> {
        let server_group = existing_pid(&self.server).and_then(|server| getpgid(Some(server)).ok());
        let led_by = |leader: &ProcessId| {
            existing_pid(leader)
                .or(signallable(leader).filter(|group| Some(*group) == server_group))
        };
        let groups = self.watchdog.iter().chain([&self.server]).filter_map(led_by);
        groups.filter(|group| Some(*group) != members::own_group()).collect()
    }
}

/// To `kill`, the numbers below 2 mean init, our own group, or every process.
fn signallable(id: &ProcessId) -> Option<Pid> {
    if id.pid < 2 { None } else { Pid::from_raw(id.pid) }
}

fn existing_pid(id: &ProcessId) -> Option<Pid> {
    signallable(id).filter(|_| id.state().is_ok_and(|state| state != ProcessState::Gone))
}

#[cfg(test)]
mod tests;
