//! Closes ended sessions in the background, and waits for them.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::Instrument;

use crate::{
    client::session::{Connection, ServerContext},
    policy::{Failure, FailureKind},
    util::lock::Lock,
};

/// Leaves a second of the ten that a shutdown may take.
const CLOSED_WITHIN: Duration = Duration::from_secs(9);
/// A response that is on its way still says whether its call ran.
const LAST_RESPONSES: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct ClosingSessions {
    /// Each closing task holds a receiver.
    tasks: watch::Sender<()>,
    /// A retired session lives for as long as one of its requests is open.
    sessions: Lock<Vec<Weak<Connection>>>,
}

impl ClosingSessions {
    /// Ends a session for `cause` and closes it, once. One that has ended itself has already
    /// decided whether its open requests may finish.
    pub fn close(&self, server: &ServerContext, session: &Arc<Connection>, cause: &str) {
        if !session.has_ended() {
            session.abort(Failure::new(FailureKind::Closed, cause));
        }
        let mut sessions = self.sessions.lock();
        sessions.retain(|other| other.strong_count() > 0);
        if sessions.iter().any(|other| other.as_ptr() == Arc::as_ptr(session)) {
            return;
        }
        sessions.push(Arc::downgrade(session));
        let (session, running) = (session.clone(), self.tasks.subscribe());
        drop(sessions);
        let close = async move {
            let _running = running;
            _ = timeout(CLOSED_WITHIN, session.close()).await;
            drop(session);
        };
        server.runtime.spawn(close.instrument(server.span.clone()));
    }

    /// Cancel safe.
    pub async fn closed(&self) {
        self.tasks.closed().await;
    }

    /// Fails the requests that were left to finish, once those that met the same refusal have.
    pub fn give_up(&self, server: &ServerContext, failure: Failure) {
        let sessions: Vec<_> = self.alive().iter().map(Arc::downgrade).collect();
        if !sessions.is_empty() {
            server.runtime.spawn(async move {
                sleep(LAST_RESPONSES).await;
                sessions.iter().filter_map(Weak::upgrade).for_each(|it| it.abort(failure.clone()));
            });
        }
    }

    pub fn fail_open_requests(&self, failure: &Failure) {
        self.alive().iter().for_each(|session| session.abort(failure.clone()));
    }

    fn alive(&self) -> Vec<Arc<Connection>> {
        self.sessions.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
