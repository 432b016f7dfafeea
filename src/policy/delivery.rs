//! May a failed call have run? Is it sent again? Does its failure end the session?

use std::time::Duration;

use crate::policy::{Class, Failure, FailureKind, Phase, classify};

/// How often a request that no server has seen is tried on another connection. A thousand calls at once
/// need ten tries at a server that takes a hundred on each. One that needs more takes none.
const MAX_MOVES: usize = 20;
/// The JSON-RPC error with which the official SDKs refuse a session that they do not know.
const SESSION_NOT_FOUND: i64 = -32001;

/// What came of an HTTP request that was handed to a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written<'a> {
    /// A response that is not followed as a redirect.
    Status(u16),
    /// A redirect that is followed.
    Redirect(u16),
    /// A 409, after which a ping has found the session gone. This is its JSON-RPC error or its body.
    Conflict {
        code: Option<i64>,
        text: &'a str,
    },
    /// The connection was refused, or has said that the request was not processed.
    Unprocessed,
    CertificateRejected,
    /// Any other failure of the connection.
    Cut,
}

impl Written<'_> {
    /// Whether the server cannot have run the request. Whatever leaves a doubt says no.
    pub fn is_not_run(self) -> bool {
        match self {
            // Others, such as 408, also come from layers that give up on a handler which is running.
            Self::Status(status) => {
                matches!(status, 400 | 401 | 403..=407 | 410 | 411 | 413..=415 | 421 | 429 | 431)
            }
            // Servers answer a POST that they have run with 301 and 302 too, not only with 303.
            Self::Redirect(status) => matches!(status, 307 | 308),
            // The session can have ended after the tool ran, so only the 409 itself can tell.
            Self::Conflict { code, text } => {
                code == Some(SESSION_NOT_FOUND) || names_an_unknown_session(text)
            }
            // A server that rejects our certificate has read nothing, though TLS 1.3 let us write.
            Self::Unprocessed | Self::CertificateRejected => true,
            Self::Cut => false,
        }
    }
}

/// The specification gives this refusal no code, so most servers say it in words alone. A session
/// that has "expired" or was "closed" is not enough: that can happen while a tool runs.
fn names_an_unknown_session(text: &str) -> bool {
    const PHRASES: [&str; 7] = [
        "session not found",
        "session id not found",
        "unknown session",
        "no such session",
        "no valid session",
        "invalid session",
        "session does not exist",
    ];
    let text = text.to_ascii_lowercase();
    PHRASES.iter().any(|phrase| text.contains(phrase))
}

/// Whether the server is there, and asks us to come back later.
pub(crate) fn is_throttle(failure: &Failure) -> bool {
    match failure.kind() {
        FailureKind::Status(503) => failure.retry_after().is_some(),
        kind => kind == FailureKind::Status(429),
    }
}

/// Whether no request could reach the server.
pub(crate) fn is_failure_to_connect(failure: &Failure) -> bool {
    use FailureKind::*;
    matches!(failure.kind(), Unreachable | Dns | CertificateRejected | CertificateFiles)
}

/// Whether the failure of one message would meet every later one in this session too.
///
/// A host's own transport is only promised this for an expiry, `Unreachable`, and a final class.
pub(crate) fn ends_session(failure: &Failure, is_http: bool) -> bool {
    matches!(failure.kind(), FailureKind::SessionExpired | FailureKind::Unreachable)
        || (is_http && is_failure_to_connect(failure))
        || (classify(failure, Phase::Session) != Class::Transient && !failure.spares_session())
}

/// Why one sending of a request failed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause<'a> {
    Connection(&'a Failure),
    Parked(&'a Failure),
    TimedOut,
    /// The server will run the tool only in the stateless revision, which the next session speaks.
    NeedsRevision,
    /// The JSON-RPC error for invalid parameters, which is how a server denies knowing a task.
    InvalidParams,
    /// Any other JSON-RPC error.
    Refused,
    Other,
}

/// All that decides whether a request is sent again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FailedSending<'a> {
    pub cause: Cause<'a>,
    pub may_have_run: bool,
    pub session_ended: bool,
    pub is_repeatable: bool,
    /// False for a call on a `Connected`, which is bound to one session and sends a call once.
    pub spans_sessions: bool,
    pub time_left: Duration,
}

/// The same request would only bring the same bad reply.
pub(super) fn is_bad_reply(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Malformed | FailureKind::MessageTooLarge)
}

/// The causes for which one call has been sent again. Each serves once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Retries {
    new_session: bool,
    new_revision: bool,
    retry_after: bool,
    repeat: bool,
}

impl Retries {
    /// Whether an earlier sending may have run, whatever becomes of the later ones.
    pub fn may_have_run(&self) -> bool {
        self.repeat
    }

    /// How long to wait before the next sending, or `None` if the failure is final.
    pub fn after(&mut self, sending: FailedSending<'_>) -> Option<Duration> {
        let FailedSending { session_ended, .. } = sending;
        let failure = match sending.cause {
            _ if !sending.spans_sessions => return None,
            Cause::Connection(failure) => failure,
            Cause::NeedsRevision => return once(&mut self.new_revision, None),
            _ => return None,
        };
        let wait = failure.retry_after().filter(|_| !session_ended);
        let used = match sending.may_have_run {
            _ if wait.is_some_and(|wait| wait >= sending.time_left) => return None,
            false if session_ended => &mut self.new_session,
            false if wait.is_some() => &mut self.retry_after,
            true if sending.is_repeatable && !is_bad_reply(failure) => &mut self.repeat,
            _ => return None,
        };
        once(used, wait)
    }
}

fn once(used: &mut bool, wait: Option<Duration>) -> Option<Duration> {
    (!std::mem::replace(used, true)).then(|| wait.unwrap_or_default())
}

/// An HTTP connection that was cut before the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    /// The server is known not to have seen the request.
    pub is_unseen: bool,
    pub is_repeatable: bool,
    pub was_reused: bool,
    pub is_http2: bool,
    /// How many connections the request has tried before this one.
    pub moves: usize,
}

impl Cut {
    /// Whether the pool's idle connections are closed. They are as old as this one, and may be as dead.
    pub fn clears_pool(self) -> bool {
        self.was_reused && !self.is_http2
    }

    /// Whether the request goes out on a new connection.
    pub fn moves_on(self) -> bool {
        // A new HTTP/1 connection that ends unused is a server that takes no requests.
        let is_turned_away = self.is_unseen && (self.was_reused || self.is_http2);
        let met_a_stale_one = self.is_repeatable && self.was_reused && self.moves == 0;
        (is_turned_away || met_a_stale_one) && self.moves < MAX_MOVES
    }
}
