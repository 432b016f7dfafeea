use std::time::Duration;

use rand::{Rng, RngExt};

use super::LONGEST;

/// The spread that keeps clients which failed together from returning together.
const JITTER: f64 = 0.2;

/// Waits that double up to a ceiling, each with ±20% of jitter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backoff {
    next: Duration,
    max: Duration,
}

impl Backoff {
    /// Starts at `initial`, and stops growing at `max` or at ten years.
    pub fn new(initial: Duration, max: Duration) -> Self {
        let max = max.min(LONGEST);
        Self { next: initial.min(max), max }
    }

    /// The next wait, before its jitter.
    pub const fn peek(&self) -> Duration {
        self.next
    }

    /// Draws the next wait, and doubles the one after it.
    pub fn advance(&mut self, rng: &mut impl Rng) -> Duration {
        let wait = jittered(self.next, rng);
        self.next = (self.next * 2).min(self.max);
        wait
    }
}

pub(crate) fn jittered(wait: Duration, rng: &mut impl Rng) -> Duration {
    wait.mul_f64(rng.random_range(1.0 - JITTER..=1.0 + JITTER))
}
