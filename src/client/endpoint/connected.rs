//! A live session: its calls, its supervision, and the way out.

use std::{fmt, sync::Arc};

use super::{Endpoint, Route, impl_calls};
use crate::{
    client::{
        error::Error,
        session::{Connection, ServerInfo},
    },
    policy::{
        Failure, FailureKind, RecycleReason,
        admission::{Entry, Waiter},
        precedence::{Commands, Transition},
    },
    protocol::Tool,
    states::{Connected, Recycled, Setback},
    util::clock::{now, sleep_until},
};

/// A connection to a real server, as [`Connected`] holds it.
///
/// It has no methods: calls are made on the state. Once a transition has handed it back it takes no
/// more of them, and dropping it closes it in the background.
pub struct Session {
    pub(crate) inner: Arc<Connection>,
    pub(super) endpoint: Endpoint,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.endpoint.close(&self.inner, "the session was closed");
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.endpoint).finish()
    }
}

/// Why a [`Connected`] has to be left.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the session takes no more calls: pass this to `leave`"]
pub enum Due {
    /// The session is over.
    Loss(Failure),
    /// The server has been idle for too long, or has reached its lifetime.
    Recycle(RecycleReason),
}

/// Where [`leave`](Connected::leave) leads. There is no third way.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub enum Next {
    /// The session was lost.
    Setback(Setback),
    /// The server is healthy, and not running.
    Recycled(Recycled),
}

impl Connected<Session> {
    /// Sends keepalives, and resolves when the state has to be left. Cancel safe.
    ///
    /// Join it with the calls. Without it they still work, and a call that times out still leads
    /// to a probe, but an idle server is neither probed nor recycled.
    pub async fn supervise(&self) -> Due {
        loop {
            let changed = self.endpoint().server().changed.notified();
            let review = match self.own_session() {
                Ok(session) => session.review(self),
                Err(failure) => return Due::Loss(failure),
            };
            match Commands::default().in_session(self.session().inner.loss(), review.recycle) {
                Some(Transition::Loss(failure)) => return Due::Loss(failure),
                Some(Transition::Recycle(reason)) => return Due::Recycle(reason),
                Some(Transition::Stop | Transition::Reconnect) | None => {}
            }
            tokio::select! {
                biased;
                () = changed => {}
                () = sleep_until(review.next) => {}
            }
        }
    }

    /// Makes the transition that is `due`, and waits until the session has closed: 10 s at most.
    pub async fn leave(self, due: Due) -> Next {
        let endpoint = self.endpoint().clone();
        let next = self.leave_at_once(due);
        endpoint.parts.closing.closed().await;
        next
    }

    /// The session closes in the background.
    pub(crate) fn leave_at_once(self, due: Due) -> Next {
        let endpoint = self.endpoint().clone();
        let (next, _session) = match due {
            Due::Loss(failure) => {
                let (setback, session) =
                    self.lost(failure, now(), &mut *endpoint.server().jitter.lock());
                (Next::Setback(setback), session)
            }
            Due::Recycle(reason) => {
                let (recycled, session) = self.recycle(reason, now());
                (Next::Recycled(recycled), session)
            }
        };
        next
    }

    /// The server's tools. If a stateless server's `ttlMs` has passed, this also starts a refresh.
    pub fn tools(&self) -> Arc<[Tool]> {
        self.session().inner.refresh_if_stale();
        self.session().inner.tools()
    }

    /// What the server said about itself.
    pub fn server_info(&self) -> Option<Arc<ServerInfo>> {
        self.session().inner.info().map(Arc::new)
    }

    /// The session, unless it has left the state that it was connected for, and was put in this one.
    fn own_session(&self) -> Result<&Arc<Connection>, Failure> {
        let session = &self.session().inner;
        let has_left =
            || Failure::new(FailureKind::Closed, "the session has left its state; connect again");
        Arc::ptr_eq(&session.gate.proof.0, &self.proof.0).then_some(session).ok_or_else(has_left)
    }

    fn route(&self) -> &Self {
        self
    }
}

impl Route for Connected<Session> {
    const RETRIES: bool = false;

    fn endpoint(&self) -> &Endpoint {
        &self.session().endpoint
    }

    fn look(&self, waiter: &mut Waiter) -> Option<Result<Arc<Connection>, Error>> {
        let closed = || {
            Failure::new(FailureKind::Closed, "the session takes no more calls; leave this state")
        };
        let failure = match self.own_session() {
            Ok(session) => match session.gate.entry(waiter.caller) {
                Entry::Open => return Some(Ok(session.clone())),
                Entry::Held => return None,
                Entry::Closed => session.loss().unwrap_or_else(closed),
            },
            Err(failure) => failure,
        };
        Some(Err(Error::connection(failure)))
    }
}

impl_calls! {
    /// Calls. Each is sent once, in this session, and every [`Error`] says whether it may have run.
    Connected<Session>
}
