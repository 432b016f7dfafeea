//! A mutex that one panicking call cannot ruin for the others.

use std::sync::{Mutex, MutexGuard, PoisonError};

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
