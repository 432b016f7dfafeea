//! Drains a server's stderr: keeps its end for error messages, and forwards lines to the host.

use std::{future::poll_fn, io, io::Write, mem, path::Path, sync::Arc, time::Duration};

use tokio::{process::ChildStderr, time::timeout};

use super::{Hooks, exit_reason::LastOutput};
use crate::{
    transports::{BoxFuture, Context, LogSource, lines::poll_chunk},
    util::{lock::Lock, printable::printable, storage, unwind},
};

/// A longer line reaches the host in pieces.
const MAX_LINE_BYTES: usize = 16 << 10;
/// The wait for a stopped server's stderr to close. A process that left the group can hold it open.
const LAST_LINES_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct Stderr {
    pipe: ChildStderr,
    pub last_output: Arc<Lock<LastOutput>>,
    forwarder: Forwarder,
}

impl Stderr {
    pub fn new(pipe: ChildStderr, context: &Context, hooks: &Hooks) -> Self {
        let (context, hooks) = (context.clone(), hooks.clone());
        let last_output = Arc::new(Lock::new(LastOutput::new(context.secrets.clone())));
        let forwarder = Forwarder { context, hooks, partial_line: Vec::new(), appending: None };
        Self { pipe, last_output, forwarder }
    }

    /// Reads to the end. Cancel safe.
    pub async fn drain(&mut self) {
        loop {
            self.forwarder.flush().await;
            let mut consume = |chunk: &[u8]| {
                self.last_output.lock().push_stderr(chunk);
                self.forwarder.push(chunk);
            };
            match poll_fn(|cx| poll_chunk(&mut self.pipe, cx, &mut consume)).await {
                Ok(Some(())) => tokio::task::yield_now().await,
                Ok(None) | Err(_) => return,
            }
        }
    }

    /// Gives the host the last lines of a server that is gone.
    pub async fn finish(&mut self) {
        let _ = timeout(LAST_LINES_TIMEOUT, self.drain()).await;
        self.forwarder.forward(self.forwarder.partial_line.len());
        let _ = timeout(LAST_LINES_TIMEOUT, self.forwarder.flush()).await;
    }
}

/// Passes lines to the recent log, and to the host's `on_stderr` hook and `stderr_log`.
struct Forwarder {
    context: Context,
    hooks: Hooks,
    partial_line: Vec<u8>,
    /// One write at a time keeps the log in order. Meanwhile further output waits in the pipe.
    appending: Option<BoxFuture<'static, io::Result<io::Result<()>>>>,
}

impl Forwarder {
    fn push(&mut self, chunk: &[u8]) {
        self.partial_line.extend_from_slice(chunk);
        self.forward(ready_bytes(&self.partial_line));
    }

    fn forward(&mut self, bytes: usize) {
        let rest = self.partial_line.split_off(bytes);
        let ready = mem::replace(&mut self.partial_line, rest);
        let name = &self.context.settings.name;
        let text = self.context.secrets.scrub(&String::from_utf8_lossy(&ready));
        self.context.log.push(LogSource::Stderr, &text);
        if let Some(receive) = &self.hooks.on_stderr {
            text.lines().for_each(|line| receive(name, line));
        }
        if let Some(path) = self.hooks.stderr_log.clone().filter(|_| !text.is_empty()) {
            let entry =
                |line: &str| printable(format!("[{name}] {}", line.replace('\t', "    "))) + "\n";
            let entries: String = text.lines().map(entry).collect();
            self.appending = Some(Box::pin(unwind::blocking(move || append(&path, &entries))));
        }
    }

    async fn flush(&mut self) {
        let Some(appending) = &mut self.appending else { return };
        if let Ok(Err(error)) | Err(error) = appending.await
            && let Some(path) = self.hooks.stderr_log.take()
        {
            tracing::warn!(%error, path = %path.display(), "cannot append to the log of the server's stderr");
        }
        self.appending = None;
    }
}

/// The length of the complete lines. An overlong line is cut between words, not inside a secret.
fn ready_bytes(text: &[u8]) -> usize {
    let whole = memchr::memrchr(b'\n', text).map_or(0, |end| end + 1);
    if text.len() - whole <= MAX_LINE_BYTES {
        return whole;
    }
    let last_word = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    if text.len() - last_word <= MAX_LINE_BYTES { last_word } else { text.len() }
}

fn append(path: &Path, entries: &str) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        storage::create_private_dir(directory)?;
    }
    storage::private_file().create(true).append(true).open(path)?.write_all(entries.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_held_back_is_bounded_and_starts_at_a_word() {
        let long = "x".repeat(MAX_LINE_BYTES);
        assert_eq!(ready_bytes(b"one\ntwo"), 4);
        assert_eq!(ready_bytes(format!("{long} word").as_bytes()), MAX_LINE_BYTES + 1);
        assert_eq!(ready_bytes(format!("a {long}x").as_bytes()), MAX_LINE_BYTES + 3);
    }
}
