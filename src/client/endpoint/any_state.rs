//! One enum of the states, for a host that keeps its state in a field.

use std::future::pending;

use super::{Endpoint, Next, SHUTDOWN, Session};
use crate::{
    states::{Connected, Connecting, Degraded, Parked, Recycled, Setback, Status, Stopped},
    util::clock::now,
};

/// Whichever state an [`Endpoint`] is in.
///
/// An actor waits for [`due`](Self::due) in a `select!` beside its commands, and then calls
/// [`advance`](Self::advance). No transition awaits anything, so none can be cancelled halfway.
/// A `Tether`'s task is such an actor, and `examples/typestate.rs` is a small one.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub enum AnyState {
    /// An attempt is due or under way.
    Connecting(Connecting),
    /// A session is live.
    Connected(Connected<Session>),
    /// A retry is scheduled.
    Degraded(Degraded),
    /// Retrying would be waste.
    Parked(Parked),
    /// No process runs, until a call comes.
    Recycled(Recycled),
    /// Shut down.
    Stopped(Stopped),
}

impl AnyState {
    /// Does this state's I/O, and resolves when it is time to [`advance`](Self::advance). Cancel safe.
    ///
    /// That is when the attempt has ended, the session has to be left, the wait is over, or the
    /// endpoint is shut down. In `Stopped` it never resolves.
    pub async fn due(&mut self, endpoint: &Endpoint) {
        match self {
            Self::Connecting(state) => state.attempt(endpoint).await,
            Self::Connected(state) => {
                state.follow_policy();
                drop(state.supervise().await);
            }
            Self::Degraded(state) => unless_stopped(state.due(), endpoint).await,
            Self::Parked(state) => unless_stopped(state.due(), endpoint).await,
            Self::Recycled(_) => endpoint.stopped().await,
            Self::Stopped(_) => pending().await,
        }
    }

    /// Makes the transition that is [due](Self::due). If none is, the state stays as it is.
    pub fn advance(self, endpoint: &Endpoint) -> Self {
        let now = now();
        match self {
            Self::Connected(state) => match state.review() {
                Ok(_) => Self::Connected(state),
                Err(_) if endpoint.is_stopped() => Self::Connected(state).stop(),
                Err(due) => state.leave_at_once(due).into(),
            },
            _ if endpoint.is_stopped() => self.stop(),
            Self::Connecting(state) if state.has_outcome() => {
                state.conclude().map_or_else(Self::from, Self::Connected)
            }
            Self::Degraded(state) if state.retry_at() <= now => Self::Connecting(state.retry(now)),
            Self::Parked(state) if state.probe_at() <= now => Self::Connecting(state.probe(now)),
            unchanged => unchanged,
        }
    }

    /// A call has come. That starts a recycled server, and a parked one after its cooldown.
    pub fn wake(self) -> Self {
        match self {
            Self::Recycled(state) => Self::Connecting(state.wake(now())),
            Self::Parked(state) => state.wake(now()).map_or_else(Self::Parked, Self::Connecting),
            unchanged => unchanged,
        }
    }

    /// The host asks for a new session, with no wait but the pace of such requests. Calls in flight fail.
    pub fn reconnect(self) -> Self {
        Self::Connecting(match self {
            Self::Connecting(state) => state.request_reconnect(now()),
            Self::Connected(state) => {
                state.session().close("the host asked to reconnect");
                state.reconnect(now()).0
            }
            Self::Degraded(state) => state.reconnect(now()),
            Self::Parked(state) => state.reconnect(now()),
            Self::Recycled(state) => state.reconnect(now()),
            Self::Stopped(_) => return self,
        })
    }

    /// Ends the session or the attempt in the background. [`Endpoint::shutdown`] waits for that.
    pub fn stop(self) -> Self {
        Self::Stopped(match self {
            Self::Connecting(state) => state.stop(now()),
            Self::Connected(state) => {
                state.session().close(SHUTDOWN);
                state.stop(now()).0
            }
            Self::Degraded(state) => state.stop(now()),
            Self::Parked(state) => state.stop(now()),
            Self::Recycled(state) => state.stop(now()),
            Self::Stopped(state) => state,
        })
    }

    /// The state, as plain data.
    pub fn status(&self) -> Status {
        match self {
            Self::Connecting(state) => state.status(),
            Self::Connected(state) => state.status(),
            Self::Degraded(state) => state.status(),
            Self::Parked(state) => state.status(),
            Self::Recycled(state) => state.status(),
            Self::Stopped(state) => state.status(),
        }
    }
}

async fn unless_stopped(wait: impl Future<Output = ()>, endpoint: &Endpoint) {
    tokio::select! {
        biased;
        () = wait => {}
        () = endpoint.stopped() => {}
    }
}

impl From<Connecting> for AnyState {
    fn from(state: Connecting) -> Self {
        Self::Connecting(state)
    }
}

impl From<Setback> for AnyState {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Degraded(state) => Self::Degraded(state),
            Setback::Parked(state) => Self::Parked(state),
        }
    }
}

impl From<Next> for AnyState {
    fn from(next: Next) -> Self {
        match next {
            Next::Setback(setback) => setback.into(),
            Next::Recycled(state) => Self::Recycled(state),
        }
    }
}
