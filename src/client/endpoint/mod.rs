//! The states with real I/O: connecting, calling, supervising and closing.
//!
//! A host can drive these itself. A `Tether`'s task is one more user of them.

mod admission;
mod approval;
mod calls;
mod closing;
mod connected;
mod connecting;
mod dispatch;
mod following;
mod parts;
pub(crate) mod perform;
mod route;
mod span;

pub use calls::Reference;
pub(crate) use calls::impl_calls;
pub use connected::{Due, Next, Session};
pub(crate) use dispatch::Dispatch;
pub(crate) use following::Following;
pub use following::TaskStatus;
pub use parts::Endpoint;
pub(crate) use parts::{LaunchLimiter, Prepared, SHUTDOWN};
pub(crate) use route::Route;
