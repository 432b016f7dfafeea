//! Time as deadlines see it: it stands still while a person is needed, or the host does not run.
//!
//! Each server has a `Clock`, which a login or an elicitation pauses. A `Deadline` runs work
//! against a countdown on that clock.

mod deadline;

use std::{
    future::pending,
    time::{Instant, SystemTime},
};

pub(crate) use deadline::{Clock, Deadline, Pause};

/// Tokio's time, which a test can pause, in the type that the states take.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into()
}

/// An instant of this process as a time that another can read.
pub(crate) fn wall_time(at: Instant) -> SystemTime {
    let now = now();
    SystemTime::now() + at.saturating_duration_since(now) - now.saturating_duration_since(at)
}

pub(crate) fn unix_millis<S: serde::Serializer>(at: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u64(
        at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    )
}

/// `None` is never. Unlike tokio's, it does not wait for a tick when the time has already come.
pub(crate) async fn sleep_until(at: impl Into<Option<Instant>>) {
    match at.into() {
        Some(at) if at > now() => tokio::time::sleep_until(at.into()).await,
        Some(_) => {}
        None => pending().await,
    }
}

/// Like tokio's `timeout`, but a pause of the host does not use it up. `None` if it ran out.
pub(crate) async fn timeout<T>(
    limit: std::time::Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    Clock::new().within(limit, work).await
}
