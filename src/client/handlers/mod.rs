//! The host's part in a call: approving it, and answering the server's requests meanwhile.
//!
//! `client` holds the host's handlers, and derives the capabilities that we advertise from them.
//! When a session receives a server request, `answering` applies the limits and runs the handler,
//! which is given a `request`. `approval` has the types of the hook that comes before a tool call.

mod answering;
mod approval;
mod client;
mod request;

pub(crate) use answering::{Handlers, Plan};
pub(crate) use approval::Approver;
pub use approval::{Approval, PendingCall};
pub(crate) use client::Client;
pub use client::Direction;
pub(crate) use request::{CallContext, CallScope, Handler, OnNotice, ScopeGuard};
pub use request::{Cancellation, ServerRequest};
