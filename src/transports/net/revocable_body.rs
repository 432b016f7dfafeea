//! A request body for HTTP/2 that can be revoked until the connection starts to send it.
//!
//! When a connection ends while a request waits for a free stream, hyper does not say that it was
//! never sent. But no server can have run a request whose body is still here.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use crate::util::lock::Lock;

#[derive(Clone)]
pub(super) struct RevocableBody {
    /// Shared by all clones, and taken by one.
    bytes: Arc<Lock<Option<Bytes>>>,
    unsent: usize,
}

impl RevocableBody {
    pub(super) fn new(bytes: Bytes) -> Self {
        Self { unsent: bytes.len(), bytes: Arc::new(Lock::new(Some(bytes))) }
    }

    /// Keeps the body from being sent. True if none of it has been.
    pub(super) fn revoke(&self) -> bool {
        self.bytes.lock().take().is_some_and(|bytes| !bytes.is_empty())
    }
}

impl Body for RevocableBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if std::mem::take(&mut self.unsent) == 0 {
            return Poll::Ready(None);
        }
        let bytes = self.bytes.lock().take();
        Poll::Ready(Some(bytes.map(Frame::data).ok_or(io::ErrorKind::ConnectionAborted.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unsent as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn send(body: &RevocableBody) -> bool {
        let frame = Pin::new(&mut body.clone()).poll_frame(&mut Context::from_waker(Waker::noop()));
        matches!(frame, Poll::Ready(Some(Ok(_))))
    }

    #[test]
    fn a_body_is_sent_or_taken_back_but_never_both() {
        let [sent, kept] = [(); 2].map(|()| RevocableBody::new("{}".into()));
        assert!(send(&sent) && !sent.revoke());
        assert!(kept.revoke() && !send(&kept));
    }

    #[test]
    fn an_empty_body_proves_nothing() {
        assert!(!RevocableBody::new(Bytes::new()).revoke());
    }
}
