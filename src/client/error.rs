//! Why a host's call failed, and what became of it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::value::RawValue;

use crate::{
    policy::{Failure, FailureKind},
    protocol::RpcError,
    util::{clock::Deadline, printable::printable, redaction::Secrets},
};

/// A failed call, or a server that cannot be connected.
///
/// It renders as one line that names the cause. It holds no secret and no control character. It
/// serialises with a version, and without its [`failure`](Self::failure), whose words are in the message.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    delivery: Delivery,
    message: Arc<str>,
    cause: Option<Cause>,
}

#[derive(Clone, Debug)]
enum Cause {
    Failure(Failure),
    Rpc(Arc<RpcError>),
}

/// What became of a failed call. It displays as `not_run`, `unknown` or `answered`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// The server cannot have run it. It is safe to make again.
    NotRun,
    /// It may have run.
    Unknown,
    /// The server replied with a JSON-RPC error.
    Answered,
}

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server's settings can never work.
    InvalidSettings,
    /// The call's arguments cannot be sent.
    InvalidArguments,
    /// The fleet has no such server.
    UnknownServer,
    /// The fleet has no such tool, a filter hides it, or it needs approval and is not listed.
    UnknownTool,
    /// The server is parked; [`Error::failure`] says why.
    Parked,
    /// The server has been shut down.
    Stopped,
    /// Too many calls are running and waiting.
    Overloaded,
    /// The call's time ran out.
    Timeout,
    /// The connection or the exchange failed; [`Error::failure`] says how.
    Connection,
    /// A stateless server asked for input, and the host has no handler for it or the handler failed.
    InputRefused,
    /// The server replied with an error: see [`Error::rpc`].
    Rpc,
    /// The host's [approval hook](crate::Host::on_tool_call) did not let the call through.
    Denied,
    /// The call's task was cancelled or forgotten, or cannot be resumed here.
    Task,
}

impl Delivery {
    /// The name in snake case.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NotRun => "not_run",
            Self::Unknown => "unknown",
            Self::Answered => "answered",
        }
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Error {
    pub(crate) fn timed_out(deadline: &Deadline) -> Self {
        Self::new(ErrorKind::Timeout, deadline.explain())
    }

    /// An error of the host's own, for a wrapper or a test. Its delivery is `NotRun`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            delivery: Delivery::NotRun,
            message: printable(message.into()).into(),
            cause: None,
        }
    }

    /// A call that was not run, in the failure's own words.
    #[cold]
    pub(crate) fn failed(kind: ErrorKind, failure: Failure) -> Self {
        Self::new(kind, failure.as_str()).because(failure)
    }

    #[cold]
    pub(crate) fn connection(failure: Failure) -> Self {
        Self::failed(ErrorKind::Connection, failure)
    }

    /// The server replied, with something that cannot be used.
    pub(crate) fn malformed(message: impl AsRef<str>) -> Self {
        Self::connection(Failure::new(FailureKind::Malformed, message)).may_have_run(true)
    }

    pub(crate) fn invalid_arguments(problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArguments, format!("the arguments cannot be sent: {problem}"))
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "the server has been shut down")
    }

    pub(crate) fn answered(error: RpcError) -> Self {
        let message = format!("the server answered with an error: {error}");
        let cause = Some(Cause::Rpc(Arc::new(error)));
        Self { delivery: Delivery::Answered, cause, ..Self::new(ErrorKind::Rpc, message) }
    }

    /// Reads the `error` member of a reply or a task.
    pub(crate) fn from_reply(error: &RawValue, secrets: &Secrets) -> Self {
        let unreadable =
            || Self::malformed("the server's reply holds an error that cannot be read");
        RpcError::read(error, secrets).map_or_else(unreadable, Self::answered)
    }

    /// The error of a step that comes before the call is sent, whatever became of that step.
    pub(crate) fn before_sending(self) -> Self {
        Self { delivery: Delivery::NotRun, ..self }
    }

    pub(crate) fn because(self, failure: Failure) -> Self {
        Self { cause: Some(Cause::Failure(failure)), ..self }
    }

    /// Turns the delivery `NotRun` into `Unknown`. Nothing turns it back.
    #[must_use]
    pub fn with_unknown_delivery(self) -> Self {
        self.may_have_run(true)
    }

    #[cold]
    pub(crate) fn may_have_run(mut self, may_have: bool) -> Self {
        if may_have && self.delivery == Delivery::NotRun {
            self.delivery = Delivery::Unknown;
        }
        self
    }

    /// Whether the server has answered with this JSON-RPC error.
    pub(crate) fn has_code(&self, code: i64) -> bool {
        self.rpc().is_some_and(|refusal| refusal.code() == code)
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the call may have run.
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// What went wrong with the server or the connection.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.cause {
            Some(Cause::Failure(failure)) => Some(failure),
            _ => None,
        }
    }

    /// The server's error reply, with known secrets scrubbed.
    pub fn rpc(&self) -> Option<&RpcError> {
        match &self.cause {
            Some(Cause::Rpc(error)) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(match self.cause.as_ref()? {
            Cause::Failure(failure) => failure,
            Cause::Rpc(error) => &**error,
        })
    }
}

/// A server's error reply, with the delivery `Answered`.
impl From<RpcError> for Error {
    fn from(error: RpcError) -> Self {
        Self::answered(error)
    }
}

const STORED_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    kind: ErrorKind,
    delivery: Delivery,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rpc: Option<RpcError>,
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { kind, delivery, .. } = *self;
        let (message, rpc) = (self.to_string(), self.rpc().cloned());
        Stored { version: STORED_VERSION, kind, delivery, message, rpc }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { version, kind, delivery, message, rpc } = Stored::deserialize(deserializer)?;
        if version != STORED_VERSION {
            return Err(D::Error::custom(format!("the error is of the unknown version {version}")));
        }
        Ok(Self { delivery, cause: rpc.map(Arc::new).map(Cause::Rpc), ..Self::new(kind, message) })
    }
}
