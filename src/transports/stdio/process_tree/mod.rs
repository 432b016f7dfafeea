//! A server and its descendants, which live and die together.
//!
//! Each system has its own `ProcessTree`, with the same methods. Dropping one ends all in it.

#[cfg(unix)]
mod detached;
#[cfg(unix)]
mod group;
#[cfg(windows)]
mod job;
#[cfg(unix)]
mod members;
#[cfg(unix)]
mod pid_files;
#[cfg(unix)]
mod process_id;
#[cfg(unix)]
mod watchdog;

use std::{io, pin::pin, time::Duration};

use tokio::io::{AsyncReadExt, copy, sink};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

#[cfg(windows)]
pub(super) use self::job::{ProcessTree, kill_orphans};
#[cfg(unix)]
pub(super) use self::{group::ProcessTree, pid_files::kill_orphans, watchdog::shell};

/// How long a tree gets to exit after its stdin is closed, and again after SIGTERM.
pub(super) const GRACE: Duration = Duration::from_secs(2);
/// How long to wait for a killed process. One that is stuck in the kernel must not hold up shutdown.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// Far more than a command that we run for its output has to say.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Our ends of a server's standard streams.
#[derive(Debug)]
pub(super) struct Pipes {
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
}

impl Pipes {
    fn new(
        stdin: Option<ChildStdin>,
        stdout: Option<ChildStdout>,
        stderr: Option<ChildStderr>,
    ) -> io::Result<Self> {
        match (stdin, stdout, stderr) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok(Self { stdin, stdout, stderr }),
            _ => Err(io::Error::other("its standard streams are not pipes")),
        }
    }
}

impl ProcessTree {
    /// Runs a short command, and gives its stdout if it succeeds. Dropping the future kills it.
    pub(super) async fn output(command: Command) -> io::Result<Vec<u8>> {
        let (mut tree, Pipes { stdin, stdout, mut stderr }) = Self::spawn(command, false)?;
        drop(stdin);
        let (mut stdout, mut output, mut sink) =
            (stdout.take(MAX_OUTPUT_BYTES), Vec::new(), sink());
        let exit = async {
            let status = tree.exited().await;
            // What it has left running would keep the pipes open.
            tree.kill().await;
            status
        };
        let mut finished =
            pin!(async move { (tokio::join!(exit, stdout.read_to_end(&mut output)).0, output) });
        // A helper that stays in the background, such as ssh's, may hold stderr for good.
        let (status, output) = tokio::select! {
            outcome = &mut finished => outcome,
            _ = copy(&mut stderr, &mut sink) => finished.await,
        };
        match status? {
            status if status.success() => Ok(output),
            status => Err(io::Error::other(format!("the command ended with {status}"))),
        }
    }

    /// Ends a server whose stdin has been closed. The grace is for its whole tree, since the process
    /// that we started may be only a wrapper.
    pub(super) async fn stop(mut self) {
        // What a crashed server leaves behind is not waiting for the end of stdin.
        let has_ended = self.id().is_some() && timeout(GRACE, self.ended()).await.is_ok();
        if !has_ended && self.terminate().await {
            let _ = timeout(GRACE, self.ended()).await;
        }
        if timeout(KILL_TIMEOUT, self.kill()).await.is_err() {
            tracing::warn!("the server's process was killed, but has not ended yet");
        }
    }
}
