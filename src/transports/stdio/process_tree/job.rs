//! On Windows, a server's tree is a job object.
//!
//! The system kills a job when its last handle closes, so it needs no watchdog and no pid file.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;

use super::Pipes;

/// Keeps a console window from opening for each server of a graphical host.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// A server, in a job of its own.
#[derive(Debug)]
pub(crate) struct ProcessTree {
    job: Box<dyn ChildWrapper>,
}

impl ProcessTree {
    /// Starts `command` in a new job, with pipes for its streams. No descendant can leave a job.
    pub(crate) fn spawn(mut command: Command, _end_detached: bool) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let flags = CreationFlags(CREATE_NO_WINDOW);
        let mut job =
            CommandWrap::from(command).wrap(flags).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        let pipes = Pipes::new(job.stdin().take(), job.stdout().take(), job.stderr().take())?;
        Ok((Self { job }, pipes))
    }

    /// A job cannot outlive its host, so there is nothing to record.
    pub(crate) async fn register(&mut self, _state_dir: Option<PathBuf>) {}

    /// The server's pid, until it is seen to exit.
    pub(crate) fn id(&self) -> Option<u32> {
        self.job.id()
    }

    /// Waits for the server itself, whatever its descendants do. Cancel safe.
    pub(crate) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait().await
    }

    /// Waits for the server and all its descendants. Cancel safe.
    pub(super) async fn ended(&mut self) {
        let _ = self.job.wait().await;
    }

    /// Returns false: Windows has no SIGTERM.
    pub(super) async fn terminate(&mut self) -> bool {
        false
    }

    /// Kills the tree, and waits until it is gone.
    pub(super) async fn kill(&mut self) {
        let _ = self.job.start_kill();
        self.ended().await;
    }
}

/// A job cannot outlive its host, so there are no orphans.
pub(crate) fn kill_orphans(_state_dir: &Path) {}
