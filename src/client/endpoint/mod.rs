//! The states with real I/O: connecting, calling, supervising and closing.
//!
//! `parts` is the [`Endpoint`], which outlives every session. `connecting` and `connected` add the
//! async methods to the states, `any_state` puts the states in one enum, and `closing` ends sessions
//! in the background. A host can drive these itself, and a `Tether`'s task is one more user of them.
//!
//! The rest is the one path of a call. A method of `calls` builds the request, and `perform` opens
//! its span and asks for `approval`. `dispatch` waits for `admission` to the session that its route
//! leads to, sends it, and sends it again where that is safe. If the server makes a task of it,
//! `following` polls that to its end.

mod admission;
mod any_state;
mod approval;
mod calls;
mod closing;
mod connected;
mod connecting;
mod dispatch;
mod following;
mod parts;
pub(crate) mod perform;
mod span;

pub(crate) use admission::{Route, stopping};
pub use any_state::AnyState;
pub use calls::Reference;
pub(crate) use calls::impl_calls;
pub use connected::{Due, Next, Session, SessionHandle};
pub(crate) use dispatch::Dispatch;
pub(crate) use following::Following;
pub use following::TaskStatus;
pub use parts::Endpoint;
pub(crate) use parts::{LaunchLimiter, Prepared, SHUTDOWN};
