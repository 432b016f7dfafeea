//! Getting a call to a session: at once, after a wait, or not at all.

use std::{pin::pin, sync::Arc};

use tokio::sync::SemaphorePermit;

use super::Endpoint;
use crate::{
    client::{
        error::{Error, ErrorKind},
        session::{Connection, ServerContext},
    },
    policy::{
        Failure,
        admission::{Caller, Waiter, has_room},
    },
    states::State,
    util::{
        clock::Deadline,
        lock::atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

/// A call's right to use a session. While one exists, the session is not recycled.
pub(super) struct Admitted<'a> {
    pub session: Arc<Connection>,
    _slot: SemaphorePermit<'a>,
}

impl<'a> Admitted<'a> {
    fn enter(session: Arc<Connection>, caller: Caller, slot: SemaphorePermit<'a>) -> Option<Self> {
        session.gate.enter(caller).then(|| Self { session, _slot: slot })
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.session.gate.leave();
    }
}

/// A place among the waiting calls.
struct WaitingGuard<'a>(&'a AtomicUsize);

impl Drop for WaitingGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// A call that `returns` from an earlier sending is never turned away for want of room.
pub(super) async fn admit<'a>(
    route: &'a (impl Route + ?Sized),
    caller: Caller,
    returns: bool,
    deadline: &mut Deadline,
) -> Result<Admitted<'a>, Error> {
    let (parts, mut waiter) = (&route.endpoint().parts, Waiter::new(caller));
    let session = route.look(&mut waiter).transpose()?;
    let free_slots = session.as_ref().map_or(0, |_| parts.slots.available_permits());
    // Calls that are already waiting go first.
    if let Some(session) = session
        && parts.waiting.load(SeqCst) == 0
        && let Ok(slot) = parts.slots.try_acquire()
        && let Some(admitted) = Admitted::enter(session, caller, slot)
    {
        return Ok(admitted);
    }
    let limit = parts.server.settings().max_concurrent_calls;
    let (ahead, _waiting) = (parts.waiting.fetch_add(1, SeqCst), WaitingGuard(&parts.waiting));
    if !has_room(ahead, limit, free_slots, returns) {
        let message = format!(
            "too many calls: {limit} are waiting already; raise `max_concurrent_calls` or slow down"
        );
        return Err(Error::new(ErrorKind::Overloaded, message));
    }
    Box::pin(async {
        let admitted = deadline.within(pin!(wait(route, waiter))).await;
        admitted.unwrap_or_else(|| Err(timeout_error(route, deadline)))
    })
    .await
}

async fn wait(route: &(impl Route + ?Sized), mut waiter: Waiter) -> Result<Admitted<'_>, Error> {
    let parts = &route.endpoint().parts;
    loop {
        let session = parts.server.until(|| route.look(&mut waiter)).await?;
        let slot = tokio::select! {
            biased;
            slot = parts.slots.acquire() => slot.map_err(|_| Error::stopped())?,
            error = parts.server.until(|| route.look(&mut waiter)?.err()) => return Err(error),
        };
        if let Some(admitted) = Admitted::enter(session, waiter.caller, slot) {
            return Ok(admitted);
        }
    }
}

pub(super) fn timeout_error(route: &(impl Route + ?Sized), deadline: &Deadline) -> Error {
    let (state, failure) = route.obstacle();
    let obstacle = match state {
        State::Connected if route.look(&mut Waiter::new(Caller::Ready)).is_none() => {
            "busy or not answering"
        }
        State::Connected => "busy with other calls",
        state => state.as_str(),
    };
    let message = format!(
        "the call timed out after {:?}, while the server was {obstacle}",
        deadline.timeout()
    );
    match failure {
        Some(failure) => {
            Error::new(ErrorKind::Timeout, format!("{message}: {failure}")).because(failure)
        }
        None => Error::new(ErrorKind::Timeout, message),
    }
}

/// Resolves when the server is told to stop. Cancel safe.
pub(crate) async fn stopping(route: &(impl Route + ?Sized)) {
    route.server().until(|| route.is_stopping().then_some(())).await;
}

/// Where a call finds its session: in a `Connected`, or in whatever state a `Tether` is in.
pub(crate) trait Route: Sync {
    /// Whether a failed call may be sent again, in this session or the next.
    fn spans_sessions(&self) -> bool;

    fn endpoint(&self) -> &Endpoint;

    fn server(&self) -> &ServerContext {
        self.endpoint().server()
    }

    /// An open session, or why there will be none. `None` means: look again after the next change.
    fn look(&self, waiter: &mut Waiter) -> Option<Result<Arc<Connection>, Error>>;

    /// What a call that is waiting is waiting for.
    fn obstacle(&self) -> (State, Option<Failure>) {
        (State::Connected, None)
    }

    fn is_stopping(&self) -> bool {
        false
    }
}
