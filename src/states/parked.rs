use std::time::Instant;

use rand::Rng;

use super::{
    Connecting, State, Status, Stopped,
    retry_state::{RetryState, Trigger},
};
use crate::policy::{Failure, after, jittered};

/// Retrying would be waste. The tools are withdrawn; the server is probed rarely, but for ever.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub struct Parked {
    pub(super) retry_state: RetryState,
    since: Instant,
    failure: Failure,
    probe_at: Instant,
    wakeable_at: Instant,
}

impl Parked {
    pub(super) fn begin(
        mut retry_state: RetryState,
        failure: Failure,
        request_kept: bool,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Self {
        retry_state.publishes_tools = false;
        let wait = jittered(retry_state.policy.parked_probe_interval, rng);
        let wakeable_at = after(now, retry_state.policy.wake_cooldown);
        let probe_at = retry_state.schedule(wait, &failure, request_kept, Some(wakeable_at), now);
        Self { retry_state, since: now, failure, probe_at, wakeable_at }
    }

    /// Why the server is parked.
    pub fn failure(&self) -> &Failure {
        &self.failure
    }

    /// When to call [`probe`](Self::probe): at once, if a request to reconnect was kept.
    pub fn probe_at(&self) -> Instant {
        self.probe_at
    }

    /// When the cooldown ends, and a call can [`wake`](Self::wake) the server.
    pub fn wakeable_at(&self) -> Instant {
        self.wakeable_at
    }

    /// The timer has run out. If it has not, the attempt [starts](Connecting::starts_at) when it does.
    pub fn probe(self, now: Instant) -> Connecting {
        Connecting::begin(self.retry_state, Trigger::Timer, now)
    }

    /// The host asks to try now.
    pub fn reconnect(self, now: Instant) -> Connecting {
        Connecting::begin(self.retry_state, Trigger::Request, now)
    }

    /// A call has come.
    ///
    /// # Errors
    ///
    /// During the cooldown the server stays parked, and the call should fail at once.
    #[expect(clippy::result_large_err, reason = "both sides are states, of one size")]
    pub fn wake(self, now: Instant) -> Result<Connecting, Self> {
        if now < self.wakeable_at {
            return Err(self);
        }
        Ok(Connecting::begin(self.retry_state, Trigger::Call, now))
    }

    /// Shuts down.
    pub fn stop(self, now: Instant) -> Stopped {
        Stopped::begin(now)
    }

    /// This state, as plain data.
    pub fn status(&self) -> Status {
        self.retry_state
            .status(State::Parked, self.since)
            .after_failure(&self.failure, self.probe_at)
    }
}
