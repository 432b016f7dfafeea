//! Reads the reply to one request from its response, and from those that resume it.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    link::{self, Link, SendOptions},
    refusal::{self, Refusal},
    web_page::{self, Content},
};
use crate::{
    policy::{Failure, FailureKind},
    transports::{
        Inbox, MessageKind, Outgoing,
        net::{Event, EventStream, Request, Response},
    },
};

/// Resumes in a row that may bring no new event id: the server has lost the reply by then.
const MAX_FRUITLESS_RESUMES: u32 = 5;
/// The wait before a resume if the server names none. It doubles with each fruitless one.
const RESUME_WAIT: Duration = Duration::from_millis(100);
/// Keeps `retry: 0` from making a busy loop.
const SHORTEST_RESUME_WAIT: Duration = Duration::from_millis(10);
/// A server ends a reply stream right after the reply, or not at all.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// Bounds the connections that a server which never ends its streams can keep waiting.
pub(super) const MAX_DRAINS: usize = 128;

/// A request that the server has accepted.
pub(super) struct ReplyReader<'a> {
    pub link: &'a Link,
    pub message: &'a Outgoing,
    /// Those of its `POST`.
    pub headers: &'a HeaderMap,
    pub drains: &'a Arc<Semaphore>,
}

/// Whether a response has no body that could hold a reply.
pub(super) fn is_absent(response: &Response) -> bool {
    response.body.is_empty() || matches!(Content::of(response), Content::Unlabelled | Content::Page)
}

/// The `Last-Event-ID` header that continues `events`, if the server gave an id that fits in one.
pub(super) fn resume_point(events: &EventStream) -> Option<(HeaderName, HeaderValue)> {
    let id = HeaderValue::from_str(events.last_id()?).ok()?;
    Some((HeaderName::from_static("last-event-id"), id))
}

impl ReplyReader<'_> {
    pub async fn read(&self, response: Response) -> Result<(), Failure> {
        if Content::of(&response) != Content::Events {
            return self.read_whole(response).await;
        }
        let mut events = EventStream::new(response.body, self.link.message_limit());
        if let Err(failure) = self.read_events(&mut events).await {
            Box::pin(self.resume(&mut events, failure)).await?;
        }
        drain(events, &self.link.attempt.inbox, self.drains);
        Ok(())
    }

    async fn read_whole(&self, response: Response) -> Result<(), Failure> {
        let link = self.link;
        if let Some(page) = web_page::page_failure(link, &response) {
            return Err(page);
        }
        let Response { status, url, body, .. } = response;
        let body = body.bytes(link.message_limit()).await;
        let body = body.map_err(|error| link.unreadable(&url, error))?;
        // A server that mislabels its JSON may mislabel its events too.
        let is_json = matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
        let frame = if is_json { body.clone() } else { refusal::first_message(body.clone()) };
        link.attempt.inbox.0.deliver_on(&frame, &self.message.ticket);
        if self.message.ticket.is_answered() {
            return Ok(());
        }
        let message = format!(
            "the response (HTTP {}) from {url} holds no reply to the request{}",
            status.as_u16(),
            refusal::quoted(link, &body)
        );
        let failure = link.shared.failure(FailureKind::Malformed, &message);
        Err(refusal::with_rpc_error(link, failure, &body))
    }

    /// Delivers events up to the reply. An error of kind `Closed` may go away by resuming.
    async fn read_events(&self, events: &mut EventStream) -> Result<(), Failure> {
        let link = self.link;
        while !self.message.ticket.is_answered() {
            // Any other request has a deadline, which ends the wait before or in place of the limit.
            let next = match self.message.kind {
                MessageKind::Listen => {
                    Box::pin(link::unless_silent(events)).await.map_err(|_| link.silence())?
                }
                _ => events.next().await,
            };
            match next.transpose().map_err(|error| link.unreadable(&link.url, error))? {
                Some(Event::Message(message)) => {
                    _ = link.attempt.inbox.0.deliver_on(message.as_bytes(), &self.message.ticket)
                }
                Some(Event::Endpoint(_)) if self.message.kind == MessageKind::Opening => {
                    let message = format!("{} speaks HTTP+SSE; set `transport: sse`", link.url);
                    return Err(link.shared.failure(FailureKind::Malformed, &message));
                }
                Some(Event::Endpoint(_) | Event::Oversized(_)) => {}
                None => {
                    let message = format!("the stream from {} ended without the reply", link.url);
                    return Err(link.shared.failure(FailureKind::Closed, &message));
                }
            }
        }
        Ok(())
    }

    async fn resume(&self, events: &mut EventStream, mut failure: Failure) -> Result<(), Failure> {
        let mut fruitless = 0;
        while fruitless < MAX_FRUITLESS_RESUMES {
            let is_passing =
                matches!(failure.kind(), FailureKind::Closed | FailureKind::Status(429 | 500..));
            let is_allowed = is_passing && !self.message.revision.is_stateless();
            let Some(point) = resume_point(events).filter(|_| is_allowed) else {
                return Err(failure);
            };
            let wait = events.retry().unwrap_or(RESUME_WAIT * 2_u32.pow(fruitless));
            sleep(wait.max(failure.retry_after().unwrap_or(SHORTEST_RESUME_WAIT))).await;

            let id_before = events.last_id().cloned();
            match self.resume_once(events, point).await {
                Ok(()) => return Ok(()),
                Err(next) => failure = next,
            }
            fruitless = if events.last_id() == id_before.as_ref() { fruitless + 1 } else { 0 };
        }
        Err(failure
            .reworded(format!("{failure}, and {MAX_FRUITLESS_RESUMES} resumes brought nothing")))
    }

    async fn resume_once(
        &self,
        events: &mut EventStream,
        (name, id): (HeaderName, HeaderValue),
    ) -> Result<(), Failure> {
        let link = self.link;
        let headers = link::for_stream(self.headers.clone());
        let request = Request::get(&link.url).headers(&headers).header(name, id);
        // Without the ticket: the call has been accepted, whatever becomes of this request.
        let options = SendOptions { attended: self.message.attended, ..SendOptions::default() };
        let response = link.send(request, options).await?;
        if !response.status.is_success() {
            let failure = Refusal::read(link, response).await.failure(link);
            return Err(failure.reworded(format!("cannot resume the reply's stream: {failure}")));
        }
        if Content::of(&response) != Content::Events {
            return self.read_whole(response).await;
        }
        events.resume(response.body);
        self.read_events(events).await
    }
}

/// Reads a stream to its end after the reply, so that its connection can be used again. It must not
/// wait: the request's future is dropped as soon as it does.
fn drain(mut events: EventStream, inbox: &Inbox, drains: &Arc<Semaphore>) {
    let next = pin!(events.next()).poll(&mut Context::from_waker(Waker::noop()));
    match next {
        Poll::Ready(None | Some(Err(_))) => return,
        Poll::Ready(Some(Ok(Event::Message(message)))) => _ = inbox.deliver(message.as_bytes()),
        Poll::Ready(Some(Ok(_))) | Poll::Pending => {}
    }
    let Ok(permit) = drains.clone().try_acquire_owned() else { return };
    let inbox = inbox.clone();
    tokio::spawn(timeout(DRAIN_TIME, async move {
        while let Some(Ok(Event::Message(message))) = events.next().await {
            inbox.deliver(message.as_bytes());
        }
        drop(permit);
    }));
}
