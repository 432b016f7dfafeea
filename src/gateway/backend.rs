//! One fleet behind the gateway: the shared servers, or those of one host.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::debug;

use super::{
    list_cache::{ListCache, SLOW_SERVER_WAIT},
    listener::Listener,
    peer::Peer,
    questions::Owner,
    subscriptions::Subscriptions,
    weak_list::push_weak,
};
use crate::{
    fleet::{Fleet, Member},
    protocol::LogLevel,
    states::State,
    util::lock::Lock,
};

/// Codex, the least patient host, gives a server 10 s to start and list its tools.
const START_WAIT: Duration = Duration::from_secs(8);
/// A server that has asked something is given this long to start without the answer.
const QUESTION_WAIT: Duration = Duration::from_secs(1);

/// Whose calls a shared server has had.
#[derive(Clone)]
pub(super) enum Callers {
    One(Weak<Peer>),
    Several,
}

pub(super) struct Backend {
    pub fleet: Fleet,
    /// `None` if the servers are shared.
    pub owner: Option<Arc<Owner>>,
    pub subscriptions: Arc<Subscriptions>,
    pub lists: ListCache,
    pub runtime: Handle,
    listeners: Lock<Vec<Weak<Listener>>>,
    callers: Lock<HashMap<String, Callers>>,
    logging: Lock<Logging>,
    start_ends_at: Instant,
}

#[derive(Default)]
struct Logging {
    /// The lowest level that any host has asked for. Each host's messages are filtered by its own.
    wanted: Option<LogLevel>,
    set: HashMap<String, LogLevel>,
}

impl Backend {
    pub fn new(fleet: Fleet, owner: Option<Arc<Owner>>, runtime: Handle) -> Self {
        Self {
            subscriptions: Arc::new(Subscriptions::new(fleet.clone(), runtime.clone())),
            fleet,
            owner,
            lists: ListCache::default(),
            callers: Lock::default(),
            runtime,
            listeners: Lock::default(),
            logging: Lock::default(),
            start_ends_at: Instant::now() + START_WAIT,
        }
    }

    pub fn is_starting(&self) -> bool {
        Instant::now() < self.start_ends_at
    }

    /// Waits until each server, or the `only` one, has connected or failed once, or the time for that is up.
    pub async fn started(&self, only: Option<&str>) {
        if !self.is_starting() {
            return;
        }
        let first_attempt = async {
            let Some(name) = only else { return self.fleet.settled().await };
            let Some(tether) = self.fleet.member(name).and_then(|it| it.tether().cloned()) else {
                return;
            };
            let mut events = tether.events();
            let is_in_first_attempt = || {
                let status = tether.status();
                status.state() == State::Connecting && status.failure().is_none()
            };
            while is_in_first_attempt() && events.next().await.is_some() {}
        };
        // The host cannot be asked before it has its greeting.
        let waits_for_greeting = async {
            let owner = self.owner.as_ref().filter(|it| !it.peer.ready.initialized())?;
            owner.has_asked.wait().await;
            sleep(QUESTION_WAIT).await;
            Some(())
        };
        tokio::select! {
            _ = timeout_at(self.start_ends_at, first_attempt) => {}
            Some(()) = waits_for_greeting => {}
        }
    }

    pub fn add_listener(&self, listener: &Arc<Listener>) {
        push_weak(&mut self.listeners.lock(), listener);
    }

    pub fn listeners_of(&self, server: &str) -> Vec<Arc<Listener>> {
        let mut listeners: Vec<_> =
            self.listeners.lock().iter().filter_map(Weak::upgrade).collect();
        listeners.retain(|listener| listener.sees(server));
        listeners
    }

    pub fn note_call(&self, server: &str, peer: &Arc<Peer>) {
        let mut all = self.callers.lock();
        match all.get_mut(server) {
            Some(Callers::One(known)) if known.as_ptr() == Arc::as_ptr(peer) => {}
            Some(callers) => *callers = Callers::Several,
            None => _ = all.insert(server.to_owned(), Callers::One(Arc::downgrade(peer))),
        }
    }

    pub fn callers_of(&self, server: &str) -> Option<Callers> {
        self.callers.lock().get(server).cloned()
    }

    /// Has the servers log from `level` up, unless they already do.
    pub async fn lower_log_level(&self, level: LogLevel) {
        // A host that has set no level must not lose messages to one that has.
        let level = if self.owner.is_some() { level } else { LogLevel::Debug };
        {
            let wanted = &mut self.logging.lock().wanted;
            if wanted.is_some_and(|wanted| wanted <= level) {
                return;
            }
            *wanted = Some(level);
        }
        let updates = self.fleet.members().into_iter().filter_map(|it| self.update_log_level(&it));
        _ = timeout(SLOW_SERVER_WAIT, join_all(updates)).await;
    }

    /// A server that is not connected is not woken for this: it gets the level with its next session.
    pub fn update_log_level(&self, member: &Member) -> Option<tokio::task::JoinHandle<()>> {
        let tether =
            member.offering("logging").filter(|it| it.status().state() == State::Connected)?;
        let mut logging = self.logging.lock();
        let level = logging.wanted?;
        (logging.set.insert(member.name().to_owned(), level) != Some(level)).then(|| {
            self.runtime.spawn(async move {
                let outcome = tether.set_log_level(level).await;
                _ = outcome.inspect_err(|error| debug!("the log level was not set: {error}"));
            })
        })
    }

    /// The server has been removed or replaced.
    pub fn forget(&self, server: &str) {
        self.logging.lock().set.remove(server);
        self.lists.forget(server, "");
    }
}
