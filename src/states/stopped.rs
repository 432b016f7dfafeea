use std::time::Instant;

use super::{State, Status};

/// Shut down. No transition leads out.
#[derive(Debug)]
pub struct Stopped {
    since: Instant,
}

impl Stopped {
    pub(super) fn begin(now: Instant) -> Self {
        Self { since: now }
    }

    /// This state, as plain data.
    pub fn status(&self) -> Status {
        Status::new(State::Stopped, self.since)
    }
}
