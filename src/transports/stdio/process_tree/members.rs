//! Tells whether a process group still has anyone at work.
//!
//! Signal 0 cannot: it counts the watchdog, and zombies. So this lists the system's processes.

use std::{
    fs, io,
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::process::{Pid, getpgrp};

use super::process_id::{HAS_PROC, ps, stat_fields};
use crate::util::lock::Lock;

/// Nothing reports the exit of a process that is not our child.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, Eq)]
struct Member {
    pid: i32,
    parent: i32,
    group: i32,
}

/// Those of `groups` with a running process other than `watchdogs`. Blocks.
///
/// None, if the system does not say: they are then killed without a grace.
pub(super) fn occupied(groups: &[Pid], watchdogs: &[Pid]) -> Vec<Pid> {
    let processes = list();
    // A watchdog's only child is its `sleep`.
    let is_watchdog =
        |it: &Member| watchdogs.iter().any(|dog| [it.pid, it.parent].contains(&dog.as_raw_pid()));
    let is_occupied =
        |group: &Pid| processes.iter().any(|it| it.group == group.as_raw_pid() && !is_watchdog(it));
    groups.iter().copied().filter(is_occupied).collect()
}

/// The running processes that are in none of `groups`. Blocks.
pub(super) fn outside(groups: &[Pid]) -> Vec<Pid> {
    let is_outside = |it: &&Member| groups.iter().all(|group| it.group != group.as_raw_pid());
    list().iter().filter(is_outside).filter_map(|it| Pid::from_raw(it.pid)).collect()
}

/// `None` if its leader is outside our pid namespace. `getpgrp` then gives 0, which is no `Pid`.
pub(super) fn own_group() -> Option<Pid> {
    match fs::read("/proc/self/stat") {
        Ok(stat) => {
            Pid::from_raw(stat_fields(&String::from_utf8_lossy(&stat))?.nth(2)?.parse().ok()?)
        }
        Err(_) => Some(getpgrp()),
    }
}

/// A whole fleet may be stopping at once, so callers share any list that was begun after they asked.
fn list() -> Arc<[Member]> {
    static LATEST: Lock<Option<(Instant, Arc<[Member]>)>> = Lock::new(None);
    let asked = Instant::now();
    let mut latest = LATEST.lock();
    latest.take_if(|(begun, _)| *begun <= asked);
    let read = || if HAS_PROC { from_proc() } else { from_ps() }.unwrap_or_default().into();
    latest.get_or_insert_with(|| (Instant::now(), read())).1.clone()
}

fn from_proc() -> io::Result<Vec<Member>> {
    let read = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        running(pid, stat_fields(&String::from_utf8_lossy(&stat))?)
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(read).collect())
}

fn from_ps() -> io::Result<Vec<Member>> {
    let listed = ps(&["-A", "-o", "pid=", "-o", "state=", "-o", "ppid=", "-o", "pgid="])?.stdout;
    let read = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        running(fields.next()?.parse().ok()?, fields)
    };
    Ok(String::from_utf8_lossy(&listed).lines().filter_map(read).collect())
}

/// `fields` are the state, the parent and the group.
fn running<'a>(pid: i32, mut fields: impl Iterator<Item = &'a str>) -> Option<Member> {
    fields.next().filter(|state| !state.starts_with(['Z', 'X']))?;
    Some(Member { pid, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::CommandExt, path::Path, process::Command};

    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn our_own_group_is_the_one_that_a_child_is_born_in() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let is_child = |it: &&Member| it.pid == Pid::from_child(&child).as_raw_pid();
        let group = list().iter().find(is_child).map(|it| Pid::from_raw(it.group));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(Some(own_group()), group);
    }

    #[test]
    fn neither_a_watchdog_nor_a_zombie_occupies_a_group() {
        let mut child = Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
        let pid = Pid::from_child(&child);
        let (raw, parent) = (pid.as_raw_pid(), rustix::process::getpid().as_raw_pid());
        let member = Member { pid: raw, parent, group: raw };
        let ps_lists_it =
            || Path::new("/bin/ps").exists().then(|| from_ps().unwrap().contains(&member));
        assert_eq!((occupied(&[pid], &[]), occupied(&[pid], &[pid])), (vec![pid], vec![]));
        assert_ne!(ps_lists_it(), Some(false));
        child.kill().unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        assert_eq!(occupied(&[pid], &[]), []);
        assert_ne!(ps_lists_it(), Some(true));
        child.wait().unwrap();
    }
}
