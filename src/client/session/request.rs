//! A host's request and its options, as an owned value that can be sent again.

use std::{any::Any, collections::BTreeMap, fmt, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

use crate::{
    client::{
        error::Error,
        handlers::{CallContext, CallScope, OnNotice},
    },
    policy::LONGEST,
    protocol::{
        Method, Notice, Progress, RequestBuilder, Tool, is_spelling_of, json, members_of, meta_key,
    },
    util::unwind::{Panic, catch},
};

/// What a request does about tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tasks {
    /// It declares and asks for nothing, and its result goes to the host as it came.
    Raw,
    /// It asks for a task where the tool requires one.
    Follow,
    /// It asks for a task wherever the tool allows one.
    Prefer,
}

/// A host's request, across all of its sendings.
pub(crate) struct Request {
    pub builder: RequestBuilder,
    pub options: CallOptions,
    pub tasks: Tasks,
    pub scope: Option<Arc<CallScope>>,
    /// The tool as the host saw it when it approved the call.
    pub approved: Option<Tool>,
    /// So that the host is not asked again when a reload passes the call on to a new server.
    pub is_past_approval: bool,
    /// The highest that has been reported, from which its task's progress goes on.
    pub progress: f64,
    /// The id of the latest sending, and whether its result may be a task's handle.
    pub(super) last_id: u64,
    pub(super) may_be_task: bool,
}

impl Request {
    pub fn new(builder: RequestBuilder) -> Self {
        Self {
            builder,
            options: CallOptions::new(),
            tasks: Tasks::Follow,
            scope: None,
            approved: None,
            is_past_approval: false,
            progress: 0.0,
            last_id: 0,
            may_be_task: false,
        }
    }

    /// `tools/call` or `prompts/get`.
    pub fn with_arguments(
        method: Method,
        name: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<Self, Error> {
        let builder = RequestBuilder::new(method).about(name).with_arguments(arguments);
        let mut builder = builder.map_err(Error::invalid_arguments)?;
        for (key, value) in options.relay().into_iter().flat_map(|relay| &relay.params) {
            builder = builder.with(key, value);
        }
        Ok(Self { options, ..Self::new(builder) })
    }

    pub fn raw(
        method: &str,
        params: impl Serialize,
        mut options: CallOptions,
    ) -> Result<Self, Error> {
        let (builder, meta) =
            RequestBuilder::raw(method, params).map_err(Error::invalid_arguments)?;
        options.meta.extend(meta);
        Ok(Self { options, tasks: Tasks::Raw, ..Self::new(builder) })
    }

    /// Makes a result of an unknown type an error.
    pub fn typed(self) -> Self {
        Self { tasks: Tasks::Follow, ..self }
    }

    pub(super) fn may_be_repeated(&self) -> bool {
        self.options.repeatable || self.builder.is_repeatable()
    }

    /// The tool that it calls, if it is a call of one.
    pub fn tool(&self) -> Option<&str> {
        self.builder.subject().filter(|_| self.builder.is(Method::CALL_TOOL))
    }

    pub(super) fn wants_progress(&self) -> bool {
        self.tool().is_some() || self.options.on_progress.is_some()
    }

    pub(super) fn meta(&self, is_stateless: bool) -> String {
        if self.options.meta.is_empty() {
            return String::new();
        }
        let is_ours = |key: &str| match key {
            meta_key::VERSION
            | meta_key::CLIENT_INFO
            | meta_key::CAPABILITIES
            | meta_key::LOG_LEVEL => is_stateless,
            _ => key == "progressToken" && self.wants_progress(),
        };
        let mut meta = self.options.meta.clone();
        meta.retain(|key, _| !is_ours(key));
        members_of(&meta)
    }
}

/// How one call differs from the server's defaults.
#[derive(Clone, Default)]
#[must_use]
pub struct CallOptions {
    timeout: Option<Duration>,
    pub(super) meta: BTreeMap<String, Box<RawValue>>,
    pub(super) on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(super) repeatable: bool,
    pub(crate) context: Option<CallContext>,
    /// Boxed, so that other calls do not carry its size.
    relay: Option<Box<Relay>>,
}

/// What a host needs that makes the call for a client of its own.
#[derive(Clone, Default)]
pub(crate) struct Relay {
    pub params: BTreeMap<String, Box<RawValue>>,
    pub capabilities: Option<Map<String, Value>>,
    pub relays_input: bool,
    pub on_notice: Option<OnNotice>,
}

impl CallOptions {
    /// The server's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the server's `timeout`.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit.min(LONGEST)), ..self }
    }

    /// Adds a member to the request's `_meta`. Members that the protocol sets itself win.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.meta.insert(key.into(), json::raw(&value.into()));
        self
    }

    /// Receives the server's progress reports, in the task that awaits the call.
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Any value of the host's, such as the conversation that makes the call. The approval hook and the
    /// handlers of [its server requests](crate::ServerRequest::context) get it back.
    pub fn context(self, context: impl Any + Send + Sync) -> Self {
        Self { context: Some(Arc::new(context)), ..self }
    }

    /// Says that running the call twice does no harm, so it may go out again after a crash or a cut.
    pub fn repeatable(self, repeatable: bool) -> Self {
        Self { repeatable, ..self }
    }

    /// Adds a member to the `params` of a tool call, as it is. The members of a `_meta` are added
    /// to the request's. The tool's name, its arguments and `task` cannot be given here.
    pub fn param(mut self, key: &str, value: &RawValue) -> Self {
        if key == "_meta" {
            json::for_each_member(value.get(), |key, value| {
                self.meta.insert(key.to_owned(), json::owned_line(value));
            });
        // Servers in Go read keys in any case, and would call a tool that no filter has seen.
        } else if !["name", "arguments", "task"].iter().any(|own| is_spelling_of(own, key)) {
            self.relay_mut().params.insert(key.to_owned(), json::owned_line(value));
        }
        self
    }

    /// Declares these to a stateless server in place of the host's own. As there, `sampling`,
    /// `elicitation` and `roots` are left out unless they have a handler.
    pub fn capabilities(mut self, capabilities: Map<String, Value>) -> Self {
        self.relay_mut().capabilities = Some(capabilities);
        self
    }

    /// Gives a stateless server's `input_required` back as the result, if the handlers would have
    /// been asked. Call again with its `inputResponses` and `requestState` as [parameters](Self::param).
    pub fn relay_input(mut self, relay: bool) -> Self {
        self.relay_mut().relays_input = relay;
        self
    }

    /// Receives the log messages and unknown notifications that [certainly belong](crate::ServerRequest::certain_context)
    /// to this call, before it returns. They are then not events. It must not block.
    pub fn on_notice(mut self, receive: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        self.relay_mut().on_notice = Some(Arc::new(receive));
        self
    }

    pub(crate) fn relay(&self) -> Option<&Relay> {
        self.relay.as_deref()
    }

    fn relay_mut(&mut self) -> &mut Relay {
        self.relay.get_or_insert_default()
    }

    pub(crate) fn report(&self, progress: Progress) -> Result<(), Panic> {
        self.on_progress.as_ref().map_or(Ok(()), |callback| catch(|| callback(progress)))
    }

    pub(crate) fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout.unwrap_or(default)
    }
}

impl fmt::Debug for CallOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallOptions")
            .field("timeout", &self.timeout)
            .field("repeatable", &self.repeatable)
            .finish_non_exhaustive()
    }
}
