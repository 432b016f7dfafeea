use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::SystemTime;

use super::*;

/// A process in a group that the test made.
struct Sleeper(Child);

impl Sleeper {
    fn in_group(group: i32) -> Self {
        Self(Command::new("sleep").arg("60").process_group(group).spawn().unwrap())
    }

    fn id(&self) -> ProcessId {
        ProcessId::of(Pid::from_child(&self.0)).unwrap()
    }

    /// Whether a fatal signal had reached it before the one that this sends.
    fn was_killed(mut self) -> bool {
        kill_process(Pid::from_child(&self.0), Signal::USR1).unwrap();
        self.0.wait().unwrap().signal() != Some(Signal::USR1.as_raw())
    }
}

fn earlier(id: ProcessId) -> ProcessId {
    ProcessId { started: "1".into(), ..id }
}

fn this_host() -> ProcessId {
    ProcessId::of(getpid()).unwrap()
}

fn of_dead_host(watchdog: Option<ProcessId>, server: ProcessId) -> PidRecord {
    PidRecord {
        version: VERSION,
        scope: SCOPE.clone(),
        host: earlier(this_host()),
        watchdog,
        server,
        mark: None,
    }
}

/// Scans a directory with one pid file, and says whether the file was kept.
fn is_kept_after_scan(contents: &[u8], written: SystemTime) -> bool {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("1.json");
    fs::write(&path, contents).unwrap();
    fs::File::open(&path).unwrap().set_modified(written).unwrap();
    kill_orphans_now(directory.path());
    path.exists()
}

fn is_kept(record: &PidRecord) -> bool {
    is_kept_after_scan(&serde_json::to_vec(record).unwrap(), SystemTime::now())
}

#[test]
fn the_group_of_a_dead_host_is_killed_though_its_watchdog_is_gone() {
    let leader = Sleeper::in_group(0);
    let watchdog = leader.id();
    let (server, worker) = (Sleeper::in_group(watchdog.pid), Sleeper::in_group(watchdog.pid));
    assert!(!leader.was_killed());
    assert!(!is_kept(&of_dead_host(Some(watchdog), server.id())));
    assert_eq!([server.was_killed(), worker.was_killed()], [true, true]);
}

#[test]
fn a_file_of_the_first_release_ends_the_group_that_its_server_has_made() {
    let mut server = Sleeper::in_group(0);
    let (ProcessId { pid, started }, host) = (server.id(), this_host().pid);
    let (worker, scope) = (Sleeper::in_group(pid), &*SCOPE);
    let file = format!(
        r#"{{"version":1,"scope":"{scope}","host":{{"pid":{host},"started":"1"}},"watchdog":{{"pid":{host},"started":"2"}},"server":{{"pid":{pid},"started":"{started}"}}}}"#
    );
    assert!(!is_kept_after_scan(file.as_bytes(), SystemTime::now()));
    assert_eq!(server.0.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert!(worker.was_killed());
}

#[test]
fn the_server_of_a_living_host_is_left_alone() {
    let server = Sleeper::in_group(0);
    assert!(is_kept(&PidRecord { host: this_host(), ..of_dead_host(None, server.id()) }));
    assert!(!server.was_killed());
}

#[test]
fn a_reused_pid_is_never_signalled() {
    let leader = Sleeper::in_group(0);
    let member = Sleeper::in_group(leader.id().pid);
    assert!(!is_kept(&of_dead_host(Some(earlier(leader.id())), earlier(member.id()))));
    assert_eq!([leader.was_killed(), member.was_killed()], [false, false]);
}

#[test]
fn a_server_outside_the_recorded_group_does_not_vouch_for_it() {
    let (stranger, server) = (Sleeper::in_group(0), Sleeper::in_group(0));
    assert!(!is_kept(&of_dead_host(Some(earlier(stranger.id())), server.id())));
    assert_eq!([stranger.was_killed(), server.was_killed()], [false, true]);
}

#[test]
fn a_record_of_another_boot_or_version_is_not_acted_on() {
    let server = Sleeper::in_group(0);
    assert!(is_kept(&PidRecord { scope: "elsewhere".into(), ..of_dead_host(None, server.id()) }));
    assert!(is_kept(&PidRecord { version: VERSION + 1, ..of_dead_host(None, server.id()) }));
    assert!(!server.was_killed());
}

#[test]
fn damaged_and_abandoned_files_are_removed() {
    let now = SystemTime::now();
    for damaged in [&b""[..], b"\xff\0", br#"{"version":1,"host":"#, br#"{"version":1}"#] {
        assert!(!is_kept_after_scan(damaged, now));
    }
    assert!(!is_kept_after_scan(br#"{"version":2}"#, now - 2 * ABANDONED_AFTER));
}

#[test]
fn the_numbers_that_mean_many_processes_are_not_pids() {
    for pid in [i32::MIN, -1, 0, 1] {
        assert_eq!(signallable(&ProcessId { pid, started: String::new() }), None);
    }
}
