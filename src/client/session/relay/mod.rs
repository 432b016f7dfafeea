//! Passes messages as they were written between a server and the hosts of a gateway.
//!
//! A server that has a [`Relay`] is supervised as any other. A host's request is a [`Relayed`],
//! which `outbound` sends under an id of the session's own. `inbound` gives each reply, request and
//! notification to the relay's [`Downstream`] as it is read, so their order holds, with the host's
//! ids and progress tokens back in place.
//!
//! A relay is *transparent* if it has one host, whose own `initialize` or `server/discover` opens
//! each session: see `opening`. The library then sends nothing of its own but probes, and what a new
//! session needs to be given again.

mod inbound;
mod opening;
mod outbound;
#[cfg(feature = "gateway")]
mod resting;
mod tasks;

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU8, Ordering::SeqCst},
    },
    time::Duration,
};

use serde_json::value::RawValue;
use tokio::sync::{Mutex, SetOnce, watch};

#[cfg(feature = "gateway")]
pub(crate) use self::outbound::QuietListing;
pub(crate) use self::{inbound::Responder, outbound::Passing};
use super::{Connection, ServerInfo};
use crate::{
    client::{error::Error, handlers::CallContext, server::Server},
    protocol::{RawMessage, Revision, RpcError, Tool},
    settings::Identity,
    transports::Ticket,
    util::lock::Lock,
};

/// Takes a server's request back from the host, with the server's own cancellation if it sent one.
/// It does nothing once the request is answered.
pub(crate) type Withdraw = Arc<dyn Fn(Option<RawMessage>) + Send + Sync>;

/// The hosts' side of a relay. It is called from the read path, and must not wait.
///
/// `call` is the context of the call to which the wire ties a message. It is never a guess.
pub(crate) trait Downstream: Send + Sync {
    fn notification(&self, message: RawMessage, call: Option<CallContext>);

    /// It must not respond before it returns.
    fn request(
        &self,
        message: RawMessage,
        call: Option<CallContext>,
        responder: Responder,
    ) -> Result<Withdraw, RpcError>;

    /// The server has asked for the roots, for the first time in this session.
    fn asked_for_roots(&self);

    /// What a lazy server said in its last run, if that spares starting it. This one may block.
    fn recall(&self, server: &Server, identity: Identity)
    -> Option<(Arc<ServerInfo>, Arc<[Tool]>)>;

    /// The server has described itself, and the attempt goes on.
    fn negotiated(&self, info: ServerInfo);

    /// The attempt has succeeded.
    fn connected(&self);
}

/// What outlasts a server's sessions, and the server itself if a reload replaces it.
pub(crate) struct Relay {
    downstream: Weak<dyn Downstream>,
    /// One host has the server to itself.
    is_own: bool,
    /// Once cleared, it stays so.
    is_transparent: AtomicBool,
    /// The revision to offer first when the library negotiates.
    pub(super) first_offer: Option<Revision>,
    opening: watch::Sender<Option<Arc<Relayed>>>,
    /// Fair, so messages that wait for a session leave in the order of their coming.
    pub turn: Mutex<()>,
    history: Lock<History>,
}

/// What earlier sessions had, besides the subscriptions and the log level.
#[derive(Default)]
struct History {
    initialized: Option<RawMessage>,
    listens: Vec<Weak<Relayed>>,
    /// How long after its handshake the server asked for the roots, if it did so as it started.
    asked_roots_after: Option<Duration>,
    slowest_start: Option<Duration>,
}

/// Tells the session that nobody waits for a request any more, however its future ends.
#[cfg(feature = "gateway")]
pub(crate) struct EndOnDrop<'a>(pub &'a Relayed);

#[cfg(feature = "gateway")]
impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.end(None);
    }
}

/// Whether this `subscriptions/listen` names any resource.
pub(crate) fn listens_for_resources(listen: &RawMessage) -> bool {
    listen.param(&["notifications", "resourceSubscriptions"]).is_some_and(|it| it != "[]")
}

impl Relay {
    /// Whether a host has a `subscriptions/listen` open that names a resource.
    pub(super) fn has_subscribers(&self) -> bool {
        let listens = Vec::from_iter(self.history.lock().listens.iter().filter_map(Weak::upgrade));
        listens.iter().any(|it| it.is_awaited() && listens_for_resources(&it.message))
    }
}

impl History {
    fn add_listen(&mut self, request: &Arc<Relayed>) {
        self.listens.retain(|it| it.upgrade().is_some_and(|it| it.is_awaited()));
        self.listens.push(Arc::downgrade(request));
    }
}

/// One session's part in a relay.
#[derive(Default)]
pub(super) struct Relaying {
    /// The server's requests that a host has, by their ids as they were written.
    asked: Lock<HashMap<Box<str>, Withdraw>>,
    /// The hosts' progress tokens of the latest answered requests. A task reports on one for long after.
    tokens: Lock<VecDeque<(u64, Box<str>)>>,
    /// What keeps the session for each of the host's tasks, by the task's id.
    tasks: Lock<HashMap<String, tokio::task::AbortHandle>>,
    asked_roots: SetOnce<()>,
    got_roots: SetOnce<()>,
}

/// A server's reply, under the host's id.
pub(crate) struct Reply<'a> {
    pub text: String,
    pub outcome: Result<&'a str, &'a RawValue>,
}

type OnReply = Box<dyn Fn(Reply<'_>) + Send + Sync>;

/// A host's request.
pub(crate) struct Relayed {
    pub message: Arc<RawMessage>,
    /// False if the server is known to repeat no tool's argument in a header.
    pub may_need_headers: bool,
    /// The host's.
    revision: Revision,
    /// Taken by the first reply. `None` from the start for an opening that no host has sent.
    on_reply: Lock<Option<OnReply>>,
    /// Set when nobody waits for it any more, with the reason if it is refused without a reply.
    ended: SetOnce<Option<Error>>,
    sent: Lock<Option<(Weak<Connection>, u64, Ticket)>>,
    /// A server has accepted this opening, or acknowledged this `subscriptions/listen`.
    is_accepted: AtomicBool,
    /// How often a server has ended on this opening.
    exits: AtomicU8,
}

impl Relay {
    pub fn new(
        downstream: Weak<dyn Downstream>,
        is_own: bool,
        is_transparent: bool,
        first_offer: Option<Revision>,
    ) -> Self {
        Self {
            downstream,
            is_own,
            is_transparent: is_transparent.into(),
            first_offer,
            opening: watch::Sender::new(None),
            turn: Mutex::default(),
            history: Lock::default(),
        }
    }

    /// It turns false if the server cannot be opened in the host's era.
    pub fn is_transparent(&self) -> bool {
        self.is_transparent.load(SeqCst)
    }

    pub fn downstream(&self) -> Option<Arc<dyn Downstream>> {
        self.downstream.upgrade()
    }

    /// The limit of an attempt, where the user has set none. A host decides how long the first
    /// start of its own server may take. A later one gets twice the time that any has needed.
    pub(super) fn start_limit(&self, usual: Duration) -> Duration {
        let slowest = self.history.lock().slowest_start;
        slowest.map_or(if self.is_own { crate::policy::LONGEST } else { usual }, |slowest| {
            usual.max(slowest * 2)
        })
    }

    pub(super) fn started_in(&self, time: Duration) {
        let slowest = &mut self.history.lock().slowest_start;
        *slowest = (*slowest).max(Some(time));
    }
}

impl Relayed {
    pub fn new(message: Arc<RawMessage>, revision: Revision, on_reply: Option<OnReply>) -> Self {
        Self {
            message,
            may_need_headers: true,
            revision,
            on_reply: Lock::new(on_reply),
            ended: SetOnce::new(),
            sent: Lock::default(),
            is_accepted: AtomicBool::new(false),
            exits: AtomicU8::new(0),
        }
    }

    /// Resolves when it has been answered, refused or cancelled.
    pub async fn ended(&self) -> Result<(), Error> {
        self.ended.wait().await.clone().map_or(Ok(()), Err)
    }

    /// Nobody waits for it any more. False if that was so already.
    pub fn end(&self, refusal: Option<Error>) -> bool {
        let on_reply = self.on_reply.lock().take();
        drop(on_reply);
        self.ended.set(refusal).is_ok()
    }

    fn is_awaited(&self) -> bool {
        self.on_reply.lock().is_some()
    }
}

impl Connection {
    fn relay(&self) -> Option<&Relay> {
        self.server.relay.as_deref()
    }

    pub(super) fn is_transparent(&self) -> bool {
        self.relay().is_some_and(Relay::is_transparent)
    }

    pub(super) fn downstream(&self) -> Option<Arc<dyn Downstream>> {
        self.relay()?.downstream()
    }
}
