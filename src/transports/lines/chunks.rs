//! Reads through a buffer on the stack, so that an idle stream holds none.

use std::{
    io,
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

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
