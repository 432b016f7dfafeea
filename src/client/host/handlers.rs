//! The host's answers to what servers ask of it.

use std::sync::Arc;

use serde_json::Value;

use super::Host;
use crate::{
    client::handlers::{Approval, Client, Direction, Handler, PendingCall, ServerRequest},
    protocol::RpcError,
};

/// Handlers. Each gets a request's parameters, and returns its result as the specification has it.
///
/// A capability is advertised only if it has a handler. One handler serves both eras: a request from
/// the server, and an `input_required` result. At most 32 run at once for a server. A handler's
/// future is dropped when the server cancels, when its time is up, when the session ends, and when
/// the call that caused the request is given up.
impl Host {
    /// Answers `sampling/createMessage`, within the server's [limits](crate::Server::sampling).
    pub fn on_sampling<F>(self, answer: impl Fn(ServerRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        self.with_client(|client| client.sampling = Some(boxed(answer)))
    }

    /// Answers `elicitation/create` in form mode. Fields that an accepted form lacks take their defaults.
    pub fn on_elicitation<F>(
        self,
        answer: impl Fn(ServerRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        self.with_client(|client| client.form = Some(boxed(answer)))
    }

    /// Answers `elicitation/create` in URL mode. Show the URL, and open it only with consent.
    pub fn on_url_elicitation<F>(
        self,
        answer: impl Fn(ServerRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        self.with_client(|client| client.url = Some(boxed(answer)))
    }

    /// Answers `roots/list`. When the roots change, [send](crate::Tether::notify)
    /// `notifications/roots/list_changed`.
    pub fn on_roots<F>(self, answer: impl Fn(ServerRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        self.with_client(|client| client.roots = Some(boxed(answer)))
    }

    /// Answers every method that this library does not know. Without it, they get -32601.
    pub fn on_other_request<F>(
        self,
        answer: impl Fn(ServerRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        self.with_client(|client| client.fallback = Some(boxed(answer)))
    }

    /// Asks `approve` before each tool call, by whatever method it is made.
    ///
    /// The server is started first if need be, so that the hook sees the tool as it is listed now.
    /// A call fails as `NotRun` if the tool is not listed, if the hook denies it or panics, and if
    /// the tool changes before the call is sent. The hook's time is not the call's. Several hooks
    /// run in the order in which they were added, and each must allow the call.
    pub fn on_tool_call<F>(self, approve: impl Fn(PendingCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.with_client(|client| {
            client.approvers.push(Arc::new(move |call| Box::pin(approve(call))))
        })
    }

    /// Calls `tap` with the server's name and each message to or from it, and each line or event
    /// that is no message. It must not block.
    ///
    /// Known secrets are hidden. Control characters are not: escape them for a terminal. If it
    /// panics, a message that was to be sent fails, and one that was received is still read.
    pub fn on_message(self, tap: impl Fn(&str, Direction, &str) + Send + Sync + 'static) -> Self {
        self.with_client(|client| client.tap = Some(Arc::new(tap)))
    }

    /// Advertises a further capability, such as `extensions`. For `sampling`, `elicitation` and
    /// `roots`, this replaces the usual value, and still takes a handler.
    pub fn capability(self, name: impl Into<String>, value: Value) -> Self {
        self.with_client(|client| _ = client.capabilities.insert(name.into(), value))
    }

    pub(super) fn with_client(self, change: impl FnOnce(&mut Client)) -> Self {
        self.with(|parts| change(Arc::make_mut(&mut parts.client)))
    }
}

fn boxed<F>(answer: impl Fn(ServerRequest) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Result<Value, RpcError>> + Send + 'static,
{
    Arc::new(move |request| Box::pin(answer(request)))
}
