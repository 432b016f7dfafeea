//! Has a timeout run out? Time in which the host did not run does not count.
//!
//! A stopped process cannot see that it is stopped. So a countdown asks to be polled several
//! times, and a poll that comes late shows that the host was away.

use std::time::Duration;

/// A pause of the host costs a countdown one of these slices at most.
const SLICES: u32 = 8;
/// Also how often a countdown that stands still is polled.
const SHORTEST_SLICE: Duration = Duration::from_millis(100);
/// A timer of a running process is rarely later than this.
const TIMER_SLACK: Duration = Duration::from_millis(50);
/// Enough to read what arrived during a pause.
const LONGEST_GRACE: Duration = Duration::from_secs(1);
/// A host that is always late must still see its timeouts.
const MAX_GRACES: u8 = 3;

/// The time between two polls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Passed {
    pub total: Duration,
    /// The part in which every deadline stood still, as during a login.
    pub suspended: Duration,
    /// The further part in which a person was being asked. Only the ceiling counts it.
    pub asking: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Countdown {
    timeout: Duration,
    left: Duration,
    /// Neither progress nor an elicitation gives this back.
    left_to_ceiling: Duration,
    /// The longest that a running host takes until the next poll.
    slice: Duration,
    graces: u8,
}

impl Countdown {
    pub fn new(timeout: Duration, ceiling: Duration) -> Self {
        let mut countdown = Self {
            timeout,
            left: timeout,
            left_to_ceiling: ceiling,
            slice: Duration::ZERO,
            graces: 0,
        };
        countdown.next_poll(false);
        countdown
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn has_reached_ceiling(&self) -> bool {
        self.left_to_ceiling.is_zero()
    }

    /// What is left, if no progress comes.
    pub fn left(&self) -> Duration {
        self.left.min(self.left_to_ceiling)
    }

    pub fn advance(&mut self, passed: Passed) {
        let lateness = passed.total.saturating_sub(self.slice);
        let host_was_away = lateness > TIMER_SLACK;
        let limit = if host_was_away { self.slice } else { passed.total };
        let counted = passed.total.saturating_sub(passed.suspended);
        let had_time = !self.left().is_zero();
        self.left_to_ceiling = self.left_to_ceiling.saturating_sub(counted.min(limit));
        self.left = self.left.saturating_sub(counted.saturating_sub(passed.asking).min(limit));
        let grace = lateness.min(LONGEST_GRACE);
        if host_was_away && had_time && self.left() < grace && self.graces < MAX_GRACES {
            self.graces += 1;
            self.left = self.left.max(grace);
            self.left_to_ceiling = self.left_to_ceiling.max(grace);
        }
    }

    /// Progress came `ago`, which is since the poll before the last `advance`.
    pub fn restart(&mut self, ago: Duration) {
        self.left = self.left.max(self.timeout.saturating_sub(ago.min(self.slice)));
    }

    /// How long to sleep before the next poll, or `None` if the time is up.
    pub fn next_poll(&mut self, stands_still: bool) -> Option<Duration> {
        let wait = self.left().min((self.timeout / SLICES).max(SHORTEST_SLICE));
        self.slice = if stands_still { wait.max(SHORTEST_SLICE) } else { wait };
        (!wait.is_zero()).then_some(self.slice)
    }
}
