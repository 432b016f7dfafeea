//! Responses: one JSON body where that is enough, else a stream of events.

use std::{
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
use tokio::{
    task::AbortHandle,
    time::{Instant, Sleep, sleep},
};

use crate::{
    gateway::{
        message::{Frame, Reply},
        outbox::{Outbox, Reader},
        session::{HostSession, Replies},
    },
    protocol::RpcError,
};

/// Well within the minute after which proxies commonly hang up on a silent response.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// The body of a response of a [`GatewayService`](super::GatewayService). Dropping it cancels its request.
pub struct GatewayBody {
    /// What is sent before anything else.
    next: Option<Bytes>,
    events: Option<Events>,
}

struct Events {
    messages: Reader,
    keepalive: Pin<Box<Sleep>>,
    /// The request that it answers, and its outbox.
    request: Option<(AbortHandle, Arc<Outbox>)>,
    /// A session that is in use does not expire.
    _session: Arc<HostSession>,
}

pub(super) fn empty(status: StatusCode) -> Response<GatewayBody> {
    let mut response = Response::new(GatewayBody { next: None, events: None });
    *response.status_mut() = status;
    response
}

/// Only the memory of `spare` is used. hyper reads the next request into a response's map, so with
/// the request's own map here, a connection allocates one only once.
pub(super) fn json(
    status: StatusCode,
    replies: Frame<Reply>,
    mut spare: HeaderMap,
) -> Response<GatewayBody> {
    let mut response = empty(status);
    response.body_mut().next = Some(replies.into_bytes());
    spare.clear();
    spare.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    *response.headers_mut() = spare;
    response
}

/// The stream for what belongs to none of a session's requests.
pub(super) fn session_stream(session: Arc<HostSession>) -> Response<GatewayBody> {
    // Some clients wait for the first bytes of the body before they report the response.
    event_stream(Some(comment()), session.peer.outbox.reader(), None, session)
}

/// Answers with JSON if the replies come first and soon. Otherwise they end a stream of events.
pub(super) async fn reply(
    session: Arc<HostSession>,
    mut replies: Replies,
    outbox: Arc<Outbox>,
    takes_events: bool,
    spare: HeaderMap,
) -> Response<GatewayBody> {
    let is_stateless = !session.view.is_lasting;
    let messages = outbox.reader();
    if !takes_events {
        outbox.close();
    }
    let first = tokio::select! {
        biased;
        ended = &mut replies => match ended {
            Some(frame) if outbox.bytes() == 0 => {
                // First, or the closing would wake this task once more.
                drop(messages);
                outbox.close();
                return json(status_of(&frame, is_stateless), frame, spare);
            }
            None if !takes_events => return empty(StatusCode::ACCEPTED),
            ended => {
                finish(&outbox, ended);
                return event_stream(None, messages, None, session);
            }
        },
        Some(message) = poll_fn(|cx| messages.poll_next(cx)), if takes_events => event(&message),
        () = sleep(KEEPALIVE), if takes_events => comment(),
    };
    // In a task of its own, so that a host which does not read holds nothing at the server.
    let sink = outbox.clone();
    let task = session.shared.pool.runtime.spawn(async move { finish(&sink, replies.await) });
    event_stream(Some(first), messages, Some((task.abort_handle(), outbox)), session)
}

fn finish(outbox: &Outbox, replies: Option<Frame<Reply>>) {
    replies.map(|replies| outbox.send(replies.into_bytes()));
    outbox.close();
}

/// The stateless revision gives some errors a status of their own.
fn status_of(replies: &Frame<Reply>, is_stateless: bool) -> StatusCode {
    match replies {
        Frame::One(Reply { outcome: Err(error), .. }) if is_stateless => match error.code() {
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            _ if error.marks_stateless_server() => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        },
        _ => StatusCode::OK,
    }
}

fn event_stream(
    next: Option<Bytes>,
    messages: Reader,
    request: Option<(AbortHandle, Arc<Outbox>)>,
    session: Arc<HostSession>,
) -> Response<GatewayBody> {
    let events =
        Events { messages, keepalive: Box::pin(sleep(KEEPALIVE)), request, _session: session };
    let mut response = Response::new(GatewayBody { next, events: Some(events) });
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

fn event(message: &[u8]) -> Bytes {
    [b"data: ", message, b"\n\n"].concat().into()
}

fn comment() -> Bytes {
    Bytes::from_static(b":\n\n")
}

impl Events {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if let Poll::Ready(message) = self.messages.poll_next(cx) {
            return Poll::Ready(message.as_deref().map(event));
        }
        ready!(self.keepalive.as_mut().poll(cx));
        self.keepalive.as_mut().reset(Instant::now() + KEEPALIVE);
        Poll::Ready(Some(comment()))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if let Some((task, outbox)) = &self.request {
            task.abort();
            outbox.close();
        }
    }
}

impl Body for GatewayBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<BodyFrame<Bytes>, Infallible>>> {
        let next = match (self.next.take(), &mut self.events) {
            (None, Some(events)) => ready!(events.poll_next(cx)),
            (next, _) => next,
        };
        Poll::Ready(next.map(|bytes| Ok(BodyFrame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.next.is_none() && self.events.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.events {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.next.as_ref().map_or(0, |bytes| bytes.len() as u64)),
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
