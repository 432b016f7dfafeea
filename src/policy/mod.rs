//! The rules of supervision, as pure values: events and the time go in, and decisions come out.
//!
//! A [`Policy`] holds the numbers. The [states](crate::states) use the [`Budget`], the [`Backoff`] and
//! a rate limit to schedule attempts, and [`classify`] to tell which [`Failure`] is worth a retry.
//! [`Liveness`] tells a hung server from a busy one.
//!
//! The other rules are private, and follow a call on its way. `admission` says whether it goes out,
//! waits or fails, `delivery` whether it may have run and is sent again, `task` how its task is
//! polled, and `attribution` which server request it caused. `precedence` orders the host's
//! commands, and `checks` holds the properties of them all.
//!
//! Nothing here does I/O, reads a clock or has a random number generator of its own.

mod backoff;
mod budget;
mod classify;
mod failure;
pub(crate) mod limits;
pub(crate) mod liveness;
mod rate_limit;

#[cfg(any(test, feature = "runtime"))]
pub(crate) mod admission;
#[cfg(any(test, feature = "runtime"))]
pub(crate) mod attribution;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod delivery;
#[cfg(any(test, feature = "runtime"))]
pub(crate) mod download;
#[cfg(any(test, feature = "runtime"))]
pub(crate) mod precedence;
#[cfg(any(test, feature = "runtime"))]
pub(crate) mod task;

#[cfg(any(test, fuzzing))]
pub(crate) mod checks;

pub use backoff::Backoff;
pub(crate) use backoff::jittered;
pub use budget::Budget;
pub use classify::{Class, Phase, classify};
pub use failure::{Failure, FailureKind};
pub use limits::Policy;
pub(crate) use limits::{LONGEST, RecycleReason, after};
pub use liveness::{AfterProbe, CallEnd, Liveness, Probe, ProbeEnd};
pub(crate) use rate_limit::RateLimit;
