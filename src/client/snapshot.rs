//! What a host can show about a server.

use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::error::Delivery;
use crate::{
    protocol::Revision,
    states::{State, Status},
    util::clock::{unix_millis, wall_time},
};

/// How a server is doing at one moment. It holds no secret and no control character.
///
/// It serialises as an object with a `version`, which is 1, and a member for each getter. Times
/// are `since_ms` and `next_try_ms`, in milliseconds since 1970. What is absent is `null`.
#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    version: u32,
    server: String,
    #[serde(serialize_with = "as_text")]
    state: State,
    #[serde(rename = "since_ms")]
    since: Time,
    reason: Option<String>,
    #[serde(rename = "next_try_ms")]
    next_try: Option<Time>,
    pub(super) last_error: Option<String>,
    pub(super) pid: Option<u32>,
    #[serde(serialize_with = "as_optional_text")]
    pub(super) revision: Option<Revision>,
    pub(super) restarts: u64,
    pub(super) calls: CallCounts,
}

#[derive(Clone, Copy, Debug, Serialize)]
struct Time(#[serde(serialize_with = "unix_millis")] SystemTime);

fn as_text<S: Serializer>(state: &State, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(state.as_str())
}

fn as_optional_text<S: Serializer>(revision: &Option<Revision>, to: S) -> Result<S::Ok, S::Error> {
    revision.map(Revision::as_str).serialize(to)
}

impl Snapshot {
    /// All that there is to say about a server that has never run.
    pub(crate) fn new(server: &str, status: &Status) -> Self {
        Self {
            version: 1,
            server: crate::util::printable::printable(server.to_owned()),
            state: status.state(),
            since: Time(wall_time(status.since())),
            reason: status.reason().map(str::to_owned),
            next_try: status.next_try().map(wall_time).map(Time),
            last_error: status.failure().map(ToString::to_string),
            pid: None,
            revision: None,
            restarts: 0,
            calls: CallCounts::default(),
        }
    }

    /// The host's name for the server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Which state it is in.
    pub fn state(&self) -> State {
        self.state
    }

    /// When it entered that state.
    pub fn since(&self) -> SystemTime {
        self.since.0
    }

    /// Why it is degraded, parked or recycled, or could never start.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// When its next attempt starts, if one is scheduled.
    pub fn next_try(&self) -> Option<SystemTime> {
        self.next_try.map(|time| time.0)
    }

    /// Why its last attempt or session failed, even if it has recovered since.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// The id of its process, while a stdio server is connected.
    pub fn pid(&self) -> Option<u32> {
        self.pid
    }

    /// The revision of its latest session.
    pub fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// How many sessions have followed one that was lost, or that the host ended to reconnect.
    /// Waking a recycled server does not count.
    pub fn restarts(&self) -> u64 {
        self.restarts
    }

    /// Its tool calls that have ended.
    pub fn calls(&self) -> CallCounts {
        self.calls
    }
}

/// A server's tool calls, by how they ended. It serialises with a member for each getter but `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CallCounts {
    results: u64,
    answered: u64,
    not_run: u64,
    unknown: u64,
    dropped: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Result,
    Failed(Delivery),
    Dropped,
}

impl CallCounts {
    pub(crate) fn add(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Result => &mut self.results,
            Outcome::Failed(Delivery::Answered) => &mut self.answered,
            Outcome::Failed(Delivery::NotRun) => &mut self.not_run,
            Outcome::Failed(Delivery::Unknown) => &mut self.unknown,
            Outcome::Dropped => &mut self.dropped,
        } += 1;
    }

    /// Those that brought a result, even one in which the tool reports a failure.
    pub fn results(&self) -> u64 {
        self.results
    }

    /// Those that failed as [`Delivery::Answered`].
    pub fn answered(&self) -> u64 {
        self.answered
    }

    /// Those that failed as [`Delivery::NotRun`].
    pub fn not_run(&self) -> u64 {
        self.not_run
    }

    /// Those that failed as [`Delivery::Unknown`].
    pub fn unknown(&self) -> u64 {
        self.unknown
    }

    /// Those that the host dropped, cancelled or detached.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// All of them.
    pub fn total(&self) -> u64 {
        self.results + self.answered + self.not_run + self.unknown + self.dropped
    }
}
