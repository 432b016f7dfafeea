use std::{fmt, time::Instant};

use super::RecycleReason;
use crate::policy::Failure;

/// The name of a state. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// An attempt is under way. Calls wait.
    Connecting,
    /// A session is live. Calls are sent.
    Connected,
    /// A retry is scheduled. Calls wait.
    Degraded,
    /// Retrying would be waste. A call wakes the server after its cooldown, and fails before.
    Parked,
    /// No process runs. A call wakes the server.
    Recycled,
    /// Shut down for good. Calls fail.
    Stopped,
}

impl State {
    /// The name in lower case.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Degraded => "degraded",
            Self::Parked => "parked",
            Self::Recycled => "recycled",
            Self::Stopped => "stopped",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A copy of what a state knows. It displays as the state and its reason.
#[derive(Clone, Debug)]
pub struct Status {
    pub(super) state: State,
    pub(super) since: Instant,
    pub(super) reason: Option<Reason>,
    pub(super) attempt: u32,
    pub(super) retries_left: u32,
    pub(super) next_try: Option<Instant>,
    pub(super) proven: bool,
    pub(super) publishes_tools: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Reason {
    Failed(Failure),
    Recycled(RecycleReason),
}

impl Status {
    pub(crate) fn new(state: State, since: Instant) -> Self {
        Self {
            state,
            since,
            reason: None,
            attempt: 0,
            retries_left: 0,
            next_try: None,
            proven: false,
            publishes_tools: false,
        }
    }

    /// Says why a server that never started is stopped.
    pub(crate) fn because(self, failure: Failure) -> Self {
        Self { reason: Some(Reason::Failed(failure)), ..self }
    }

    pub(super) fn after_failure(self, failure: &Failure, next_try: Instant) -> Self {
        Self { next_try: Some(next_try), ..self.because(failure.clone()) }
    }

    /// Which state it is.
    pub fn state(&self) -> State {
        self.state
    }

    /// When the state was entered.
    pub fn since(&self) -> Instant {
        self.since
    }

    /// One sentence on why the server is degraded, parked or recycled, or could never start.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_ref().map(|reason| match reason {
            Reason::Failed(failure) => failure.as_str(),
            Reason::Recycled(reason) => reason.sentence(),
        })
    }

    /// The failure behind the [reason](Self::reason), if there is one.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.reason {
            Some(Reason::Failed(failure)) => Some(failure),
            _ => None,
        }
    }

    /// How many attempts have begun since the last proof of health.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// What is left of the retry budget.
    pub fn retries_left(&self) -> u32 {
        self.retries_left
    }

    /// When the next attempt starts, if one is scheduled.
    pub fn next_try(&self) -> Option<Instant> {
        self.next_try
    }

    /// Whether a session is live and has answered a call or a probe.
    pub fn is_proven(&self) -> bool {
        self.proven
    }

    /// Whether the server's tools should be offered.
    pub fn publishes_tools(&self) -> bool {
        self.publishes_tools
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason() {
            Some(reason) => write!(f, "{}: {reason}", self.state),
            None => self.state.fmt(f),
        }
    }
}
