//! Transports move messages and report typed failures. They know nothing of the lifecycle.
//!
//! `channel` has the two traits that each implements: a `Connector` opens one `Channel` for each
//! attempt. The session gives the channel an `outgoing` message, and the channel hands whatever
//! arrives to the `inbox`.
//!
//! `stdio` runs a child process, and `custom` adapts a host's own stream or transport; both frame
//! messages with `lines`. `http` reaches a remote server through the HTTP client in `net`, with
//! tokens from `auth`.

#[cfg(feature = "oauth")]
pub mod auth;
mod channel;
mod custom;
#[cfg(feature = "http")]
pub(crate) mod http;
mod inbox;
pub(crate) mod lines;
#[cfg(feature = "http")]
pub(crate) mod net;
mod outgoing;
mod recent_log;
#[cfg(feature = "stdio")]
pub(crate) mod stdio;

pub use channel::TransportKind;
pub(crate) use channel::{Attempt, BoxFuture, Channel, Connector, Context, Opening};
pub(crate) use custom::Factory;
pub use custom::Transport;
pub use inbox::Inbox;
pub(crate) use inbox::Recipient;
pub use outgoing::Outgoing;
pub(crate) use outgoing::{MessageKind, Ticket};
pub(crate) use recent_log::RecentLog;
pub use recent_log::{LogLine, LogSource};
