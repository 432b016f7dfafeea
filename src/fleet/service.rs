//! [`Tether`] and [`Fleet`] as a `tower::Service`.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use serde::Serialize;
use serde_json::value::RawValue;
use tower_service::Service;

use crate::{
    client::{error::Error, session::CallOptions, tether::Tether},
    fleet::Fleet,
    protocol::{ToolResult, object_of},
};

/// The request of a [`Tether`] or a [`Fleet`] as a `tower::Service`. Clones are cheap.
///
/// A layer that retries must look at [`Error::delivery`], or it can run a call twice.
#[derive(Clone)]
pub struct ToolCall {
    name: Arc<str>,
    arguments: Arc<RawValue>,
    options: CallOptions,
}

impl ToolCall {
    /// `name` is the server's own for a `Tether`, and the catalog's for a `Fleet`.
    ///
    /// # Errors
    ///
    /// Unless `arguments` serialise to an object, or to `null` for none.
    pub fn new(name: &str, arguments: impl Serialize) -> Result<Self, Error> {
        let arguments = object_of(arguments).map_err(Error::invalid_arguments)?.into();
        Ok(Self { name: name.into(), arguments, options: CallOptions::new() })
    }

    /// Gives it its own timeout, `_meta`, context or progress callback.
    #[must_use]
    pub fn with_options(self, options: CallOptions) -> Self {
        Self { options, ..self }
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments.
    pub fn arguments(&self) -> &RawValue {
        &self.arguments
    }
}

/// Leaves out the arguments, which may hold secrets.
impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall").field("name", &self.name).finish_non_exhaustive()
    }
}

macro_rules! impl_service {
    ($($caller:ty),*) => {$(
        /// Always ready: a call waits for its own server, and fails as `Overloaded` when too many do.
        impl Service<ToolCall> for $caller {
            type Response = ToolResult;
            type Error = Error;
            type Future = Pin<Box<dyn Future<Output = Result<ToolResult, Error>> + Send>>;

            fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
                Poll::Ready(Ok(()))
            }

            fn call(&mut self, call: ToolCall) -> Self::Future {
                let (caller, ToolCall { name, arguments, options }) = (self.clone(), call);
                Box::pin(async move { caller.call_tool_with(&name, &*arguments, options).await })
            }
        }
    )*};
}

impl_service!(Tether, Fleet);
