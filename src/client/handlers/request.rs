//! What a handler is given, and what ties a server request to the call that caused it.

use std::{any::Any, fmt, sync::Arc};

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::SetOnce;

use crate::{
    protocol::{LazyValue, Notice, RpcError},
    transports::BoxFuture,
    util::clock::Clock,
};

pub(crate) type Handler =
    Arc<dyn Fn(ServerRequest) -> BoxFuture<'static, Result<Value, RpcError>> + Send + Sync>;

/// A request from a server to the host.
pub struct ServerRequest {
    pub(super) server: String,
    pub(super) method: String,
    pub(super) params: Arc<LazyValue>,
    pub(super) cancellation: Cancellation,
    pub(super) call: Option<Arc<CallScope>>,
    pub(super) is_tied: bool,
}

impl ServerRequest {
    /// The host's name for the server that asks.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The JSON-RPC method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The parameters, or `null`. Their tree is built on first use, and can take far more memory
    /// than [`raw_params`](Self::raw_params).
    pub fn params(&self) -> &Value {
        self.params.tree()
    }

    /// The parameters, or `null`, as JSON on one line.
    pub fn raw_params(&self) -> &RawValue {
        self.params.raw()
    }

    /// The `_meta` of the parameters.
    pub fn meta(&self) -> Option<&Map<String, Value>> {
        self.params()["_meta"].as_object()
    }

    /// The [context](crate::CallOptions::context) of the call that caused it, if that has this type.
    ///
    /// Where the wire does not say which call that is, this is a guess: the one call in flight, if no
    /// abandoned call or open task may still be running. Otherwise it is `None`. The guess is wrong if
    /// the server asks about a call that it has already answered, so a host that serves several users
    /// must use [`certain_context`](Self::certain_context).
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.call.as_ref()?.context.as_ref()?.downcast_ref()
    }

    /// As [`context`](Self::context), but only if the wire says which call has caused it: it came on
    /// the call's own HTTP stream or in its `input_required`, or it names the call's task.
    pub fn certain_context<T: Any>(&self) -> Option<&T> {
        self.context().filter(|_| self.is_tied)
    }

    /// The answer that accepts a form, with the fields of `content`. One that is `None` is left out.
    ///
    /// # Errors
    ///
    /// If `content` does not serialise to an object. A handler can return that error as it is.
    pub fn accept(&self, content: impl Serialize) -> Result<Value, RpcError> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(content) else {
            let message = "the host's answer to the form is not an object";
            return Err(RpcError::new(RpcError::INTERNAL_ERROR, message));
        };
        fields.retain(|_, value| !value.is_null());
        Ok(json!({ "action": "accept", "content": fields }))
    }

    /// The signal that the answer is no longer wanted.
    pub fn cancellation(&self) -> Cancellation {
        self.cancellation.clone()
    }
}

impl fmt::Debug for ServerRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerRequest")
            .field("server", &self.server)
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}

/// Fires when a handler is cut short: by the server, by its timeout, by the end of the session, or
/// because the call that caused it was dropped or has timed out.
///
/// The handler's future is dropped at that moment. This is for work that it has started elsewhere,
/// such as a dialog.
#[derive(Clone, Debug)]
pub struct Cancellation(pub(super) Arc<SetOnce<()>>);

impl Cancellation {
    /// Whether it has fired.
    pub fn is_cancelled(&self) -> bool {
        self.0.initialized()
    }

    /// Resolves when it fires, which is never if the handler finishes. Cancel safe.
    pub async fn cancelled(&self) {
        self.0.wait().await;
    }
}

pub(crate) type CallContext = Arc<dyn Any + Send + Sync>;
pub(crate) type OnNotice = Arc<dyn Fn(Notice) + Send + Sync>;

/// What ties a server request to the call that caused it.
pub(crate) struct CallScope {
    pub context: Option<CallContext>,
    pub on_notice: Option<OnNotice>,
    /// A dialog pauses this clock, and so this call's timeout alone.
    pub clock: Clock,
    abandoned: SetOnce<()>,
}

impl CallScope {
    /// Resolves if the call ends without the server's reply.
    pub async fn abandoned(&self) {
        self.abandoned.wait().await;
    }

    /// The answer to a server request of such a call.
    pub fn given_up() -> RpcError {
        let message = "the host has given up the call that this belongs to";
        RpcError::new(RpcError::INTERNAL_ERROR, message)
    }
}

/// Dropping it cancels the server requests of the call, unless the call was [finished](Self::finish).
pub(crate) struct ScopeGuard(Option<Arc<CallScope>>);

impl ScopeGuard {
    /// A host without handlers needs no scope, and pays for none.
    pub fn new(
        has_handlers: bool,
        context: Option<&CallContext>,
        on_notice: Option<&OnNotice>,
    ) -> Self {
        let scope = || CallScope {
            context: context.cloned(),
            on_notice: on_notice.cloned(),
            clock: Clock::new(),
            abandoned: SetOnce::new(),
        };
        Self((has_handlers || on_notice.is_some()).then(scope).map(Arc::new))
    }

    pub fn scope(&self) -> Option<&Arc<CallScope>> {
        self.0.as_ref()
    }

    /// The server has answered the call, so a request of its own that is still open is no longer cancelled with the call.
    pub fn finish(&mut self) {
        self.0 = None;
    }
}

impl Drop for ScopeGuard {
    fn drop(&mut self) {
        self.0.take().inspect(|scope| _ = scope.abandoned.set(()));
    }
}
