//! One host's conversation with the gateway, on any transport.

use std::{
    pin::pin,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use futures_util::future::{AbortRegistration, Abortable, join_all};
use tokio::sync::Semaphore;

use super::{
    catalog::HashedNames,
    listener::Listener,
    members::Members,
    message::{Frame, Message, Outcome, Reply, Request},
    outbox::Outbox,
    peer::{Open, Peer},
    pool::Pool,
    profile::{Profile, invalid},
    results::{failure, for_stateless_host},
    suspended::Suspended,
    view::View,
};
use crate::{
    client::error::{Error, ErrorKind},
    protocol::{LazyRaw, RpcError, meta_key},
    states::State,
    transports::BoxFuture,
};

/// A host's notifications on their way to a server. Further ones are dropped.
const MAX_OPEN_NOTIFICATIONS: usize = 256;

/// What all the sessions of one gateway share.
pub(super) struct Shared {
    pub pool: Arc<Pool>,
    pub suspended: Arc<Suspended>,
    pub hashed_names: HashedNames,
}

pub(super) struct HostSession {
    pub shared: Arc<Shared>,
    pub peer: Arc<Peer>,
    pub view: View,
    /// From `initialize` on.
    pub listener: OnceLock<Arc<Listener>>,
    /// Its one server had not started in time for the greeting, which so promised every list.
    pub was_promised_all: AtomicBool,
    max_open_requests: usize,
    notifications: OnceLock<Arc<Semaphore>>,
}

/// The replies to one frame. There are none if the host cancels its requests.
pub(super) type Replies = BoxFuture<'static, Option<Frame<Reply>>>;

/// A request that has been taken in.
enum Pending {
    Answered(Reply),
    Open {
        session: Arc<HostSession>,
        request: Box<Request>,
        profile: Arc<Profile>,
        outbox: Arc<Outbox>,
        open: (Open, AbortRegistration),
    },
}

impl Pending {
    /// `None` if the host cancels the request.
    async fn reply(self) -> Option<Reply> {
        match self {
            Self::Answered(reply) => Some(reply),
            Self::Open { session, request, profile, outbox, open: (_open, cancellation) } => {
                let (id, method) = (request.id.clone(), request.method.clone());
                let work = pin!(session.dispatch(request, &profile, outbox));
                let outcome = Abortable::new(work, cancellation).await.ok()?;
                Some(Reply { id, outcome: session.for_host(&profile, &method, outcome) })
            }
        }
    }
}

impl HostSession {
    /// `max_open_requests` is `None` for the session of one stateless request.
    pub fn new(
        shared: Arc<Shared>,
        only: Option<Arc<str>>,
        max_open_requests: Option<usize>,
    ) -> Arc<Self> {
        let peer = Arc::new(Peer::new());
        Arc::new(Self {
            view: View::new(shared.pool.clone(), only, peer.clone(), max_open_requests.is_some()),
            shared,
            peer,
            listener: OnceLock::new(),
            was_promised_all: AtomicBool::new(false),
            max_open_requests: max_open_requests.unwrap_or(1),
            notifications: OnceLock::new(),
        })
    }

    /// Takes in a frame at once, so that its messages act in order. `None` if it needs no reply.
    ///
    /// `outbox` gets what belongs to its requests, but for their replies. Dropping those cancels them.
    pub fn receive(
        self: &Arc<Self>,
        frame: Frame<Message>,
        outbox: &Arc<Outbox>,
    ) -> Option<Replies> {
        let messages = match frame {
            Frame::One(message) => {
                let pending = self.receive_one(message, outbox)?;
                return Some(Box::pin(async { pending.reply().await.map(Frame::One) }));
            }
            Frame::Batch(messages) => messages,
        };
        let pending: Vec<_> =
            messages.into_iter().filter_map(|it| self.receive_one(it, outbox)).collect();
        (!pending.is_empty()).then(|| -> Replies {
            Box::pin(async {
                let replies = join_all(pending.into_iter().map(Pending::reply)).await;
                let replies: Vec<_> = replies.into_iter().flatten().collect();
                (!replies.is_empty()).then_some(Frame::Batch(replies))
            })
        })
    }

    /// Cancels the host's calls, and stops its own servers.
    pub fn close(&self) {
        self.peer.close();
        self.view.own().inspect(|own| own.stop());
    }

    fn receive_one(self: &Arc<Self>, message: Message, outbox: &Arc<Outbox>) -> Option<Pending> {
        let goes_on = !matches!(&message, Message::Request(it) if ["initialize", "ping"].contains(&&*it.method));
        if goes_on && !self.peer.ready.initialized() && self.peer.handshake().is_some() {
            _ = self.peer.ready.set(());
        }
        match message {
            Message::Request(request) => return Some(self.begin(request, outbox)),
            Message::Invalid(reply) => return Some(Pending::Answered(reply)),
            Message::Notification { method, params } => self.on_notification(method, params),
            Message::HostReply { id, outcome } => {
                self.peer.answered(id?, outcome.as_deref().map_err(AsRef::as_ref))
            }
        }
        None
    }

    fn begin(self: &Arc<Self>, mut request: Box<Request>, outbox: &Arc<Outbox>) -> Pending {
        let outcome = match self.profile_of(&mut request) {
            Ok(Some(profile)) if self.peer.open_requests() >= self.max_open_requests => {
                let message =
                    format!("this host already has {} requests open", self.max_open_requests);
                let error = Error::new(ErrorKind::Overloaded, message);
                self.for_host(&profile, &request.method, failure(&request.method, None, &error))
            }
            Ok(Some(profile)) => match self.peer.open(&request.id) {
                Ok(open) => {
                    let (session, outbox) = (self.clone(), outbox.clone());
                    return Pending::Open { session, request, profile, outbox, open };
                }
                Err(error) => Err(error),
            },
            Ok(None) => Ok(empty()),
            Err(error) => Err(error),
        };
        Pending::Answered(Reply { id: request.id, outcome })
    }

    /// An outcome in the form of the host's revision.
    fn for_host(&self, profile: &Profile, method: &str, outcome: Outcome) -> Outcome {
        if !profile.revision.is_stateless() {
            return outcome;
        }
        let info = self.view.only.as_ref().and_then(|name| self.server_info(name));
        for_stateless_host(method, outcome, info.as_deref())
    }

    /// `None` for a ping before `initialize`, which needs none.
    fn profile_of(&self, request: &mut Request) -> Result<Option<Arc<Profile>>, RpcError> {
        let (profile, is_handshake) = match std::mem::replace(&mut request.stateless, Ok(None))? {
            Some(profile) => (profile, false),
            None if request.method == "initialize" => {
                (Profile::of_handshake(&request.params)?, true)
            }
            None => {
                return match self.peer.handshake() {
                    None if request.method != "ping" => Err(invalid(format!(
                        "send `initialize` first, or `{}` in `_meta`",
                        meta_key::VERSION
                    ))),
                    handshake => Ok(handshake),
                };
            }
        };
        self.shared.pool.check_for_loop(&profile)?;
        let profile = Arc::new(profile);
        if is_handshake {
            self.peer.set_handshake(profile.clone());
        }
        Ok(Some(profile))
    }

    /// Only notifications are passed on: some servers would run a `tools/call` that has no id.
    fn on_notification(&self, method: String, params: Members) {
        let own = self.view.own().into_iter().flat_map(|own| own.fleet.members());
        let members: Vec<_> = match (method.strip_prefix("notifications/"), &self.view.only) {
            (Some("cancelled"), _) => {
                return params.get("requestId").into_iter().for_each(|id| self.peer.cancel(id));
            }
            // The tokens in a host's progress are not ours to map, and it has no tasks here.
            (None | Some("initialized" | "progress" | "tasks" | "tasks/status"), _) => return,
            (Some("roots/list_changed"), _) => own.collect(),
            (Some(_), Some(only)) => {
                own.chain(self.shared.pool.shared.fleet.member(only)).collect()
            }
            (Some(_), None) => return,
        };
        let slots =
            self.notifications.get_or_init(|| Arc::new(Semaphore::new(MAX_OPEN_NOTIFICATIONS)));
        let notification = Arc::new((method, params));
        for tether in members.iter().filter_map(|member| member.tether().cloned()) {
            if tether.status().state() == State::Connected
                && let Ok(slot) = slots.clone().try_acquire_owned()
            {
                let notification = notification.clone();
                self.shared.pool.runtime.spawn(async move {
                    _ = tether.notify(&notification.0, &notification.1).await;
                    drop(slot);
                });
            }
        }
    }

    fn server_info(&self, server: &str) -> Option<Arc<crate::client::session::ServerInfo>> {
        let mut backends = self.view.own().into_iter().chain([&self.shared.pool.shared]);
        backends.find_map(|backend| backend.fleet.member(server))?.server_info()
    }
}

pub(super) fn empty() -> LazyRaw {
    LazyRaw::copy_of("{}")
}
