//! A host's own HTTP client, in place of ours.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use futures_core::Stream;
use http::{Request, Response};

pub(crate) type Service = Arc<dyn Fn(Request<Vec<u8>>) -> Exchange + Send + Sync>;
type Exchange = Pin<Box<dyn Future<Output = io::Result<Response<HttpBody>>> + Send>>;

/// The body of a response from [`Host::http_service`](crate::Host::http_service).
pub struct HttpBody(Chunks);

enum Chunks {
    Whole(Option<Vec<u8>>),
    Stream(Pin<Box<dyn Stream<Item = io::Result<Vec<u8>>> + Send>>),
}

impl HttpBody {
    /// A body that is all there.
    pub fn whole(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Chunks::Whole(Some(bytes.into())))
    }

    /// A body that arrives in pieces, as an event stream does. It is dropped to close the response.
    pub fn stream(chunks: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static) -> Self {
        Self(Chunks::Stream(Box::pin(chunks)))
    }

    pub(super) fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Vec<u8>>>> {
        match &mut self.0 {
            Chunks::Whole(bytes) => Poll::Ready(bytes.take().map(Ok)),
            Chunks::Stream(chunks) => {
                let chunk = chunks.as_mut().poll_next(cx);
                // The host's stream need not survive a poll after its end.
                if let Poll::Ready(None) = chunk {
                    self.0 = Chunks::Whole(None);
                }
                chunk
            }
        }
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
