use std::time::Instant;

use super::{
    Connecting, State, Status, Stopped,
    retry_state::{RetryState, Trigger},
    status::Reason,
};
use crate::policy::{Policy, RecycleReason};

/// No process runs, to save its resources. The tools stay published, and a call wakes it.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub struct Recycled {
    pub(super) retry_state: RetryState,
    since: Instant,
    reason: RecycleReason,
}

impl Recycled {
    /// A server whose tools are known from a cache, and which starts at its first call.
    pub fn lazy(policy: Policy, now: Instant) -> Self {
        Self::begin(
            RetryState { publishes_tools: true, ..RetryState::new(policy) },
            RecycleReason::Lazy,
            now,
        )
    }

    pub(super) fn begin(retry_state: RetryState, reason: RecycleReason, now: Instant) -> Self {
        Self { retry_state, since: now, reason }
    }

    /// Why the server is not running.
    pub fn reason(&self) -> RecycleReason {
        self.reason
    }

    /// A call has come.
    pub fn wake(self, now: Instant) -> Connecting {
        Connecting::begin(self.retry_state, Trigger::Call, now)
    }

    /// The host asks to connect.
    pub fn reconnect(self, now: Instant) -> Connecting {
        Connecting::begin(self.retry_state, Trigger::Request, now)
    }

    /// Shuts down.
    pub fn stop(self, now: Instant) -> Stopped {
        Stopped::begin(now)
    }

    /// This state, as plain data.
    pub fn status(&self) -> Status {
        let reason = Some(Reason::Recycled(self.reason));
        Status { reason, ..self.retry_state.status(State::Recycled, self.since) }
    }
}
