//! Keeps the idle connections of all servers from taking descriptors that something else needs.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Notify, futures::Notified};

use super::error::is_out_of_descriptors;

/// Enough for the tasks of the connections that were given up to close their sockets.
pub(super) const CLOSING_TIME: Duration = Duration::from_millis(50);

static IDLE: AtomicUsize = AtomicUsize::new(0);
static SHORTAGE: Notify = Notify::const_new();

/// Counts one idle HTTP/1 connection of this process, until it is dropped.
pub(super) struct IdleCount(());

impl IdleCount {
    /// `None` if `limit` connections are idle already.
    pub(super) fn below(limit: usize) -> Option<Self> {
        let counted = Self(());
        (IDLE.fetch_add(1, Relaxed) < limit).then_some(counted)
    }
}

impl Drop for IdleCount {
    fn drop(&mut self) {
        IDLE.fetch_sub(1, Relaxed);
    }
}

/// A quarter of the descriptors that the process may open.
pub(super) fn idle_limit() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(limit / 4).unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// If `error` came from a lack of descriptors, has every pool close its idle connections.
pub(crate) fn give_up_idle_after(error: &(dyn Error + 'static)) -> bool {
    let is_short = is_out_of_descriptors(error);
    if is_short {
        SHORTAGE.notify_waiters();
    }
    is_short
}

/// Resolves at the next lack of descriptors, also one that comes before it is first polled.
pub(super) fn shortage() -> Notified<'static> {
    SHORTAGE.notified()
}
