//! One message a line, over any byte stream.
//!
//! Senders put messages on a [`Queue`]. One task polls a [`Writer`] that empties it and a [`Reader`]
//! that fills the inbox, and neither waits for the other.

mod channel;
pub(crate) mod framer;
mod queue;
mod reader;
mod writer;

use std::{sync::Arc, time::Duration};

pub(super) use channel::LineChannel;
pub(super) use queue::Queue;
pub(super) use reader::Reader;
#[cfg(feature = "stdio")]
pub(super) use reader::{Stray, poll_chunk};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
pub(super) use writer::Writer;

use super::{Channel, Inbox, TransportKind};

/// How long a connection that has begun to fail is given to deliver the messages that it still has.
pub(super) const LINGER: Duration = Duration::from_millis(200);

/// A channel over a host's own stream.
pub(crate) fn over_stream<S>(stream: S, inbox: Inbox, max_message_bytes: usize) -> Arc<dyn Channel>
where
    S: AsyncRead + AsyncWrite + Send + 'static,
{
    let (input, output) = tokio::io::split(Box::pin(stream));
    let queue = Queue::new();
    let reader = Reader::new(input, inbox.clone(), max_message_bytes);
    let task =
        inbox.clone().lost_on_panic(carry(reader, Writer::new(output, queue.clone()), inbox));
    Arc::new(LineChannel::spawn(TransportKind::Custom, None, queue, |failure| failure, task))
}

async fn carry<R, W>(mut reader: Reader<R>, mut writer: Writer<W>, inbox: Inbox)
where
    R: AsyncRead + Unpin,
    W: AsyncWrite + Unpin,
{
    tokio::select! {
        biased;
        written = writer.run() => if let Err(failure) = written {
            let _ = timeout(LINGER, reader.run()).await;
            inbox.lost(failure);
        },
        failure = reader.run() => inbox.lost(failure),
    }
    let _ = timeout(LINGER, writer.shut_down()).await;
}

#[cfg(test)]
mod tests;
