//! A host's own HTTP client, in place of ours.

use std::sync::Arc;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Stream, StreamExt as _};
use http::{Request, Response};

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
