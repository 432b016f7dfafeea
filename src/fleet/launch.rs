//! When a server may launch.

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::client::endpoint::LaunchLimiter;

/// Attempts that start together. It spares a laptop from hundreds of interpreters loading at once,
/// and since a slot is given up after a second, as many hanging servers cost the rest no more.
pub(super) const SLOTS: usize = 32;

/// A server that has been told to stop, and may not be gone yet.
#[derive(Clone)]
pub(super) struct ShutdownHandle(watch::Receiver<()>);

/// A `predecessor` may still hold a port or a lock that its replacement needs.
pub(super) fn launch_limiter(
    slots: Arc<Semaphore>,
    predecessor: Option<ShutdownHandle>,
) -> LaunchLimiter {
    Arc::new(move || {
        let (slots, predecessor) = (slots.clone(), predecessor.clone());
        Box::pin(async move {
            if let Some(predecessor) = predecessor {
                predecessor.complete().await;
            }
            slots.acquire_owned().await.expect("the semaphore is never closed")
        })
    })
}

impl ShutdownHandle {
    /// Runs `stop` in the background. It is complete once that and `earlier` are.
    pub fn begin(stop: impl Future<Output = ()> + Send + 'static, earlier: Option<Self>) -> Self {
        let (under_way, watched) = watch::channel(());
        // Without a runtime nothing can be waited for, and the server stops on its own.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                stop.await;
                if let Some(earlier) = earlier {
                    earlier.complete().await;
                }
                drop(under_way);
            });
        }
        Self(watched)
    }

    pub fn is_complete(&self) -> bool {
        self.0.has_changed().is_err()
    }

    pub async fn complete(mut self) {
        // Nothing is ever sent: the wait ends when the sender is dropped.
        let _ = self.0.changed().await;
    }
}
