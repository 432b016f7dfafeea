use std::time::{Duration, Instant};

use super::Backoff;

/// Longer durations mean "never". The cap keeps all arithmetic on instants from overflowing.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// Probing more often would be load, not a health check.
const SHORTEST_KEEPALIVE: Duration = Duration::from_secs(5);
/// A session must outlive the moment in which the calls that woke it are sent.
const SHORTEST_SESSION: Duration = Duration::from_millis(100);
/// A wait of zero could never double, and would retry in a hot loop.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

/// The instant `wait` after `start`.
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(LONGEST * 10)
}

/// The budgets and waits of one server's lifecycle.
///
/// Durations are kept between 1 ms and ten years, unless a method names other bounds.
///
/// ```
/// use std::time::Duration;
/// use mcp_tether::policy::Policy;
///
/// let patient = Policy::new().max_reconnects(20).max_backoff(Duration::from_secs(300));
/// assert_ne!(patient, Policy::default());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Policy {
    pub(crate) initial_backoff: Duration,
    pub(crate) max_backoff: Duration,
    pub(crate) max_initial_retries: u32,
    pub(crate) max_reconnects: u32,
    pub(crate) parked_probe_interval: Duration,
    pub(crate) wake_cooldown: Duration,
    pub(crate) keepalive_interval: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) max_lifetime: Option<Duration>,
}

impl Policy {
    /// The defaults, which each method names.
    pub const fn new() -> Self {
        Self {
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(60),
            max_initial_retries: 3,
            max_reconnects: 5,
            parked_probe_interval: Duration::from_secs(300),
            wake_cooldown: Duration::from_secs(10),
            keepalive_interval: Duration::from_secs(180),
            idle_timeout: None,
            max_lifetime: None,
        }
    }

    /// The first wait after a failure. After a burst of ten, launches are this far apart. Default: 1 s.
    pub fn initial_backoff(self, wait: Duration) -> Self {
        Self { initial_backoff: wait.clamp(SHORTEST_WAIT, LONGEST), ..self }
    }

    /// Where the wait stops doubling. It wins over a larger initial backoff. Default: 60 s.
    pub fn max_backoff(self, wait: Duration) -> Self {
        Self { max_backoff: wait.clamp(SHORTEST_WAIT, LONGEST), ..self }
    }

    /// Retries for a server that has never connected. Default: 3.
    pub fn max_initial_retries(self, retries: u32) -> Self {
        Self { max_initial_retries: retries, ..self }
    }

    /// Retries between two proofs of health, for a server that has connected. Default: 5.
    pub fn max_reconnects(self, retries: u32) -> Self {
        Self { max_reconnects: retries, ..self }
    }

    /// How often a parked server is tried again. Default: 300 s.
    pub fn parked_probe_interval(self, wait: Duration) -> Self {
        Self { parked_probe_interval: wait.clamp(SHORTEST_WAIT, LONGEST), ..self }
    }

    /// How long a server stays parked before a call may wake it. It may be zero. Default: 10 s.
    pub fn wake_cooldown(self, wait: Duration) -> Self {
        Self { wake_cooldown: wait.min(LONGEST), ..self }
    }

    /// How long after its last answer a server is probed. At least 5 s. Default: 180 s.
    pub fn keepalive_interval(self, wait: Duration) -> Self {
        Self { keepalive_interval: wait.clamp(SHORTEST_KEEPALIVE, LONGEST), ..self }
    }

    /// Recycles a server this long after its last call. At least 0.1 s; zero, the default, is off.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        Self { idle_timeout: session_limit(limit), ..self }
    }

    /// Recycles a session at this age. At least 0.1 s; zero, the default, is off.
    pub fn max_lifetime(self, limit: Duration) -> Self {
        Self { max_lifetime: session_limit(limit), ..self }
    }

    pub(crate) fn first_backoff(&self) -> Backoff {
        Backoff::new(self.initial_backoff, self.max_backoff)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new()
    }
}

fn session_limit(limit: Duration) -> Option<Duration> {
    (!limit.is_zero()).then(|| limit.clamp(SHORTEST_SESSION, LONGEST))
}

/// Why a healthy server is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RecycleReason {
    /// No call came for its idle timeout.
    Idle,
    /// Its session reached the maximum lifetime.
    Lifetime,
    /// It starts lazily, and has not been needed yet.
    Lazy,
    /// A tool needs the stateless revision, and the session began with a handshake.
    Revision,
}

impl RecycleReason {
    pub(crate) fn sentence(self) -> &'static str {
        match self {
            Self::Idle => "the server was idle; the next call starts it again",
            Self::Lifetime => "the server reached its lifetime; the next call starts it again",
            Self::Revision => {
                "a tool needs another revision; the next call starts the server again"
            }
            Self::Lazy => "the server is lazy; the first call starts it",
        }
    }
}
