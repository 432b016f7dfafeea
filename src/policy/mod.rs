//! The retry budget, the backoff and the classes of failure.
//!
//! Nothing here does I/O, reads a clock or draws its own random numbers.

mod backoff;
mod budget;
mod classify;
mod failure;
mod limits;
pub(crate) mod recycle_reason;

#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod admission;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod attribution;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod delivery;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod download;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod liveness;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod precedence;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod task;

#[cfg(any(test, fuzzing))]
pub(crate) mod checks;

pub use backoff::Backoff;
pub(crate) use backoff::jittered;
pub use budget::Budget;
pub use classify::{Class, Phase, classify};
pub use failure::{Failure, FailureKind};
pub use limits::Policy;
pub(crate) use limits::{LONGEST, after};
pub(crate) use recycle_reason::RecycleReason;
