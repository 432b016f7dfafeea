//! The sessions of the handshake revisions, by their ids.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};

use crate::{
    gateway::{pool::Pool, session::HostSession},
    util::{lock::Lock, random::random_token},
};

pub(super) const MAX_SESSIONS: usize = 4096;
/// A host that left without a word. One that keeps a stream open is never idle.
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);
/// A real host goes on from `initialize` at once, so the sessions of a flood do not last.
const UNUSED_LIFETIME: Duration = Duration::from_secs(30);
/// When the table is full, a new session takes the place of one that has been unused for this long.
const UNUSED_GRACE: Duration = Duration::from_secs(1);
/// For the servers of such a session to stop.
const STOP_WAIT: Duration = Duration::from_secs(5);
const SWEEP_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Sessions(Lock<HashMap<String, Entry>>);

struct Entry {
    session: Arc<HostSession>,
    used_at: Instant,
}

impl Sessions {
    pub fn start(pool: &Pool) -> Arc<Self> {
        let sessions = Arc::<Self>::default();
        let (weak, closed) = (Arc::downgrade(&sessions), pool.closed.clone());
        pool.runtime.spawn(async move {
            tokio::select! {
                () = Self::sweep(&weak) => {}
                _ = closed.wait() => {
                    weak.upgrade().inspect(|sessions| sessions.0.lock().clear());
                }
            }
        });
        sessions
    }

    async fn sweep(sessions: &Weak<Self>) {
        while sessions.upgrade().inspect(|sessions| sessions.expire(UNUSED_LIFETIME)).is_some() {
            sleep(SWEEP_EVERY).await;
        }
    }

    fn expire(&self, unused_lifetime: Duration) {
        let now = Instant::now();
        self.0.lock().retain(|_, Entry { session, used_at }| {
            if Arc::strong_count(session) > 1 {
                *used_at = now;
            }
            let lifetime =
                if session.peer.ready.initialized() { IDLE_LIFETIME } else { unused_lifetime };
            now.duration_since(*used_at) < lifetime
        });
    }

    /// The new session's id, or `None` if there is no room.
    pub async fn insert(&self, session: Arc<HostSession>) -> Option<String> {
        let (count, pool) = (self.0.lock().len(), &session.shared.pool);
        if count >= MAX_SESSIONS || !pool.has_room_for(session.view.only.as_deref()) {
            self.expire(UNUSED_GRACE);
            if self.0.lock().len() < count {
                _ = timeout(STOP_WAIT, pool.room()).await;
            }
        }
        let (mut sessions, id) = (self.0.lock(), random_token());
        (sessions.len() < MAX_SESSIONS).then(|| {
            sessions.insert(id.clone(), Entry { session, used_at: Instant::now() });
            id
        })
    }

    /// A session exists only at the endpoint where it began.
    pub fn get(&self, id: &str, only: Option<&str>) -> Option<Arc<HostSession>> {
        let mut sessions = self.0.lock();
        let entry = sessions.get_mut(id).filter(|it| it.session.view.only.as_deref() == only)?;
        entry.used_at = Instant::now();
        Some(entry.session.clone())
    }

    pub fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.session.close();
    }
}
