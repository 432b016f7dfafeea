//! Streamable HTTP and legacy HTTP+SSE.

mod hooks;

pub(crate) use self::hooks::Hooks;
use super::{Connector, Context};
pub use crate::net::HttpBody;
use crate::policy::Failure;

/// Refuses settings that can never work. It does no I/O, and needs no runtime.
pub(crate) fn connector(_context: Context, _hooks: &Hooks) -> Result<Box<dyn Connector>, Failure> {
    todo!()
}
