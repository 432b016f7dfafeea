//! Empties the queue into a stream, many messages to a write.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::queue::{KEPT_SLOTS, Line, Queue};
use crate::policy::{Failure, FailureKind};

/// Enough to make the cost of a system call vanish, and far below any system's limit on slices.
const LINES_PER_WRITE: usize = 32;
/// Further lines are not offered once a write is as large as a pipe.
const BYTES_PER_WRITE: usize = 64 << 10;
/// A lone line below this is joined to its ending, which costs less than a write of two slices.
const COPIED_BYTES: usize = 1 << 10;
/// After this many writes, the reader gets its turn.
const WRITES_PER_TURN: usize = 16;

pub(crate) struct Writer<W> {
    output: W,
    queue: Arc<Queue>,
    lines: VecDeque<Line>,
    /// How much of the first line has left. Once any has, the rest follows whatever its call does.
    written: usize,
    needs_flush: bool,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn new(output: W, queue: Arc<Queue>) -> Self {
        Self { output, queue, lines: VecDeque::new(), written: 0, needs_flush: false }
    }

    /// Writes until the queue is closed, and then whatever needs no waiting. Cancel safe.
    pub async fn run(&mut self) -> Result<(), Failure> {
        poll_fn(|cx| self.poll_run(cx)).await.map_err(|error| {
            Failure::new(FailureKind::Closed, format!("cannot write to the server: {error}"))
                .with_source(error)
        })
    }

    pub async fn shut_down(mut self) {
        self.queue.close();
        let _ = self.output.shutdown().await;
    }

    fn poll_run(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let is_open = self.queue.take(&mut self.lines, cx);
        match self.poll_drain(cx) {
            _ if !is_open => Poll::Ready(Ok(())),
            Poll::Ready(Err(error)) => Poll::Ready(Err(error)),
            _ => Poll::Pending,
        }
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        for _ in 0..WRITES_PER_TURN {
            let offered = self.claim();
            if offered == 0 {
                self.lines.shrink_to(KEPT_SLOTS);
                return self.poll_flush(cx);
            }
            let outcome = self.poll_write(offered, cx);
            self.advance(offered, if let Poll::Ready(Ok(bytes)) = outcome { bytes } else { 0 });
            match ready!(outcome) {
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Ok(_) => self.needs_flush = true,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Claims the lines of the next write and counts them. Those whose call has ended are dropped.
    fn claim(&mut self) -> usize {
        let (mut claimed, mut bytes) = (0, 0);
        while let Some(line) = self.lines.get(claimed)
            && claimed < LINES_PER_WRITE
            && bytes < BYTES_PER_WRITE
        {
            if (claimed == 0 && self.written > 0) || line.ticket.claim() {
                claimed += 1;
                bytes += line.body.len();
            } else {
                self.queue.free(line.weight());
                self.lines.remove(claimed);
            }
        }
        claimed
    }

    fn poll_write(&mut self, offered: usize, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if offered == 1
            && let Some(body) = self.lines[0].body.get(self.written..)
            && body.len() < COPIED_BYTES
        {
            let mut line = [b'\n'; COPIED_BYTES];
            line[..body.len()].copy_from_slice(body);
            return Pin::new(&mut self.output).poll_write(cx, &line[..=body.len()]);
        }
        let mut slices = [IoSlice::new(b"\n"); 2 * LINES_PER_WRITE];
        for (index, line) in self.lines.iter().take(offered).enumerate() {
            slices[2 * index] = IoSlice::new(&line.body);
        }
        let mut unwritten = &mut slices[..2 * offered];
        IoSlice::advance_slices(&mut unwritten, self.written);
        let output = Pin::new(&mut self.output);
        if output.is_write_vectored() {
            output.poll_write_vectored(cx, unwritten)
        } else {
            output.poll_write(cx, &joined(unwritten))
        }
    }

    /// Drops the lines that have left, and takes back the claim on those of which nothing has.
    fn advance(&mut self, mut offered: usize, accepted: usize) {
        self.written += accepted;
        let mut freed = 0;
        while let Some(line) = self.lines.front()
            && self.written > line.body.len()
        {
            self.written -= line.body.len() + 1;
            freed += line.weight();
            offered -= 1;
            self.lines.pop_front();
        }
        for line in self.lines.iter().take(offered).skip(usize::from(self.written > 0)) {
            line.ticket.release();
        }
        self.queue.free(freed);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.needs_flush {
            ready!(Pin::new(&mut self.output).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }
}

impl<W> Drop for Writer<W> {
    fn drop(&mut self) {
        self.queue.close();
    }
}

/// The start of `slices` in one piece, for a stream that would write only the first of them.
fn joined(slices: &[IoSlice<'_>]) -> Vec<u8> {
    slices.iter().fold(Vec::new(), |mut joined, slice| {
        joined.extend_from_slice(&slice[..slice.len().min(BYTES_PER_WRITE - joined.len())]);
        joined
    })
}
