//! The read path. Nothing here waits.

use std::sync::{Weak, atomic::Ordering::Relaxed};

use serde_json::value::RawValue;
use tracing::warn;

use super::{
    Connection, TaskEvent,
    pending::{Doubt, Role},
};
use crate::{
    client::{error::Error, handlers::Direction},
    policy::{Failure, liveness::CallEnd},
    protocol::{
        LazyRaw, Message, Notice, NoticeKind, Outcome, Outline, Source, json, our_id, read_frame,
    },
    transports::{Recipient, Ticket},
    util::{
        clock::now,
        unwind::{Panic, catch},
    },
};

impl Recipient for Weak<Connection> {
    fn deliver(&self, frame: &[u8]) -> bool {
        self.upgrade().is_some_and(|session| session.receive_frame(frame, None))
    }

    fn deliver_on(&self, frame: &[u8], stream: &Ticket) -> bool {
        self.upgrade().is_some_and(|session| session.receive_frame(frame, Some(stream)))
    }

    fn oversized(&self, outline: Outline) {
        self.upgrade().inspect(|session| session.on_oversized(outline));
    }

    fn lost(&self, failure: Failure) {
        self.upgrade().inspect(|session| session.abort(failure));
    }

    fn retire(&self, failure: Failure) {
        self.upgrade().inspect(|session| session.retire(failure));
    }

    fn panicked(&self, panic: &Panic) {
        if let Some(session) = self.upgrade() {
            session.abort(session.server.context.panicked("running the transport", panic));
        }
    }

    fn token_changed(&self) {
        if let Some(session) = self.upgrade().filter(|session| session.has_private_tools()) {
            session.tools_may_have_changed();
        }
    }

    fn is_awaited(&self) -> bool {
        self.upgrade().is_some_and(|session| session.pending.is_awaited())
    }
}

impl Connection {
    fn receive_frame(&self, frame: &[u8], stream: Option<&Ticket>) -> bool {
        // The message must still reach its call, which may have run.
        if let Err(failure) = self.server.tap(Direction::Received, frame) {
            warn!("{failure}");
        }
        let is_clean = read_frame(frame, |message, source| self.receive(message, source, stream));
        if !is_clean {
            self.salvage(frame, stream);
        }
        is_clean
    }

    pub(super) fn receive(
        &self,
        message: Message<'_>,
        source: Source<'_>,
        stream: Option<&Ticket>,
    ) {
        match message {
            Message::Reply { id: Some(id), outcome } => self.on_reply(id, outcome, Some(source)),
            Message::Reply { id: None, .. } => {}
            Message::Request { id, method, params } => {
                if !self.relay_request((id, &method), params, source.text, stream) {
                    self.answer(id, &method, params, stream);
                }
            }
            Message::Notification { params: Some(params), .. } if json::is_too_deep(params) => {}
            Message::Notification { method, params } => {
                if !self.relay_notification(params, source.text, stream) {
                    self.on_notification(&method, params, stream);
                }
            }
        }
    }

    pub(super) fn on_reply(&self, id: u64, outcome: Outcome<'_>, source: Option<Source<'_>>) {
        let Some(request) = self.pending.remove(id) else {
            if let (true, Outcome::Result(result)) = (self.pending.replied_late(id), outcome) {
                self.cancel_if_task(LazyRaw::copy_of(result).raw());
            }
            self.heard_of(id);
            return;
        };
        request.ticket.mark_answered();
        if request.doubt == Doubt::HasFallback {
            self.logs_its_replies.store(true, Relaxed);
        }
        match (request.role, &outcome) {
            (Role::Call, Outcome::Result(_)) => self.call_ended(CallEnd::Result),
            (Role::Call, Outcome::Error(_)) => self.call_ended(CallEnd::Refused),
            (Role::Call, Outcome::Unreadable(_)) => {
                self.heard();
                self.call_ended(CallEnd::Failed);
            }
            (Role::Probe, Outcome::Result(_)) => self.gate.report(|liveness| liveness.prove(now())),
            (Role::Listen, _) => {}
            (Role::Opening | Role::Probe | Role::Internal, _) => self.heard(),
        }
        if let Some(relayed) = &request.relayed {
            self.relay_reply((id, request.role), relayed, &outcome, source);
        }
        let is_passed_on = request.relayed.is_some() && request.role != Role::Opening;
        _ = request.reply.send(match outcome {
            Outcome::Result(_) if is_passed_on => Ok(LazyRaw::copy_of("null")),
            Outcome::Result(result) => Ok(LazyRaw::copy_of(result)),
            Outcome::Error(error) => Err(Error::from_reply(error, &self.server.context.secrets)),
            Outcome::Unreadable(failure) => Err(Error::connection(failure).may_have_run(true)),
        });
    }

    fn on_notification(&self, method: &str, params: Option<&RawValue>, stream: Option<&Ticket>) {
        match (NoticeKind::of(method), method, params) {
            (NoticeKind::ToolsChanged, ..) => self.tools_may_have_changed(),
            (NoticeKind::Progress, _, Some(params)) => self.progressed(params),
            (_, "notifications/tasks" | "notifications/tasks/status", Some(params)) => {
                let id = json::field::<String>(params, "taskId");
                self.server.tasks.send(
                    |task| Some(&*task.id) == id.as_deref(),
                    || TaskEvent::Status(json::owned_line(params)),
                );
            }
            (_, "notifications/cancelled", Some(params)) => {
                return self.cancelled_by_server(params);
            }
            (_, "notifications/subscriptions/acknowledged", params) => {
                return self.acknowledged(params.unwrap_or(RawValue::NULL));
            }
            // It comes whenever a person is done, so whatever call is open then has not caused it.
            (_, "notifications/elicitation/complete", _) => {}
            (NoticeKind::Log | NoticeKind::Other, ..) => {
                let cause = self.certain_cause_of(params, stream);
                if let Some(receive) = cause.and_then(|it| it.on_notice.clone()) {
                    let received = catch(|| receive(Notice::new(method, params)));
                    return received.unwrap_or_else(|panic| {
                        warn!("{}", self.server.context.panicked("taking a notification", &panic));
                    });
                }
            }
            _ => {}
        }
        if let Some(event_sink) = self.server.event_sink.upgrade() {
            event_sink.notice(Notice::new(method, params));
        }
    }

    /// A reply or progress shows life even if its request has been given up. False if the id is not ours.
    pub(super) fn heard_of(&self, id: u64) -> bool {
        self.pending.has_issued(id).then(|| self.heard()).is_some()
    }

    fn progressed(&self, params: &RawValue) {
        let Some(id) = json::member(params, "progressToken").and_then(our_id) else { return };
        self.heard_of(id);
        let reported = self.pending.update(id, |request| {
            request.progressed_at = Some(now());
            request.report(params);
        });
        if reported.is_none() {
            self.server.tasks.send(
                |task| task.origin == Some((self.number, id)),
                || TaskEvent::Progress(json::owned_line(params)),
            );
        }
    }

    /// A stateless server cancels only our listening stream; any other, only its own requests.
    fn cancelled_by_server(&self, params: &RawValue) {
        let Some(id) = json::member(params, "requestId") else { return };
        if !self.is_stateless() {
            return self.stop_answering(id.get());
        }
        let is_listening =
            |id: &u64| self.pending.update(*id, |request| request.role) == Some(Role::Listen);
        if let Some(id) = our_id(id).filter(is_listening) {
            self.on_reply(id, Outcome::Result("null"), None);
        }
    }
}
