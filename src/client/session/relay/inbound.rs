//! A server's replies, requests and notifications, on their way to a host. Nothing here waits.

use std::{
    future::pending,
    sync::{Arc, Weak, atomic::Ordering::SeqCst},
};

use serde_json::{json, value::RawValue};

use super::{Relayed, Reply, Withdraw};
use crate::{
    client::{
        handlers::{CallContext, CallScope},
        session::{Connection, pending::Role, server_requests::is_tied},
    },
    protocol::{
        LogLevel, Method, Outcome, RawMessage, RpcError, Source, json, meta_key, number_in,
        scrubbed, span_in,
    },
    transports::Ticket,
    util::{
        buffer_pool,
        clock::{Pause, now},
    },
};

const ROOTS: &str = "roots/list";
const ELICITATION: &str = "elicitation/create";
const TOKEN: [&str; 2] = ["_meta", "progressToken"];
const SUBSCRIPTION: [&str; 2] = ["_meta", meta_key::SUBSCRIPTION];
/// As many as may be in flight by default. Real tokens are far shorter than this.
const MAX_KEPT_TOKENS: usize = 1024;
const MAX_KEPT_TOKEN_BYTES: usize = 256;

/// The way back for the response to one request of a server's.
#[derive(Clone)]
pub(crate) struct Responder {
    session: Weak<Connection>,
    id: Arc<str>,
    is_for_roots: bool,
}

impl Responder {
    /// Sends the response under the server's id, unless the server has cancelled its request.
    pub fn respond(self, mut response: RawMessage) {
        let Some(session) = self.session.upgrade() else { return };
        // In this order, since the request is registered under the first lock.
        let serving = session.serving.lock();
        let asked = session.relaying.asked.lock().remove(&*self.id);
        drop(serving);
        if asked.is_some() {
            response.set_id(&self.id);
            session.spawn_eagerly(|session| async move {
                session.pass_on(response, None).await;
                session.stop_answering(&self.id);
                if self.is_for_roots {
                    _ = session.relaying.got_roots.set(());
                }
            });
        }
    }
}

/// Takes a request back from the host when its session ends.
struct WithdrawOnDrop(Withdraw);

impl Drop for WithdrawOnDrop {
    fn drop(&mut self) {
        self.0(None);
    }
}

impl Connection {
    /// Gives a reply to the host that waits for it. `source` is the message, if it is well formed.
    pub(in crate::client::session) fn relay_reply(
        &self,
        (id, role): (u64, Role),
        request: &Relayed,
        outcome: &Outcome<'_>,
        source: Option<Source<'_>>,
    ) {
        let outcome = match *outcome {
            Outcome::Result(result) => Ok(result),
            Outcome::Error(error) => Err(error),
            Outcome::Unreadable(_) => return,
        };
        let is_kept_back = match (role, outcome) {
            // The server may still be opened in the other era.
            (Role::Opening, Err(_)) => !request.revision.is_stateless(),
            // The next session takes the stream over.
            (Role::Listen, _) => self.has_ended(),
            // The library's own call can follow a task.
            (_, Err(error)) if !self.is_transparent() => {
                json::field(error, "code") == Some(RpcError::MISSING_CAPABILITY)
            }
            _ => false,
        };
        let on_reply = request.on_reply.lock().take_if(|_| !is_kept_back);
        let Some(on_reply) = on_reply else { return };
        if outcome.is_ok() {
            self.remember(id, request);
        }
        self.note_task(request, outcome);
        let text = self.reply_for_host(request, outcome, source);
        self.keep_buffers_for(text.len().max(request.message.text().len()));
        on_reply(Reply { text, outcome });
        request.end(None);
    }

    fn reply_for_host(
        &self,
        request: &Relayed,
        outcome: Result<&str, &RawValue>,
        source: Option<Source<'_>>,
    ) -> String {
        let id = request.message.id().unwrap_or("null");
        let (key, written) = outcome.map_or_else(|it| ("error", it.get()), |it| ("result", it));
        let changed = match outcome {
            Err(error) => Some(self.without_secrets(error)),
            Ok(result) if request.is(Method::LISTEN) => {
                let named = SUBSCRIPTION
                    .iter()
                    .try_fold(result, |object, key| json::members_of_text(object, [key])[0]);
                named.map(|ours| replaced(result, ours, id))
            }
            Ok(_) => None,
        };
        let changed = changed.filter(|changed| changed != written);
        let text = match (source.and_then(|it| Some((it.text, it.id?))), &changed) {
            (Some((text, ours)), None) => replaced(text, ours, id),
            _ => {
                let value = changed.as_deref().unwrap_or(written);
                format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{value}}}"#)
            }
        };
        match json::one_line(&text) {
            std::borrow::Cow::Borrowed(_) => text,
            std::borrow::Cow::Owned(line) => line,
        }
    }

    /// Its keys and its code stay as they are, and so do the URLs that a person must open.
    fn without_secrets(&self, error: &RawValue) -> String {
        let has_urls = json::field(error, "code") == Some(RpcError::URL_ELICITATION_REQUIRED);
        let (mut text, mut values) = (error.get().to_owned(), Vec::new());
        let is_object = json::for_each_member(error.get(), |key, value| {
            values.extend((key != "code" && !(key == "data" && has_urls)).then_some(value));
        });
        values.extend((!is_object).then_some(error));
        for value in values.into_iter().rev() {
            let clean = scrubbed(value, &self.server.context.secrets).unwrap_or_default();
            text.replace_range(span_in(error.get(), value.get()), clean.get());
        }
        text
    }

    /// Records what a request that has succeeded leaves behind.
    fn remember(&self, id: u64, request: &Relayed) {
        let message = &request.message;
        let is_subscribed = request.is(Method::SUBSCRIBE);
        if is_subscribed || request.is(Method::UNSUBSCRIBE) {
            let uri = message.string_param(&["uri"]);
            uri.inspect(|uri| self.server.remember_subscription(uri, is_subscribed));
        } else if request.is(Method::SET_LOG_LEVEL) {
            let level = message.param(&["level"]).and_then(|it| serde_json::from_str(it).ok());
            level.inspect(|level: &LogLevel| self.server.remember_log_level(*level));
        }
        let token = message.param(&TOKEN).filter(|it| it.len() <= MAX_KEPT_TOKEN_BYTES);
        if let Some(token) = token.filter(|_| self.is_transparent()) {
            let mut tokens = self.relaying.tokens.lock();
            tokens.truncate(MAX_KEPT_TOKENS - 1);
            tokens.push_front((id, token.into()));
        }
    }

    /// False if the library's handlers are to answer: they apply the limits that the user has set.
    pub(in crate::client::session) fn relay_request(
        &self,
        (id, method): (&RawValue, &str),
        params: Option<&RawValue>,
        text: &str,
        stream: Option<&Ticket>,
    ) -> bool {
        let Some(downstream) = self.downstream() else { return false };
        let is_limited = matches!(method, "sampling/createMessage" | ELICITATION)
            && self.server.settings().limits_input();
        if is_limited
            || !self.server.handlers.client.is_relay
            || (method == "ping" && !self.is_transparent())
        {
            return false;
        }
        let is_for_roots = method == ROOTS;
        let Some(message) = RawMessage::read(text).filter(|_| self.has_room_to_answer(id)) else {
            return false;
        };
        let cause = self.cause_of(params, stream);
        let call = context_of(cause.clone().filter(|_| is_tied(params, stream)));
        let key = Arc::<str>::from(json::one_line(id.get()));
        let responder = Responder { session: self.me.clone(), id: key.clone(), is_for_roots };
        // Held throughout, so that no response comes before the request is registered.
        let mut serving = self.serving.lock();
        let withdraw = match downstream.request(message, call, responder.clone()) {
            Ok(withdraw) => withdraw,
            Err(refusal) => {
                drop(serving);
                self.respond(id, None, || (Err(refusal), None));
                return true;
            }
        };
        self.relaying.asked.lock().insert((*key).into(), withdraw.clone());
        if is_for_roots {
            self.note_request_for_roots();
        }
        let asks_a_person = method == ELICITATION;
        let withdraw = WithdrawOnDrop(withdraw);
        let open = self.spawn(|session| async move {
            let _withdraw = withdraw;
            let clock = cause.as_ref().map_or(&session.server.context.clock, |call| &call.clock);
            let _paused = asks_a_person.then(|| clock.pause(Pause::Elicitation));
            // A transparent session leaves this to the server, which has the cancellation too.
            match cause.as_ref().filter(|_| !is_for_roots && !session.is_transparent()) {
                Some(call) => call.abandoned().await,
                None => pending().await,
            }
            responder.respond(RawMessage::of(&match asks_a_person {
                true => json!({ "jsonrpc": "2.0", "id": 0, "result": { "action": "cancel" } }),
                false => json!({ "jsonrpc": "2.0", "id": 0, "error": CallScope::given_up() }),
            }));
        });
        serving.extend(open.map(|open| ((*key).into(), open)));
        true
    }

    /// False if the notification is about a request or a task of the library's own.
    pub(in crate::client::session) fn relay_notification(
        &self,
        params: Option<&RawValue>,
        text: &str,
        stream: Option<&Ticket>,
    ) -> bool {
        let Some(downstream) = self.downstream() else { return false };
        let Some(mut message) = RawMessage::read(text) else { return true };
        let listen = self.relayed_at(&message, &SUBSCRIPTION).map(|(request, _)| request);
        if let Some(id) = listen.as_ref().and_then(|it| it.message.id()) {
            message.set_param(&SUBSCRIPTION, id);
        }
        let mut cause = self.certain_cause_of(params, stream);
        match message.method().strip_prefix("notifications/").unwrap_or_default() {
            "progress" => match self.restore_token(&mut message) {
                Some(call) => cause = call,
                None => return false,
            },
            "cancelled" if self.is_stateless() => {
                let Some((request, _)) = self.relayed_at(&message, &["requestId"]) else {
                    return false;
                };
                message.set_param(&["requestId"], request.message.id().unwrap_or("null"));
                downstream.notification(message, None);
                return request.is(Method::LISTEN) && request.end(None);
            }
            "cancelled" => {
                let id = message.param(&["requestId"]).unwrap_or_default();
                let asked = self.relaying.asked.lock().remove(id);
                asked.inspect(|withdraw| withdraw(Some(message)));
                return false;
            }
            "subscriptions/acknowledged" => match listen {
                Some(request) if request.is_accepted.swap(true, SeqCst) => return true,
                None if !self.is_transparent() => return false,
                _ => {}
            },
            "tasks" | "tasks/status" if !self.is_transparent() => return false,
            "tasks" | "tasks/status" => self.note_task_status(params.unwrap_or(RawValue::NULL)),
            "tools/list_changed" => self.tools_may_have_changed(),
            _ => {}
        }
        downstream.notification(message, context_of(cause));
        true
    }

    /// Puts the host's token in place of ours, and gives the call if it is still open. `None` if the
    /// token is not a host's.
    fn restore_token(&self, progress: &mut RawMessage) -> Option<Option<Arc<CallScope>>> {
        const PATH: [&str; 1] = ["progressToken"];
        let Some(id) = progress.param(&PATH).and_then(number_in).filter(|it| self.heard_of(*it))
        else {
            return self.is_transparent().then_some(None);
        };
        if let Some((request, call)) = self.relayed_at(progress, &PATH) {
            self.pending.update(id, |it| it.progressed_at = Some(now()));
            progress.set_param(&PATH, request.message.param(&TOKEN)?);
            return Some(call);
        }
        let tokens = self.relaying.tokens.lock();
        progress.set_param(&PATH, &tokens.iter().find(|(known, _)| *known == id)?.1);
        Some(None)
    }

    /// The open request of a host's whose id stands at `path`, and its call.
    fn relayed_at(
        &self,
        message: &RawMessage,
        path: &[&str],
    ) -> Option<(Arc<Relayed>, Option<Arc<CallScope>>)> {
        let id = number_in(message.param(path)?)?;
        self.pending.update(id, |it| Some((it.relayed.clone()?, it.scope.clone())))?
    }
}

fn context_of(call: Option<Arc<CallScope>>) -> Option<CallContext> {
    call?.context.clone()
}

/// `text` with `new` in place of its slice `old`.
fn replaced(text: &str, old: &str, new: &str) -> String {
    let old = span_in(text, old);
    buffer_pool::concat(&[&text[..old.start], new, &text[old.end..]])
}
