//! Serves one host on a byte stream, one message a line.

use std::{future::poll_fn, io, pin::pin, sync::Arc, task::Poll, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, BufWriter},
    time::{sleep, timeout},
};

use super::{
    message::{Frame, MAX_MESSAGE_BYTES, Message, too_large},
    outbox::{Reader, SESSION_STREAM},
    peer::Peer,
    upstreams::Upstreams,
};
use crate::{
    protocol::{Outline, json::one_line},
    transports::lines::framer::{self, Framer},
    util::{buffer_pool::KEPT_FOR, unwind::Finally},
};

/// While the host is this far behind, its messages wait.
const PAUSE_AT_BYTES: usize = 16 << 20;
/// So much of them is still read, so that the end of the input is seen.
const MAX_UNREAD_BYTES: usize = 1 << 20;
/// After the end of the input, the time for open requests to end, and then for the host to read.
const LINGER: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 64 << 10;

pub(super) async fn serve(
    upstreams: &Arc<Upstreams>,
    input: impl AsyncRead,
    output: impl AsyncWrite,
) -> io::Result<()> {
    let peer = &Peer::new(upstreams, upstreams.common.options.only.clone(), None);
    let _close = Finally(|| peer.close());
    let mut writing = pin!(write(peer.outbox.listen(), output));
    let conversation = async {
        let read = tokio::select! {
            read = read(peer, input) => read,
            _ = upstreams.common.closed.wait() => Ok(()),
        };
        _ = timeout(LINGER, peer.idle()).await;
        read
    };
    let (outcome, is_writing) = tokio::select! {
        biased;
        read = conversation => (read, true),
        written = &mut writing => (written, false),
    };
    peer.close();
    if is_writing {
        _ = timeout(LINGER, writing).await;
    }
    if let Some(own) = peer.own() {
        own.fleet.shutdown().await;
    }
    outcome.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

async fn read(peer: &Arc<Peer>, input: impl AsyncRead) -> io::Result<()> {
    let (mut input, outbox) = (pin!(input), &peer.outbox);
    let (mut framer, mut unread) =
        (Framer::new(MAX_MESSAGE_BYTES), Vec::with_capacity(CHUNK_BYTES));
    loop {
        let has_ended = tokio::select! {
            biased;
            () = outbox.below(PAUSE_AT_BYTES), if !unread.is_empty() => false,
            length = input.read_buf(&mut unread), if unread.len() < MAX_UNREAD_BYTES => match length? {
                0 => true,
                _ if outbox.is_below(PAUSE_AT_BYTES) => false,
                _ => continue,
            },
            () = async { sleep(KEPT_FOR).await }, if framer.spare_bytes() > CHUNK_BYTES && framer.unfinished().is_empty() => {
                framer.release_spare();
                continue;
            }
        };
        let receive = |line: framer::Frame<'_>| {
            frame_of(line).into_iter().for_each(|it| peer.receive(it, SESSION_STREAM, None));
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
    }
}

fn frame_of(line: framer::Frame<'_>) -> Option<Frame> {
    Some(Frame::One(match line {
        framer::Frame::Line(line) => {
            return (!line.trim_ascii().is_empty()).then(|| Frame::read(line));
        }
        framer::Frame::Oversized(Outline::Request(id)) => {
            Message::Invalid(Some(one_line(&id).into()), too_large())
        }
        framer::Frame::Oversized(Outline::Reply(id)) => {
            Message::failed_response(&id.to_string(), &too_large())
        }
    }))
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
        output.write_all(&message.bytes).await?;
        output.write_all(b"\n").await?;
    }
}
