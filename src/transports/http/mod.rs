//! Streamable HTTP and legacy HTTP+SSE.

use super::{Connector, Context};
use crate::policy::Failure;

/// What the host plugs into this transport.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hooks {
    #[cfg(feature = "oauth")]
    pub oauth: crate::auth::Hooks,
}

/// Refuses settings that can never work. It does no I/O, and needs no runtime.
pub(crate) fn connector(_context: Context, _hooks: &Hooks) -> Result<Box<dyn Connector>, Failure> {
    todo!()
}
