//! What is due in a live session: a probe, a drain, or recycling.

use std::time::Instant;

use super::{Connected, RecycleReason};
use crate::policy::{
    admission::Occupancy,
    liveness::{Liveness, Probe},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Review {
    /// The session has been closed to calls, for this reason.
    pub recycle: Option<RecycleReason>,
    pub probe: Option<Probe>,
    /// When the next thing falls due.
    pub next: Option<Instant>,
    /// A keepalive is overdue: review again when a call or a probe ends.
    pub keepalive_waits: bool,
    /// Recycling is overdue: review again when the session is unused.
    pub recycling_waits: bool,
    /// No timer would notice a silent call: review again when a call is sent.
    pub silence_waits: bool,
}

/// What a session is waiting for, besides replies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Awaited {
    pub open_tasks: usize,
    /// A handler or a login is running. That explains a silence, and a simple server would take a
    /// ping for the answer to its request.
    pub host: bool,
    /// A resource is subscribed to, so the server is in use without any call.
    pub updates: bool,
}

pub(crate) fn review<S>(
    state: &Connected<S>,
    liveness: &mut Liveness,
    occupancy: &mut Occupancy,
    awaited: Awaited,
    now: Instant,
) -> Review {
    let probe_at = state.probe_at(liveness.checked_at());
    let recycle_at =
        state.recycle_at(if awaited.updates { Some(now) } else { occupancy.last_call_end() });
    let due =
        recycle_at.filter(|(at, _)| *at <= now).map(|(_, reason)| reason).or(occupancy.ends_for());
    let recycle = occupancy.recycle(due, awaited.open_tasks);
    if state.drain_at().is_some_and(|at| at <= now) {
        occupancy.drain();
    }
    let silence_at = match liveness.silent_at() {
        Some(at) if at > now => Some(at),
        Some(_) => Some(liveness.long_after(now)),
        // The timer outlasts a call, so that a run of short calls does not wake us for each.
        None => {
            occupancy.last_call_end().map(|end| liveness.long_after(end)).filter(|at| *at > now)
        }
    };
    let timers = [Some(probe_at), recycle_at.map(|(at, _)| at), state.drain_at(), silence_at];
    let keepalive = liveness.start_probe(probe_at <= now && recycle.is_none());
    Review {
        recycle,
        probe: keepalive.or_else(|| if awaited.host { None } else { liveness.probe_silence(now) }),
        next: timers.into_iter().flatten().filter(|at| *at > now).min(),
        keepalive_waits: probe_at <= now,
        recycling_waits: due.is_some(),
        silence_waits: silence_at.is_none(),
    }
}
