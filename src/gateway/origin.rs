//! The way back from a forwarded call to its host, for progress, log messages and questions.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};

use super::{
    members::Members,
    message::{self, failed},
    outbox::Outbox,
    peer::{HostReply, Peer, read_answer},
    profile::{Profile, is_severe_enough},
};
use crate::{
    protocol::{Notice, NoticeKind, Progress, RpcError, json},
    util::lock::Lock,
};

/// In each `requestState` and key of a question that a gateway makes, with the format's version.
pub(super) const MARK: &str = "tether1";

/// The request of the host's that now waits for a call. A stateless host makes a new one with each answer.
pub(super) struct Waiter {
    pub peer: Arc<Peer>,
    pub profile: Arc<Profile>,
    pub outbox: Arc<Outbox>,
    pub progress_token: Option<Box<RawValue>>,
}

pub(super) struct Origin {
    state: Lock<State>,
    asked: Notify,
}

struct State {
    waiter: Arc<Waiter>,
    /// False between an `input_required` and the host's next request, and after the call.
    is_awaited: bool,
    /// Whether a stateless host can still be asked: only some methods may have `input_required`.
    takes_input: bool,
    inputs: BTreeMap<String, Input>,
    last_key: u64,
}

/// A question for a stateless host. It serialises as one of the `inputRequests`.
#[derive(Serialize)]
struct Input {
    method: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Box<RawValue>>,
    #[serde(skip)]
    answer: oneshot::Sender<HostReply>,
}

impl Origin {
    pub fn new(waiter: Waiter, takes_input: bool) -> Self {
        let (waiter, inputs) = (Arc::new(waiter), BTreeMap::new());
        let state = State { waiter, is_awaited: true, takes_input, inputs, last_key: 0 };
        Self { state: Lock::new(state), asked: Notify::new() }
    }

    pub fn waiter(&self) -> Option<Arc<Waiter>> {
        let state = self.state.lock();
        state.is_awaited.then(|| state.waiter.clone())
    }

    pub fn progress(&self, progress: &Progress) {
        if let Some(waiter) = self.waiter()
            && let Some(token) = &waiter.progress_token
            && let Some(mut params) = Members::read(Some(progress.json()))
        {
            params.set("progressToken", token);
            waiter.outbox.notify(message::call(None, "notifications/progress", Some(params)));
        }
    }

    pub fn notice(&self, notice: &Notice) {
        let Some(waiter) = self.waiter() else { return };
        let least = match waiter.profile.revision.is_stateless() {
            true => waiter.profile.log_level,
            false => Some(waiter.peer.log_level()),
        };
        if notice.kind() != NoticeKind::Log
            || least.is_some_and(|least| is_severe_enough(notice.params(), least))
        {
            waiter.outbox.notify(message::call(None, notice.method(), notice.params()));
        }
    }

    /// Puts a server's request to the host, in the way of the host's own era.
    pub async fn ask(&self, method: &str, params: &RawValue) -> HostReply {
        let waiter = self.state.lock().waiter.clone();
        check_capability(&waiter.profile, method, params)?;
        if !waiter.profile.revision.is_stateless() {
            return waiter.peer.ask(Some(&waiter.outbox), method, params).await;
        }
        let (answer, answered) = oneshot::channel();
        let params = Some(params).filter(|it| !json::is_null(it)).map(ToOwned::to_owned);
        {
            let state = &mut *self.state.lock();
            if !state.takes_input {
                return Err(failed(
                    "a stateless host can be asked only within a call, a prompt or a read",
                ));
            }
            state.last_key += 1;
            let input = Input { method: method.to_owned(), params, answer };
            state.inputs.insert(format!("{MARK}-{}", state.last_key), input);
        }
        self.asked.notify_one();
        answered.await.unwrap_or_else(|_| Err(failed("the host's call has ended")))
    }

    /// Waits for questions, and gives them as `inputRequests`. Nobody waits for the call from then on.
    pub async fn input_requests(&self) -> Box<RawValue> {
        loop {
            {
                let state = &mut *self.state.lock();
                state.inputs.retain(|_, input| !input.answer.is_closed());
                if !state.inputs.is_empty() {
                    state.is_awaited = false;
                    return json::raw(&state.inputs);
                }
            }
            self.asked.notified().await;
        }
    }

    /// A question that has no valid answer among `responses` stays open, and so is asked again.
    pub fn resume(&self, waiter: Waiter, responses: &Members) {
        let state = &mut *self.state.lock();
        (state.waiter, state.is_awaited) = (Arc::new(waiter), true);
        for (key, response) in responses.iter().filter(|(_, it)| json::is_object(it)) {
            if let Some(input) = state.inputs.remove(key) {
                _ = input.answer.send(read_answer(response));
            }
        }
    }

    pub fn end(&self) {
        let state = &mut *self.state.lock();
        (state.is_awaited, state.takes_input) = (false, false);
        state.inputs.clear();
    }
}

pub(super) fn check_capability(
    profile: &Profile,
    method: &str,
    params: &RawValue,
) -> Result<(), RpcError> {
    profile.lacks(method, params).map_or(Ok(()), |capability| {
        let message = format!("the host has not declared support for {capability}");
        Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message))
    })
}
