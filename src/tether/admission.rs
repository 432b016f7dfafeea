//! Getting a call to a session: at once, after a wait, or not at all.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::SemaphorePermit;

use super::{
    now,
    shared::Shared,
    view::{Access, View},
};
use crate::{
    error::{Error, ErrorKind},
    session::{Deadline, Permit, Session},
    states::State,
};

/// A call that is in flight.
pub(super) struct Admitted<'a> {
    pub permit: Permit,
    _slot: SemaphorePermit<'a>,
}

/// One caller's wait for a session.
struct Wait {
    /// The view's counts of setbacks and parks when the wait began.
    began: Option<(u64, u64)>,
    /// It ends with the next failed attempt, not only when the server parks.
    once: bool,
    is_call: bool,
}

impl Wait {
    fn new(is_call: bool) -> Self {
        Self { began: None, once: false, is_call }
    }

    /// `None` means that the wait goes on.
    fn look(&mut self, shared: &Shared, view: &mut View) -> Option<Result<Arc<Session>, Error>> {
        let (setbacks, parks) = *self.began.get_or_insert((view.setbacks, view.parks));
        let is_parked = view.status.state() == State::Parked;
        match &view.access {
            _ if view.requests.stop => return Some(Err(Error::stopped())),
            Access::Closed => return Some(Err(Error::stopped())),
            Access::Session(session) if !view.requests.reconnect && session.gate.is_open() => {
                return Some(Ok(session.clone()));
            }
            _ if view.parks > parks || (self.once && view.setbacks > setbacks) => {
                return Some(Err(setback_error(view)));
            }
            Access::WakeFrom(_) if view.requests.reconnect => {
                self.once |= is_parked && self.is_call
            }
            Access::WakeFrom(at) if is_parked && (!self.is_call || now() < *at) => {
                return Some(Err(setback_error(view)));
            }
            Access::WakeFrom(_) => {
                self.once |= is_parked;
                view.requests.wake = true;
                shared.requested.notify_one();
            }
            Access::Wait { once } => self.once |= *once && self.is_call,
            Access::Session(_) => {}
        }
        None
    }
}

fn setback_error(view: &View) -> Error {
    let Some(failure) = view.last_failure.clone() else {
        return Error::new(ErrorKind::Parked, "the server was parked while the call waited");
    };
    let state = view.status.state();
    let kind = if state == State::Degraded { ErrorKind::Connection } else { ErrorKind::Parked };
    let message = match view.status.next_try() {
        Some(at) => {
            let seconds = at.saturating_duration_since(now()).as_secs_f64().ceil();
            format!("{failure} (the server is {state}; next try in {seconds}s)")
        }
        None => failure.to_string(),
    };
    Error::new(kind, message).because(failure)
}

/// A place among the waiting calls.
struct Seat<'a>(&'a AtomicUsize);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Shared {
    /// Resolves at `Connected`, or when the server parks or stops. It wakes only a recycled server.
    pub async fn ready(&self) -> Result<(), Error> {
        let mut wait = Wait::new(false);
        self.until(|view| wait.look(self, view)).await.map(drop)
    }

    /// A call that `returns` from an earlier sending is never turned away for want of room.
    pub async fn admit(&self, deadline: &Deadline, returns: bool) -> Result<Admitted<'_>, Error> {
        match self.admit_at_once() {
            Some(admitted) => Ok(admitted),
            None => Box::pin(self.admit_later(deadline, returns)).await,
        }
    }

    fn admit_at_once(&self) -> Option<Admitted<'_>> {
        // Calls that are already waiting go first.
        let slot = (self.waiting.load(SeqCst) == 0).then(|| self.slots.try_acquire().ok())??;
        let view = self.view.lock();
        let session = view.session().filter(|_| !view.requests.reconnect && !view.requests.stop)?;
        Some(Admitted { permit: Permit::take(session)?, _slot: slot })
    }

    async fn admit_later(&self, deadline: &Deadline, returns: bool) -> Result<Admitted<'_>, Error> {
        let limit = self.peer.settings().max_concurrent_calls;
        let (ahead, _seat) = (self.waiting.fetch_add(1, SeqCst), Seat(&self.waiting));
        let free_slots =
            || self.view.lock().session().map_or(0, |_| self.slots.available_permits());
        if ahead >= limit && !returns && ahead >= limit + free_slots() {
            let message = format!(
                "too many calls: {limit} are waiting already; raise `max_concurrent_calls` or slow down"
            );
            return Err(Error::new(ErrorKind::Overloaded, message));
        }
        let mut wait = Wait::new(true);
        let enter = async {
            loop {
                let session = self.until(|view| wait.look(self, view)).await?;
                let slot = tokio::select! {
                    biased;
                    slot = self.slots.acquire() => slot.map_err(|_| Error::stopped())?,
                    error = self.until(|view| wait.look(self, view)?.err()) => return Err(error),
                };
                if let Some(permit) = Permit::take(&session) {
                    return Ok(Admitted { permit, _slot: slot });
                }
            }
        };
        tokio::select! {
            biased;
            entered = enter => entered,
            () = deadline.passed(&self.peer.context.clock) => Err(self.waited_in_vain(deadline)),
        }
    }

    fn waited_in_vain(&self, deadline: &Deadline) -> Error {
        let view = self.view.lock();
        let obstacle = match view.status.state() {
            State::Connected => "busy with other calls",
            state => state.as_str(),
        };
        let message = format!(
            "the call timed out after {:?}, while the server was {obstacle}",
            deadline.timeout()
        );
        match view.last_failure.clone() {
            Some(failure) => {
                Error::new(ErrorKind::Timeout, format!("{message}: {failure}")).because(failure)
            }
            None => Error::new(ErrorKind::Timeout, message),
        }
    }
}
