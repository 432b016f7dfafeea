//! One host as a party to JSON-RPC: its open requests, and ours to it.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::future::{AbortHandle, AbortRegistration};
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest as _, Sha256};
use tokio::sync::{SetOnce, oneshot};

use super::{
    message::{self, Id, failed, malformed},
    outbox::Outbox,
    profile::Profile,
};
use crate::{
    protocol::{LogLevel, RpcError, json},
    util::{lock::Lock, redaction::Secrets},
};

/// An answer becomes a tree, in which each value takes many times its text.
const MAX_ANSWER_COMMAS: usize = 100_000;
/// The latest pages that a host was asked to open, whose completion it is then told of.
const MAX_SHOWN_PAGES: usize = 64;

pub(super) type HostReply = Result<Value, RpcError>;

pub(super) struct Peer {
    /// For messages that belong to no request.
    pub outbox: Arc<Outbox>,
    /// It has gone on from `initialize`, so it may be sent requests and notifications.
    pub ready: SetOnce<()>,
    pub gone: SetOnce<()>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    handshake: Option<Arc<Profile>>,
    log_level: Option<LogLevel>,
    open: HashMap<Id, AbortHandle>,
    asked: HashMap<u64, oneshot::Sender<HostReply>>,
    last_id: u64,
    /// The digests of their `elicitationId`s.
    shown_pages: VecDeque<[u8; 32]>,
}

/// A request of the host's that has no reply yet.
pub(super) struct Open {
    peer: Arc<Peer>,
    id: Id,
}

/// A request of ours. Dropping it before its answer withdraws it, or tells the host to stop working on it.
struct Asked<'a> {
    peer: &'a Peer,
    outbox: &'a Outbox,
    id: u64,
    request: Bytes,
}

impl Peer {
    pub fn new() -> Self {
        let (outbox, state) = Default::default();
        Self { outbox, ready: SetOnce::new(), gone: SetOnce::new(), state }
    }

    pub fn handshake(&self) -> Option<Arc<Profile>> {
        self.state.lock().handshake.clone()
    }

    pub fn set_handshake(&self, profile: Arc<Profile>) {
        self.state.lock().handshake = Some(profile);
    }

    /// Until a host sets a level it hears everything, as it would from the server itself.
    pub fn log_level(&self) -> LogLevel {
        self.state.lock().log_level.unwrap_or(LogLevel::Debug)
    }

    pub fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = Some(level);
    }

    /// `request` is the parameters of an elicitation, which may be for a page.
    pub fn note_shown(&self, request: &RawValue) {
        if let Some(id) = json::field::<String>(request, "elicitationId") {
            let pages = &mut self.state.lock().shown_pages;
            pages.truncate(MAX_SHOWN_PAGES - 1);
            pages.push_front(Sha256::digest(id).into());
        }
    }

    pub fn was_shown(&self, id: &str) -> bool {
        self.state.lock().shown_pages.contains(&Sha256::digest(id).into())
    }

    pub fn open_requests(&self) -> usize {
        self.state.lock().open.len()
    }

    /// Registers a request, so that the host can cancel it.
    pub fn open(self: &Arc<Self>, id: &Id) -> Result<(Open, AbortRegistration), RpcError> {
        let open = &mut self.state.lock().open;
        if self.gone.initialized() {
            return Err(malformed("the session has ended"));
        }
        let Entry::Vacant(place) = open.entry(id.clone()) else {
            return Err(malformed("a request with this id is still open"));
        };
        let (handle, registration) = AbortHandle::new_pair();
        place.insert(handle);
        Ok((Open { peer: self.clone(), id: id.clone() }, registration))
    }

    pub fn cancel(&self, id: &RawValue) {
        self.state.lock().open.get(id.get()).inspect(|request| request.abort());
    }

    /// Sends a request on the stream of the call that caused it or, if that has closed, on the session's.
    pub async fn ask(&self, stream: Option<&Outbox>, method: &str, params: &RawValue) -> HostReply {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = self.state.lock();
            let id = state.last_id + 1;
            state.last_id = id;
            state.asked.insert(id, sender);
            id
        };
        self.note_shown(params);
        let request = message::call(Some(id), method, Some(params).filter(|it| !json::is_null(it)));
        let mut asked = Asked { peer: self, outbox: &self.outbox, id, request: request.clone() };
        let left = || failed("the host has left");
        let mut streams = stream.into_iter().chain([&*self.outbox]);
        asked.outbox = streams.find(|outbox| outbox.send(request.clone())).ok_or_else(left)?;
        tokio::select! {
            answer = answer => answer.map_err(|_| left())?,
            _ = self.gone.wait() => Err(left()),
        }
    }

    pub fn answered(&self, id: u64, outcome: Result<&RawValue, &RawValue>) {
        let Some(asker) = self.state.lock().asked.remove(&id) else { return };
        _ = asker.send(match outcome {
            Ok(result) => read_answer(result),
            Err(error) => Err(RpcError::read(error, &Secrets::default())
                .unwrap_or_else(|| failed("the host answered with an error that cannot be read"))),
        });
    }

    /// Cancels the host's requests, and ends its stream.
    pub fn close(&self) {
        _ = self.gone.set(());
        self.state.lock().open.values().for_each(AbortHandle::abort);
        self.outbox.close();
    }
}

pub(super) fn read_answer(result: &RawValue) -> HostReply {
    let is_small =
        memchr::memchr_iter(b',', result.get().as_bytes()).nth(MAX_ANSWER_COMMAS).is_none();
    let answer = (is_small && json::is_object(result)).then(|| json::parse(result)).flatten();
    answer.ok_or_else(|| failed("the host's answer is no object, or is too large or too deep"))
}

impl Drop for Open {
    fn drop(&mut self) {
        self.peer.state.lock().open.remove(&self.id);
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if self.peer.state.lock().asked.remove(&self.id).is_some()
            && !self.outbox.withdraw(&self.request)
        {
            let params =
                json!({ "requestId": self.id, "reason": "the answer is no longer needed" });
            let notice = message::call(None, "notifications/cancelled", Some(params));
            if !self.outbox.notify(notice.clone()) {
                self.peer.outbox.notify(notice);
            }
        }
    }
}
