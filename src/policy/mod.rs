//! The retry budget, the backoff and the classes of failure.
//!
//! Nothing here does I/O, reads a clock or draws its own random numbers.

mod backoff;
mod budget;
mod classify;
mod failure;
mod limits;

pub use backoff::Backoff;
pub(crate) use backoff::jittered;
pub use budget::Budget;
pub use classify::{Class, Phase, classify};
pub use failure::{Failure, FailureKind};
pub use limits::Policy;
pub(crate) use limits::{LONGEST, after};
