//! The host's part in a call: approving it, and answering what the server asks meanwhile.

mod answering;
mod approval;
mod client;
mod request;
mod scope;

pub(crate) use answering::{Handlers, Plan};
pub(crate) use approval::Approver;
pub use approval::{Approval, PendingCall};
pub(crate) use client::Client;
pub use client::Direction;
pub(crate) use request::Handler;
pub use request::{Cancellation, ServerRequest};
pub(crate) use scope::{CallContext, CallScope, OnNotice, ScopeGuard};
