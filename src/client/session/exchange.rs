//! One request and its reply, or one message that has none.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    Connection,
    pending::{Doubt, LazyReply, Pending, Reply, Role},
    relay::Relayed,
};
use crate::{
    client::{
        error::Error,
        handlers::{CallScope, Direction},
    },
    policy::{Failure, FailureKind, delivery::ends_session, liveness::CallEnd},
    protocol::{
        LazyRaw, Method, Progress, RequestBuilder, Revision, header_value, json, members_of,
        meta_key, notification,
    },
    transports::{BoxFuture, Channel, MessageKind, Outgoing, Ticket, TransportKind},
    util::{
        clock::Deadline,
        unwind::{CatchPanic, Panic},
    },
};

/// One sending of a request.
pub(super) struct Sending<'a> {
    pub builder: &'a mut RequestBuilder,
    pub role: Role,
    pub revision: Revision,
    /// Further parameters, and the host's `_meta`, as runs of members.
    pub more: &'a str,
    pub meta: &'a str,
    /// Headers beyond `Mcp-Method` and `Mcp-Name`, for stateless HTTP.
    pub headers: Vec<(String, String)>,
    pub wants_progress: bool,
    pub progress: Option<mpsc::Sender<Progress>>,
    pub scope: Option<Arc<CallScope>>,
    pub relayed: Option<Arc<Relayed>>,
    /// Whether it declares the tasks extension.
    pub takes_tasks: bool,
    /// In place of the host's, for a stateless server.
    pub capabilities: Option<&'a Map<String, Value>>,
    pub repeatable: bool,
    pub attended: bool,
}

/// A request on its way. Dropping it before the reply cancels it.
pub(super) struct Exchange<'s> {
    session: &'s Connection,
    pub id: u64,
    pub ticket: Ticket,
    /// How the call has ended if this is dropped before its reply.
    given_up_as: CallEnd,
    may_start_a_task: bool,
    sending: Option<CatchPanic<BoxFuture<'s, Result<(), Failure>>>>,
    /// `None` once `pending` no longer holds the request.
    reply: Option<oneshot::Receiver<LazyReply>>,
}

impl Connection {
    /// The revision that was agreed, or the one that we offer first.
    pub fn revision(&self) -> Revision {
        self.negotiated
            .get()
            .map_or(Revision::NEWEST_HANDSHAKE, |negotiated| negotiated.info.revision())
    }

    pub fn is_stateless(&self) -> bool {
        self.revision().is_stateless()
    }

    /// Whether requests are repeated in headers, and cancelled by closing their stream.
    pub(super) fn is_stateless_http(&self, revision: Revision) -> bool {
        revision.is_stateless() && self.transport() == Some(TransportKind::Http)
    }

    pub fn pid(&self) -> Option<u32> {
        self.channel.get()?.pid()
    }

    pub fn transport(&self) -> Option<TransportKind> {
        self.channel.get().map(|channel| channel.kind())
    }

    /// A request of our own, which is always safe to repeat.
    pub(super) fn sending<'a>(&self, builder: &'a mut RequestBuilder, role: Role) -> Sending<'a> {
        Sending {
            builder,
            role,
            revision: self.revision(),
            more: "",
            meta: "",
            headers: Vec::new(),
            wants_progress: false,
            progress: None,
            scope: None,
            relayed: None,
            takes_tasks: true,
            capabilities: None,
            repeatable: true,
            attended: false,
        }
    }

    pub(super) async fn ask(&self, request: Sending<'_>) -> Reply {
        self.start(request)?.reply().await.map(LazyRaw::into_raw)
    }

    pub(super) fn start(&self, request: Sending<'_>) -> Result<Exchange<'_>, Error> {
        let Sending { role, revision, mut headers, repeatable, attended, .. } = request;
        let channel = self.channel()?;
        let (ticket, (sender, reply)) = (Ticket::default(), oneshot::channel());
        let is_relayed = request.relayed.is_some();
        let pending = Pending {
            role,
            ticket: ticket.clone(),
            reply: sender,
            progress: request.progress,
            progressed_at: None,
            scope: request.scope,
            doubt: Doubt::None,
            relayed: request.relayed,
        };
        if role == Role::Call {
            self.gate.call_sent();
        }
        let id = self.pending.insert(pending).map_err(Error::connection)?;
        let ours = if revision.is_stateless() && !is_relayed {
            self.stateless_meta(revision, request.takes_tasks, request.capabilities)
        } else {
            String::new()
        };
        let body =
            request.builder.finish(id, request.more, [request.meta, &ours], request.wants_progress);
        if self.is_stateless_http(revision) {
            headers.push(method_header(request.builder.method()));
            headers.extend(
                request.builder.subject().map(|it| ("Mcp-Name".to_owned(), header_value(it))),
            );
        }
        let kind = match role {
            Role::Opening => MessageKind::Opening,
            Role::Listen => MessageKind::Listen,
            Role::Call => MessageKind::Call,
            Role::Probe | Role::Internal => MessageKind::Request,
        };
        let message = Outgoing {
            body,
            kind,
            ticket: ticket.clone(),
            revision,
            headers,
            repeatable,
            attended,
        };
        Ok(Exchange {
            session: self,
            id,
            ticket,
            given_up_as: CallEnd::Dropped,
            may_start_a_task: request.builder.is(Method::CALL_TOOL) && !is_relayed,
            sending: Some(self.transmit(channel, message)),
            reply: Some(reply),
        })
    }

    fn transmit<'s>(
        &self,
        channel: &'s Arc<dyn Channel>,
        message: Outgoing,
    ) -> CatchPanic<BoxFuture<'s, Result<(), Failure>>> {
        CatchPanic(match self.server.tap(Direction::Sent, &message.body) {
            Ok(()) => channel.send(message),
            Err(failure) => Box::pin(async { Err(failure) }),
        })
    }

    fn channel(&self) -> Result<&Arc<dyn Channel>, Error> {
        let unopened = || Failure::new(FailureKind::Closed, "the connection is not open");
        self.channel.get().ok_or_else(|| Error::connection(unopened()))
    }

    /// What the stateless revision puts in the `_meta` of every request.
    fn stateless_meta(
        &self,
        revision: Revision,
        takes_tasks: bool,
        capabilities: Option<&Map<String, Value>>,
    ) -> String {
        let client = &self.server.handlers.client;
        let mut meta = match self.negotiated.get().filter(|_| capabilities.is_none()) {
            Some(negotiated) => negotiated.meta[usize::from(takes_tasks)].clone(),
            None => {
                client.stateless_meta(revision, &self.server.settings(), takes_tasks, capabilities)
            }
        };
        if let Some(level) = self.server.carryover.lock().log_level {
            meta.extend([",", &members_of(&json!({ meta_key::LOG_LEVEL: level }))]);
        }
        meta
    }

    pub(super) async fn send_notification(
        &self,
        method: &str,
        params: &RawValue,
        ticket: Ticket,
        attended: bool,
    ) -> Result<(), Error> {
        let needs_headers = self.is_stateless_http(self.revision());
        let headers = if needs_headers { vec![method_header(method)] } else { Vec::new() };
        let message =
            Outgoing { ticket, headers, attended, ..self.one_way(notification(method, params)) };
        self.send_one_way(message).await
    }

    pub(super) fn one_way(&self, body: Bytes) -> Outgoing {
        Outgoing {
            body,
            kind: MessageKind::OneWay,
            ticket: Ticket::default(),
            revision: self.revision(),
            headers: Vec::new(),
            repeatable: true,
            attended: false,
        }
    }

    pub(super) async fn send_one_way(&self, message: Outgoing) -> Result<(), Error> {
        let ticket = message.ticket.clone();
        let send = async { self.transmit(self.channel.wait().await, message).await };
        let failure = tokio::select! {
            biased;
            failure = self.ended.wait() => failure.clone(),
            sent = send => match sent.unwrap_or_else(|panic| Err(self.sending_panicked(panic))) {
                Ok(()) => return Ok(()),
                Err(failure) => failure,
            },
        };
        Err(self.sending_failed(failure, &ticket))
    }

    /// Only on HTTP does each open request have a way back of its own.
    fn is_http(&self) -> bool {
        matches!(self.transport(), Some(TransportKind::Http | TransportKind::Sse))
    }

    fn sending_failed(&self, failure: Failure, ticket: &Ticket) -> Error {
        match ends_session(&failure, self.is_http()) {
            true if self.is_http() => self.retire(failure.clone()),
            true => self.abort(failure.clone()),
            false => {}
        }
        Error::connection(failure).may_have_run(ticket.abandon())
    }

    /// On HTTP it was a hook of this one request. Any other transport may have been left broken.
    fn sending_panicked(&self, panic: Panic) -> Failure {
        let failure = self.server.context.panicked("sending a message", &panic);
        if !self.is_http() {
            self.abort(failure.clone());
        }
        failure
    }

    /// Tells the server, at best effort, that nobody waits for a request any more.
    fn cancel(&self, id: u64) {
        /// Room for our own requests, beside one cancellation for each of the host's calls.
        const SPARE: usize = 64;
        let settings = self.server.settings();
        if self.is_stateless_http(self.revision())
            || !self.pending.begin_cancelling(settings.max_concurrent_calls + SPARE)
        {
            return;
        }
        let limit = settings.timeout.max(settings.keepalive_timeout);
        self.spawn(|session| async move {
            let params =
                json::raw(&json!({ "requestId": id, "reason": "the client stopped waiting" }));
            let cancelled = session.send_notification(
                "notifications/cancelled",
                &params,
                Ticket::default(),
                false,
            );
            _ = timeout(limit, cancelled).await;
            session.pending.end_cancelling();
        });
    }
}

pub(super) fn method_header(method: &str) -> (String, String) {
    ("Mcp-Method".to_owned(), header_value(method))
}

impl Exchange<'_> {
    /// Cancel safe. It must not be awaited again once it has resolved.
    pub fn reply(&mut self) -> impl Future<Output = LazyReply> {
        poll_fn(|cx| self.poll_reply(cx))
    }

    /// The error of a call whose deadline has passed. Dropping the exchange then reports it so.
    pub fn time_out(&mut self, deadline: &Deadline) -> Error {
        self.given_up_as = CallEnd::TimedOut;
        Error::timed_out(deadline).may_have_run(self.ticket.abandon())
    }

    /// Takes the request out of `pending`, unless its reply or the session's end already has.
    fn withdraw(&self, end: CallEnd) -> Option<Role> {
        let role = self.session.pending.withdraw(self.id)?;
        if role == Role::Call {
            self.session.call_ended(end);
        }
        Some(role)
    }

    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<LazyReply> {
        if let Some(sending) = &mut self.sending
            && let Poll::Ready(sent) = Pin::new(sending).poll(cx)
        {
            self.sending = None;
            if let Err(failure) =
                sent.unwrap_or_else(|panic| Err(self.session.sending_panicked(panic)))
                && !self.ticket.is_answered()
            {
                self.withdraw(CallEnd::Failed);
                self.reply = None;
                return Poll::Ready(Err(self.session.sending_failed(failure, &self.ticket)));
            }
        }
        let Some(reply) = &mut self.reply else { return Poll::Pending };
        let reply = ready!(Pin::new(reply).poll(cx));
        (self.sending, self.reply) = (None, None);
        Poll::Ready(
            reply.unwrap_or_else(|_| Err(Error::stopped().may_have_run(self.ticket.abandon()))),
        )
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let Some(mut reply) = self.reply.take() else { return };
        match self.withdraw(self.given_up_as) {
            Some(Role::Opening) => {}
            Some(_) if self.ticket.abandon() => self.session.cancel(self.id),
            Some(_) => {}
            None if self.may_start_a_task => {
                if let Ok(Ok(result)) = reply.try_recv() {
                    self.session.cancel_if_task(result.raw());
                }
            }
            None => {}
        }
    }
}

/// The failure of an attempt or a session that one of our own requests has led to.
pub(super) fn failure_of(method: &str, error: &Error) -> Failure {
    match (error.failure(), error.rpc()) {
        (Some(failure), _) => failure.clone(),
        (None, Some(refusal)) => {
            let message = format!("the server refused {method}: {refusal}");
            Failure::new(FailureKind::Rejected, message).with_source(refusal.abridged())
        }
        _ => Failure::new(FailureKind::Other, format!("{method} failed: {error}")),
    }
}
