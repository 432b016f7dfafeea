//! The optional `GET` stream, on which a server sends what belongs to no request.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    link::{self, Errand, Link, SESSION_ID, SILENCE_LIMIT},
    refusal::{self, Refusal, Session},
    reply,
    web_page::Content,
};
use crate::{
    net::{ErrorKind, Event, EventStream, Request, Response},
    policy::{Backoff, Failure, FailureKind},
};

/// Short, because a server may drop its own messages while the stream is closed.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// What a server that always hangs up costs in the long run: one request a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Keeps the stream open until the server refuses it. `answered` hears of each response.
pub(super) async fn listen(link: Arc<Link>, headers: Arc<HeaderMap>, answered: watch::Sender<()>) {
    let mut events: Option<EventStream> = None;
    let mut backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
    loop {
        let resume_point = events.as_ref().and_then(reply::resume_point);
        // Boxed, so that an idle server's task does not keep the room that a request needs.
        let opened = Box::pin(open(&link, &headers, resume_point)).await;
        answered.send_replace(());
        let mut asked = Duration::ZERO;
        match opened {
            Ok(response) if is_stream(&response) => {
                let events = match &mut events {
                    Some(events) => events.resume(response.body),
                    None => events.insert(EventStream::new(response.body, link.message_limit())),
                };
                if deliver_all(&link, events).await {
                    backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
                }
            }
            Ok(response) if events.is_some() => {
                let Some(wait) = Box::pin(may_pass(&link, &headers, response)).await else {
                    return;
                };
                asked = wait;
            }
            Ok(response) => {
                tracing::debug!(
                    status = response.status.as_u16(),
                    "the server offers no GET stream"
                );
                return response.body.discard();
            }
            Err(failure) if link::is_failure_to_connect(&failure) => return link.judge(&failure),
            Err(failure)
                if matches!(
                    failure.kind(),
                    FailureKind::Closed | FailureKind::Timeout | FailureKind::Other
                ) =>
            {
                tracing::debug!(%failure, "the GET stream did not open");
            }
            Err(failure) => return tracing::debug!(%failure, "gave up the GET stream"),
        }
        let retry = events.as_ref().and_then(EventStream::retry).unwrap_or_default();
        let wait = backoff.advance(&mut rand::rng());
        sleep(wait.max(retry).max(asked)).await;
    }
}

async fn open(
    link: &Link,
    headers: &HeaderMap,
    resume_point: Option<(HeaderName, HeaderValue)>,
) -> Result<Response, Failure> {
    let mut headers = link::for_stream(headers.clone());
    headers.extend(resume_point);
    let opening = link.send(Request::get(&link.url).headers(&headers), Errand::default());
    timeout(SILENCE_LIMIT, opening).await.unwrap_or_else(|_| Err(link.silence()))
}

fn is_stream(response: &Response) -> bool {
    response.status.is_success() && Content::of(response) == Content::Events
}

/// Reads one response to its end, and closes it. True if it brought a message.
async fn deliver_all(link: &Link, events: &mut EventStream) -> bool {
    let mut has_delivered = false;
    loop {
        match link::unless_silent(events).await {
            Ok(Some(Ok(Event::Message(message)))) => {
                has_delivered |= link.attempt.inbox.deliver(message.as_bytes());
            }
            Ok(Some(Ok(Event::Endpoint(_)))) => {}
            Ok(Some(Err(error))) if error.kind() == ErrorKind::TooLarge => {
                tracing::debug!(%error, "skipped an event of the GET stream");
            }
            // A call can be waiting for what the server asks or answers here.
            Err(link::Silence) if link.attempt.inbox.0.is_awaited() => {}
            Ok(None | Some(Err(_))) | Err(link::Silence) => break,
        }
    }
    events.close();
    has_delivered
}

/// Judges the refusal of a stream that the server once gave, and says how long to wait if it may pass.
///
/// Often the server has been restarted. Finding that out now brings its notices back sooner than the
/// next call would.
async fn may_pass(link: &Link, headers: &HeaderMap, response: Response) -> Option<Duration> {
    let (status, wait) = (response.status, response.retry_after().unwrap_or_default());
    tracing::debug!(status = status.as_u16(), "the GET stream was not reopened");
    if headers.contains_key(SESSION_ID) && refusal::may_mean_expiry(status) {
        let refusal = Refusal::read(link, response).await;
        if refusal::refuses_a_ping(link, Session { url: &link.url, headers }).await {
            link.judge(&refusal.expiry(link));
            return None;
        }
    } else {
        response.body.discard();
    }
    // 409 comes from a server that has not yet noticed the end of the last stream.
    matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..).then_some(wait)
}
