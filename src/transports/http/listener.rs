//! The optional `GET` stream, on which a server sends what belongs to no request.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    link::{self, Link, SESSION_ID, SILENCE_LIMIT, SendOptions},
    refusal::{self, InSession, Refusal},
    reply,
    web_page::Content,
};
use crate::{
    policy::{Backoff, Failure, FailureKind, delivery::is_failure_to_connect},
    transports::net::{EventStream, Request, Response},
};

/// Short, because a server may drop its own messages while the stream is closed.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// What a server that always hangs up costs in the long run: one request a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Keeps the stream open until the server refuses it. `answered` hears of each response.
pub(super) async fn listen(link: Arc<Link>, headers: Arc<HeaderMap>, answered: watch::Sender<()>) {
    let mut events: Option<EventStream> = None;
    let mut backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
    let mut may_resume = true;
    loop {
        let resume_point = events.as_ref().filter(|_| may_resume).and_then(reply::resume_point);
        let is_resuming = resume_point.is_some();
        // Boxed, so that an idle server's task does not keep the room that a request needs.
        let opened = Box::pin(open(&link, &headers, resume_point)).await;
        answered.send_replace(());
        let mut asked = Duration::ZERO;
        match opened {
            Ok(response) if is_stream(&response) => {
                let events = match &mut events {
                    Some(events) if may_resume => events.resume(response.body),
                    _ => events.insert(EventStream::shared(response.body, link.message_limit())),
                };
                may_resume = true;
                let mut has_delivered = false;
                link.deliver_all(events, &mut has_delivered).await;
                events.close();
                if has_delivered {
                    backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
                }
            }
            Ok(response) if events.is_some() => {
                let ceiling = link.shared.context.latest().policy.parked_probe_interval;
                asked = response.retry_after().unwrap_or_default().min(ceiling);
                let status = response.status.as_u16();
                // 409 comes from a server that has not yet noticed the end of the last stream.
                let is_passing = matches!(status, 408 | 409 | 429 | 502..);
                // Any other may be about an event that the server has forgotten.
                may_resume &= is_passing;
                let may_pass = is_passing || is_resuming || status == 500;
                if Box::pin(has_expired(&link, &headers, response)).await || !may_pass {
                    return tracing::debug!(status, "the GET stream was not reopened");
                }
            }
            Ok(response) => {
                tracing::debug!(
                    status = response.status.as_u16(),
                    "the server offers no GET stream"
                );
                return response.body.discard();
            }
            Err(failure) if is_failure_to_connect(&failure) => {
                return link.retire_if_fatal(&failure);
            }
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
    let opening = link.send(Request::get(&link.url).headers(&headers), SendOptions::default());
    timeout(SILENCE_LIMIT, opening).await.unwrap_or_else(|_| Err(link.silence()))
}

fn is_stream(response: &Response) -> bool {
    response.status.is_success() && Content::of(response) == Content::Events
}

/// A server that refuses a stream which it once gave has often been restarted. Finding that out now
/// brings its notifications back sooner than the next call would.
async fn has_expired(link: &Link, headers: &HeaderMap, response: Response) -> bool {
    if !headers.contains_key(SESSION_ID) || !refusal::may_mean_expiry(response.status) {
        response.body.discard();
        return false;
    }
    let refusal = Refusal::read(link, response).await;
    let has_expired = refusal::refuses_a_ping(link, InSession { url: &link.url, headers }).await;
    if has_expired {
        link.retire_if_fatal(&refusal.expiry(link));
    }
    has_expired
}
