//! One open request of a host's, and the way back for its reply.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use tokio::task::AbortHandle;

use super::{
    budget::Use,
    message::{self, Id, Outcome},
    outbox::{Kind, Outbox, SESSION_STREAM, StreamId},
    peer::Peer,
    profile::Profile,
    translate::{failure, for_stateless_host},
};
use crate::{
    client::{
        error::{Error, ErrorKind},
        session::relay::{Relayed, Reply},
    },
    protocol::{RawMessage, RpcError, json},
    util::lock::Lock,
};

/// Where the replies to one frame go. Its stream ends, and a batch is sent, when the last of its
/// requests lets go of this.
pub(super) struct Replies {
    pub outbox: Arc<Outbox>,
    pub stream: StreamId,
    pub batch: Option<Lock<Vec<Bytes>>>,
}

impl Replies {
    /// False if the host is too far behind.
    pub fn send(&self, purpose: Use, text: String, code: Option<i64>) -> bool {
        let Some(bytes) = self.outbox.share.hold(purpose, text) else { return false };
        match &self.batch {
            Some(batch) => batch.lock().push(bytes),
            None => _ = self.outbox.push(self.stream, Kind::Reply(code), bytes),
        }
        true
    }

    pub fn send_short(&self, id: Option<&str>, outcome: &Outcome) {
        self.send(Use::Refusal, message::reply(id, outcome), code_of(outcome));
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        let batch = self.batch.take().map(|batch| std::mem::take(&mut *batch.lock()));
        if let Some(batch) = batch.filter(|batch| !batch.is_empty()) {
            let array = format!("[{}]", String::from_utf8_lossy(&batch.join(&b',')));
            self.send(Use::Refusal, array, None);
        }
        if self.stream != SESSION_STREAM {
            self.outbox.close(self.stream);
        }
    }
}

pub(super) struct Waiter {
    pub peer: Arc<Peer>,
    pub id: Id,
    pub method: Box<str>,
    pub profile: Arc<Profile>,
    pub stream: StreamId,
    pub progress_token: Option<Box<str>>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// `None` once it has been answered or cancelled.
    replies: Option<Arc<Replies>>,
    is_cancelled: bool,
    task: Option<AbortHandle>,
    relayed: Weak<Relayed>,
}

impl Waiter {
    pub fn new(
        peer: &Arc<Peer>,
        (id, request, profile): (Id, &RawMessage, Arc<Profile>),
        replies: &Arc<Replies>,
    ) -> Arc<Self> {
        Arc::new(Self {
            peer: peer.clone(),
            id,
            method: request.method().into(),
            profile,
            stream: replies.stream,
            progress_token: request.param(&["_meta", "progressToken"]).map(Into::into),
            state: Lock::new(State { replies: Some(replies.clone()), ..State::default() }),
        })
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().replies.is_some()
    }

    /// Whether the host would soon read a message on this request's stream.
    pub fn is_heard(&self) -> bool {
        let outbox = &self.peer.outbox;
        self.is_open() && outbox.takes_events(self.stream) && outbox.has_reader(Some(self.stream))
    }

    pub fn runs_in(&self, task: AbortHandle) {
        let mut state = self.state.lock();
        match state.is_cancelled {
            true => task.abort(),
            false => state.task = Some(task),
        }
    }

    pub fn is_relayed_as(&self, request: &Arc<Relayed>) {
        self.state.lock().relayed = Arc::downgrade(request);
    }

    /// Sends a server's own reply.
    pub fn pass(&self, Reply { text, outcome }: Reply<'_>) {
        let code = |error| json::field(error, "code").unwrap_or(RpcError::INTERNAL_ERROR);
        self.send(text, outcome.err().map(code));
    }

    /// Only the first reply counts.
    fn send(&self, text: String, code: Option<i64>) {
        if let Some(replies) = self.finish()
            && !replies.send(Use::Reply, text, code)
        {
            let message = "the server's reply was dropped, because too much is waiting to be read";
            let error = Error::new(ErrorKind::Overloaded, message).may_have_run(true);
            let outcome = self.for_host(failure(&self.method, None, &error));
            replies.send_short(Some(&self.id), &outcome);
        }
    }

    /// Sends an outcome, in the form of the host's revision.
    pub fn reply(&self, outcome: Outcome) {
        if self.is_open() {
            let outcome = self.for_host(outcome);
            self.send(message::reply(Some(&self.id), &outcome), code_of(&outcome));
        }
    }

    /// Ends the request without a reply, and tells its server: with `notification`, if the host sent one.
    pub fn cancel(&self, notification: Option<RawMessage>) {
        let Some(_replies) = self.finish() else { return };
        let (task, relayed) = {
            let mut state = self.state.lock();
            state.is_cancelled = true;
            (state.task.take(), state.relayed.upgrade())
        };
        relayed.zip(notification).into_iter().for_each(|(request, it)| request.cancel(it));
        task.inspect(|task| task.abort());
    }

    fn finish(&self) -> Option<Arc<Replies>> {
        let replies = self.state.lock().replies.take();
        replies.inspect(|_| self.peer.finish(&self.id))
    }

    fn for_host(&self, outcome: Outcome) -> Outcome {
        match self.profile.revision.is_stateless() {
            true => for_stateless_host(&self.method, outcome, self.peer.server_info().as_deref()),
            false => outcome,
        }
    }
}

fn code_of(outcome: &Outcome) -> Option<i64> {
    outcome.as_ref().err().map(RpcError::code)
}
