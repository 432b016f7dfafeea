//! The MCP client of one server, from its description to its supervised handle.
//!
//! A [`server`] says what to connect to, and a [`host`] who connects. An [`endpoint`] is made from
//! the two, and gives the states their I/O: each successful attempt opens a [`session`], which
//! matches replies to requests and passes the server's own requests to the host's [`handlers`].
//! A [`tether`] is a task that drives one endpoint through the states, with a handle to call it.
//!
//! A call enters at `endpoint::Dispatch`, waits there for a session if it has to, and goes through
//! that session to a transport. It ends in a result or an [`error`]. Changes of state and the
//! server's notifications reach the host as [`events`], and a [`snapshot`] sums them up. The
//! [`filter`] hides tools from lists and calls, and a [`task`] is a call that the host holds a handle to.

pub(crate) mod endpoint;
pub(crate) mod error;
pub(crate) mod events;
pub(crate) mod filter;
pub(crate) mod handlers;
pub(crate) mod host;
pub(crate) mod server;
pub(crate) mod session;
pub(crate) mod snapshot;
pub(crate) mod task;
pub(crate) mod tether;
