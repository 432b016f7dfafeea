//! Who hears of changes: a session of the handshake revisions, or one `subscriptions/listen`.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};
use tracing::debug;

use super::{
    members::Members,
    message::{self, invalid},
    outbox::{Kind, SESSION_STREAM},
    peer::{Peer, PeerId},
    profile::is_severe_enough,
    upstream::Upstream,
    waiter::Waiter,
    weak::{WeakMap, push_weak},
};
use crate::{
    client::error::Error,
    protocol::{LazyRaw, RawMessage, RpcError, meta_key},
    states::State,
    util::lock::Lock,
};

pub(super) const MAX_SUBSCRIPTIONS: usize = 1024;
const MAX_URI_BYTES: usize = 8 << 10;

/// Those of one group of servers.
#[derive(Default)]
pub(super) struct Listeners(Lock<Vec<Weak<Listener>>>);

/// A fair lock for each URI, which keeps the subscribing and unsubscribing of that URI in order.
#[derive(Default)]
pub(super) struct Turns(WeakMap<String, Mutex<()>>);

impl Turns {
    pub fn take(&self, uri: &str) -> impl Future<Output = OwnedMutexGuard<()>> + use<> {
        self.0.get_or_insert_with(uri.into(), Arc::default).lock_owned()
    }
}

pub(super) struct Listener {
    pub turns: Turns,
    host: PeerId,
    only: Option<Arc<str>>,
    /// The `subscriptions/listen`, and the lists that it has asked for.
    stream: Option<(Arc<Waiter>, Vec<&'static str>)>,
    subscriptions: Lock<HashMap<String, Subscription>>,
}

/// One host's part in a subscription, which lasts at the server while any host has one.
struct Subscription {
    upstream: Arc<Upstream>,
    host: PeerId,
    uri: String,
}

impl Listeners {
    pub fn add(&self, listener: &Arc<Listener>) {
        push_weak(&mut self.0.lock(), listener);
    }

    pub fn of(&self, server: &str) -> Vec<Arc<Listener>> {
        let mut listeners = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        listeners.retain(|it| it.only.as_deref().is_none_or(|only| only == server));
        listeners
    }
}

impl Listener {
    pub fn new(peer: &Arc<Peer>, stream: Option<(Arc<Waiter>, Vec<&'static str>)>) -> Arc<Self> {
        let (turns, subscriptions) = Default::default();
        Arc::new(Self { turns, host: peer.id(), only: peer.only.clone(), stream, subscriptions })
    }

    pub fn check_room(&self, uri: &str) -> Result<(), RpcError> {
        let subscriptions = self.subscriptions.lock();
        let is_full = subscriptions.len() >= MAX_SUBSCRIPTIONS && !subscriptions.contains_key(uri);
        match is_full || uri.len() > MAX_URI_BYTES {
            true => Err(invalid("a host may subscribe to 1,024 URIs of 8 KiB at most")),
            false => Ok(()),
        }
    }

    pub async fn subscribe(&self, upstream: &Arc<Upstream>, uri: &str) -> Result<(), Error> {
        let (host, uri) = (self.host.clone(), uri.to_owned());
        {
            let mut usage = upstream.usage.lock();
            usage.add_user(&host);
            usage.subscribers.entry(uri.clone()).or_default().push(host.clone());
        }
        let subscription = Subscription { upstream: upstream.clone(), host, uri };
        let (_turn, uri) = (upstream.subscribing.take(&subscription.uri).await, &subscription.uri);
        if upstream.tether().is_none_or(|tether| !tether.is_subscribed(uri)) {
            upstream.with_tether(|tether| async move { tether.subscribe(uri).await }).await?;
        }
        let _earlier = self.subscriptions.lock().insert(uri.clone(), subscription);
        Ok(())
    }

    pub async fn unsubscribe(&self, uri: &str) {
        let _turn = self.turns.take(uri).await;
        let _ended = self.subscriptions.lock().remove(uri);
    }

    pub fn list_changed(&self, list: &str) {
        if self.stream.as_ref().is_none_or(|(_, lists)| lists.contains(&list)) {
            let method = format!("notifications/{list}/list_changed");
            self.send(Kind::ListChanged, &method, Members::default());
        }
    }

    /// Passes on `notifications/resources/updated`, if it is about a resource of this host's.
    pub fn updated(&self, server: &str, message: &RawMessage) {
        let uri = message.string_param(&["uri"]).unwrap_or_default();
        if self.subscriptions.lock().values().any(|it| it.covers(server, &uri)) {
            self.send(Kind::Notification, message.method(), Members::of(message.params()));
        }
    }

    /// Passes on `notifications/elicitation/complete`, if this host was sent the elicitation.
    pub fn completed(&self, message: &RawMessage) {
        let id = message.string_param(&["elicitationId"]).unwrap_or_default();
        if self.host.0.upgrade().is_some_and(|it| it.session.lock().was_sent_elicitation(&id)) {
            self.tell(message);
        }
    }

    /// A log message, or a notification that we do not know. A stream gets only what it asked for.
    pub fn tell(&self, message: &RawMessage) {
        let Some(peer) = self.host.0.upgrade().filter(|_| self.stream.is_none()) else { return };
        let session = peer.session.lock();
        if session.is_initialized() && is_severe_enough(message, Some(session.log_level)) {
            drop(session);
            peer.tell(SESSION_STREAM, message.clone());
        }
    }

    /// A server's subscription id means nothing to the host, and a stream has its own.
    pub fn send(&self, kind: Kind, method: &str, mut params: Members) {
        let Some(peer) = self.host.0.upgrade() else { return };
        let mut meta = params.take_object("_meta");
        meta.take(meta_key::SUBSCRIPTION);
        let stream = match &self.stream {
            None if !peer.session.lock().is_initialized() => return,
            None => SESSION_STREAM,
            Some((waiter, _)) => {
                meta.insert(meta_key::SUBSCRIPTION, LazyRaw::copy_of(&waiter.id).into_raw());
                waiter.stream
            }
        };
        params.set_object("_meta", &meta);
        let params = Some(params).filter(|params| !params.is_empty());
        peer.outbox.send(stream, kind, message::call(None, method, params));
    }
}

impl Subscription {
    /// A server may report a change of something inside the resource.
    fn covers(&self, server: &str, uri: &str) -> bool {
        let is_inside = |rest: &str| {
            rest.is_empty() || self.uri.ends_with('/') || rest.starts_with(['/', '#', '?'])
        };
        &*self.upstream.name == server && uri.strip_prefix(&self.uri).is_some_and(is_inside)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let (upstream, uri) = (self.upstream.clone(), std::mem::take(&mut self.uri));
        let subscribers = &mut self.upstream.usage.lock().subscribers;
        let Some(hosts) = subscribers.get_mut(&uri) else { return };
        hosts.iter().position(|host| *host == self.host).map(|index| hosts.swap_remove(index));
        if !hosts.is_empty() {
            return;
        }
        subscribers.remove(&uri);
        self.upstream.common.runtime.spawn(async move {
            let _turn = upstream.subscribing.take(&uri).await;
            let is_wanted = upstream.usage.lock().subscribers.contains_key(&uri);
            let Some(tether) = upstream.tether().filter(|it| !is_wanted && it.is_subscribed(&uri))
            else {
                return;
            };
            tether.forget_subscription(&uri);
            if upstream.state() == State::Connected
                && let Err(error) = tether.unsubscribe(&uri).await
            {
                debug!("a subscription was not ended: {error}");
            }
        });
    }
}
