use std::{any::Any, panic::AssertUnwindSafe, time::Instant};

use rand::Rng;

use super::{
    Connected, Setback, State, Status, Stopped,
    retry_state::{RetryState, Trigger},
};
use crate::policy::{Failure, Phase, Policy, after};

/// One attempt: launch or dial, negotiate, list the tools.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub struct Connecting {
    pub(super) retry_state: RetryState,
    pub(super) since: Instant,
    pub(super) starts_at: Instant,
    /// What the host did. A request that was kept stays in the retry state, of which an endpoint
    /// trusts only its own copy, so that no second state can spend it again.
    pub(super) trigger: Trigger,
    /// An endpoint has launched it, which spends the trigger and fixes the start.
    pub(super) is_launched: bool,
    /// The host asked to reconnect after this attempt had started.
    pub(super) request_kept: bool,
    /// The I/O that an `Endpoint` has started for it. The state owns it, and not a future, so that
    /// waiting for it is cancel safe and dropping the state ends it.
    #[cfg_attr(not(feature = "runtime"), allow(dead_code))]
    pub(crate) under_way: AssertUnwindSafe<Option<Box<dyn Any + Send + Sync>>>,
}

impl Connecting {
    /// The first attempt to reach a server.
    pub fn new(policy: Policy, now: Instant) -> Self {
        Self::begin(RetryState::new(policy), Trigger::Timer, now)
    }

    /// Every way into this state.
    pub(super) fn begin(mut retry_state: RetryState, trigger: Trigger, now: Instant) -> Self {
        // A parked server that has never connected gets its whole initial budget back. Any other
        // gets this one attempt.
        if retry_state.is_parked() {
            let initial = retry_state.policy.max_initial_retries;
            retry_state.reset_budget(if retry_state.has_connected() { 0 } else { initial });
        }
        retry_state.attempts = retry_state.attempts.saturating_add(1);
        Self {
            starts_at: retry_state.start_of(trigger, now),
            retry_state,
            since: now,
            trigger,
            is_launched: false,
            request_kept: false,
            under_way: AssertUnwindSafe(None),
        }
    }

    /// Whether the server was parked just before. A call then waits for this one attempt only.
    pub fn wakes_parked_server(&self) -> bool {
        self.retry_state.is_parked()
    }

    /// When to start. A host that does its own I/O must wait for it.
    ///
    /// It is later than the transition if that was made before its time, if the host has just asked
    /// for another attempt, or if the server is launched too often.
    pub fn starts_at(&self) -> Instant {
        self.starts_at
    }

    /// Whether the host caused this attempt, so that a person may be asked to log in.
    pub fn is_attended(&self) -> bool {
        self.retry_state.cause(self.trigger) != Trigger::Timer
            || !self.retry_state.launches.has_launched()
    }

    /// The phase in which a failure of this attempt is classified.
    pub fn phase(&self) -> Phase {
        self.retry_state.phase()
    }

    /// The host asks to reconnect. An attempt that has not started yet then skips its wait.
    /// Otherwise the request is kept, and used only if the attempt fails.
    pub fn request_reconnect(mut self, now: Instant) -> Self {
        if !self.is_launched && now < self.starts_at {
            self.trigger = Trigger::Request;
            self.starts_at = self.retry_state.start_of(self.trigger, now);
        } else {
            self.request_kept = true;
        }
        self
    }

    /// The attempt succeeded. That proves nothing: only a first connection gets a new budget.
    pub fn established<S>(self, session: S, now: Instant) -> Connected<S> {
        let mut retry_state = self.launched();
        if !retry_state.has_connected() {
            retry_state.reset_budget(retry_state.policy.max_reconnects);
        }
        Connected::begin(retry_state, session, now)
    }

    /// The attempt failed. Only a transient failure with budget left is retried.
    pub fn failed(self, failure: Failure, now: Instant, rng: &mut impl Rng) -> Setback {
        Setback::after_attempt(self.launched(), failure, self.request_kept, now, rng)
    }

    /// Shuts down.
    pub fn stop(self, now: Instant) -> Stopped {
        Stopped::begin(now)
    }

    /// This state, as plain data.
    pub fn status(&self) -> Status {
        let next_try = Some(self.starts_at).filter(|start| *start > self.since);
        Status { next_try, ..self.retry_state.status(State::Connecting, self.since) }
    }

    /// The retry state once this attempt has been made.
    pub(super) fn launched(&self) -> RetryState {
        let mut retry_state = RetryState { wait: None, ..self.retry_state.clone() };
        let interval = retry_state.initial_backoff();
        retry_state.launches.record(self.starts_at, interval);
        if self.retry_state.cause(self.trigger) == Trigger::Request {
            retry_state.next_request_at = Some(after(self.starts_at, interval));
        }
        retry_state
    }
}
