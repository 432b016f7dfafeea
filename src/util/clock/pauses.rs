//! Counts the time for which deadlines stand still.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::now;
use crate::util::{countdown::Passed, lock::Lock};

/// Why time stands still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// Every deadline waits, ceilings too, as while a person logs in.
    All,
    /// A person is answering the server. The timeouts of calls wait, but not their ceilings.
    Question,
}

/// The clock of one server, or of one attempt or call.
#[derive(Clone, Debug)]
pub(crate) struct Clock(Arc<Lock<ClockState>>);

#[derive(Debug)]
struct ClockState {
    reading: Reading,
    suspensions: usize,
    questions: usize,
}

/// A moment, with the pauses up to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub at: Instant,
    pub stands_still: bool,
    suspended: Duration,
    asking: Duration,
}

impl Reading {
    pub fn since(&self, earlier: &Self) -> Passed {
        Passed {
            total: self.at - earlier.at,
            suspended: self.suspended - earlier.suspended,
            asking: self.asking - earlier.asking,
        }
    }

    /// Adds the pauses of a second clock.
    pub fn and(self, other: Self) -> Self {
        Self {
            at: self.at,
            stands_still: self.stands_still || other.stands_still,
            suspended: self.suspended + other.suspended,
            asking: self.asking + other.asking,
        }
    }
}

impl ClockState {
    fn read(&mut self) -> Reading {
        let (now, reading) = (now(), &mut self.reading);
        let passed = now - std::mem::replace(&mut reading.at, now);
        if self.suspensions > 0 {
            reading.suspended += passed;
        } else if self.questions > 0 {
            reading.asking += passed;
        }
        reading.stands_still = self.suspensions + self.questions > 0;
        *reading
    }

    fn holders(&mut self, pause: Pause) -> &mut usize {
        self.read();
        match pause {
            Pause::All => &mut self.suspensions,
            Pause::Question => &mut self.questions,
        }
    }
}

impl Clock {
    pub fn new() -> Self {
        let (suspended, asking) = Default::default();
        let reading = Reading { at: now(), stands_still: false, suspended, asking };
        Self(Arc::new(Lock::new(ClockState { reading, suspensions: 0, questions: 0 })))
    }

    pub(super) fn read(&self) -> Reading {
        self.0.lock().read()
    }

    pub fn stands_still(&self) -> bool {
        self.read().stands_still
    }

    /// Stops time until the guard is dropped.
    pub fn pause(&self, pause: Pause) -> PauseGuard {
        *self.0.lock().holders(pause) += 1;
        PauseGuard { clock: self.clone(), pause }
    }
}

#[must_use]
pub(crate) struct PauseGuard {
    clock: Clock,
    pause: Pause,
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        *self.clock.0.lock().holders(self.pause) -= 1;
    }
}
