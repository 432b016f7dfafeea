//! A host's request, as an owned value.

use std::sync::Arc;

use serde::Serialize;

use super::CallOptions;
use crate::{
    client::{error::Error, handlers::CallScope},
    protocol::{Method, RequestBuilder, Tool, members_of, meta_key},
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
