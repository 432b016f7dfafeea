//! Hands each line of a stream to the inbox.

use std::{
    future::poll_fn,
    io,
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, ReadBuf},
    time::{Sleep, sleep},
};

use super::framer::{Frame, Framer, LineTooLong};
use crate::{
    policy::{Failure, FailureKind},
    protocol::ENDLESS_FACTOR,
    transports::Inbox,
    util::buffer_pool::KEPT_FOR,
};

/// After this many reads, a server that floods has to let the rest of the runtime run.
const READS_PER_TURN: usize = 4;
/// A buffer this small is not worth a timer to give it back.
const KEPT_BYTES: usize = 1 << 10;

/// Output that has not become a message.
#[cfg_attr(not(feature = "stdio"), allow(dead_code))]
pub(crate) enum Stray<'a> {
    /// A line that was skipped.
    Line(&'a [u8]),
    /// The line at which the stream has paused, which is empty between lines.
    Unfinished(&'a [u8]),
}

type OnStray = Box<dyn Fn(Stray<'_>) + Send>;

pub(crate) struct Reader<R> {
    pub on_stray: OnStray,
    input: R,
    framer: Framer,
    inbox: Inbox,
    limit: usize,
    release: Option<Pin<Box<Sleep>>>,
    end: Option<Failure>,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(input: R, inbox: Inbox, limit: usize) -> Self {
        let (framer, on_stray) = (Framer::new(limit), Box::new(|_: Stray<'_>| ()));
        Self { on_stray, input, framer, inbox, limit, release: None, end: None }
    }

    /// Delivers lines until the stream is over, and says why it is. Cancel safe.
    pub async fn run(&mut self) -> Failure {
        if let Some(end) = &self.end {
            return end.clone();
        }
        let end = poll_fn(|cx| self.poll_end(cx)).await;
        self.end.insert(end).clone()
    }

    #[cfg(feature = "stdio")]
    pub fn into_inner(self) -> R {
        self.input
    }

    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        for _ in 0..READS_PER_TURN {
            let feed = |chunk: &[u8]| {
                self.framer.feed(chunk, |frame| deliver(&self.inbox, &self.on_stray, frame))
            };
            match poll_chunk(&mut self.input, cx, feed) {
                Poll::Ready(Ok(Some(Ok(())))) => {}
                Poll::Ready(Ok(Some(Err(LineTooLong)))) => return Poll::Ready(self.too_long()),
                Poll::Ready(Ok(None)) => return Poll::Ready(self.finish()),
                Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
                Poll::Ready(Err(error)) => return Poll::Ready(unreadable(error)),
                Poll::Pending => {
                    (self.on_stray)(Stray::Unfinished(self.framer.unfinished()));
                    self.poll_release(cx);
                    return Poll::Pending;
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_release(&mut self, cx: &mut Context<'_>) {
        if self.release.is_none() && self.framer.spare_bytes() > KEPT_BYTES {
            self.release = Some(Box::pin(sleep(KEPT_FOR)));
        }
        if self.release.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            self.framer.release_spare();
            self.release = None;
        }
    }

    fn finish(&mut self) -> Failure {
        (self.on_stray)(Stray::Unfinished(&[]));
        match self.framer.finish(|frame| deliver(&self.inbox, &self.on_stray, frame)) {
            Ok(()) => Failure::new(FailureKind::Closed, "the server closed its output"),
            Err(LineTooLong) => self.too_long(),
        }
    }

    fn too_long(&self) -> Failure {
        let message = format!(
            "the server sent a line of {ENDLESS_FACTOR} times the limit of {} bytes; raise `max_message_bytes` if that is expected",
            self.limit
        );
        Failure::new(FailureKind::MessageTooLarge, message)
    }
}

fn deliver(inbox: &Inbox, on_stray: &OnStray, frame: Frame<'_>) {
    match frame {
        Frame::Oversized(outline) => inbox.0.oversized(outline),
        Frame::Line(line) if inbox.deliver(line) => {}
        Frame::Line(line) => {
            on_stray(Stray::Line(line));
            tracing::trace!(bytes = line.len(), "skipped a line that is not a JSON-RPC message");
        }
    }
}

fn unreadable(error: io::Error) -> Failure {
    Failure::new(FailureKind::Closed, format!("cannot read from the server: {error}"))
        .with_source(error)
}

/// What a pipe holds on Linux, so that one read empties it.
const CHUNK_BYTES: usize = 64 << 10;

/// Reads once, and lends what came to `consume`. `None` is the end of the stream.
#[inline(never)] // Callers that do not read should not pay for the large frame.
pub(crate) fn poll_chunk<T>(
    input: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    consume: impl FnOnce(&[u8]) -> T,
) -> Poll<io::Result<Option<T>>> {
    let mut space = [MaybeUninit::uninit(); CHUNK_BYTES];
    let mut chunk = ReadBuf::uninit(&mut space);
    ready!(Pin::new(input).poll_read(cx, &mut chunk))?;
    Poll::Ready(Ok((!chunk.filled().is_empty()).then(|| consume(chunk.filled()))))
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncWriteExt, time::timeout};

    use super::{super::tests::Heard, *};

    #[tokio::test(start_paused = true)]
    async fn a_buffer_that_grew_for_one_message_is_given_back() {
        let (ours, mut theirs) = tokio::io::duplex(2 << 20);
        let mut reader = Reader::new(ours, Heard::new().1, 2 << 20);
        theirs.write_all(&[vec![b'x'; 1 << 20], vec![b'\n']].concat()).await.unwrap();
        timeout(KEPT_FOR / 2, reader.run()).await.unwrap_err();
        assert!(reader.framer.spare_bytes() >= 1 << 20);
        timeout(KEPT_FOR, reader.run()).await.unwrap_err();
        assert_eq!(reader.framer.spare_bytes(), 0);
        assert!(reader.release.is_none());
    }
}
