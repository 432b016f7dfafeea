use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use crate::policy::Failure;

/// What a real session reports about itself: whether it has answered, and why it has ended.
///
/// The session and its `Connected` share one, because calls only borrow the state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Health(Arc<Report>);

#[derive(Debug, Default)]
struct Report {
    is_proven: AtomicBool,
    loss: AssertUnwindSafe<OnceLock<Failure>>,
}

impl Health {
    pub fn is_proven(&self) -> bool {
        self.0.is_proven.load(SeqCst)
    }

    pub fn loss(&self) -> Option<&Failure> {
        self.0.loss.get()
    }
}

#[cfg(any(test, feature = "runtime"))]
impl Health {
    pub fn prove(&self) {
        self.0.is_proven.store(true, SeqCst);
    }

    /// The first reason stays.
    pub fn lose(&self, failure: Failure) {
        _ = self.0.loss.set(failure);
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
