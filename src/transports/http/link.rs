//! What both transports do with every request: add its credentials, and report its failure.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{ACCEPT, CONTENT_TYPE},
};
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::{
    connector::HttpShared,
    inputs::{PROTOCOL_VERSION, ResolvedSettings},
};
use crate::{
    policy::{Failure, FailureKind, delivery::ends_session},
    protocol::Revision,
    settings::Identity,
    transports::{
        Attempt, MessageKind, Outgoing, Ticket,
        net::{self, Client, Event, EventStream, Redirects, Request, Response, Url},
    },
    util::clock::timeout,
};

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// A stream that has carried nothing for this long has probably been dropped on the way.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(300);

/// One session's URL, credentials and connections.
pub(super) struct Link {
    pub shared: Arc<HttpShared>,
    pub url: Url,
    pub identity: Identity,
    pub attempt: Attempt,
    pub configured: HeaderMap,
    client: Client,
    /// For requests that must not queue behind the others.
    priority_client: Client,
    retired_by: OnceLock<Failure>,
    /// Counts the pings that ask whether the session has expired, and lets one out at a time.
    pub expiry_checks: tokio::sync::Mutex<u64>,
    #[cfg(feature = "oauth")]
    pub authorizer: Option<crate::transports::auth::Authorizer>,
}

/// How one request is sent.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(super) struct SendOptions<'a> {
    /// The ticket of the message that the request carries.
    pub ticket: Option<&'a Ticket>,
    /// Someone is waiting for it, so the host's login handler may run.
    pub attended: bool,
    /// It is the first of its session, which a login page may answer.
    pub is_opening: bool,
    /// Open requests may be waiting for it, and may hold every stream that HTTP/2 allows them.
    pub has_priority: bool,
}

impl<'a> SendOptions<'a> {
    pub fn of(message: &'a Outgoing) -> Self {
        let is_opening = message.kind == MessageKind::Opening;
        Self {
            ticket: Some(&message.ticket),
            attended: message.attended,
            is_opening,
            has_priority: false,
        }
    }
}

impl Link {
    pub fn new(
        shared: Arc<HttpShared>,
        client: Client,
        inputs: ResolvedSettings,
        identity: Identity,
        attempt: Attempt,
    ) -> Self {
        Self {
            #[cfg(feature = "oauth")]
            authorizer: shared.authorizer_for_attempt(&inputs),
            shared,
            url: inputs.url,
            identity,
            attempt,
            configured: inputs.headers,
            priority_client: client.with_own_pool(),
            client,
            retired_by: OnceLock::new(),
            expiry_checks: tokio::sync::Mutex::default(),
        }
    }

    /// The same link, for another session within the same attempt.
    pub fn reused(&self, attempt: Attempt) -> Self {
        let inputs = ResolvedSettings { url: self.url.clone(), headers: self.configured.clone() };
        Self::new(self.shared.clone(), self.client.clone(), inputs, self.identity, attempt)
    }

    pub fn message_limit(&self) -> usize {
        self.shared.context.settings.max_message_bytes
    }

    /// The headers of a `POST`, before any session id.
    pub fn post_headers(&self, revision: Revision) -> HeaderMap {
        let mut headers = self.configured.clone();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // A stateless server refuses a header that differs from the message.
        if revision.is_stateless() || !headers.contains_key(PROTOCOL_VERSION) {
            headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(revision.as_str()));
        }
        headers
    }

    /// Sends a request with the host's headers and our token, and again after a token refresh.
    pub async fn send(
        &self,
        request: Request<'_>,
        options: SendOptions<'_>,
    ) -> Result<Response, Failure> {
        let request = self.with_supplied_headers(request).await?;
        #[cfg(feature = "oauth")]
        if let Some(authorizer) = self.authorizer_of(&request) {
            return self.send_authorized(authorizer, request, options).await;
        }
        self.send_once(request, options).await
    }

    pub async fn with_supplied_headers<'a>(
        &self,
        mut request: Request<'a>,
    ) -> Result<Request<'a>, Failure> {
        if self.shared.hooks.headers.is_some() {
            request.add_missing_headers(&self.shared.supplied_headers(&self.configured).await?);
        }
        Ok(request)
    }

    pub async fn send_once<'a>(
        &self,
        request: Request<'a>,
        options: SendOptions<'a>,
    ) -> Result<Response, Failure> {
        let is_lenient = self.shared.context.settings.http.headers_follow_redirects;
        let mut request = request
            .redirects(if is_lenient { Redirects::Lenient } else { Redirects::Strict })
            .restrict_headers_to(&self.url);
        // A claim that an earlier try left standing is not this one's to take back.
        if let Some(ticket) = options.ticket.filter(|ticket| !ticket.is_claimed()) {
            request = request.tracked_by(ticket);
        }
        let client = if options.has_priority { &self.priority_client } else { &self.client };
        client.send(request).await.map_err(|error| self.shared.scrubbed(error))
    }

    /// The failure of a response's body.
    pub fn unreadable(&self, url: &Url, error: net::Error) -> Failure {
        let remedy = match error.kind() {
            net::ErrorKind::TooLarge => "; raise max_message_bytes to allow it",
            _ => "",
        };
        let message = format!("cannot read from {url}: {error}{remedy}");
        self.shared.scrubbed(Failure::from(error).reworded(message))
    }

    pub fn silence(&self) -> Failure {
        let seconds = SILENCE_LIMIT.as_secs();
        let message = format!("the stream from {} was silent for {seconds} s", self.url);
        self.shared.failure(FailureKind::Timeout, &message)
    }

    /// Delivers the messages of a stream that belongs to no one request, and gives the reason for its
    /// end. `has_delivered` is set if it brought a message.
    pub async fn deliver_all(&self, events: &mut EventStream, has_delivered: &mut bool) -> Failure {
        let inbox = &self.attempt.inbox;
        loop {
            match unless_silent(events).await {
                Ok(Some(Ok(Event::Message(it)))) => *has_delivered |= inbox.deliver(it.as_bytes()),
                Ok(Some(Ok(Event::Endpoint(_)))) => {}
                Ok(Some(Ok(Event::Oversized(outline)))) => inbox.0.oversized(outline),
                Ok(Some(Err(error))) => return self.unreadable(&self.url, error),
                Ok(None) => {
                    let message = format!("the event stream from {} has ended", self.url);
                    return self.shared.failure(FailureKind::Closed, &message);
                }
                // A call can be waiting for what the server asks or answers here.
                Err(Silence) if inbox.0.is_awaited() => {}
                Err(Silence) => return self.silence(),
            }
        }
    }

    /// Retires the session if `failure` would meet every other request too.
    pub fn retire_if_fatal(&self, failure: &Failure) {
        if ends_session(failure, true) && self.retired_by.set(failure.clone()).is_ok() {
            self.attempt.inbox.retire(failure.clone());
        }
    }

    pub fn close_idle_connections(&self) {
        self.client.close_idle();
        self.priority_client.close_idle();
    }

    pub fn retired_by(&self) -> Option<&Failure> {
        self.retired_by.get()
    }
}

/// Turns the headers of a `POST` into those of a `GET` for an event stream.
pub(super) fn for_stream(mut headers: HeaderMap) -> HeaderMap {
    headers.remove(CONTENT_TYPE);
    headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
    headers
}

/// A stream on which not one byte came for [`SILENCE_LIMIT`].
pub(super) struct Silence;

/// The next event of a stream that no deadline covers.
pub(super) async fn unless_silent(
    events: &mut EventStream,
) -> Result<Option<Result<Event, net::Error>>, Silence> {
    let mut limit = SILENCE_LIMIT;
    loop {
        match timeout(limit, events.next()).await {
            Some(next) => return Ok(next),
            // A comment is no event, but it does break the silence.
            None => limit = SILENCE_LIMIT.saturating_sub(events.last_heard().elapsed()),
        }
        if limit.is_zero() {
            return Err(Silence);
        }
    }
}

/// A task that ends with this handle.
pub(super) struct Background(AbortHandle);

impl Background {
    pub fn spawn(link: &Link, work: impl Future<Output = ()> + Send + 'static) -> Self {
        let work = link.attempt.inbox.clone().lost_on_panic(work);
        Self(tokio::spawn(work.in_current_span()).abort_handle())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}
