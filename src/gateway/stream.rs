//! Serves one host on a byte stream, one message a line.

use std::{future::poll_fn, io, pin::pin, sync::Arc, task::Poll, time::Duration};

use futures_util::{StreamExt as _, stream::FuturesUnordered};
use tokio::{
    io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, BufWriter},
    time::timeout,
};

use super::{
    message::{Frame, MAX_MESSAGE_BYTES, Message, Reply, failed, too_large},
    outbox::{Outbox, Reader},
    parse::parse,
    session::{HostSession, Replies, Shared},
};
use crate::{
    protocol::{
        Outline,
        json::{self, one_line},
    },
    transports::lines::framer::{self, Framer},
};

/// As many as a server's own queue takes by default.
const MAX_OPEN_REQUESTS: usize = 4096;
/// While the host is this far behind, its messages wait.
const PAUSE_AT_BYTES: usize = 16 << 20;
/// So much of them is still read, so that the end of the input is seen.
const MAX_UNREAD_BYTES: usize = 1 << 20;
/// While it is this far behind, the replies to its open requests become short errors.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// After the end of the input, the time for open requests to end, and then for the host to read.
const LINGER: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 64 << 10;

/// Ends the session even if the future that serves it is dropped.
struct CloseOnDrop(Arc<HostSession>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(super) async fn serve(
    shared: Arc<Shared>,
    input: impl AsyncRead,
    output: impl AsyncWrite,
) -> io::Result<()> {
    let (only, closed) = (shared.pool.options.only.clone(), shared.pool.closed.clone());
    let guard = CloseOnDrop(HostSession::new(shared, only, Some(MAX_OPEN_REQUESTS)));
    let (session, outbox) = (&guard.0, &guard.0.peer.outbox);
    let mut writing = pin!(write(outbox.reader(), output));
    let conversation = async {
        let mut open = FuturesUnordered::new();
        let read = tokio::select! {
            read = read(session, input, &mut open) => read,
            _ = closed.wait() => Ok(()),
        };
        _ = timeout(LINGER, async {
            while let Some(replies) = open.next().await {
                send(outbox, replies);
            }
        })
        .await;
        read
    };
    let (outcome, is_writing) = tokio::select! {
        biased;
        read = conversation => (read, true),
        written = &mut writing => (written, false),
    };
    session.close();
    if is_writing {
        _ = timeout(LINGER, writing).await;
    }
    if let Some(own) = session.view.own() {
        own.fleet.shutdown().await;
    }
    outcome.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

async fn read(
    session: &Arc<HostSession>,
    input: impl AsyncRead,
    open: &mut FuturesUnordered<Replies>,
) -> io::Result<()> {
    let (mut input, outbox) = (pin!(input), &session.peer.outbox);
    let (mut framer, mut unread) =
        (Framer::new(MAX_MESSAGE_BYTES), Vec::with_capacity(CHUNK_BYTES));
    loop {
        let has_ended = tokio::select! {
            biased;
            Some(replies) = open.next() => {
                send(outbox, replies);
                continue;
            }
            () = outbox.below(PAUSE_AT_BYTES), if !unread.is_empty() => false,
            length = input.read_buf(&mut unread), if unread.len() < MAX_UNREAD_BYTES => match length? {
                0 => true,
                _ => continue,
            },
        };
        let receive = |line: framer::Frame<'_>| {
            open.extend(frame_of(line).and_then(|frame| session.receive(frame, outbox)));
        };
        // What waits at the end is dropped whole: the host is not reading its replies.
        let fed = match (has_ended, unread.is_empty()) {
            (false, _) => framer.feed(&unread, receive),
            (true, true) => framer.finish(receive),
            (true, false) => Ok(()),
        };
        unread.clear();
        fed.map_err(|_| {
            io::Error::new(io::ErrorKind::InvalidData, "the host has sent a line that does not end")
        })?;
        if has_ended {
            return Ok(());
        }
        if framer.unfinished().is_empty() && framer.spare_bytes() > CHUNK_BYTES {
            framer.release_spare();
        }
    }
}

fn frame_of(line: framer::Frame<'_>) -> Option<Frame<Message>> {
    let message = match line {
        framer::Frame::Line(line) => {
            return (!line.trim_ascii().is_empty()).then(|| parse(line));
        }
        framer::Frame::Oversized(Outline::Request(id)) => {
            Message::Invalid(Reply { id: one_line(&id).into(), outcome: Err(too_large()) })
        }
        framer::Frame::Oversized(Outline::Reply(id)) => {
            Message::HostReply { id: Some(id), outcome: Err(json::raw(&too_large())) }
        }
    };
    Some(Frame::One(message))
}

fn send(outbox: &Outbox, replies: Option<Frame<Reply>>) {
    let Some(mut replies) = replies else { return };
    if outbox.bytes() >= MAX_QUEUED_BYTES {
        for reply in replies.replies() {
            reply.outcome = Err(failed(
                "the reply was dropped because the host is not reading; the request may have run",
            ));
        }
    }
    outbox.send(replies.into_bytes());
}

/// Flushes whenever nothing more is waiting.
async fn write(messages: Reader, output: impl AsyncWrite) -> io::Result<()> {
    let mut output = pin!(BufWriter::with_capacity(CHUNK_BYTES, output));
    loop {
        let next = match poll_fn(|cx| Poll::Ready(messages.poll_next(cx))).await {
            Poll::Ready(next) => next,
            Poll::Pending => {
                output.flush().await?;
                poll_fn(|cx| messages.poll_next(cx)).await
            }
        };
        let Some(message) = next else { return output.shutdown().await };
        output.write_all(&message).await?;
        output.write_all(b"\n").await?;
    }
}
