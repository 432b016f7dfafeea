//! What a response that is not a success means for its message, and for the session.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::{
    link::{Link, SendOptions},
    web_page::Content,
};
use crate::{
    policy::{
        Failure, FailureKind,
        delivery::{Written, is_throttle},
    },
    protocol::RpcError,
    transports::{
        MessageKind, Outgoing,
        net::{Event, EventDecoder, Request, Response, Url},
    },
    util::{printable::shortened, redaction::Secrets},
};

/// Enough of a body to recognise the error, little enough for one line.
const SHOWN_CHARACTERS: usize = 300;
/// So far beyond what is shown that a secret which is cut there stays out of sight.
const SCRUBBED_BYTES: usize = 128 << 10;
/// A server that takes longer over a ping is not refusing it.
const EXPIRY_CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// A response that brought no reply, with the start of its body.
pub(super) struct Refusal {
    pub status: StatusCode,
    url: Url,
    became_get: bool,
    retry_after: Option<Duration>,
    body: Bytes,
}

/// Where the messages of a session are posted, and with which headers.
#[derive(Clone, Copy)]
pub(super) struct InSession<'a> {
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
}

impl Refusal {
    pub async fn read(link: &Link, response: Response) -> Self {
        let (content, retry_after) = (Content::of(&response), response.retry_after());
        let Response { status, url, became_get, body, .. } = response;
        let body = match content {
            // It may be a reply, which must be whole.
            Content::Json => body.prefix(link.message_limit()).await,
            Content::Events => first_message(body.excerpt().await),
            Content::Unlabelled | Content::Page => body.excerpt().await,
        };
        Self { status, url, became_get, retry_after, body }
    }

    /// Judges authentication, throttling and expiry by the status. Otherwise the body may be the
    /// reply, which makes this a success. `session` is the one that the message named, if any.
    pub async fn settle(
        &self,
        link: &Link,
        session: Option<InSession<'_>>,
        message: &Outgoing,
    ) -> Result<(), Failure> {
        if let Some(session) = session.filter(|_| !self.became_get)
            && self.means_expiry(link, session).await
        {
            // A request that may be repeated can have been written to an earlier connection too.
            if self.status == StatusCode::CONFLICT && !message.repeatable && self.denies_session() {
                message.release();
            }
            return Err(self.expiry(link));
        }
        let status = self.status.as_u16();
        let failure = self.failure(link);
        // A 403 to anything but a call must keep its status, which parks the server in an attempt.
        let is_denial = status == 401 || (status == 403 && message.kind != MessageKind::Call);
        // The refusal of our response repeats the server's id, which one of our calls may have too.
        if message.kind != MessageKind::OneWay && !is_throttle(&failure) && !is_denial {
            link.attempt.inbox.deliver(&self.body);
        }
        if message.ticket.is_answered() { Ok(()) } else { Err(failure) }
    }

    pub fn failure(&self, link: &Link) -> Failure {
        let remedy = match self.status.as_u16() {
            _ if self.became_get => "a redirect turned the POST into a GET; use the final URL",
            401 | 403 if !self.url.same_origin(&link.url) => {
                "credentials do not follow a redirect to another origin; use the final URL"
            }
            401 => "check the server's credentials",
            407 => "check the user and password in the proxy's URL",
            _ => "",
        };
        let mut message = self.description(link);
        if !remedy.is_empty() {
            message = format!("{message} ({remedy})");
        }
        let mut failure = Failure::new(FailureKind::Status(self.status.as_u16()), message);
        if let Some(wait) = self.retry_after {
            failure = failure.with_retry_after(wait);
        }
        with_rpc_error(link, failure, &self.body)
    }

    pub fn expiry(&self, link: &Link) -> Failure {
        let message = format!("the session has expired: {}", self.description(link));
        Failure::new(FailureKind::SessionExpired, message)
    }

    pub fn is_json_rpc(&self) -> bool {
        RpcError::in_body(&self.body, &Secrets::default()).is_some()
    }

    fn denies_session(&self) -> bool {
        let error = RpcError::in_body(&self.body, &Secrets::default());
        let body = String::from_utf8_lossy(&self.body[..self.body.len().min(SHOWN_CHARACTERS)]);
        let text = error.as_ref().map_or(&*body, RpcError::message);
        Written::Conflict { code: error.as_ref().map(RpcError::code), text }.is_not_run()
    }

    fn description(&self, link: &Link) -> String {
        let reason = self.status.canonical_reason().map(|text| format!(" {text}"));
        let (status, reason) = (self.status.as_u16(), reason.unwrap_or_default());
        let url = link.shared.context.secrets.scrub(&self.url.to_string());
        format!("HTTP {status}{reason} from {url}{}", quoted(link, &self.body))
    }

    async fn means_expiry(&self, link: &Link, session: InSession<'_>) -> bool {
        self.status == StatusCode::NOT_FOUND
            || (may_mean_expiry(self.status) && refuses_a_ping(link, session).await)
    }
}

/// Many servers say 400 or 409 where the specification has 404.
pub(super) fn may_mean_expiry(status: StatusCode) -> bool {
    matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::CONFLICT)
}

/// Tells a session that has expired from a request that was wrong.
pub(super) async fn refuses_a_ping(link: &Link, session: InSession<'_>) -> bool {
    let check = async {
        let mut checks = link.expiry_checks.lock().await;
        if link.retired_by().is_some_and(|why| why.kind() == FailureKind::SessionExpired) {
            return Some(true);
        }
        *checks += 1;
        // The session's own ids are numbers, so this one is never taken for a call's.
        let ping = format!(r#"{{"jsonrpc":"2.0","id":"session-check-{checks}","method":"ping"}}"#);
        let request = Request::post(session.url, ping).headers(session.headers).repeatable(true);
        let response = link.send(request, SendOptions::default()).await.ok()?;
        if !may_mean_expiry(response.status) {
            response.body.discard();
            return Some(false);
        }
        // A server that knows no `ping` has still taken the session's word for it.
        let error = RpcError::in_body(&response.body.excerpt().await, &Secrets::default());
        Some(error.is_none_or(|error| error.code() != RpcError::METHOD_NOT_FOUND))
    };
    matches!(timeout(EXPIRY_CHECK_TIMEOUT, check).await, Ok(Some(true)))
}

/// `: ` and the start of `body` on one line, without secrets. Empty for an empty body.
pub(super) fn quoted(link: &Link, body: &[u8]) -> String {
    let body = body.trim_ascii_start();
    let start = String::from_utf8_lossy(&body[..body.len().min(SCRUBBED_BYTES)]);
    let text = link.shared.context.secrets.scrub(&start);
    let words: Vec<_> = text.split_whitespace().take(SHOWN_CHARACTERS).collect();
    if words.is_empty() {
        return String::new();
    }
    format!(": {}", shortened(&words.join(" "), SHOWN_CHARACTERS))
}

/// Keeps a JSON-RPC error that was addressed to no request as the source of `failure`.
pub(super) fn with_rpc_error(link: &Link, failure: Failure, body: &[u8]) -> Failure {
    match RpcError::in_body(body, &link.shared.context.secrets) {
        Some(error) => failure.with_source(error.abridged()),
        None => failure,
    }
}

/// The first message of an event stream, or the bytes as they are if they hold none.
pub(super) fn first_message(stream: Bytes) -> Bytes {
    match EventDecoder::new(stream.len()).next(&mut stream.clone()) {
        Some(Ok(Event::Message(message))) => message.into(),
        _ => stream,
    }
}
