//! What is due in a live session: a keepalive, a drain, or recycling.

use std::time::Instant;

use super::{Connected, RecycleReason};
use crate::policy::{
    admission::Occupancy,
    liveness::{Liveness, Probe},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

pub(crate) fn review<S>(
    state: &Connected<S>,
    liveness: &mut Liveness,
    occupancy: &mut Occupancy,
    open_tasks: usize,
    now: Instant,
) -> Review {
    let probe_at = state.probe_at(liveness.checked_at());
    let recycle_at = state.recycle_at(occupancy.last_call_end());
    let due =
        recycle_at.filter(|(at, _)| *at <= now).map(|(_, reason)| reason).or(occupancy.ends_for());
    let recycle = occupancy.recycle(due, open_tasks);
    if state.drain_at().is_some_and(|at| at <= now) {
        occupancy.drain();
    }
    let timers = [Some(probe_at), recycle_at.map(|(at, _)| at), state.drain_at()];
    Review {
        recycle,
        probe: liveness.start_probe(probe_at <= now && recycle.is_none()),
        next: timers.into_iter().flatten().filter(|at| *at > now).min(),
        keepalive_waits: probe_at <= now,
        recycling_waits: due.is_some(),
    }
}
