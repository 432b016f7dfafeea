//! Responses: one JSON body where that is enough, else a stream of events.

use std::{
    collections::VecDeque,
    convert::Infallible,
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body::{Body, Frame as BodyFrame, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use crate::{
    gateway::{
        outbox::{Event, Kind, Reader, SESSION_STREAM},
        peer::Peer,
    },
    protocol::{Revision, RpcError},
};

/// Well within the minute after which proxies commonly hang up on a silent response.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// A session's request that takes longer gets a stream, which its host can resume.
const RESUMABLE_AFTER: Duration = Duration::from_millis(500);
/// A message is handed over in pieces, so that the server's buffers hold no copy of a large one.
const PIECE_BYTES: usize = 256 << 10;
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// The body of a response of a [`GatewayService`](super::GatewayService).
///
/// Dropping it cancels a stateless request. The request of a session goes on.
#[derive(Default)]
pub struct GatewayBody {
    /// What is sent before anything else.
    next: VecDeque<Bytes>,
    events: Option<(Reading, Pin<Box<Sleep>>)>,
}

/// One stream of a host's, while a connection reads it.
pub(super) struct Reading {
    pub peer: Arc<Peer>,
    pub reader: Reader,
}

impl Drop for Reading {
    fn drop(&mut self) {
        if !self.peer.is_lasting {
            self.peer.cancel_requests();
        }
    }
}

pub(super) fn empty(status: StatusCode) -> Response<GatewayBody> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// Only the memory of `spare` is used. hyper reads the next request into a response's map, so with
/// the request's own map here, a connection allocates one only once.
pub(super) fn json(status: StatusCode, body: Bytes, mut spare: HeaderMap) -> Response<GatewayBody> {
    let mut response = empty(status);
    response.body_mut().next.push_back(body);
    spare.clear();
    spare.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    *response.headers_mut() = spare;
    response
}

impl Reading {
    pub async fn next(&self) -> Option<Event> {
        poll_fn(|cx| self.reader.poll_next(cx)).await
    }

    /// Answers with JSON if the reply comes first and soon. Otherwise it ends a stream of events.
    pub async fn reply(self, takes_events: bool, spare: HeaderMap) -> Response<GatewayBody> {
        let patience = if self.peer.is_lasting { RESUMABLE_AFTER } else { KEEPALIVE };
        let first = tokio::select! {
            biased;
            first = self.next() => first,
            () = sleep(patience), if takes_events => None,
        };
        match first {
            Some(Event { kind: Kind::Reply(code), bytes, .. }) => {
                json(status_of(code.filter(|_| !self.peer.is_lasting)), bytes, spare)
            }
            None if !takes_events => empty(StatusCode::ACCEPTED),
            first => self.stream(first, true),
        }
    }

    /// `is_new` if the host has no id of this stream yet.
    pub fn stream(self, first: Option<Event>, is_new: bool) -> Response<GatewayBody> {
        let stream = self.reader.stream;
        // Some clients wait for the first bytes of the body before they report the response.
        let mut next = VecDeque::from([COMMENT]);
        if is_new && self.peer.is_lasting && stream != SESSION_STREAM {
            // Clients of earlier revisions take empty data for a broken message.
            let revision = self.peer.session.lock().handshake().map(|it| it.revision);
            let data = if revision >= Some(Revision::V2025_11_25) { "data:\n" } else { "" };
            next[0] = format!("id: {stream}-0\n{data}\n").into();
            self.reader.make_resumable(None);
        }
        first.into_iter().for_each(|event| self.write(event, &mut next));
        let mut response =
            Response::new(GatewayBody { next, events: Some((self, Box::pin(sleep(KEEPALIVE)))) });
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }

    fn write(&self, event: Event, next: &mut VecDeque<Bytes>) {
        let mut head = "data: ".to_owned();
        if self.peer.is_lasting {
            self.reader.make_resumable(Some(&event));
            head = format!("id: {}-{}\n{head}", event.stream, event.number);
        }
        match event.bytes.len() < PIECE_BYTES {
            true => next.push_back([head.as_bytes(), &event.bytes, b"\n\n"].concat().into()),
            false => next.extend([head.into(), event.bytes, Bytes::from_static(b"\n\n")]),
        }
    }
}

/// The stateless revision gives some errors a status of their own.
fn status_of(code: Option<i64>) -> StatusCode {
    match code {
        Some(RpcError::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code) if RpcError::new(code, "").marks_stateless_server() => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

impl Body for GatewayBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<BodyFrame<Bytes>, Infallible>>> {
        let Self { next, events } = &mut *self;
        if let Some((reading, keepalive)) = events.as_mut().filter(|_| next.is_empty()) {
            match reading.reader.poll_next(cx) {
                Poll::Ready(event) => event.into_iter().for_each(|it| reading.write(it, next)),
                Poll::Pending => {
                    ready!(keepalive.as_mut().poll(cx));
                    keepalive.as_mut().reset(Instant::now() + KEEPALIVE);
                    next.push_back(COMMENT);
                }
            }
        }
        let piece = match next.front_mut() {
            Some(large) if large.len() > PIECE_BYTES => Some(large.split_to(PIECE_BYTES)),
            _ => next.pop_front(),
        };
        Poll::Ready(piece.map(|bytes| Ok(BodyFrame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.next.is_empty() && self.events.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.events {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.next.iter().map(|it| it.len() as u64).sum()),
        }
    }
}

impl fmt::Debug for GatewayBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayBody")
            .field("is_stream", &self.events.is_some())
            .finish_non_exhaustive()
    }
}
