//! The lifecycle of one server, as types that a transition consumes.
//!
//! ```text
//!              established             recycle
//!  ─▶ Connecting ─────────▶ Connected ─────────▶ Recycled ◀─ lazy
//!      ▲  │  ▲    reconnect  │    │                  │
//!      │  │  └───────────────┘    │ lost             │ wake
//!      │  │ failed                ▼                  │
//!      │  └───────────▶ Degraded or Parked           │
//!      │                      │ retry, probe, wake   │
//!      └──────────────────────┴──────────────────────┘      any ─▶ Stopped
//! ```
//!
//! These are the types that a `Tether` runs on. With the `runtime` feature they connect to real
//! servers, through an `Endpoint`. Their transitions do no I/O, and take the time and the random
//! numbers as arguments, so a host can also drive them around a client of its own.
//!
//! Each state hands the next a private retry state: the budget, the backoff, the rate limit and the
//! wait that is running. Whichever transition leads to `Connecting`, that alone decides when the
//! attempt [starts](Connecting::starts_at). An `Endpoint` keeps a checkpoint of it, so that a host
//! gains nothing by dropping a state or by making a new one.
//!
//! ```
//! use std::time::Instant;
//! use mcp_tether::states::{Connecting, Setback};
//! use mcp_tether::{Failure, FailureKind, Policy};
//!
//! let now = Instant::now();
//! let connected = Connecting::new(Policy::default(), now).established("a session", now).prove();
//!
//! let crash = Failure::new(FailureKind::Exited, "the server exited");
//! let (setback, _session_to_close) = connected.lost(crash, now, &mut rand::rng());
//! let Setback::Degraded(degraded) = setback else { panic!("a proven session is retried") };
//! assert_eq!(degraded.retry_at(), now);
//! ```

#[cfg(any(test, feature = "runtime"))]
pub(crate) mod checkpoint;
mod connected;
mod connecting;
mod degraded;
mod health;
mod parked;
mod recycled;
mod retry_state;
mod setback;
mod status;
mod stopped;
#[cfg(any(test, feature = "runtime"))]
pub(crate) mod supervision;

pub use connected::Connected;
pub use connecting::Connecting;
pub use degraded::Degraded;
pub(crate) use health::Health;
pub use parked::Parked;
pub use recycled::Recycled;
pub use setback::Setback;
pub use status::{State, Status};
pub use stopped::Stopped;

pub use crate::policy::limits::RecycleReason;
