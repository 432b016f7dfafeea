//! The host's hooks into servers that run as child processes.

use std::{io, path::PathBuf, process::Command, sync::Arc};

use super::Host;
use crate::transports::stdio::Launch;

impl Host {
    /// Asks `prepare` before each launch, which it may refuse or [wrap](Launch::wrap) in a sandbox.
    ///
    /// It runs before the command is looked up, and its time is not the attempt's. An error of kind
    /// `PermissionDenied` is a refusal, which parks the server. Any other error, or a panic, fails
    /// that attempt. Several hooks run in the order in which they were added.
    pub fn on_launch<F>(self, prepare: impl Fn(Launch) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Launch>> + Send + 'static,
    {
        self.with(|parts| parts.stdio.on_launch.push(Arc::new(move |it| Box::pin(prepare(it)))))
    }

    /// Calls `adjust` with the server's name and its command, just before each spawn.
    ///
    /// It may change anything. A command that it puts in this one's place inherits the server's
    /// variables, never the host's. The standard streams and the process group are set afterwards.
    /// It must not block.
    pub fn adjust_command(
        self,
        adjust: impl Fn(&str, &mut Command) + Send + Sync + 'static,
    ) -> Self {
        self.with(|parts| parts.stdio.adjust_command = Some(Arc::new(adjust)))
    }

    /// Calls `receive` with the server's name and each line of its stderr. It must not block.
    ///
    /// Configured secrets are scrubbed. Control characters are not: escape them for a terminal.
    pub fn on_stderr(self, receive: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.with(|parts| parts.stdio.on_stderr = Some(Arc::new(receive)))
    }

    /// Appends the stderr of every server to one file, each line after its server's name.
    ///
    /// Configured secrets are scrubbed, and control characters escaped. The file is opened for each
    /// write, so it can be rotated. If it cannot be written, the server runs anyway.
    pub fn stderr_log(self, file: impl Into<PathBuf>) -> Self {
        self.with(|parts| parts.stdio.stderr_log = Some(file.into().into()))
    }
}
