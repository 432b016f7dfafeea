//! Messages that are too large or not clean JSON. Each costs its own call, and no other.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use serde_json::value::RawValue;
use tokio::time::sleep;

use super::{Connection, pending::Doubt};
use crate::{
    policy::{Failure, FailureKind},
    protocol::{Message, Outcome, Outline, RpcError, Salvaged, read_frame},
    transports::Ticket,
};

/// A server that has only logged its reply sends the real one right after.
const WAIT_FOR_CLEAN_REPLY: Duration = Duration::from_millis(100);
/// We never send these, so they cannot come from a log of what the server has received.
const SERVER_METHODS: [&str; 3] = ["sampling/createMessage", "elicitation/create", "roots/list"];

impl Connection {
    pub(super) fn on_oversized(&self, outline: Outline) {
        let limit = self.server.settings().max_message_bytes;
        let problem = format!(
            "is larger than the limit of {limit} bytes; raise `max_message_bytes` if that is expected"
        );
        match outline {
            Outline::Reply(id) => {
                let message = format!("the server's reply {problem}");
                let failure = Failure::new(FailureKind::MessageTooLarge, message);
                self.on_reply(id, Outcome::Unreadable(failure), None);
            }
            Outline::Request(id) => {
                let refusal =
                    RpcError::new(RpcError::INVALID_PARAMS, format!("the request {problem}"));
                let id = serde_json::from_str(&id).unwrap_or(RawValue::NULL);
                self.respond(id, None, || (Err(refusal), None));
            }
        }
    }

    /// Makes what it can of a frame that holds no clean message.
    pub(super) fn salvage(&self, frame: &[u8], stream: Option<&Ticket>) {
        if self.logs_its_replies.load(Relaxed) {
            return;
        }
        let mut salvager = std::mem::take(&mut *self.salvager.lock());
        salvager.read(frame, |found| match found {
            Salvaged::Message(Outline::Request(_), text) => self.take_request(text, stream),
            Salvaged::Message(Outline::Reply(id), text) => {
                self.fall_back_on(id, stream, || Ok(text.to_vec()));
            }
            Salvaged::BrokenReply(id, problem) => self.fall_back_on(id, stream, || Err(problem)),
        });
        *self.salvager.lock() = salvager;
    }

    fn take_request(&self, text: &[u8], stream: Option<&Ticket>) {
        read_frame(text, |message, source| {
            if matches!(&message, Message::Request { method, .. } if SERVER_METHODS.contains(&&**method))
            {
                self.receive(message, source, stream);
            }
        });
    }

    /// Ends a request with this reply, or this problem, unless a clean reply follows.
    fn fall_back_on(
        &self,
        id: u64,
        stream: Option<&Ticket>,
        reply: impl FnOnce() -> Result<Vec<u8>, String>,
    ) {
        if !self.pending.change_doubt(id, Doubt::None, Doubt::HasFallback) {
            return;
        }
        let reply = reply();
        let end = move |session: &Self| {
            session.pending.change_doubt(id, Doubt::HasFallback, Doubt::None);
            match reply {
                Ok(text) => _ = read_frame(&text, |it, source| session.receive(it, source, None)),
                Err(problem) => session.on_reply(id, Outcome::malformed(&problem), None),
            }
        };
        // A call's own HTTP stream carries no log, and may end at once.
        if stream.is_some() {
            return end(self);
        }
        self.spawn(|session| async move {
            sleep(WAIT_FOR_CLEAN_REPLY).await;
            end(&session);
        });
    }
}
