//! A host's requests, notifications and cancellations, on their way to the server.

use std::{future::poll_fn, pin::pin, sync::Arc};

use serde_json::value::RawValue;
use tokio::{
    sync::MutexGuard,
    time::{sleep, timeout},
};

use super::Relayed;
use crate::{
    client::{
        error::Error,
        handlers::CallScope,
        session::{
            Connection, Operation,
            exchange::{Exchange, Sending, method_header},
            needs_tasks_extension,
            pending::Role,
        },
    },
    policy::liveness::CallEnd,
    protocol::{List, Method, RawMessage, RequestBuilder},
    transports::Outgoing,
    util::clock::Deadline,
};

const INITIALIZED: &str = "notifications/initialized";

/// Sends a request as it was written. Gives false, and the server has not run it, if it must be
/// translated or checked, which the library's own calls do.
pub(crate) struct Passing<'a> {
    pub request: &'a Arc<Relayed>,
    pub scope: Option<Arc<CallScope>>,
    pub turn: Option<MutexGuard<'a, ()>>,
}

impl Operation for Passing<'_> {
    type Output = bool;

    fn is_repeatable(&self) -> bool {
        Method::named(self.request.message.method()).is_some_and(|method| method.is_repeatable)
    }

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<bool, Error> {
        let request = self.request;
        if request.ended.initialized() {
            return Ok(true);
        }
        if !session.takes_as_written(request) {
            return Ok(false);
        }
        if let Some(relay) = session.relay().filter(|_| request.is(Method::LISTEN)) {
            relay.history.lock().add_listen(request);
            session.keep_listening_for(request.clone());
            return Ok(true);
        }
        let mut exchange = session.start_relayed(request, Role::Call, self.scope.clone())?;
        let id = exchange.id;
        let progressed_at = || session.pending.update(id, |it| it.progressed_at.take())?;
        let reply = {
            let reply = pin!(in_turn(self.turn.take(), exchange.reply()));
            deadline.within_progress(reply, progressed_at).await
        };
        match reply.ok_or_else(|| exchange.time_out(deadline))? {
            Err(error) if needs_tasks_extension(&error) && request.is_awaited() => Ok(false),
            reply => reply.map(|_| true),
        }
    }
}

/// Reads a whole list. Unlike a host's call it does not prove the session, so a server that crashes
/// after each list still uses up its retries.
pub(crate) struct QuietListing(pub List);

impl Operation for QuietListing {
    type Output = Vec<Box<RawValue>>;

    fn is_repeatable(&self) -> bool {
        true
    }

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<Self::Output, Error> {
        let is_tools = self.0.method == Method::LIST_TOOLS;
        if is_tools && !session.is_transparent() {
            session.with_deadline(deadline, session.relist(true)).await?;
            return Ok(session.visible_tools().iter().map(|it| it.json().to_owned()).collect());
        }
        let mut items =
            session.with_deadline(deadline, session.read_list(self.0, true)).await?.items;
        let filter = session.server.filter.lock().clone();
        items.retain(|item| !is_tools || filter.allows_item(item));
        Ok(items)
    }
}

impl Relayed {
    pub(super) fn is(&self, method: Method) -> bool {
        self.message.method() == method.name
    }

    /// Passes on the host's own `notifications/cancelled`, if the server has the request.
    pub fn cancel(&self, mut notification: RawMessage) {
        let sent = self.sent.lock().take().filter(|_| self.end(None));
        let Some((session, id, ticket)) = sent else { return };
        let Some(session) = session.upgrade() else { return };
        let role = session.pending.withdraw(id);
        if role.is_some() && ticket.abandon() && !session.is_stateless_http(session.revision()) {
            notification.set_param(&["requestId"], &id.to_string());
            session.spawn_eagerly(|it| async move { it.pass_on(notification, None).await });
        }
        if role == Some(Role::Call) {
            session.call_ended(CallEnd::Dropped);
        }
    }
}

impl Connection {
    fn takes_as_written(&self, request: &Relayed) -> bool {
        let (server, is_call) = (&self.server, request.is(Method::CALL_TOOL));
        let is_checked = match request.message.method() {
            "tools/call" if !server.handlers.client.approvers.is_empty() => true,
            // The filter has let the name pass, but the server might read another.
            "tools/call" if !request.message.has_plain_subject() && server.checks_tool_calls() => {
                true
            }
            "tools/list" => !server.filter.lock().is_empty(),
            "tools/call" | "prompts/get" | "resources/read" => {
                self.is_stateless() && server.settings().limits_input()
            }
            _ => false,
        };
        let needs_translation = match self.is_transparent() {
            // Some of its arguments may be repeated in headers, by the tool's schema.
            true => is_call && request.may_need_headers && self.is_stateless_http(self.revision()),
            false => {
                let tool = request.message.subject().filter(|_| is_call);
                let may_be_task = tool.is_some_and(|tool| self.requires_task(&tool).is_some());
                self.is_stateless() || request.revision.is_stateless() || may_be_task
            }
        };
        !is_checked && !needs_translation
    }

    fn start_relayed(
        &self,
        request: &Arc<Relayed>,
        role: Role,
        scope: Option<Arc<CallScope>>,
    ) -> Result<Exchange<'_>, Error> {
        let mut builder = RequestBuilder::relayed(request.message.clone());
        let repeatable = builder.is_repeatable() || role == Role::Listen;
        let sending = self.sending(&mut builder, role);
        let relayed = Some(request.clone());
        let exchange =
            self.start(Sending { relayed, scope, repeatable, attended: true, ..sending })?;
        *request.sent.lock() = Some((self.me.clone(), exchange.id, exchange.ticket.clone()));
        Ok(exchange)
    }

    /// Keeps a host's `subscriptions/listen` open in this session. It is no call, so the server may idle.
    pub(super) fn keep_listening_for(&self, request: Arc<Relayed>) {
        self.spawn_eagerly(|session| async move {
            let mut backoff = session.server.settings().policy.first_backoff();
            let listen = async {
                while let Ok(mut stream) = session.start_relayed(&request, Role::Listen, None) {
                    _ = stream.reply().await;
                    let wait = backoff.advance(&mut *session.server.jitter.lock());
                    sleep(wait).await;
                }
            };
            tokio::select! {
                biased;
                _ = request.ended.wait() => {}
                () = listen => {}
            }
        });
    }

    /// Sends a host's notification or response.
    pub(super) async fn pass_on(&self, message: RawMessage, turn: Option<MutexGuard<'_, ()>>) {
        let needs_header = message.has_method() && self.is_stateless_http(self.revision());
        let headers = Vec::from_iter(needs_header.then(|| method_header(message.method())));
        let message = Outgoing { headers, ..self.one_way(message.into_text().into()) };
        _ = timeout(self.server.settings().timeout, in_turn(turn, self.send_one_way(message)))
            .await;
    }
}

impl super::Relay {
    /// Sends a host's notification, if there is a session.
    pub async fn notify(
        &self,
        session: Option<Arc<Connection>>,
        message: RawMessage,
        turn: MutexGuard<'_, ()>,
    ) {
        let is_first_initialized = message.method() == INITIALIZED && {
            let known = &mut self.history.lock().initialized;
            known.is_none().then(|| *known = Some(message.clone())).is_some()
        };
        let Some(session) = session else { return };
        // Some servers run a request that has no id.
        let is_unchecked_call =
            message.method() == Method::CALL_TOOL.name && session.server.checks_tool_calls();
        if is_first_initialized && self.is_transparent() {
            // On HTTP, nothing may overtake it.
            let limit = session.server.settings().keepalive_timeout;
            _ = timeout(limit, session.send_initialized(message)).await;
        } else if !is_first_initialized && !is_unchecked_call {
            session.pass_on(message, Some(turn)).await;
        }
    }
}

/// Gives up the `turn` once `sending` has been polled, which puts its message in line.
async fn in_turn<T>(mut turn: Option<MutexGuard<'_, ()>>, sending: impl Future<Output = T>) -> T {
    let mut sending = pin!(sending);
    poll_fn(|cx| {
        let poll = sending.as_mut().poll(cx);
        turn.take();
        poll
    })
    .await
}
