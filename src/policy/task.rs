//! What a call does next, once the server has made a task of it. No step calls the tool again.

use std::time::Duration;

use super::{
    Class, Phase, classify,
    delivery::{Cause, FailedSending, is_bad_reply},
};

/// Polling faster would be load, whatever the server suggests.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// A person is waiting for the result, however long the server would have us stay away.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// An error that lasts for this many polls in a row is no passing fault of the server's store.
const MAX_REFUSALS: u32 = 3;

/// The two forms of tasks, which differ on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskForm {
    /// Revision 2025-11-25: the client asks for a task, and fetches its result apart.
    Core,
    /// `io.modelcontextprotocol/tasks`: the server decides, and a status carries all.
    Extension,
}

/// How far a task has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// It is running.
    Working,
    /// It waits for the answer to a request of the server.
    InputRequired,
    /// It has a result.
    Completed,
    /// It has failed.
    Failed,
    /// It was cancelled.
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Poll after this wait, or take a notification that comes sooner.
    Poll(Duration),
    /// Answer the input requests that the status holds, then poll.
    Answer(Duration),
    /// Keep `tasks/result` open, which carries the server's requests, and go on polling.
    AwaitRequests(Duration),
    /// The task has ended, and `tasks/result` has its outcome.
    FetchOutcome,
    /// The task has ended, and the status holds its outcome.
    TakeOutcome,
    Cancelled,
    /// The server has said that the task has ended, and will not say how.
    Malformed,
}

/// Why a request about a task brought nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    /// It timed out, or the session or the connection failed. The server may have named a wait.
    Unreachable(Option<Duration>),
    /// A JSON-RPC error that does not say that the task is unknown.
    Refused,
    /// The task is unknown, or no later request can fare better.
    Final,
}

impl Miss {
    /// Every request about a task is safe to repeat, so all that counts is whether that can help.
    pub fn of(sending: FailedSending<'_>) -> Self {
        let has_no_session = sending.session_ended && !sending.spans_sessions;
        match sending.cause {
            _ if has_no_session || sending.time_left.is_zero() => Self::Final,
            Cause::Refused => Self::Refused,
            Cause::TimedOut => Self::Unreachable(None),
            Cause::Connection(failure) | Cause::Parked(failure)
                if classify(failure, Phase::Session) == Class::Transient
                    && !is_bad_reply(failure) =>
            {
                Self::Unreachable(failure.retry_after())
            }
            _ => Self::Final,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Polling {
    form: TaskForm,
    /// Half the call's timeout at most, so that the call does not time out between two polls.
    ceiling: Duration,
    interval: Duration,
    misses: u32,
    refusals: u32,
}

impl Polling {
    pub fn new(form: TaskForm, timeout: Duration) -> Self {
        let ceiling = (timeout / 2).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        Self { form, ceiling, interval: USUAL_INTERVAL.min(ceiling), misses: 0, refusals: 0 }
    }

    /// `has_outcome` says whether the status holds a result or an error, `is_polled` whether
    /// `tasks/get` gave it, which must.
    pub fn seen(
        &mut self,
        state: TaskState,
        interval: Option<Duration>,
        has_outcome: bool,
        is_polled: bool,
    ) -> Step {
        self.interval = interval.unwrap_or(self.interval).clamp(SHORTEST_INTERVAL, self.ceiling);
        (self.misses, self.refusals) = (0, 0);
        match (state, self.form) {
            (TaskState::Working, _) => Step::Poll(self.interval),
            (TaskState::InputRequired, TaskForm::Extension) => Step::Answer(self.interval),
            (TaskState::InputRequired, TaskForm::Core) => Step::AwaitRequests(self.interval),
            (TaskState::Cancelled, _) => Step::Cancelled,
            _ if has_outcome => Step::TakeOutcome,
            (_, TaskForm::Core) => Step::FetchOutcome,
            _ if is_polled => Step::Malformed,
            _ => Step::Poll(Duration::ZERO),
        }
    }

    /// The wait before the next try, or `None` if the call fails.
    pub fn missed(&mut self, miss: Miss) -> Option<Duration> {
        let backoff = self.doubled(self.interval).min(self.ceiling);
        self.misses += 1;
        self.refusals += u32::from(miss == Miss::Refused);
        match miss {
            Miss::Unreachable(asked) => Some(backoff.max(asked.unwrap_or_default())),
            Miss::Refused => (self.refusals < MAX_REFUSALS).then_some(backoff),
            Miss::Final => None,
        }
    }

    /// How long one request may take. It is short, so that a poll cannot hide a hung server, and
    /// grows, so that a large result gets through.
    pub fn request_timeout(&self, keepalive_timeout: Duration) -> Duration {
        self.doubled(keepalive_timeout)
    }

    fn doubled(&self, wait: Duration) -> Duration {
        wait * 2_u32.pow(self.misses.min(10))
    }
}
