use std::{fmt, pin::Pin, sync::Arc};

use super::{Inbox, Outgoing, RecentLog};
use crate::{
    policy::{Failure, FailureKind},
    settings::{Identity, Settings},
    util::{clock::Clock, host_env::HostEnv, lock::Lock, redaction::Secrets, unwind::Panic},
};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The launch or the dial. Dropping it leaves nothing behind.
pub(crate) type Opening = BoxFuture<'static, Result<Arc<dyn Channel>, Failure>>;

/// How a server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransportKind {
    /// A child process.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The HTTP+SSE transport of revision 2024-11-05.
    Sse,
    /// The host's own byte stream or transport.
    Custom,
}

impl fmt::Display for TransportKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
            Self::Custom => "custom",
        })
    }
}

/// What a connector is built from. It lasts as long as the server's tether.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    /// As they were at the start. For a key that a reload can change, see [`Self::latest`].
    pub settings: Arc<Settings>,
    pub latest: Arc<Lock<Arc<Settings>>>,
    pub log: RecentLog,
    #[cfg_attr(not(any(feature = "stdio", feature = "http")), allow(dead_code))]
    pub host_env: HostEnv,
    /// A connector adds the secrets of its own settings.
    pub secrets: Secrets,
    pub clock: Clock,
}

impl Context {
    /// The settings with every reload applied. They [connect as](Settings::connects_as) the first did.
    pub fn latest(&self) -> Arc<Settings> {
        self.latest.lock().clone()
    }

    pub fn panicked(&self, during: &str, panic: &Panic) -> Failure {
        let message = format!("a panic while {during}: {panic}");
        Failure::new(FailureKind::Other, self.secrets.scrub(&message))
    }
}

/// What a connector is told about one attempt.
#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub inbox: Inbox,
    /// Pauses this attempt's deadline, and no call's.
    #[cfg_attr(not(feature = "stdio"), allow(dead_code))]
    pub clock: Clock,
    /// This server has had a session before.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub has_connected: bool,
    /// It is the first attempt, or the host caused it, so the host's login handler may run.
    #[cfg_attr(not(any(feature = "stdio", feature = "http")), allow(dead_code))]
    pub attended: bool,
}

/// Opens the channels of one server.
pub(crate) trait Connector: Send + Sync {
    /// Runs inside the attempt's deadline. The previous channel has been closed.
    fn open(&self, attempt: Attempt) -> Opening;

    /// The identity that an attempt would have now, if it can be known without one.
    fn identity(&self) -> Option<Identity>;

    /// Whether an attempt may have to download the server before it can start.
    fn may_download(&self) -> bool {
        false
    }

    /// Whether credentials have come that no attempt has tried. It does not ask the server.
    fn has_new_credentials(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { false })
    }

    /// The server has stopped. Finishes, within 8 s, what belongs to no one channel.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// One connection. Dropping it frees everything, but not in good order, as `close` does.
pub(crate) trait Channel: Send + Sync {
    fn kind(&self) -> TransportKind;

    /// The digest of the inputs that it was opened with.
    fn identity(&self) -> Option<Identity>;

    /// The id of the server's process, if it is ours.
    fn pid(&self) -> Option<u32> {
        None
    }

    /// Moves one message. It is dropped when the reply arrives or the call ends, and that must
    /// never leave half a message on the wire.
    ///
    /// `Ok` for a request means that its reply has reached the inbox, or will, unless the session
    /// is lost. An error fails this message alone, and its ticket says whether it may have run; if
    /// the session is over too, tell the inbox first. The sender honours a `retry_after`, and finds
    /// the JSON-RPC error of a refusal that lacks our id in the failure's source, as an `RpcError`.
    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<(), Failure>>;

    /// Negotiation has succeeded, and `notifications/initialized` is sent if `handshake` is set.
    /// `has_handlers` says whether the host answers requests from the server.
    fn negotiated(&self, _handshake: bool, _has_handlers: bool) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Adds what the transport knows about a server that has gone silent.
    fn explain(&self, failure: Failure) -> Failure {
        failure
    }

    /// The server has gone silent, so connections that are kept for later may be dead too.
    fn close_idle_connections(&self) {}

    /// Another way to try, with a fresh inbox, after negotiation was refused by a server that is
    /// not a stateless one. Never asked after a timeout.
    fn fallback(&self, _attempt: Attempt) -> Option<Opening> {
        None
    }

    /// Ends the connection in good order, within 8 s, and resolves when nothing is left of it.
    /// After `Inbox::retire`, requests that are still open must be left to finish.
    fn close(&self) -> BoxFuture<'_, ()>;
}
