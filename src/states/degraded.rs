use std::time::{Duration, Instant};

use super::{
    Connecting, State, Status, Stopped,
    retry_state::{RetryState, Trigger},
};
use crate::policy::Failure;

/// There is no session, and a retry is scheduled.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub struct Degraded {
    pub(super) retry_state: RetryState,
    since: Instant,
    failure: Failure,
    retry_at: Instant,
}

impl Degraded {
    pub(super) fn begin(
        mut retry_state: RetryState,
        failure: Failure,
        wait: Duration,
        request_kept: bool,
        now: Instant,
    ) -> Self {
        let retry_at = retry_state.schedule(wait, &failure, request_kept, None, now);
        Self { retry_state, since: now, failure, retry_at }
    }

    /// What went wrong.
    pub fn failure(&self) -> &Failure {
        &self.failure
    }

    /// When to call [`retry`](Self::retry): at once, if a request to reconnect was kept.
    pub fn retry_at(&self) -> Instant {
        self.retry_at
    }

    /// The timer has run out. If it has not, the attempt [starts](Connecting::starts_at) when it does.
    pub fn retry(self, now: Instant) -> Connecting {
        Connecting::begin(self.retry_state, Trigger::Timer, now)
    }

    /// The host asks not to wait for the timer.
    pub fn reconnect(self, now: Instant) -> Connecting {
        Connecting::begin(self.retry_state, Trigger::Request, now)
    }

    /// Shuts down.
    pub fn stop(self, now: Instant) -> Stopped {
        Stopped::begin(now)
    }

    /// This state, as plain data.
    pub fn status(&self) -> Status {
        self.retry_state
            .status(State::Degraded, self.since)
            .after_failure(&self.failure, self.retry_at)
    }
}
