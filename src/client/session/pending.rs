//! The requests that wait for a reply.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::relay::Relayed;
use crate::{
    client::{error::Error, handlers::CallScope},
    policy::{Failure, attribution::Abandoned},
    protocol::{LazyRaw, Progress, json},
    transports::Ticket,
    util::lock::Lock,
};

pub(crate) type Reply = Result<Box<RawValue>, Error>;
pub(super) type LazyReply = Result<LazyRaw, Error>;

/// Whose request it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Call,
    Probe,
    /// `initialize` or `server/discover`, in an attempt.
    Opening,
    /// A list or a restored setting, of our own accord.
    Internal,
    Listen,
}

/// How a reply that is not clean JSON stands with a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Doubt {
    None,
    /// One has come, and counts unless a clean one follows.
    HasFallback,
    /// The server has used the same id, so one may be its log of our own response.
    SharesId,
}

pub(super) struct Pending {
    pub role: Role,
    pub ticket: Ticket,
    pub reply: oneshot::Sender<LazyReply>,
    pub progress: Option<mpsc::Sender<Progress>>,
    /// The latest progress that the call's deadline has not been told of.
    pub progressed_at: Option<Instant>,
    pub scope: Option<Arc<CallScope>>,
    pub doubt: Doubt,
    pub relayed: Option<Arc<Relayed>>,
}

impl Pending {
    /// Passes on a progress notification for this request, if its sender wants one and has room for it.
    pub fn report(&self, params: &RawValue) {
        if let Some(Ok(slot)) = self.progress.as_ref().map(|queue| queue.try_reserve()) {
            slot.send(Progress(json::owned_line(params)));
        }
    }
}

#[derive(Default)]
pub(super) struct PendingRequests(Lock<PendingState>);

#[derive(Default)]
struct PendingState {
    pending: BTreeMap<u64, Pending>,
    last_id: u64,
    closed: Option<Failure>,
    cancelling: usize,
    abandoned: Abandoned,
}

impl PendingRequests {
    /// Gives the request its id, or says why the session is over.
    pub fn insert(&self, request: Pending) -> Result<u64, Failure> {
        let mut state = self.0.lock();
        if let Some(failure) = &state.closed {
            return Err(failure.clone());
        }
        state.last_id += 1;
        let id = state.last_id;
        state.pending.insert(id, request);
        Ok(id)
    }

    pub fn remove(&self, id: u64) -> Option<Pending> {
        self.0.lock().pending.remove(&id)
    }

    /// Removes a request that has no reply, and forbids sending it. If it was sent, it may still be running.
    pub fn withdraw(&self, id: u64) -> Option<Role> {
        let mut state = self.0.lock();
        let request = state.pending.remove(&id)?;
        if request.ticket.abandon() && request.role == Role::Call {
            state.abandoned.add_call(id);
        }
        Some(request.role)
    }

    /// True if the reply is to a call that was withdrawn.
    pub fn replied_late(&self, id: u64) -> bool {
        self.0.lock().abandoned.replied(id)
    }

    pub fn abandon_task(&self) {
        self.0.lock().abandoned.add_task();
    }

    /// The call whose HTTP `stream` a server request came on, or else the only one that can have caused it.
    pub fn cause(&self, stream: Option<&Ticket>, open_tasks: usize) -> Option<Arc<CallScope>> {
        let state = self.0.lock();
        let mut calls =
            state.pending.values().filter(|it| it.role == Role::Call && it.ticket.is_claimed());
        let call = match stream {
            Some(ticket) => calls.find(|call| call.ticket.is_same_as(ticket)),
            None => state.abandoned.sole(calls, open_tasks),
        };
        call?.scope.clone()
    }

    pub fn update<T>(&self, id: u64, change: impl FnOnce(&mut Pending) -> T) -> Option<T> {
        self.0.lock().pending.get_mut(&id).map(change)
    }

    /// False unless the request is waiting, and its doubt was `from`.
    pub fn change_doubt(&self, id: u64, from: Doubt, to: Doubt) -> bool {
        let change = |request: &mut Pending| (request.doubt == from).then(|| request.doubt = to);
        self.update(id, change).flatten().is_some()
    }

    /// Whether we have ever sent a request with this id.
    pub fn has_issued(&self, id: u64) -> bool {
        (1..=self.0.lock().last_id).contains(&id)
    }

    pub fn newest(&self, role: Role) -> Option<u64> {
        self.0.lock().pending.iter().rfind(|(_, request)| request.role == role).map(|(id, _)| *id)
    }

    /// Whether a request with a deadline is waiting.
    pub fn is_awaited(&self) -> bool {
        self.0.lock().pending.values().any(|request| request.role != Role::Listen)
    }

    pub fn close(&self, failure: &Failure) {
        self.0.lock().closed.get_or_insert_with(|| failure.clone());
    }

    pub fn fail_all(&self, failure: &Failure) {
        let pending = std::mem::take(&mut self.0.lock().pending);
        for request in pending.into_values() {
            let error = Error::connection(failure.clone()).may_have_run(request.ticket.abandon());
            _ = request.reply.send(Err(error));
        }
    }

    /// Makes room for one more cancellation on its way out, if fewer than `limit` are.
    pub fn begin_cancelling(&self, limit: usize) -> bool {
        let mut state = self.0.lock();
        let has_room = state.cancelling < limit;
        state.cancelling += usize::from(has_room);
        has_room
    }

    pub fn end_cancelling(&self) {
        self.0.lock().cancelling -= 1;
    }
}
