//! The shell that ends a server's tree when the host is no longer there to do it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::{path::Path, time::Duration};

use rustix::process::Pid;
use tokio::process::{Child, Command};

use super::{GRACE, detached::Mark};

/// It has no comments, because `ps` shows it. In order, it:
///
/// 1. Ignores the signals that are meant for the server, whose group it leads.
/// 2. Reads the server's pid, and then waits for the host's end of that pipe to close. If the host
///    died before it sent the pid, Linux shows which processes have the server's stdout.
/// 3. Takes the steps of a shutdown, on its own group and on any that the server has made. A pid is
///    forgotten as soon as it is free, because another process may get it. With a mark, it also
///    signals each process outside those groups that has it.
const SCRIPT: &str = include_str!("watchdog.sh");
const TICK: Duration = Duration::from_millis(200);

/// Dropping it sets it off, as the host's death does.
#[derive(Debug)]
pub(super) struct Watchdog {
    pub process: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    /// Starts a watchdog as the leader of a new process group.
    ///
    /// A server that is being spawned holds a copy of the host's end until it executes, so the
    /// watchdog cannot go off too early to find it. The watchdog keeps the server's `output` open,
    /// or the first line that a server logs after the host's death would kill it.
    pub fn spawn([stdout, stderr]: [&PipeReader; 2], mark: Option<Mark>) -> io::Result<Self> {
        let (stdin, pipe) = io::pipe()?;
        let ticks = GRACE.as_millis() / TICK.as_millis();
        let process = shell(SCRIPT)
            .args([ticks.to_string(), TICK.as_secs_f32().to_string()])
            .args(mark.map(Mark::text))
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        Ok(Self { process, pipe })
    }

    /// Names the server, which may leave the group.
    pub fn follow(&mut self, server: Pid) {
        // One write: half a number would be another process.
        let _ = self.pipe.write_all(format!("{}\n", server.as_raw_nonzero()).as_bytes());
    }
}

/// A shell for a watchdog's `script`, with no variables, that leads a new process group.
pub(crate) fn shell(script: &str) -> Command {
    let mut command = Command::new(if Path::new("/bin/sh").exists() { "/bin/sh" } else { "sh" });
    command.args(["-c", script, "mcp-tether-watchdog"]).env_clear().process_group(0);
    command
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::Signal;

    use super::*;

    #[tokio::test]
    async fn a_server_in_a_group_of_its_own_is_found_though_the_host_never_named_it() {
        let (output, input) = io::pipe().unwrap();
        let Watchdog { mut process, pipe } = Watchdog::spawn([&output; 2], None).unwrap();
        let sleep = || {
            let mut command = Command::new("sleep");
            command.arg("30").process_group(0).kill_on_drop(true);
            command
        };
        let mut server = sleep().stdout(input).spawn().unwrap();
        let mut stranger = sleep().spawn().unwrap();
        drop(pipe);
        assert_eq!(server.wait().await.unwrap().signal(), Some(Signal::TERM.as_raw()));
        process.wait().await.unwrap();
        assert_eq!(stranger.try_wait().unwrap(), None);
    }
}
