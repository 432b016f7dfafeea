use std::time::{Duration, Instant};

use super::{State, Status};
use crate::policy::{Backoff, Budget, Failure, Phase, Policy, RateLimit, after};

/// What one state hands to the next: all that decides whether and when the next attempt starts.
#[derive(Clone, Debug)]
pub(super) struct RetryState {
    pub policy: Policy,
    pub budget: Budget,
    pub backoff: Backoff,
    pub launches: RateLimit,
    pub sessions: u64,
    /// Attempts since the last proof of health.
    pub attempts: u32,
    pub publishes_tools: bool,
    /// When the next attempt that the host asks for may start.
    pub next_request_at: Option<Instant>,
    /// Set from a setback until the next attempt has been made.
    pub wait: Option<Wait>,
}

/// The wait after a setback.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub until: Instant,
    /// Set if the server is parked: when a call may cut the wait short.
    pub wakeable_at: Option<Instant>,
    /// The host asked to reconnect during the attempt that failed.
    pub request_kept: bool,
}

/// What begins an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// The first start, or the end of a wait.
    Timer,
    Call,
    /// The host asked to reconnect.
    Request,
}

impl RetryState {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            budget: Budget::new(policy.max_initial_retries),
            backoff: policy.first_backoff(),
            launches: RateLimit::default(),
            sessions: 0,
            attempts: 0,
            publishes_tools: false,
            next_request_at: None,
            wait: None,
        }
    }

    pub fn has_connected(&self) -> bool {
        self.sessions > 0
    }

    pub fn phase(&self) -> Phase {
        if self.has_connected() { Phase::Reconnect } else { Phase::FirstContact }
    }

    pub fn is_parked(&self) -> bool {
        self.wait.is_some_and(|wait| wait.wakeable_at.is_some())
    }

    pub fn reset_budget(&mut self, retries: u32) {
        self.budget = Budget::new(retries);
        self.backoff = self.policy.first_backoff();
    }

    /// A session that the server has proven gives the budget and the backoff back.
    pub fn after_session(mut self, is_proven: bool) -> Self {
        if is_proven {
            self.reset_budget(self.policy.max_reconnects);
            self.attempts = 0;
        }
        self
    }

    pub fn initial_backoff(&self) -> Duration {
        self.policy.first_backoff().peek()
    }

    /// What the next attempt counts as. It serves a kept request, whatever begins it.
    pub fn cause(&self, trigger: Trigger) -> Trigger {
        if self.wait.is_some_and(|wait| wait.request_kept) { Trigger::Request } else { trigger }
    }

    /// When an attempt that is asked for `now` starts. Every launch passes this rule.
    pub fn start_of(&self, trigger: Trigger, now: Instant) -> Instant {
        let due = match (self.cause(trigger), self.wait) {
            (Trigger::Request, _) => self.next_request_at,
            (Trigger::Call, Some(Wait { until, wakeable_at: Some(at), .. })) => Some(until.min(at)),
            (_, wait) => wait.map(|wait| wait.until),
        };
        self.launches.allows_at(now.max(due.unwrap_or(now)), self.initial_backoff())
    }

    /// Schedules the next attempt after `wait`, or after the longer wait that the server asked for,
    /// within reason. Gives its time.
    pub fn schedule(
        &mut self,
        wait: Duration,
        failure: &Failure,
        request_kept: bool,
        wakeable_at: Option<Instant>,
        now: Instant,
    ) -> Instant {
        let asked = failure.retry_after().unwrap_or_default();
        let due = after(now, wait.max(asked.min(self.policy.parked_probe_interval)));
        let until =
            if request_kept { now } else { self.launches.allows_at(due, self.initial_backoff()) };
        self.wait = Some(Wait { until, wakeable_at, request_kept });
        until
    }

    pub fn status(&self, state: State, since: Instant) -> Status {
        Status {
            attempt: self.attempts,
            retries_left: self.budget.left(),
            publishes_tools: self.publishes_tools,
            ..Status::new(state, since)
        }
    }
}
