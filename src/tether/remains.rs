//! The sessions that are over, until nothing is left of them.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{task::JoinSet, time::timeout};
use tracing::Instrument;

use crate::{policy::Failure, session::Session};

/// Leaves a second of the ten that a shutdown may take.
const CLOSED_WITHIN: Duration = Duration::from_secs(9);

#[derive(Default)]
pub(super) struct Remains {
    closing: JoinSet<()>,
    /// A retired session lives for as long as one of its requests is open.
    sessions: Vec<Weak<Session>>,
}

impl Remains {
    /// Closes an ended session in the background, so that the next state can be shown at once.
    pub fn close(&mut self, session: Arc<Session>) {
        self.sessions.retain(|session| session.strong_count() > 0);
        self.sessions.push(Arc::downgrade(&session));
        let close = async move { _ = timeout(CLOSED_WITHIN, session.close()).await };
        self.closing.spawn(close.in_current_span());
    }

    /// Ends a session and its calls, and closes it.
    pub fn end(&mut self, session: Arc<Session>, failure: Failure) {
        session.abort(failure);
        self.close(session);
    }

    /// Cancel safe.
    pub async fn closed(&mut self) {
        while self.closing.join_next().await.is_some() {}
    }

    pub fn fail_open_requests(&self, failure: &Failure) {
        self.sessions
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|session| session.abort(failure.clone()));
    }
}
