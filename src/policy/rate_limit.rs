//! A limit on the rate of launches, which no answer of the server resets.
//!
//! The retry budget cannot stop a server that answers once in each life, since each answer refills
//! it. This is a token bucket, kept as the time at which it is full again.

use std::time::{Duration, Instant};

use super::after;

/// More restarts in a row than a person causes, or than a default budget pays for.
const BURST: u32 = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RateLimit {
    full_at: Option<Instant>,
}

impl RateLimit {
    /// The first instant from `at` on when a launch is allowed, if one is earned in each `interval`.
    pub fn allows_at(self, at: Instant, interval: Duration) -> Instant {
        let owed = self.full_at.unwrap_or(at).saturating_duration_since(at);
        after(at, owed.saturating_sub(interval * (BURST - 1)))
    }

    pub fn record(&mut self, at: Instant, interval: Duration) {
        self.full_at = Some(after(at.max(self.full_at.unwrap_or(at)), interval));
    }

    pub fn has_launched(self) -> bool {
        self.full_at.is_some()
    }
}
