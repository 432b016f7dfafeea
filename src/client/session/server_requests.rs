//! Hands a server's requests to the host's handlers, and sends their answers.

use std::sync::Arc;

use serde_json::value::RawValue;
use tokio::time::timeout;
use tracing::debug;

use super::{Connection, pending::Doubt};
use crate::{
    client::handlers::{CallScope, Plan},
    protocol::{RpcError, json, our_id, related_task, response, with_related_task},
    transports::Ticket,
};

/// Answers that wait for a server to read them. Further requests, pings too, get none.
const MAX_OPEN_REQUESTS: usize = 4096;
/// On HTTP/1 each takes a socket, which a flood of pings must not use up.
pub(super) const MAX_SENDING_ANSWERS: usize = 32;
/// Each open request keeps its id.
const MAX_ID_BYTES: usize = 1024;

impl Connection {
    /// Starts to answer a request that the server has sent.
    pub(super) fn answer(
        &self,
        id: &RawValue,
        method: &str,
        params: Option<&RawValue>,
        stream: Option<&Ticket>,
    ) {
        self.respond(id, params.and_then(related_task), || {
            let plan = self.server.handlers.plan(method, params, is_tied(params, stream));
            (plan, self.cause_of(params, stream))
        });
    }

    /// `plan` is asked only if the request gets an answer. It also gives the call that caused it.
    pub(super) fn respond(
        &self,
        id: &RawValue,
        task: Option<String>,
        plan: impl FnOnce() -> (Result<Plan, RpcError>, Option<Arc<CallScope>>),
    ) {
        if !self.has_room_to_answer(id) {
            return debug!("a request from the server is left unanswered");
        }
        let (plan, call) = plan();
        let (key, id) = (Box::from(id.get()), json::owned_line(id));
        // Held across the spawn, so that the task cannot remove its entry before it is there.
        let mut serving = self.serving.lock();
        let answering = self.spawn(|session| {
            let key = Box::clone(&key);
            async move {
                let mut outcome = session.server.handlers.run(plan, call).await;
                if let (Ok(result), Some(task)) = (&mut outcome, task) {
                    *result = with_related_task(result, &task);
                }
                if let Some(ours) = our_id(&id) {
                    session.pending.change_doubt(ours, Doubt::None, Doubt::SharesId);
                }
                let send = async {
                    let _turn = session.sending_answers.acquire().await;
                    session.send_one_way(session.one_way(response(&id, &outcome))).await
                };
                _ = timeout(session.server.settings().timeout, send).await;
                session.serving.lock().remove(&key);
            }
        });
        serving.extend(answering.map(|answering| (key, answering)));
    }

    pub(super) fn has_room_to_answer(&self, id: &RawValue) -> bool {
        let serving = self.serving.lock();
        let is_full = serving.len() >= MAX_OPEN_REQUESTS || serving.contains_key(id.get());
        !is_full && id.get().len() <= MAX_ID_BYTES && !self.is_stateless()
    }

    /// The call that a request or a notification belongs to. Unless it [is tied](is_tied) to one,
    /// that is the only call that may be running.
    pub(super) fn cause_of(
        &self,
        params: Option<&RawValue>,
        stream: Option<&Ticket>,
    ) -> Option<Arc<CallScope>> {
        match params.and_then(related_task) {
            Some(task) => self.server.tasks.scope_of(&task),
            None => self.pending.cause(stream, self.server.tasks.count(None)),
        }
    }

    /// As [`cause_of`](Self::cause_of), but never a guess.
    pub(super) fn certain_cause_of(
        &self,
        params: Option<&RawValue>,
        stream: Option<&Ticket>,
    ) -> Option<Arc<CallScope>> {
        is_tied(params, stream).then(|| self.cause_of(params, stream)).flatten()
    }

    pub(super) fn stop_answering(&self, id: &str) {
        let task = self.serving.lock().remove(id);
        task.inspect(|task| task.abort());
    }
}

/// Whether the wire itself says which call a message belongs to: by a task, or by an HTTP stream.
pub(super) fn is_tied(params: Option<&RawValue>, stream: Option<&Ticket>) -> bool {
    stream.is_some() || params.and_then(related_task).is_some()
}
