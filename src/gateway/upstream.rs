//! The gateway's side of one supervised server: who uses it, and who hears what it sends.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::Duration,
};

use serde_json::Value;
use tokio::{
    sync::{Semaphore, oneshot, watch},
    time::{Instant, timeout},
};
use tracing::{debug, warn};

use super::{
    budget::has_room_for_call,
    last_run::LastRun,
    listener::{Listeners, Turns},
    lists::Lists,
    message::{self, failed, takes_input},
    origin::{Answer, Origin, read_answer},
    outbox::SESSION_STREAM,
    peer::{Peer, PeerId},
    profile::{Profile, declared_to_servers},
    routing::{Audience, Users, View, audience, changed_list},
    translate::{refusal, without_output},
    upstreams::{Common, Group, Owner},
    weak::WeakMap,
};
use crate::{
    client::{
        error::{Error, ErrorKind},
        handlers::{CallContext, ServerRequest},
        server::Server,
        session::{
            ServerInfo,
            relay::{Downstream, Relay, Responder, Withdraw},
        },
        tether::Tether,
    },
    fleet::{Fleet, Member, cache::Cached},
    protocol::{LogLevel, RawMessage, RpcError, json},
    settings::{Identity, ProtocolMode},
    states::State,
    util::{lock::Lock, printable::printable, unwind::Finally},
};

const UNTIED: &str = "the server is shared, and nothing says which host's call this request \
    belongs to; run the gateway with --isolate, or set `isolate: true` for this server";
/// How long a host waits for a server to take its log level.
const LOG_LEVEL_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Upstream {
    pub name: Arc<str>,
    pub relay: Arc<Relay>,
    pub fleet: Fleet,
    pub listeners: Arc<Listeners>,
    pub lists: Lock<Lists>,
    pub last_run: LastRun,
    pub common: Arc<Common>,
    pub started_at: Instant,
    /// From the latest handshake, which may be that of a server which a reload has replaced.
    pub info: watch::Sender<Option<Arc<ServerInfo>>>,
    pub me: Weak<Self>,
    /// Keeps the server's `resources/subscribe` and `resources/unsubscribe` in order.
    pub subscribing: Turns,
    pub usage: Lock<Usage>,
    /// Of each share that has open calls, by its address. Each of its calls holds a clone.
    slots: WeakMap<usize, Semaphore>,
    owner: Option<Owner>,
}

#[derive(Default)]
pub(super) struct Usage {
    /// Of the present process. An attempt to start the next one still counts as this one.
    users: Users<PeerId>,
    /// Of all its processes, since one may log what an earlier one has left on disk.
    all_users: Users<PeerId>,
    /// The open calls, oldest first, each with its host if that has given the server any data.
    calls: BTreeMap<u64, (Arc<Origin>, Option<PeerId>)>,
    last_call: u64,
    /// The server's `max_concurrent_calls`, if it is shared.
    at_once: Option<usize>,
    pub subscribers: HashMap<String, Vec<PeerId>>,
    log_level: Option<LogLevel>,
}

/// One call's place at a server.
pub(super) struct OpenCall {
    upstream: Arc<Upstream>,
    number: u64,
    /// A host queues no more calls than the server runs at once, so others do not wait behind all of its.
    pub slots: Arc<Semaphore>,
}

impl Usage {
    pub fn add_user(&mut self, host: &PeerId) {
        self.users.add(host);
        self.all_users.add(host);
    }
}

impl Upstream {
    pub fn new(name: &str, group: &Group, is_transparent: bool) -> Arc<Self> {
        let owner = group.owner.clone();
        let first_offer =
            owner.as_ref().map(|it| it.profile.revision).filter(|it| !it.is_stateless());
        let mut usage = Usage::default();
        owner.iter().for_each(|owner| usage.add_user(&owner.id));
        Arc::new_cyclic(|me: &Weak<Self>| Self {
            name: name.into(),
            relay: Arc::new(Relay::new(me.clone(), owner.is_some(), is_transparent, first_offer)),
            fleet: group.fleet.clone(),
            listeners: group.listeners.clone(),
            lists: Lock::default(),
            last_run: LastRun::new(owner.as_ref().map(|owner| &*owner.profile)),
            common: group.common.clone(),
            started_at: Instant::now(),
            info: watch::Sender::new(None),
            me: me.clone(),
            subscribing: Turns::default(),
            usage: Lock::new(usage),
            slots: WeakMap::default(),
            owner,
        })
    }

    /// Makes an entry send its messages here. One that has a `Host` keeps it, and its handlers.
    pub fn adopt(&self, mut server: Server) -> Server {
        let Common { options, marks, .. } = &*self.common;
        self.usage.lock().at_once =
            (!self.is_own()).then_some(server.settings.max_concurrent_calls);
        server.relay = Some(self.relay.clone());
        if let Some(limit) = options.timeout.filter(|_| !server.settings.chosen.timeout) {
            server = server.timeout(limit);
        }
        let settings = &mut server.settings;
        settings.lazy |= options.lazy && !settings.chosen.lazy;
        if let Some(limit) = options.idle_timeout.filter(|_| !settings.chosen.idle_timeout) {
            settings.policy = settings.policy.idle_timeout(limit);
        }
        if server.host.is_some() {
            return server;
        }
        server.settings.lift_default_input_limits();
        let (me, profile) = (self.me.clone(), self.owner.as_ref().map(|owner| &*owner.profile));
        let host = options.host.clone().relaying(
            Arc::new(move |request| Box::pin(Self::handle(me.clone(), request))),
            declared_to_servers(profile, marks),
            profile.and_then(Profile::name_and_version),
        );
        server.host(host)
    }

    pub fn is_own(&self) -> bool {
        self.owner.is_some()
    }

    /// `is_alone` if the host sees no other server.
    pub fn view(&self, is_alone: bool) -> View {
        match (is_alone, self.relay.is_transparent()) {
            (false, _) => View::Joined,
            (true, false) => View::One,
            (true, true) => View::Transparent,
        }
    }

    pub fn member(&self) -> Result<Member, Error> {
        let gone = || Error::new(ErrorKind::UnknownServer, "the server is no longer in the config");
        self.fleet.member(&self.name).ok_or_else(gone)
    }

    pub fn tether(&self) -> Option<Tether> {
        self.member().ok()?.tether().cloned()
    }

    pub fn state(&self) -> State {
        self.member().map_or(State::Stopped, |member| member.status().state())
    }

    /// A lazy server has it from its cache.
    pub fn info(&self) -> Option<Arc<ServerInfo>> {
        let negotiated = self.info.borrow().clone();
        negotiated.or_else(|| self.member().ok()?.server_info())
    }

    /// Whether the user has left its era to us, and it speaks only that of the handshake, as far as we know.
    pub fn has_handshake(&self) -> bool {
        let is_auto = |it: Tether| it.settings().protocol == ProtocolMode::Auto;
        self.tether().is_some_and(is_auto)
            && self.info().is_some_and(|it| !it.revision().is_stateless())
    }

    /// Runs `work`, and again on the next server if a reload replaces this one while it waits.
    pub async fn with_tether<T, F>(&self, work: impl Fn(Tether) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut member = self.member()?;
        loop {
            match work(member.running()?.clone()).await {
                Err(error) => member = self.fleet.successor(&member, error)?,
                done => return done,
            }
        }
    }

    /// A call that `has_data` makes its host a user of the process.
    pub fn open_call(
        self: &Arc<Self>,
        origin: &Arc<Origin>,
        peer: &Arc<Peer>,
        has_data: bool,
    ) -> Result<OpenCall, Error> {
        let (usage, share) = (&mut *self.usage.lock(), Arc::as_ptr(&peer.outbox.share).addr());
        let at_once = usage.at_once.unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS);
        let slots = self.slots.get_or_insert_with(share, || Semaphore::new(at_once).into());
        let own = Arc::strong_count(&slots) - 1;
        if !self.is_own() && !has_room_for_call(own, usage.calls.len()) {
            let message =
                format!("this host already has its share of the server: {own} open calls");
            return Err(Error::new(ErrorKind::Overloaded, message));
        }
        usage.last_call += 1;
        let user = has_data.then(|| peer.id()).inspect(|host| usage.add_user(host));
        usage.calls.insert(usage.last_call, (origin.clone(), user));
        Ok(OpenCall { upstream: self.clone(), number: usage.last_call, slots })
    }

    pub async fn notify(&self, host: &PeerId, message: RawMessage) {
        self.usage.lock().add_user(host);
        if let Some(tether) = self.tether() {
            let ends_handshake = message.method() == "notifications/initialized";
            tether.pass_notification(&self.relay, message).await;
            if ends_handshake && self.state() == State::Connected && self.is_lazy() {
                self.compare_lists();
            }
        }
    }

    /// Each host's messages are filtered by its own level, so a shared server is asked for all.
    pub async fn set_log_level(&self, level: LogLevel) {
        let level = if self.is_own() { level } else { LogLevel::Debug };
        let is_new = self.usage.lock().log_level.replace(level) != Some(level);
        let Some(tether) = self.tether().filter(|_| is_new) else { return };
        tether.remember_log_level(level);
        let is_up = matches!(self.state(), State::Connecting | State::Connected);
        if is_up && self.info().is_some_and(|info| info.offers("logging")) {
            _ = timeout(LOG_LEVEL_WAIT, tether.set_log_level(level)).await;
        }
    }

    /// What `peer` is told of a request that has failed.
    pub fn refusal(&self, peer: &Arc<Peer>, error: &Error) -> RpcError {
        refusal(Some(&self.name), &self.shown_to(peer, error))
    }

    pub fn shown_to(&self, peer: &Arc<Peer>, error: &Error) -> Error {
        let may_show = self.usage.lock().all_users.may_show(&peer.id());
        match without_output(error).filter(|_| !may_show) {
            Some(bare) => {
                warn!(server = &*self.name, "a request has failed: {error}");
                bare
            }
            None => error.clone(),
        }
    }

    /// The newest open call of `peer`, if a message cannot reach it otherwise. One that can carry an
    /// input request comes first.
    fn call_that_reaches(&self, peer: &Arc<Peer>) -> Option<Arc<Origin>> {
        if peer.session.lock().handshake().is_some() && peer.outbox.has_reader(Some(SESSION_STREAM))
        {
            return None;
        }
        let calls = Vec::from_iter(self.usage.lock().calls.values().map(|(it, _)| it.clone()));
        let heard = calls.into_iter().filter_map(|origin| {
            let waiter =
                origin.waiter().filter(|it| Arc::ptr_eq(&it.peer, peer) && it.is_heard())?;
            Some((takes_input(&waiter.method), origin))
        });
        heard.max_by_key(|(takes_input, _)| *takes_input).map(|(_, origin)| origin)
    }

    fn audience(&self, message: &RawMessage, is_request: bool, is_tied: bool) -> Audience<PeerId> {
        match &self.owner {
            Some(_) if self.relay.is_transparent() && is_tied => Audience::Caller,
            Some(owner) if self.relay.is_transparent() => Audience::Host(owner.id.clone()),
            _ => {
                let Usage { users, all_users, .. } = &*self.usage.lock();
                let users = if is_request { users } else { all_users };
                audience(message.method(), is_request, is_tied, users)
            }
        }
    }

    fn ask(
        &self,
        request: RawMessage,
        call: Option<Arc<Origin>>,
        answer: Answer,
    ) -> Result<Withdraw, RpcError> {
        let (server, is_transparent) = (&*self.name, self.relay.is_transparent());
        let peer = match (self.audience(&request, true, call.is_some()), call) {
            (Audience::Caller, Some(call)) => return call.ask(request, answer, is_transparent),
            (Audience::Host(host), _) => host.0.upgrade().ok_or_else(|| failed(UNTIED))?,
            // Many servers ask for the roots as they start, and do without.
            _ if request.method() == "roots/list" => {
                debug!(server, "roots/list was refused: {UNTIED}");
                return Err(failed(UNTIED));
            }
            _ => {
                warn!(server, method = request.method(), "a request was refused: {UNTIED}");
                return Err(failed(UNTIED));
            }
        };
        if let Some(call) = self.call_that_reaches(&peer) {
            return call.ask(request, answer, is_transparent);
        }
        let outside = || failed("a stateless host can be asked only within one of its calls");
        let profile = peer.session.lock().handshake().ok_or_else(outside)?;
        if !is_transparent {
            profile.check_capability(&request)?;
        }
        peer.ask(SESSION_STREAM, request, answer, is_transparent)
    }

    /// The handler for what the library asks on a server's behalf: the input that a stateless server or
    /// a task requires, and requests that have a limit to pass.
    async fn handle(me: Weak<Self>, request: ServerRequest) -> Result<Value, RpcError> {
        let ended = || failed("the host's call has ended");
        let params = Some(request.raw_params()).filter(|it| !json::is_null(it));
        let message = RawMessage::read(&message::call(Some(0), request.method(), params));
        let call = request.certain_context::<Origin>().and_then(|it| it.me.upgrade());
        let (sender, response) = oneshot::channel();
        let answer = Box::new(|response| _ = sender.send(response));
        let (upstream, message) = me.upgrade().zip(message).ok_or_else(ended)?;
        let withdraw = upstream.ask(message, call, answer)?;
        let _asked = Finally(|| withdraw(None));
        drop(upstream);
        read_answer(&response.await.map_err(|_| ended())?)
    }
}

impl Downstream for Upstream {
    fn notification(&self, message: RawMessage, call: Option<CallContext>) {
        let (call, is_transparent) = (origin_of(call), self.relay.is_transparent());
        changed_list(message.method()).inspect(|list| self.list_changed(list));
        let listeners = || self.listeners.of(&self.name).into_iter();
        match (self.audience(&message, false, call.is_some()), call) {
            (Audience::Caller, Some(call)) => call.tell(message, is_transparent),
            (Audience::Host(host), _) => {
                let Some(peer) = host.0.upgrade() else { return };
                match self.call_that_reaches(&peer) {
                    Some(call) => call.tell(message, is_transparent),
                    None if is_transparent => peer.tell(SESSION_STREAM, message),
                    None => peer.listener.get().into_iter().for_each(|it| it.tell(&message)),
                }
            }
            (Audience::ListChanged(list), _) => self.announce(list),
            (Audience::Subscribers, _) => {
                listeners().for_each(|it| it.updated(&self.name, &message))
            }
            (Audience::Elicited, _) => listeners().for_each(|it| it.completed(&message)),
            (Audience::Everyone, _) => listeners().for_each(|it| it.tell(&message)),
            (Audience::Nobody | Audience::Caller, _) => {
                let secrets = self.tether().map(|it| it.secrets()).unwrap_or_default();
                let text = printable(secrets.excerpt(message.text(), 1000));
                warn!(
                    server = &*self.name,
                    "shown to no host, since several use the server: {text}"
                );
            }
        }
    }

    fn request(
        &self,
        message: RawMessage,
        call: Option<CallContext>,
        responder: Responder,
    ) -> Result<Withdraw, RpcError> {
        self.ask(message, origin_of(call), Box::new(|response| responder.respond(response)))
    }

    fn asked_for_roots(&self) {
        self.save_run();
    }

    fn recall(&self, server: &Server, identity: Identity) -> Option<Cached> {
        self.read_last_run(server, identity)
    }

    fn negotiated(&self, info: ServerInfo) {
        // Before any host that waits for this goes on: such a host has seen no list yet.
        if self.info().is_none() && !self.relay.is_transparent() {
            self.announce_offered(&info);
        }
        self.info.send_replace(Some(info.into()));
    }

    /// The new process gets the calls that are waiting, and the subscriptions.
    fn connected(&self) {
        let mut guard = self.usage.lock();
        let Usage { users, calls, subscribers, .. } = &mut *guard;
        *users = Users::Nobody;
        let callers = calls.values().filter_map(|(_, user)| user.as_ref());
        let owner = self.owner.iter().map(|it| &it.id);
        callers.chain(subscribers.values().flatten()).chain(owner).for_each(|it| users.add(it));
        drop(guard);
        self.compare_lists();
    }
}

fn origin_of(call: Option<CallContext>) -> Option<Arc<Origin>> {
    call?.downcast().ok()
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let call = self.upstream.usage.lock().calls.remove(&self.number);
        call.inspect(|(origin, _)| origin.end());
    }
}
