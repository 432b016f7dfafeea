//! Calls that wait for a stateless host's answers.
//!
//! The server's call stays open here, and the host gets a random `requestState` that names it. So the
//! state cannot be forged, and using it resumes the call and never sends it again.

use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{task::AbortHandle, time::sleep};

use super::{
    members::Members,
    message::{Outcome, Request, failed},
    origin::{MARK, Origin, Waiter},
    peer::Peer,
    profile::invalid,
};
use crate::{
    protocol::{RpcError, Verbatim, json},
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
    pub outcome: BoxFuture<'static, Outcome>,
}

/// What a request asks for. Only a request for the same may resume a call.
pub(super) struct Subject {
    pub endpoint: Option<Arc<str>>,
    pub method: Cow<'static, str>,
    /// The tool, prompt or resource.
    pub name: Option<String>,
    pub arguments: Option<Verbatim>,
}

#[derive(Default)]
pub(super) struct Suspended {
    calls: Lock<HashMap<String, (Running, AbortHandle)>>,
}

impl Subject {
    pub fn of(request: &Request, endpoint: Option<Arc<str>>) -> Self {
        let Request { method, name, arguments, .. } = request;
        Self { endpoint, method: method.clone(), name: name.clone(), arguments: arguments.clone() }
    }

    /// A host may write the same arguments in another way.
    fn is_same_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.arguments.as_ref().map_or("{}", |it| &it.0));
        let tree = |text: &str| {
            Some(text).filter(|it| it.len() <= MAX_COMPARED_BYTES)?.parse::<Value>().ok()
        };
        (&self.endpoint, &self.method, &self.name) == (&other.endpoint, &other.method, &other.name)
            && (ours == theirs || tree(ours).is_some_and(|ours| Some(ours) == tree(theirs)))
    }
}

/// Whether a request continues a call that a gateway has held, be it this one or not, and even if its
/// state is altered or missing. A server would take such a request for a new call.
pub(super) fn is_ours(params: &Members) -> bool {
    let state = params.get("requestState").is_some_and(|state| state.get().contains(MARK));
    let responses = Members::read(params.get("inputResponses")).unwrap_or_default();
    state || responses.iter().any(|(key, _)| key.starts_with(MARK))
}

pub(super) fn not_held() -> RpcError {
    invalid(
        "the request continues a call that this gateway does not hold: its requestState is missing, \
         altered, used or expired, or is from another request, another replica or before a restart",
    )
}

impl Suspended {
    /// The call's outcome or, if the server asks something first, `input_required`.
    pub async fn run(self: &Arc<Self>, mut call: Running, peer: &Arc<Peer>) -> Outcome {
        let requests = tokio::select! {
            biased;
            outcome = &mut call.outcome => return outcome,
            requests = call.origin.input_requests() => requests,
        };
        let mut calls = self.calls.lock();
        if calls.len() >= MAX_SUSPENDED {
            return Err(failed(format!(
                "{MAX_SUSPENDED} calls already wait for answers; this one was cancelled, and may have run"
            )));
        }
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
            all.upgrade().and_then(|all| all.calls.lock().remove(&key));
        });
        calls.insert(state, (call, expiry.abort_handle()));
        Ok(json::raw(&result).into())
    }

    /// A state works once.
    pub async fn resume(
        self: &Arc<Self>,
        subject: &Subject,
        waiter: Waiter,
        mut params: Members,
    ) -> Outcome {
        let state: String = params.field("requestState").unwrap_or_default();
        let taken = {
            let mut calls = self.calls.lock();
            let is_its =
                calls.get(&state).is_some_and(|(call, _)| call.subject.is_same_as(subject));
            is_its.then(|| calls.remove(&state)).flatten()
        };
        let (call, expiry) = taken.ok_or_else(not_held)?;
        expiry.abort();
        let peer = waiter.peer.clone();
        call.origin.resume(waiter, &params.take_object("inputResponses"));
        self.run(call, &peer).await
    }
}
