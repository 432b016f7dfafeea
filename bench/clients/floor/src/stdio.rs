//! A child process, with one write for all the requests that wait.

use std::{
    collections::VecDeque,
    path::Path,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::{Notify, oneshot},
};

use crate::{Outcome, parse};

const READ_BYTES: usize = 4 << 10;

pub struct Pipes {
    child: Child,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    mail: Mutex<Mail>,
    posted: Notify,
}

#[derive(Default)]
struct Mail {
    unsent: Vec<u8>,
    callers: VecDeque<oneshot::Sender<Outcome>>,
    is_over: bool,
}

impl Pipes {
    pub fn launch(program: &Path, args: &[String]) -> Result<Self> {
        let mut child = Command::new(program)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let shared = Arc::<Shared>::default();
        tokio::spawn(shared.clone().carry(stdin, stdout));
        Ok(Self { child, shared })
    }

    pub fn tell(&self, parts: &[&str]) {
        let unsent = &mut self.shared.mail().unsent;
        parts.iter().for_each(|part| unsent.extend_from_slice(part.as_bytes()));
        unsent.push(b'\n');
        self.shared.posted.notify_one();
    }

    pub async fn ask(&self, parts: &[&str]) -> Result<Outcome> {
        let (caller, outcome) = oneshot::channel();
        {
            let mut mail = self.shared.mail();
            ensure!(!mail.is_over, "the server is gone");
            mail.callers.push_back(caller);
        }
        self.tell(parts);
        Ok(outcome.await?)
    }

    pub async fn close(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }
}

impl Shared {
    fn mail(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().expect("nothing panics while it holds the mail")
    }

    async fn carry(self: Arc<Self>, stdin: ChildStdin, stdout: ChildStdout) {
        _ = tokio::try_join!(biased; self.write(stdin), self.read(stdout));
        *self.mail() = Mail { is_over: true, ..Mail::default() };
    }

    async fn write(&self, mut stdin: ChildStdin) -> Result<()> {
        let mut batch = Vec::new();
        loop {
            self.posted.notified().await;
            std::mem::swap(&mut batch, &mut self.mail().unsent);
            stdin.write_all(&batch).await?;
            batch.clear();
        }
    }

    async fn read(&self, mut stdout: ChildStdout) -> Result<()> {
        let mut unread = Vec::new();
        loop {
            let (mut start, searched) = (0, unread.len());
            unread.reserve(READ_BYTES);
            ensure!(stdout.read_buf(&mut unread).await? > 0, "the server is gone");
            for end in memchr::memchr_iter(b'\n', &unread[searched..]) {
                let outcome = parse(&unread[start..searched + end])?;
                _ = self.mail().callers.pop_front().context("nobody asked")?.send(outcome);
                start = searched + end + 1;
            }
            unread.drain(..start);
        }
    }
}
