//! The way back from a call at a server to its host, for notifications and the server's requests.
//!
//! A handshake host is sent such a request. A stateless host gets it in `input_required`, and answers
//! with a new request of its own, which then waits for the same call.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::Notify;

use super::{
    members::Members,
    message::{self, error_response, failed, takes_input},
    outbox::Kind,
    profile::is_severe_enough,
    waiter::Waiter,
};
use crate::{
    client::session::relay::Withdraw,
    protocol::{LazyRaw, Progress, RawMessage, RpcError, json},
    util::{lock::Lock, random::random_token, redaction::Secrets},
};

/// In each `requestState` and key of an input request that a gateway makes, with the format's version.
pub(super) const MARK: &str = "tether1";
/// An answer that the library takes becomes a tree, in which each value takes many times its text.
const MAX_ANSWER_COMMAS: usize = 100_000;

/// Takes the host's response to a server's request.
pub(super) type Answer = Box<dyn FnOnce(RawMessage) + Send>;

pub(super) struct Origin {
    pub me: Weak<Self>,
    state: Lock<State>,
    asked: Notify,
}

struct State {
    waiter: Arc<Waiter>,
    /// False between an `input_required` and the host's next request.
    is_awaited: bool,
    has_ended: bool,
    inputs: BTreeMap<String, Input>,
    last_key: u64,
    /// The `elicitationId`s that the gateway has made up for a stateless server, which has none.
    elicitations: Vec<String>,
}

/// It serialises as one of the `inputRequests`.
#[derive(Serialize)]
struct Input {
    method: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Members>,
    #[serde(skip)]
    answer: Answer,
}

impl Origin {
    pub fn new(waiter: Arc<Waiter>) -> Arc<Self> {
        let (inputs, last_key, elicitations) = Default::default();
        let state =
            State { waiter, is_awaited: true, has_ended: false, inputs, last_key, elicitations };
        Arc::new_cyclic(|me| Self { me: me.clone(), state: Lock::new(state), asked: Notify::new() })
    }

    /// The host's request that now waits for the call.
    pub fn waiter(&self) -> Option<Arc<Waiter>> {
        let state = self.state.lock();
        (state.is_awaited && !state.has_ended).then(|| state.waiter.clone())
    }

    /// Of a call that the library makes.
    pub fn progress(&self, progress: &Progress) {
        if let Some(waiter) = self.waiter()
            && let Some(token) = &waiter.progress_token
        {
            let mut params = Members::of(Some(progress.json().get()));
            params.insert("progressToken", LazyRaw::copy_of(token).into_raw());
            let text = message::call(None, "notifications/progress", Some(params));
            waiter.peer.outbox.send(waiter.stream, Kind::Notification, text);
        }
    }

    pub fn tell(&self, notification: RawMessage, is_transparent: bool) {
        let Some(waiter) = self.waiter() else { return };
        let least = match waiter.profile.revision.is_stateless() {
            true => waiter.profile.log_level,
            false => Some(waiter.peer.session.lock().log_level),
        };
        if is_transparent || is_severe_enough(&notification, least) {
            waiter.peer.tell(waiter.stream, notification);
        }
    }

    /// Puts a server's request to the host, in the way of the host's own era.
    pub fn ask(
        &self,
        mut request: RawMessage,
        answer: Answer,
        is_transparent: bool,
    ) -> Result<Withdraw, RpcError> {
        let mut state = self.state.lock();
        let waiter = state.waiter.clone();
        if !is_transparent {
            waiter.profile.check_capability(&request)?;
        }
        let mut params = request.params().map(|params| Members::of(Some(params)));
        if !waiter.profile.revision.is_stateless() {
            let is_url = request.string_param(&["mode"]).is_some_and(|mode| mode == "url");
            let lacks_id = !is_transparent && is_url && request.param(&["elicitationId"]).is_none();
            if let Some(params) = params.as_mut().filter(|_| lacks_id) {
                state.elicitations.push(random_token());
                params.set("elicitationId", &state.elicitations.last());
                request.set_param(&[], json::raw(params).get());
            }
            drop(state);
            return waiter.peer.ask(waiter.stream, request, answer, is_transparent);
        }
        if state.has_ended || !takes_input(&waiter.method) {
            let problem = "a stateless host can be asked only within a call, a prompt or a read";
            return Err(failed(problem));
        }
        params.iter_mut().for_each(|params| _ = params.take("elicitationId"));
        state.last_key += 1;
        let (key, me) = (format!("{MARK}-{}", state.last_key), self.me.clone());
        state.inputs.insert(key.clone(), Input { method: request.method().into(), params, answer });
        self.asked.notify_one();
        Ok(Arc::new(move |_| drop(me.upgrade().map(|it| it.state.lock().inputs.remove(&key)))))
    }

    /// Waits for a server's requests, and gives them as `inputRequests`. Nobody waits for the call from then on.
    pub async fn input_requests(&self) -> Box<RawValue> {
        loop {
            {
                let state = &mut *self.state.lock();
                if !state.inputs.is_empty() {
                    state.is_awaited = false;
                    return json::raw(&state.inputs);
                }
            }
            self.asked.notified().await;
        }
    }

    /// A request that has no valid answer among `responses` stays open, and so is asked again.
    pub fn resume(&self, waiter: Arc<Waiter>, responses: &Members) {
        let mut state = self.state.lock();
        (state.waiter, state.is_awaited) = (waiter, true);
        let valid = responses.iter().filter(|(_, it)| json::is_object(it));
        let answered =
            Vec::from_iter(valid.filter_map(|(key, it)| Some((state.inputs.remove(key)?, it))));
        drop(state);
        for (input, result) in answered {
            let text = message::reply(Some("0"), &Ok(result.to_owned().into()));
            if let Some(response) = RawMessage::read(&text) {
                (input.answer)(response);
            }
        }
    }

    pub fn end(&self) {
        let mut state = self.state.lock();
        state.has_ended = true;
        let (inputs, waiter) = (std::mem::take(&mut state.inputs), state.waiter.clone());
        let elicitations = std::mem::take(&mut state.elicitations);
        drop(state);
        for input in inputs.into_values() {
            (input.answer)(error_response(&failed("the host's call has ended")));
        }
        for id in elicitations {
            let params = Some(json!({ "elicitationId": id }));
            let text = message::call(None, "notifications/elicitation/complete", params);
            waiter.peer.outbox.send(waiter.stream, Kind::Notification, text);
        }
    }
}

/// A host's response, as the library's handlers give one.
pub(super) fn read_answer(response: &RawMessage) -> Result<Value, RpcError> {
    let answer = match response.outcome() {
        Some(Ok(result)) if result.matches(',').nth(MAX_ANSWER_COMMAS).is_none() => {
            serde_json::from_str(result).ok().filter(Value::is_object).map(Ok)
        }
        Some(Err(error)) => serde_json::from_str(error)
            .ok()
            .and_then(|error| RpcError::read(error, &Secrets::default()).map(Err)),
        _ => None,
    };
    answer.unwrap_or_else(|| Err(failed("the host's answer is no object, or is too large")))
}
