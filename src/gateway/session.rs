//! One host's protocol state, as a pure value: messages in, actions out.
//!
//! `W` stands for an open request of the host's, and `Q` for a server's request that it has been sent.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use sha2::{Digest as _, Sha256};

use super::{
    message::{Id, Message, Outcome, empty, invalid, malformed},
    profile::Profile,
};
use crate::protocol::{LogLevel, RawMessage, RpcError, meta_key};

/// The latest URL elicitations that a host was sent, whose completion it is then told of.
const MAX_ELICITATIONS: usize = 64;

pub(super) struct Session<W, Q> {
    handshake: Option<Arc<Profile>>,
    /// It has gone on from `initialize`.
    is_initialized: bool,
    is_closed: bool,
    /// Until a host sets a level it hears everything, as it would from the server itself.
    pub log_level: LogLevel,
    open: HashMap<Id, W>,
    asked: HashMap<u64, Q>,
    last_id: u64,
    /// Requests that wait for the host to go on from `initialize`.
    held: Vec<(u64, String)>,
    /// The digests of the `elicitationId`s.
    elicitations: VecDeque<[u8; 32]>,
}

/// What a host's message leads to.
#[derive(Debug)]
pub(super) enum Action<W, Q> {
    Nothing,
    Reply(Option<Id>, Outcome),
    Dispatch(W, RawMessage),
    /// With the host's own notification.
    Cancel(W, RawMessage),
    Respond(Q, RawMessage),
    Notify(RawMessage),
}

impl<W: Clone, Q> Session<W, Q> {
    pub fn new() -> Self {
        Self {
            handshake: None,
            is_initialized: false,
            is_closed: false,
            log_level: LogLevel::Debug,
            open: HashMap::new(),
            asked: HashMap::new(),
            last_id: 0,
            held: Vec::new(),
            elicitations: VecDeque::new(),
        }
    }

    /// `open` makes the value that stands for a request until it is [finished](Self::finish).
    pub fn receive(
        &mut self,
        message: Message,
        open: impl FnOnce(Id, &RawMessage, Arc<Profile>) -> W,
    ) -> Action<W, Q> {
        let may_come_first = matches!(&message, Message::Request(it) if ["initialize", "ping"].contains(&it.method()));
        self.is_initialized |= self.handshake.is_some() && !may_come_first;
        match message {
            Message::Invalid(id, error) => Action::Reply(id, Err(error)),
            Message::Request(request) => {
                let id = Id::from(request.id().unwrap_or_default());
                match self.admit(&id, &request) {
                    Ok(Some(profile)) => {
                        let opened = open(id.clone(), &request, profile);
                        self.open.insert(id, opened.clone());
                        Action::Dispatch(opened, request)
                    }
                    Ok(None) => Action::Reply(Some(id), Ok(empty())),
                    Err(error) => Action::Reply(Some(id), Err(error)),
                }
            }
            Message::Notification(it) if it.method() == "notifications/cancelled" => {
                let open = it.param(&["requestId"]).and_then(|id| self.open.get(id)).cloned();
                open.map_or(Action::Nothing, |open| Action::Cancel(open, it))
            }
            Message::Notification(_) if self.is_closed => Action::Nothing,
            Message::Notification(notification) => Action::Notify(notification),
            Message::Response(it) => {
                let asked = it.id().and_then(|id| self.asked.remove(&id.parse().ok()?));
                asked.map_or(Action::Nothing, |asked| Action::Respond(asked, it))
            }
        }
    }

    /// Who makes a request. `None` for a ping before `initialize`, which anyone may send.
    fn admit(&mut self, id: &Id, request: &RawMessage) -> Result<Option<Arc<Profile>>, RpcError> {
        if self.is_closed {
            return Err(malformed("the session has ended"));
        } else if self.open.contains_key(id) {
            return Err(malformed("a request with this id is still open"));
        } else if let Some(profile) = Profile::of_request(request)? {
            return Ok(Some(profile.into()));
        } else if request.method() == "initialize" {
            self.handshake = Some(Profile::of_handshake(request)?.into());
        } else if self.handshake.is_none() && request.method() != "ping" {
            let key = meta_key::VERSION;
            return Err(invalid(format!("send `initialize` first, or `{key}` in `_meta`")));
        }
        Ok(self.handshake.clone())
    }

    /// A request has been answered or cancelled, and its id is free again.
    pub fn finish(&mut self, id: &Id) {
        self.open.remove(id);
    }

    /// Numbers a server's request. Gives its id, and its text unless it `must_wait` for a host that
    /// has yet to go on from `initialize`. `None` if the session has ended.
    pub fn ask(
        &mut self,
        mut request: RawMessage,
        asker: Q,
        must_wait: bool,
    ) -> Option<(u64, Option<String>)> {
        if self.is_closed {
            return None;
        }
        self.last_id += 1;
        self.asked.insert(self.last_id, asker);
        request.string_param(&["elicitationId"]).inspect(|id| self.note_elicitation(id));
        request.set_id(&self.last_id.to_string());
        let mut text = Some(request.into_text());
        let held = text.take_if(|_| must_wait && !self.is_initialized);
        self.held.extend(held.map(|text| (self.last_id, text)));
        Some((self.last_id, text))
    }

    /// The requests that have waited, once they may be sent.
    pub fn release(&mut self) -> Vec<(u64, String)> {
        if self.is_initialized { std::mem::take(&mut self.held) } else { Vec::new() }
    }

    /// Takes a server's request back. Gives it, if it has no response yet, with whether it was sent.
    pub fn withdraw(&mut self, id: u64) -> Option<(Q, bool)> {
        let held = self.held.extract_if(.., |(held, _)| *held == id).count();
        self.asked.remove(&id).map(|asker| (asker, held == 0))
    }

    pub fn note_elicitation(&mut self, id: &str) {
        self.elicitations.truncate(MAX_ELICITATIONS - 1);
        self.elicitations.push_front(Sha256::digest(id).into());
    }

    pub fn was_sent_elicitation(&self, id: &str) -> bool {
        self.elicitations.contains(&Sha256::digest(id).into())
    }

    /// Gives the requests of either side that will now get no answer.
    pub fn close(&mut self) -> (Vec<W>, Vec<Q>) {
        self.is_closed = true;
        self.held.clear();
        (self.open_requests(), self.asked.drain().map(|(_, asker)| asker).collect())
    }

    pub fn open_requests(&self) -> Vec<W> {
        self.open.values().cloned().collect()
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    pub fn handshake(&self) -> Option<Arc<Profile>> {
        self.handshake.clone()
    }

    pub fn is_initialized(&self) -> bool {
        self.is_initialized
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::{super::message::Frame, *};

    #[derive(Clone, Debug)]
    enum Event {
        Host(Value),
        Finish(u64),
        Ask,
        Withdraw(u64),
        Close,
    }

    fn event() -> impl Strategy<Value = Event> {
        let hello = json!({ "protocolVersion": "2025-11-25" });
        (0..16u8, 1..4u64).prop_map(move |(kind, id)| match kind {
            0 | 1 => Event::Host(json!({ "id": id, "method": "initialize", "params": hello })),
            2..5 => Event::Host(json!({ "id": id, "method": "x" })),
            5 => Event::Host(
                json!({ "method": "notifications/cancelled", "params": { "requestId": id } }),
            ),
            6 | 7 => Event::Host(json!({ "id": id, "result": {} })),
            8..11 => Event::Finish(id),
            11..14 => Event::Ask,
            14 => Event::Withdraw(id),
            _ => Event::Close,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_id_is_open_twice_and_each_server_request_ends_once(events in prop::collection::vec(event(), 0..40)) {
            let mut session = Session::<u64, usize>::new();
            let (mut open, mut waiting, mut is_closed) = (BTreeSet::new(), BTreeSet::new(), false);
            for (step, event) in events.into_iter().enumerate() {
                let mut ended = Vec::new();
                match event {
                    Event::Host(mut message) => {
                        message["jsonrpc"] = "2.0".into();
                        let Frame::One(message) = Frame::read(message.to_string().as_bytes()) else { unreachable!() };
                        match session.receive(message, |id, _, _| id.parse().unwrap()) {
                            Action::Dispatch(id, _) => prop_assert!(!is_closed && open.insert(id)),
                            Action::Cancel(id, _) => prop_assert!(open.contains(&id)),
                            Action::Respond(asker, _) => ended.push(asker),
                            _ => {}
                        }
                    }
                    Event::Finish(id) => {
                        open.remove(&id);
                        session.finish(&id.to_string().into());
                    }
                    Event::Ask => {
                        let request = RawMessage::of(&json!({ "id": "s", "method": "roots/list" }));
                        if let Some((_, text)) = session.ask(request, step, true) {
                            prop_assert!(!is_closed && text.is_some() == session.is_initialized());
                            waiting.insert(step);
                        }
                    }
                    Event::Withdraw(id) => ended.extend(session.withdraw(id).map(|(asker, _)| asker)),
                    Event::Close => {
                        let (requests, askers) = session.close();
                        prop_assert_eq!(&BTreeSet::from_iter(requests), &open);
                        prop_assert_eq!(askers.len(), waiting.len());
                        (ended, is_closed) = (askers, true);
                    }
                }
                prop_assert!(ended.iter().all(|asker| waiting.remove(asker)));
                prop_assert!(session.release().is_empty() || session.is_initialized());
            }
        }
    }
}
