//! On Unix, a server's tree is its watchdog's process group, and any group that the server leads.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::fs::{Mode, OFlags};
use rustix::process::{
    Pid, Signal, getpgid, kill_process, kill_process_group, test_kill_process_group,
};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::time::sleep;

use super::detached::{self, Mark};
use super::{Pipes, members, pid_files, watchdog::Watchdog};
use crate::util::unwind;

/// A killed group is polled until it is empty, because nothing reports a grandchild's exit. The
/// polling is limited, because a zombie that init never reaps stays in the group for good.
const EXIT_POLL_DELAYS_MS: [u64; 9] = [1, 1, 2, 4, 8, 16, 32, 64, 128];

/// A server, its watchdog, and their groups.
#[derive(Debug)]
pub(crate) struct ProcessTree {
    server: Child,
    /// The id of the group that the server leads, if it ever does. `None` once that id is free.
    server_group: Option<Pid>,
    /// Reaped last: until then its pid, which is its group's id, cannot be given to another.
    watchdog: Option<Watchdog>,
    watchdog_group: Option<Pid>,
    /// With `end_detached`, what shows the descendants outside these groups.
    mark: Option<Mark>,
    /// The server has been sent nothing yet, so it has nothing to save.
    is_starting: bool,
    killed: bool,
    pid_file: Option<pid_files::PidFile>,
}

impl ProcessTree {
    /// Starts `command` in a new group, with pipes for its streams.
    pub(crate) fn spawn(mut command: Command, end_detached: bool) -> io::Result<(Self, Pipes)> {
        let mark = end_detached.then(Mark::new).flatten();
        command.envs(mark.map(|mark| (detached::VARIABLE, mark.text())));
        let ((stdout, server_stdout), (stderr, server_stderr)) = (io::pipe()?, io::pipe()?);
        command.stdin(Stdio::piped()).stdout(server_stdout).stderr(server_stderr);
        let mut watchdog = start_watchdog([&stdout, &stderr], mark)?;
        let watchdog_group = watchdog.as_ref().and_then(|it| pid_of(&it.process));
        let mut server = spawn_in(watchdog_group, command).inspect_err(|_| {
            watchdog.iter_mut().for_each(|it| _ = it.process.start_kill());
        })?;
        let (server_group, stdin) = (pid_of(&server), server.stdin.take());
        if let Some((watchdog, server)) = watchdog.as_mut().zip(server_group) {
            watchdog.follow(server);
        }
        let (is_starting, killed, pid_file) = (true, false, None);
        let tree = Self {
            server,
            server_group,
            watchdog,
            watchdog_group,
            mark,
            is_starting,
            killed,
            pid_file,
        };
        let stdout = ChildStdout::from_std(process::ChildStdout::from(OwnedFd::from(stdout)))?;
        let stderr = ChildStderr::from_std(process::ChildStderr::from(OwnedFd::from(stderr)))?;
        Ok((tree, Pipes::new(stdin, Some(stdout), Some(stderr))?))
    }

    /// Completes the start with a pid file, which is removed when the tree is dropped.
    pub(crate) async fn register(&mut self, state_dir: Option<PathBuf>) {
        let server = pid_of(&self.server);
        self.with_mark(move |mark, _| mark.set_limit(server)).await;
        if let Some((state_dir, server)) = state_dir.zip(server) {
            let (watchdog, mark) = (self.watchdog_group, self.mark);
            let write = move || pid_files::write(&state_dir, watchdog, server, mark);
            match unwind::blocking(write).await.flatten() {
                Ok(pid_file) => self.pid_file = Some(pid_file),
                Err(error) => tracing::debug!(%error, "cannot write the pid file"),
            }
        }
        self.is_starting = false;
    }

    /// The server's pid, until it is seen to exit.
    pub(crate) fn id(&self) -> Option<u32> {
        self.server.id()
    }

    /// Waits for the server itself, whatever its descendants do. Cancel safe.
    pub(crate) async fn exited(&mut self) -> io::Result<ExitStatus> {
        let status = self.server.wait().await;
        self.forget_a_free_id();
        status
    }

    /// Waits for the server and all its descendants. Cancel safe.
    pub(super) async fn ended(&mut self) {
        let _ = self.exited().await;
        while self.has_members().await {
            sleep(members::POLL_INTERVAL).await;
            self.forget_a_free_id();
        }
    }

    /// Sends SIGTERM. Returns whether this system has such a signal.
    pub(super) async fn terminate(&mut self) -> bool {
        self.signal(Signal::TERM);
        // A stopped process would not see the request.
        self.signal(Signal::CONT);
        self.with_mark(|mark, groups| mark.signal(groups, &[Signal::TERM, Signal::CONT])).await;
        true
    }

    /// Kills the tree, and waits until it is gone.
    pub(super) async fn kill(&mut self) {
        self.start_kill();
        let _ = self.server.wait().await;
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.process.wait().await;
        }
        for pause in EXIT_POLL_DELAYS_MS {
            // Each time, because one may have forked since it was listed.
            let had_detached = self.with_mark(|mark, _| mark.signal(&[], &[Signal::KILL])).await;
            if !had_detached && self.groups().all(|it| test_kill_process_group(it).is_err()) {
                break;
            }
            sleep(Duration::from_millis(pause)).await;
        }
    }

    fn groups(&self) -> impl Iterator<Item = Pid> {
        self.server_group.into_iter().chain(self.watchdog_group)
    }

    /// Once the server is reaped, only the members of its group reserve that id.
    fn forget_a_free_id(&mut self) {
        self.server_group.take_if(|group| test_kill_process_group(*group).is_err());
    }

    async fn has_members(&self) -> bool {
        let (groups, watchdog) = (Vec::from_iter(self.groups()), self.watchdog_group);
        let occupied = unwind::blocking(move || members::occupied(&groups, watchdog.as_slice()));
        occupied.await.is_ok_and(|groups| !groups.is_empty())
            || self.with_mark(|mark, groups| !mark.bearers(groups).is_empty()).await
    }

    /// Does blocking `work` on the detached descendants, if they belong to the tree.
    async fn with_mark<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(Mark, &[Pid]) -> T + Send + 'static,
    ) -> T {
        let Some(mark) = self.mark else { return T::default() };
        let groups = Vec::from_iter(self.groups());
        unwind::blocking(move || work(mark, &groups)).await.unwrap_or_default()
    }

    fn start_kill(&mut self) {
        self.signal(Signal::KILL);
        self.killed = true;
    }

    fn signal(&self, signal: Signal) {
        if self.killed {
            return;
        }
        self.groups().for_each(|group| _ = kill_process_group(group, signal));
        // A server that has joined yet another group is still our child.
        if let Some(server) = pid_of(&self.server)
            && self.groups().all(|group| getpgid(Some(server)) != Ok(group))
        {
            let _ = kill_process(server, signal);
        }
    }
}

/// Nothing can wait here, so the watchdog is left to give the server its grace.
impl Drop for ProcessTree {
    fn drop(&mut self) {
        let is_watched =
            self.watchdog.as_mut().is_some_and(|it| matches!(it.process.try_wait(), Ok(None)));
        if self.is_starting || !is_watched {
            if let Some(mark) = self.mark.filter(|_| !self.killed) {
                mark.signal(&[], &[Signal::KILL]);
            }
            self.start_kill();
        }
    }
}

fn start_watchdog(output: [&PipeReader; 2], mark: Option<Mark>) -> io::Result<Option<Watchdog>> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    match Watchdog::spawn(output, mark) {
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => {
            tracing::warn!(%error, "cannot run `sh`, so this server would outlive a host that is killed");
            Ok(None)
        }
        started => started.map(Some),
    }
}

/// A process in the background that touches its terminal is stopped, so a server must have none.
///
/// That takes a session of its own, and only a host with a terminal pays for one: it needs `fork`,
/// which is slow in a large host, and its leader is refused when it asks for a group or a session.
fn spawn_in(group: Option<Pid>, mut command: Command) -> io::Result<Child> {
    // As a leader, `setsid` would fork and exit.
    let makes_its_own = Path::new(command.as_std().get_program()).ends_with("setsid");
    let needs_session = !makes_its_own && has_terminal();
    if needs_session {
        let no_other_wrappers = CommandWrap::with_new("", |_| ());
        ProcessSession.pre_spawn(command.as_std_mut(), &no_other_wrappers)?;
    }
    if group.is_some() || !needs_session {
        command.process_group(Pid::as_raw(group));
    }
    command.spawn()
}

fn has_terminal() -> bool {
    rustix::fs::open("/dev/tty", OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).is_ok()
}

/// A child's pid, unless it has been reaped.
fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}
