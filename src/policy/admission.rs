//! Does a call go out, wait, wake the server, or fail? When may a session be recycled?

use std::time::Instant;

use super::precedence::Commands;
use crate::policy::{Class, Failure, FailureKind, Phase, RecycleReason, classify};

/// What one session says to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Open,
    /// Not now: a probe's verdict or a restart comes first.
    Held,
    Closed,
}

/// The calls that use one session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Occupancy {
    calls: usize,
    last_call_end: Option<Instant>,
    is_draining: bool,
    is_closed: bool,
    /// Recycling is due whatever the time.
    ends_for: Option<RecycleReason>,
    recycled_for: Option<RecycleReason>,
}

impl Occupancy {
    pub fn last_call_end(&self) -> Option<Instant> {
        self.last_call_end
    }

    /// A draining session waits for its open tasks, so it lets their requests in.
    pub fn entry(&self, is_suspect: bool, is_for_a_task: bool) -> Entry {
        if self.is_closed {
            Entry::Closed
        } else if is_suspect || (self.is_draining && !is_for_a_task) {
            Entry::Held
        } else {
            Entry::Open
        }
    }

    pub fn enter(&mut self) {
        self.calls += 1;
    }

    /// True if that was the last call.
    pub fn leave(&mut self, now: Instant) -> bool {
        self.calls -= 1;
        self.last_call_end = Some(now);
        self.calls == 0
    }

    /// Holds new calls back, so that overlapping ones cannot keep the session for ever.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    /// Whether it holds new calls back, and has no call and no task left.
    pub fn is_drained(&self, open_tasks: usize) -> bool {
        self.is_draining && self.calls == 0 && open_tasks == 0
    }

    /// Lets the calls in flight finish, and then recycles the session.
    pub fn end_for(&mut self, reason: RecycleReason) {
        (self.ends_for, self.is_draining) = (Some(reason), true);
    }

    pub fn ends_for(&self) -> Option<RecycleReason> {
        self.ends_for
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Closes the session for a limit that is `due`, unless it is in use. The answer then stays.
    pub fn recycle(
        &mut self,
        due: Option<RecycleReason>,
        open_tasks: usize,
    ) -> Option<RecycleReason> {
        if due.is_some() && self.calls == 0 && open_tasks == 0 && !self.is_closed {
            (self.recycled_for, self.is_closed) = (due, true);
        }
        self.recycled_for
    }
}

/// Whether one more call may wait. A call that `returns` from an earlier sending always may.
pub(crate) fn has_room(waiting: usize, limit: usize, free_slots: usize, returns: bool) -> bool {
    returns || waiting < limit + free_slots
}

/// What the server's state means for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Session(Entry),
    /// An attempt or a backoff. `wakes_parked` during the attempt that follows `Parked`.
    Pending {
        wakes_parked: bool,
    },
    Parked {
        wakeable_at: Instant,
        /// What parked it can go away without our knowing, and a recheck finds that out without
        /// troubling the server.
        can_recheck: bool,
    },
    Recycled,
    Stopped,
}

/// Whether a recheck can show that `cause` is gone: it is one that another login may mend.
pub(crate) fn can_recheck(cause: &Failure) -> bool {
    classify(cause, Phase::Reconnect) == Class::Auth || cause.kind() == FailureKind::Status(403)
}

/// How often the server has failed, and how often that parked it. A waiting call may not be polled
/// in every state, and compares these instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Setbacks {
    pub all: u64,
    pub parks: u64,
    /// The rechecks of a parked server that have begun, and the number of the last that was in vain.
    pub rechecks: u64,
    pub failed_recheck: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Decision {
    Go,
    Wait,
    /// Ask for an attempt, or during the cooldown for a recheck, and wait.
    Wake,
    /// Fail with the server's last failure.
    Fail,
    Stopped,
}

/// Who waits for a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Caller {
    Call,
    /// A request about a task that is already running.
    Task,
    /// `Tether::ready`, which wakes no parked server.
    Ready,
}

/// One caller's wait for a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Waiter {
    pub caller: Caller,
    began_at: Option<Setbacks>,
    /// It ends with the next failed attempt, not only when the server parks.
    waits_once: bool,
}

impl Waiter {
    pub fn new(caller: Caller) -> Self {
        Self { caller, began_at: None, waits_once: false }
    }

    pub fn decide(
        &mut self,
        access: Access,
        commands: Commands,
        setbacks: Setbacks,
        now: impl FnOnce() -> Instant,
    ) -> Decision {
        let began_at = *self.began_at.get_or_insert(setbacks);
        let has_failed =
            setbacks.parks > began_at.parks || (self.waits_once && setbacks.all > began_at.all);
        let is_call = self.caller != Caller::Ready;
        let meets_parked =
            matches!(access, Access::Parked { .. } | Access::Pending { wakes_parked: true });
        self.waits_once |= meets_parked && is_call;
        match access {
            _ if commands.stop => Decision::Stopped,
            Access::Stopped => Decision::Stopped,
            Access::Session(Entry::Open) if !commands.reconnect => Decision::Go,
            _ if has_failed => Decision::Fail,
            _ if commands.reconnect => Decision::Wait,
            Access::Parked { .. } if !is_call => Decision::Fail,
            // The cooldown spares the server attempts that would fail alike. Only a recheck that
            // began after the call came can show that this one would.
            Access::Parked { wakeable_at, can_recheck } if now() < wakeable_at => {
                if !can_recheck || setbacks.failed_recheck > began_at.rechecks {
                    Decision::Fail
                } else if setbacks.rechecks > began_at.rechecks {
                    Decision::Wait
                } else {
                    Decision::Wake
                }
            }
            Access::Parked { .. } | Access::Recycled => Decision::Wake,
            Access::Session(_) | Access::Pending { .. } => Decision::Wait,
        }
    }
}
