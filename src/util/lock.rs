//! A mutex that one panicking call cannot ruin for the others.

use std::sync::PoisonError;
#[cfg(not(shuttle))]
pub(crate) use std::sync::atomic;
#[cfg(not(shuttle))]
use std::sync::{Mutex, MutexGuard};

// `scripts/verify races` lets shuttle choose the thread that runs at each lock and atomic.
#[cfg(shuttle)]
pub(crate) use shuttle::sync::atomic;
#[cfg(shuttle)]
use shuttle::sync::{Mutex, MutexGuard};

/// Ignores poisoning: what we guard is valid between any two statements.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
