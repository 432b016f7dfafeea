//! What the host's approval hook is given, and what it answers.

use std::{any::Any, fmt, sync::Arc};

use serde_json::{Value, value::RawValue};

use super::CallContext;
use crate::{protocol::Tool, transports::BoxFuture};

pub(crate) type Approver = Arc<dyn Fn(PendingCall) -> BoxFuture<'static, Approval> + Send + Sync>;

/// A tool call that has not been sent yet. See [`Host::on_tool_call`](crate::Host::on_tool_call).
pub struct PendingCall {
    pub(crate) server: String,
    pub(crate) tool: Tool,
    pub(crate) arguments: Box<RawValue>,
    pub(crate) context: Option<CallContext>,
}

impl PendingCall {
    /// The host's name for the server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The tool, as the server lists it now.
    pub fn tool(&self) -> &Tool {
        &self.tool
    }

    /// The arguments, as they would be sent.
    pub fn arguments(&self) -> &RawValue {
        &self.arguments
    }

    /// The call's [context](crate::CallOptions::context), if it has one of this type.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.as_ref()?.downcast_ref()
    }
}

/// Leaves out the arguments, which may hold secrets.
impl fmt::Debug for PendingCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCall")
            .field("server", &self.server)
            .field("tool", &self.tool.name())
            .finish_non_exhaustive()
    }
}

/// The host's verdict on a [`PendingCall`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Send it as it is.
    Allow,
    /// Send it with these arguments in place of its own.
    Rewrite(Value),
    /// Fail it, unsent, with this reason.
    Deny(String),
}

/// Leaves out the arguments, which may hold secrets.
impl fmt::Debug for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow => f.write_str("Allow"),
            Self::Rewrite(_) => f.debug_tuple("Rewrite").finish_non_exhaustive(),
            Self::Deny(reason) => f.debug_tuple("Deny").field(reason).finish(),
        }
    }
}
