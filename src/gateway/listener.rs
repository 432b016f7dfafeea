//! Who hears of changes: a session of the handshake revisions, or one `subscriptions/listen`.

use std::{collections::HashMap, sync::Arc};

use serde_json::value::RawValue;

use super::{
    members::Members,
    message,
    outbox::Outbox,
    peer::Peer,
    profile::{invalid, is_severe_enough},
    subscriptions::Subscription,
};
use crate::{
    protocol::{Notice, NoticeKind, RpcError, meta_key},
    util::lock::Lock,
};

/// The lists that can change, by the name of their capability.
pub(super) const LISTS: [&str; 3] = ["tools", "prompts", "resources"];
pub(super) const MAX_SUBSCRIPTIONS: usize = 1024;

pub(super) struct Listener {
    audience: Audience,
    /// The one server that the host sees, if it does not see all.
    only: Option<Arc<str>>,
    subscriptions: Lock<HashMap<String, Subscription>>,
}

pub(super) enum Audience {
    Session(Arc<Peer>),
    Stream { id: Box<RawValue>, outbox: Arc<Outbox>, lists: Vec<&'static str> },
}

impl Listener {
    pub fn new(audience: Audience, only: Option<Arc<str>>) -> Self {
        Self { audience, only, subscriptions: Lock::default() }
    }

    pub fn subscribe(&self, uri: String, subscription: Subscription) -> Result<(), RpcError> {
        let mut subscriptions = self.subscriptions.lock();
        if subscriptions.len() >= MAX_SUBSCRIPTIONS && !subscriptions.contains_key(&uri) {
            return Err(invalid(format!(
                "a host may have {MAX_SUBSCRIPTIONS} subscriptions at most"
            )));
        }
        subscriptions.insert(uri, subscription);
        Ok(())
    }

    pub fn unsubscribe(&self, uri: &str) {
        self.subscriptions.lock().remove(uri);
    }

    pub fn peer(&self) -> Option<&Peer> {
        match &self.audience {
            Audience::Session(peer) => Some(peer),
            Audience::Stream { .. } => None,
        }
    }

    pub fn sees(&self, server: &str) -> bool {
        self.only.as_deref().is_none_or(|only| only == server)
    }

    pub fn list_changed(&self, list: &str) {
        if !matches!(&self.audience, Audience::Stream { lists, .. } if !lists.contains(&list)) {
            self.send(&format!("notifications/{list}/list_changed"), None);
        }
    }

    pub fn resource_updated(&self, server: &str, uri: &str, notice: &Notice) {
        if self.subscriptions.lock().values().any(|it| it.covers(server, uri)) {
            self.send(notice.method(), notice.params());
        }
    }

    /// A log message, or a notification that we do not know. A stream gets only what it asked for.
    pub fn other_notice(&self, notice: &Notice) {
        if let Audience::Session(peer) = &self.audience
            && (notice.kind() != NoticeKind::Log
                || is_severe_enough(notice.params(), peer.log_level()))
        {
            self.send(notice.method(), notice.params());
        }
    }

    /// A server's subscription id means nothing to the host, and a stream has its own.
    pub fn send(&self, method: &str, params: Option<&RawValue>) {
        let mut params = Members::read(params).unwrap_or_default();
        let mut meta = params.take_object("_meta");
        meta.take(meta_key::SUBSCRIPTION);
        let outbox = match &self.audience {
            Audience::Session(peer) if !peer.ready.initialized() => return,
            Audience::Session(peer) => &peer.outbox,
            Audience::Stream { id, outbox, .. } => {
                meta.set(meta_key::SUBSCRIPTION, id);
                outbox
            }
        };
        params.set_object("_meta", &meta);
        outbox.notify(message::call(None, method, Some(params).filter(|it| !it.is_empty())));
    }
}
