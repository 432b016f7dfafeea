//! Logs one warning for each change of health, however many retries it takes.

use tracing::{debug, info, warn};

use crate::states::{State, Status};

/// The worst that has been logged since the last proof.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HealthLog {
    Good,
    Degraded,
    Parked,
}

impl HealthLog {
    pub fn log(&mut self, status: &Status) {
        let now = match status.state() {
            State::Degraded => Self::Degraded,
            State::Parked => Self::Parked,
            _ => Self::Good,
        };
        // A session can be proven and lost before the task wakes. A proof resets the count of attempts.
        if now > Self::Good && status.attempt() == 0 {
            self.recover();
        }
        if now > *self {
            *self = now;
            warn!("{status}");
        } else if !status.is_proven() {
            debug!(attempt = status.attempt(), "{status}");
        } else {
            self.recover();
        }
    }

    fn recover(&mut self) {
        if std::mem::replace(self, Self::Good) != Self::Good {
            info!("healthy again");
        }
    }
}
