//! Calls that wait for a stateless host's answers.
//!
//! The server's call stays open here, and the host gets a random `requestState` that names it. So the
//! state cannot be forged, and using it resumes the call and never sends it again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{
    task::{AbortHandle, JoinSet},
    time::sleep,
};

use super::{
    budget::{Charge, Use},
    dispatch::{Dispatched, Request},
    members::Members,
    message::{failed, invalid},
    origin::{MARK, Origin},
    peer::Peer,
    waiter::Waiter,
};
use crate::{
    protocol::{RawMessage, RpcError, json},
    transports::BoxFuture,
    util::{lock::Lock, random::random_token},
};

/// Twice the time that a person has for a form by default.
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_SUSPENDED: usize = 4096;
/// Larger arguments do not become trees, and must be written as they first were.
const MAX_COMPARED_BYTES: usize = 1 << 20;

/// A forwarded call that has not ended. Dropping it cancels the call.
pub(super) struct Running {
    pub subject: Subject,
    pub origin: Arc<Origin>,
    pub outcome: BoxFuture<'static, Dispatched>,
}

/// A request as its host wrote it, with the one server that it sees. Only a request for the same may
/// resume a call.
pub(super) struct Subject(Option<Arc<str>>, Arc<RawMessage>);

#[derive(Default)]
pub(super) struct Suspended {
    calls: Lock<HashMap<String, (Running, AbortHandle, Charge)>>,
}

impl Subject {
    pub fn of(request: &Request) -> Self {
        Self(request.waiter.peer.only.clone(), request.message.clone())
    }

    /// A host may write the same arguments in another way.
    fn is_same_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.1.param(&["arguments"]).unwrap_or("{}"));
        let tree = |text: &str| {
            Some(text).filter(|it| it.len() <= MAX_COMPARED_BYTES)?.parse::<Value>().ok()
        };
        (&self.0, self.1.method(), self.1.subject())
            == (&other.0, other.1.method(), other.1.subject())
            && (ours == theirs || tree(ours).is_some_and(|ours| Some(ours) == tree(theirs)))
    }
}

/// Whether a request continues a call that a gateway has held, be it this one or not, and even if its
/// state is altered or missing. A server would take such a request for a new call.
pub(super) fn is_ours(request: &RawMessage) -> bool {
    let keys = ["requestState", "inputResponses"];
    let [state, responses] = json::members_of_text(request.params().unwrap_or_default(), keys);
    state.is_some_and(|state| state.contains(MARK))
        || Members::of(responses).iter().any(|(key, _)| key.starts_with(MARK))
}

pub(super) fn not_held() -> RpcError {
    invalid(
        "the request continues a call that this gateway does not hold: its requestState is missing, \
         altered, used or expired, or is from another request, another replica or before a restart",
    )
}

impl Suspended {
    /// The call's outcome or, if the server asks something first, `input_required`.
    pub async fn run(self: &Arc<Self>, mut call: Running, peer: &Arc<Peer>) -> Dispatched {
        let requests = tokio::select! {
            biased;
            outcome = &mut call.outcome => return outcome,
            requests = call.origin.input_requests() => requests,
        };
        // It must go on meanwhile: if it has yet to be sent, other calls wait behind it.
        let mut task = JoinSet::from_iter([call.outcome]);
        call.outcome =
            Box::pin(
                async move { task.join_next().await.and_then(Result::ok).unwrap_or(Ok(None)) },
            );
        let charge = peer.outbox.share.charge(Use::Request, call.subject.1.text().len());
        let mut calls = self.calls.lock();
        let Some(charge) = charge.filter(|_| calls.len() < MAX_SUSPENDED) else {
            drop(calls);
            return Err(failed(
                "too many calls wait for answers; this one was cancelled, and may have run",
            ));
        };
        let state = format!("{MARK}.{}.{MARK}", random_token());
        let mut result = Members::default();
        result.set("resultType", &"input_required");
        result.set("inputRequests", &requests);
        result.set("requestState", &state);
        let (all, key, peer) = (Arc::downgrade(self), state.clone(), peer.clone());
        let expiry = tokio::spawn(async move {
            tokio::select! {
                () = sleep(LIFETIME) => {}
                _ = peer.gone.wait() => {}
            }
            drop(all.upgrade().and_then(|all| all.calls.lock().remove(&key)));
        });
        calls.insert(state, (call, expiry.abort_handle(), charge));
        Ok(Some(json::raw(&result).into()))
    }

    /// A state works once.
    pub async fn resume(self: &Arc<Self>, subject: Subject, waiter: Arc<Waiter>) -> Dispatched {
        let state = subject.1.string_param(&["requestState"]).unwrap_or_default();
        let taken = {
            let mut calls = self.calls.lock();
            let is_its = calls.get(&*state).is_some_and(|(it, ..)| it.subject.is_same_as(&subject));
            is_its.then(|| calls.remove(&*state)).flatten()
        };
        let (call, expiry, _) = taken.ok_or_else(not_held)?;
        expiry.abort();
        let peer = waiter.peer.clone();
        call.origin.resume(waiter, &Members::of(subject.1.param(&["inputResponses"])));
        self.run(call, &peer).await
    }
}
