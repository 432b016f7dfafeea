//! A live session: its calls, its supervision, and the way out.

use std::{fmt, sync::Arc, time::Instant};

use super::{Endpoint, Route, impl_calls};
use crate::{
    client::{
        error::Error,
        session::{Connection, ServerInfo},
    },
    policy::{
        Failure, FailureKind, RecycleReason,
        admission::{Entry, Waiter},
    },
    protocol::Tool,
    states::{
        Connected, Recycled, Setback,
        checkpoint::{Seen, Version},
    },
    util::clock::{now, sleep_until},
};

/// A connection to a real server, as [`Connected`] holds it.
///
/// It has no methods: calls are made on the state. Once a transition has handed it back it takes no
/// more of them, and dropping it closes it in the background.
pub struct Session {
    pub(super) handle: SessionHandle,
    /// The endpoint's checkpoint of the `Connected` that this was opened for.
    pub(super) version: Version,
}

/// Makes calls in one session without borrowing its state, so that they can run in other tasks.
///
/// Get it from [`Connected::handle`]. It does not keep the session: when that has ended, calls in
/// flight fail, and later ones fail as [`NotRun`](crate::Delivery::NotRun). Clones are cheap.
#[derive(Clone)]
pub struct SessionHandle {
    pub(crate) connection: Arc<Connection>,
    endpoint: Endpoint,
}

impl Session {
    pub(super) fn new(connection: Arc<Connection>, endpoint: Endpoint) -> Self {
        Self { handle: SessionHandle { connection, endpoint }, version: Version::default() }
    }

    /// Ends the session at the host's wish. Its calls fail with `cause`.
    pub(super) fn close(&self, cause: &str) {
        let SessionHandle { connection, endpoint } = &self.handle;
        endpoint.ended(self.version, None);
        endpoint.close(connection, cause);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close("the session was closed");
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.handle.endpoint).finish()
    }
}

impl fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SessionHandle").field(&self.endpoint).finish()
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
    /// Probes the server, and resolves when the state has to be left. Cancel safe.
    ///
    /// For a healthy server it never resolves, so put it in a `select!` beside the calls. Without it
    /// they still work, and a call that times out still leads to a probe, but an idle server is
    /// neither probed nor recycled.
    pub async fn supervise(&self) -> Due {
        loop {
            let changed = self.route().server().changed.notified();
            let next_review = match self.review() {
                Ok(next_review) => next_review,
                Err(due) => return due,
            };
            tokio::select! {
                biased;
                () = changed => {}
                () = sleep_until(next_review) => {}
            }
        }
    }

    /// [Leaves at once](Self::leave_at_once), and waits until the session has closed: 10 s at most.
    ///
    /// Cancel safety: dropping the future drops the state.
    pub async fn leave(self, due: Due) -> Next {
        let endpoint = self.route().endpoint.clone();
        let next = self.leave_at_once(due);
        endpoint.parts.closing.closed().await;
        next
    }

    /// Makes the transition that is `due`. The session closes in the background.
    ///
    /// If [`supervise`](Self::supervise) has found something else, that counts. If nothing is due,
    /// the endpoint counts the session as lost, which costs budget unless it was proven.
    pub fn leave_at_once(self, due: Due) -> Next {
        let found = self.review().err();
        let (endpoint, version) = (self.route().endpoint.clone(), self.session().version);
        let is_found = found.is_some() && self.owns_its_session();
        match found.unwrap_or(due) {
            Due::Loss(failure) => {
                let (setback, session) =
                    self.lost(failure, now(), &mut *endpoint.server().jitter.lock());
                drop(session);
                if is_found {
                    endpoint.set_back(version, &setback);
                }
                Next::Setback(setback)
            }
            Due::Recycle(reason) => {
                let (recycled, _session) = self.recycle(reason, now());
                if is_found {
                    endpoint.parts.checkpoint.lock().save(version, Seen::<()>::Recycled(&recycled));
                }
                Next::Recycled(recycled)
            }
        }
    }

    /// A handle with the same calls as this state, for calls that must outlive a borrow of it.
    pub fn handle(&self) -> SessionHandle {
        self.route().clone()
    }

    /// The server's tools that pass its filter. If a stateless server's `ttlMs` has passed, this also starts a refresh.
    pub fn tools(&self) -> Arc<[Tool]> {
        let connection = &self.route().connection;
        connection.refresh_if_stale();
        connection.visible_tools()
    }

    /// What the server said about itself.
    pub fn server_info(&self) -> Option<Arc<ServerInfo>> {
        self.route().connection.info().map(Arc::new)
    }

    /// Does what is due within the session. Gives the time to look again, or why it must be left.
    pub(super) fn review(&self) -> Result<Option<Instant>, Due> {
        let connection = &self.route().connection;
        let review = connection.review(self);
        let due = connection.loss().map(Due::Loss).or(review.recycle.map(Due::Recycle));
        due.map_or(Ok(review.next), Err)
    }

    /// Takes up a reloaded policy, from no endpoint but the one that will save this state.
    pub(super) fn follow_policy(&mut self) {
        if self.owns_its_session() {
            let policy = self.route().endpoint.parts.checkpoint.lock().policy();
            self.set_policy(policy);
        }
    }

    /// False if the host has put the session of another state into this one.
    fn owns_its_session(&self) -> bool {
        let theirs = &self.session().handle.connection.gate.health;
        self.health.as_ref().is_some_and(|ours| ours.is_same_as(theirs))
    }

    fn route(&self) -> &SessionHandle {
        if !self.owns_its_session() {
            self.session().close("the session has left its state; connect again");
        }
        &self.session().handle
    }
}

impl SessionHandle {
    /// Resolves once the server has answered a call or a probe in this session. Cancel safe.
    pub async fn proven(&self) {
        let health = &self.connection.gate.health;
        self.endpoint.server().until(|| health.is_proven().then_some(())).await;
    }

    /// Holds new calls back, and resolves when the calls and tasks in flight have ended. Leave the
    /// state then, and the calls that were held fail as [`NotRun`](crate::Delivery::NotRun).
    ///
    /// Cancel safety: once polled, new calls are held for the rest of the session.
    pub async fn drain(&self) {
        self.connection.clone().drain().await;
    }

    fn route(&self) -> &Self {
        self
    }
}

impl Route for SessionHandle {
    fn spans_sessions(&self) -> bool {
        false
    }

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn look(&self, waiter: &mut Waiter) -> Option<Result<Arc<Connection>, Error>> {
        let closed = || {
            Failure::new(FailureKind::Closed, "the session takes no more calls; leave this state")
        };
        match self.connection.gate.entry(waiter.caller) {
            Entry::Open => Some(Ok(self.connection.clone())),
            Entry::Held => None,
            Entry::Closed => {
                Some(Err(Error::connection(self.connection.loss().unwrap_or_else(closed))))
            }
        }
    }
}

impl_calls! {
    /// Calls. Each is sent once, in this session, and every [`Error`] says whether it may have run.
    Connected<Session>
}

impl_calls! {
    /// Calls. Each is sent once, in this session, and every [`Error`] says whether it may have run.
    SessionHandle
}
