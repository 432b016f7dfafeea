//! May a failed call have run? Is it sent again? Does its failure end the session?

use std::time::Duration;

use crate::policy::{Class, Failure, FailureKind, Phase, classify};

/// How often a request that no server has seen moves on to another connection. A thousand calls at
/// once need ten moves to pass a server that takes a hundred on each; more is one that takes none.
const MAX_MOVES: usize = 20;

/// Whether an HTTP status says that the request was turned away before it was handled.
///
/// Others, such as 408, also come from layers that give up on a handler which is already running.
pub(crate) fn refuses_before_handling(status: u16) -> bool {
    matches!(status, 400 | 401 | 403..=407 | 410 | 411 | 413..=415 | 421 | 429 | 431)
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

/// A sending that the connection failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FailedSending<'a> {
    pub failure: &'a Failure,
    pub may_have_run: bool,
    pub session_ended: bool,
    pub is_repeatable: bool,
    pub time_left: Duration,
}

/// The causes for which one call has been sent again. Each serves once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Retries {
    new_session: bool,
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
        let FailedSending { failure, session_ended, .. } = sending;
        let wait = failure.retry_after().filter(|_| !session_ended);
        // The same request would only bring the same bad reply.
        let is_bad_reply =
            matches!(failure.kind(), FailureKind::Malformed | FailureKind::MessageTooLarge);
        let used = match sending.may_have_run {
            _ if wait.is_some_and(|wait| wait >= sending.time_left) => return None,
            false if session_ended => &mut self.new_session,
            false if wait.is_some() => &mut self.retry_after,
            true if sending.is_repeatable && !is_bad_reply => &mut self.repeat,
            _ => return None,
        };
        (!std::mem::replace(used, true)).then(|| wait.unwrap_or_default())
    }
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
