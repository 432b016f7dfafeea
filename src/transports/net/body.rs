//! The body of a response, from our own client or the host's. It is never read without a limit.

use std::{
    fmt, future, io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt as _, Stream, StreamExt as _, TryStreamExt as _,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::{HeaderMap, Request, Response, header::CONTENT_ENCODING};
use hyper::body::{Body as _, Incoming};
use tokio::time::timeout;

use super::{Error, ErrorKind, pool::Lease};
use crate::util::buffer_pool;

/// Holds any error object or the top of an error page.
const EXCERPT_BYTES: usize = 16 * 1024;
/// The status already says what failed, so a slow error body is not worth a longer wait.
const EXCERPT_TIME: Duration = Duration::from_secs(2);
/// Draining more than this costs more than opening a new connection.
const DISCARD_BYTES: usize = 64 * 1024;
/// A server ends a reply stream right after the reply, or not at all.
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// Other words in `Content-Encoding`, such as `UTF-8`, are mistakes beside a plain body.
const COMPRESSIONS: [&str; 6] = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress"];

/// A stream of chunks. Reading it to its end frees its connection; dropping it earlier closes it.
pub(crate) struct Body(Source);

enum Source {
    Network(Incoming, Option<Lease>),
    Host(HttpBody),
    /// In this coding, which we have declined.
    Compressed(&'static str),
}

impl Body {
    pub(super) fn from_network(
        incoming: Incoming,
        headers: &HeaderMap,
        lease: Option<Lease>,
    ) -> Self {
        match compression(headers).filter(|_| !incoming.is_end_stream()) {
            Some(coding) => Self(Source::Compressed(coding)),
            None => Self(Source::Network(incoming, lease)),
        }
    }

    pub(super) fn from_host(body: HttpBody) -> Self {
        Self(Source::Host(body))
    }

    /// Reads the whole body, and fails as soon as it is known to exceed `limit`.
    pub(crate) async fn bytes(self, limit: usize) -> Result<Bytes, Error> {
        let announced = self.announced_length();
        if announced > limit {
            return Err(too_large(limit));
        }
        let mut chunks = self.limited(limit);
        let Some(first) = chunks.try_next().await? else { return Ok(Bytes::new()) };
        let Some(second) = chunks.try_next().await? else { return Ok(first) };
        let mut whole = buffer_pool::take(announced.max(first.len() + second.len()));
        for chunk in [first, second] {
            whole.extend_from_slice(&chunk);
        }
        while let Some(chunk) = chunks.try_next().await? {
            whole.extend_from_slice(&chunk);
        }
        Ok(buffer_pool::share(whole))
    }

    /// As much of the start of the body as arrives soon, for an error message.
    pub(crate) async fn excerpt(self) -> Bytes {
        self.prefix(EXCERPT_BYTES).await
    }

    /// As much of the first `limit` bytes as arrives soon.
    pub(crate) async fn prefix(mut self, limit: usize) -> Bytes {
        let mut start = Vec::new();
        let read = async {
            while start.len() < limit
                && let Ok(Some(chunk)) = self.try_next().await
            {
                start.extend_from_slice(&chunk[..chunk.len().min(limit - start.len())]);
            }
        };
        let _ = timeout(EXCERPT_TIME, read).await;
        start.into()
    }

    /// Drains the body in the background, so that its connection can be used again.
    pub(crate) fn discard(self) {
        if !matches!(self.0, Source::Network(..)) {
            return;
        }
        let mut rest = self.limited(DISCARD_BYTES).try_for_each(|_| future::ready(Ok(())));
        // Most have ended already, and need no task.
        if (&mut rest).now_or_never().is_none() {
            tokio::spawn(timeout(DISCARD_TIME, rest));
        }
    }

    /// Whether the body is known to hold nothing.
    pub(crate) fn is_empty(&self) -> bool {
        matches!(&self.0, Source::Network(body, _) if body.is_end_stream())
    }

    /// The chunks, until they add up to more than `limit`.
    fn limited(self, limit: usize) -> impl Stream<Item = Result<Bytes, Error>> {
        let mut left = limit;
        self.map(move |chunk| {
            let chunk = chunk?;
            left = left.checked_sub(chunk.len()).ok_or_else(|| too_large(limit))?;
            Ok(chunk)
        })
    }

    fn announced_length(&self) -> usize {
        match &self.0 {
            Source::Network(body, _) => body.size_hint().lower().try_into().unwrap_or(usize::MAX),
            Source::Host(_) | Source::Compressed(_) => 0,
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let (incoming, lease) = match &mut self.0 {
            Source::Network(incoming, lease) => (incoming, lease),
            Source::Host(body) => {
                return body.0.poll_next_unpin(cx).map_ok(Bytes::from).map_err(connection_lost);
            }
            Source::Compressed(coding) => return Poll::Ready(Some(Err(compressed(coding)))),
        };
        while let Some(frame) = ready!(Pin::new(&mut *incoming).poll_frame(cx)) {
            if let Ok(chunk) = frame.map_err(connection_lost)?.into_data() {
                return Poll::Ready(Some(Ok(chunk)));
            }
        }
        if let Some(lease) = lease.take() {
            lease.release();
        }
        Poll::Ready(None)
    }
}

fn compression(headers: &HeaderMap) -> Option<&'static str> {
    let values = headers.get_all(CONTENT_ENCODING).into_iter().filter_map(|it| it.to_str().ok());
    values.flat_map(|value| value.split(',')).find_map(|coding| {
        COMPRESSIONS.into_iter().find(|known| known.eq_ignore_ascii_case(coding.trim()))
    })
}

fn compressed(coding: &str) -> Error {
    let message = format!(
        "the response is compressed with {coding}; the server or its proxy must honour \
         `Accept-Encoding: identity`"
    );
    Error::new(ErrorKind::Compressed, message)
}

fn connection_lost(source: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::with_cause(
        ErrorKind::ConnectionLost,
        "the connection was cut in the middle of the response",
        source,
    )
}

fn too_large(limit: usize) -> Error {
    Error::too_large("the response", limit)
}

pub(crate) type Service = Arc<dyn Fn(Request<Vec<u8>>) -> Exchange + Send + Sync>;
type Exchange = BoxFuture<'static, io::Result<Response<HttpBody>>>;

/// The body of a response from [`Host::http_service`](crate::Host::http_service).
pub struct HttpBody(pub(super) BoxStream<'static, io::Result<Vec<u8>>>);

impl HttpBody {
    /// A body that is all there.
    pub fn whole(bytes: impl Into<Vec<u8>>) -> Self {
        Self::stream(stream::iter([Ok(bytes.into())]))
    }

    /// A body that arrives in pieces, as an event stream does. It is dropped to close the response.
    pub fn stream(chunks: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static) -> Self {
        // The host's stream need not survive a poll after its end.
        Self(chunks.fuse().boxed())
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
