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

mod connected;
mod connecting;
mod degraded;
mod parked;
mod proof;
mod recycled;
mod retry_state;
mod status;
mod stopped;
#[cfg(any(test, feature = "runtime"))]
pub(crate) mod supervision;

pub use connected::Connected;
pub use connecting::Connecting;
pub use degraded::Degraded;
pub use parked::Parked;
pub(crate) use proof::Proof;
pub use recycled::Recycled;
pub use status::{State, Status};
pub use stopped::Stopped;

pub use crate::policy::recycle_reason::RecycleReason;

/// Where a failed attempt or a lost session leads. There is no third way.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub enum Setback {
    /// A retry is scheduled.
    Degraded(Degraded),
    /// Retrying would be waste.
    Parked(Parked),
}
