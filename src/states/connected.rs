use std::time::{Duration, Instant};

use rand::Rng;

use super::{
    Connecting, Health, RecycleReason, Recycled, Setback, State, Status, Stopped,
    retry_state::{RetryState, Trigger},
};
use crate::policy::{Failure, after};

/// An idle session should earn its budget back long before its first keepalive.
const PROOF_WITHIN: Duration = Duration::from_secs(30);

/// A session is live. Every way out hands it back, to be closed.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub struct Connected<S> {
    pub(super) retry_state: RetryState,
    since: Instant,
    session: S,
    proven: bool,
    /// Set for the session of an `Endpoint`, whose own report counts in place of the host's word.
    pub(crate) health: Option<Health>,
}

impl<S> Connected<S> {
    pub(super) fn begin(mut retry_state: RetryState, session: S, now: Instant) -> Self {
        retry_state.sessions += 1;
        retry_state.publishes_tools = true;
        Self { retry_state, since: now, session, proven: false, health: None }
    }

    /// The live session.
    pub fn session(&self) -> &S {
        &self.session
    }

    /// The live session, for a client that needs `&mut`.
    pub fn session_mut(&mut self) -> &mut S {
        &mut self.session
    }

    /// The session's number, counted from 1. A report about another number is stale: ignore it.
    pub fn number(&self) -> u64 {
        self.retry_state.sessions
    }

    /// When to probe, given when a call or a probe was last answered in this session.
    pub fn probe_at(&self, last_answer: Option<Instant>) -> Instant {
        let interval = self.retry_state.policy.keepalive_interval;
        let wait = if self.is_proven() { interval } else { interval.min(PROOF_WITHIN) };
        after(self.within_session(last_answer), wait)
    }

    /// When and why to recycle if no call is in flight, given when the last one ended.
    pub fn recycle_at(&self, last_call_end: Option<Instant>) -> Option<(Instant, RecycleReason)> {
        let policy = &self.retry_state.policy;
        let idle_since = self.within_session(last_call_end);
        let idle = policy.idle_timeout.map(|limit| (after(idle_since, limit), RecycleReason::Idle));
        let aged =
            policy.max_lifetime.map(|limit| (after(self.since, limit), RecycleReason::Lifetime));
        aged.into_iter().chain(idle).min_by_key(|(due, _)| *due)
    }

    /// When to hold new calls back, so that overlapping ones cannot keep the session for ever.
    pub fn drain_at(&self) -> Option<Instant> {
        self.retry_state.policy.max_lifetime.map(|limit| after(self.since, limit * 2))
    }

    /// A call or a probe was answered. This alone restores the budget and the backoff.
    ///
    /// It has no effect on the session of an `Endpoint`, which only the server's own answer proves.
    pub fn prove(self) -> Self {
        Self { proven: true, ..self }
    }

    /// The session is over.
    pub fn lost(self, failure: Failure, now: Instant, rng: &mut impl Rng) -> (Setback, S) {
        let is_proven = self.is_proven();
        (Setback::after_loss(self.retry_state, is_proven, failure, now, rng), self.session)
    }

    /// The host asks for a new session. It costs no budget.
    pub fn reconnect(self, now: Instant) -> (Connecting, S) {
        (Connecting::begin(self.restored(), Trigger::Request, now), self.session)
    }

    /// A limit has passed, and no call is in flight. It costs no budget.
    pub fn recycle(self, reason: RecycleReason, now: Instant) -> (Recycled, S) {
        (Recycled::begin(self.restored(), reason, now), self.session)
    }

    /// Shuts down.
    #[must_use = "the session must be closed"]
    pub fn stop(self, now: Instant) -> (Stopped, S) {
        (Stopped::begin(now), self.session)
    }

    /// This state, as plain data.
    ///
    /// Once the session of an `Endpoint` is gone, it says `Degraded` and gives the failure, even
    /// though the host has not left this state yet.
    pub fn status(&self) -> Status {
        let status = self.restored().status(State::Connected, self.since);
        match self.health.as_ref().and_then(Health::loss) {
            Some(loss) => Status { state: State::Degraded, ..status.because(loss.clone()) },
            None => Status { proven: self.is_proven(), ..status },
        }
    }

    /// The timers follow `policy` at once. A budget or a backoff that is in use runs out as it was.
    #[cfg(any(test, feature = "runtime"))]
    pub(crate) fn set_policy(&mut self, policy: crate::policy::Policy) {
        self.retry_state.policy = policy;
    }

    fn is_proven(&self) -> bool {
        self.health.as_ref().map_or(self.proven, Health::is_proven)
    }

    fn restored(&self) -> RetryState {
        self.retry_state.clone().after_session(self.is_proven())
    }

    /// What happened in an earlier session does not count against this one.
    fn within_session(&self, at: Option<Instant>) -> Instant {
        at.map_or(self.since, |at| at.max(self.since))
    }
}
