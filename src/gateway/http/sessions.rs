//! The sessions of the handshake revisions, by their ids.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};

use crate::{
    gateway::{peer::Peer, upstreams::Upstreams},
    util::{lock::Lock, random::random_token},
};

pub(super) const MAX_SESSIONS: usize = 4096;
/// A host that left without a word. One that keeps a stream open is never idle.
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);
/// A real host goes on from `initialize` at once, so the sessions of a flood do not last.
const UNUSED_LIFETIME: Duration = Duration::from_secs(30);
/// A session that has been idle for less than this does not make room for a new one.
const GRACE: Duration = Duration::from_secs(1);
/// For the servers of a session that has made room to stop.
const STOP_WAIT: Duration = Duration::from_secs(5);
/// After a shutdown has stopped the servers, for the open requests to be answered.
const REPLY_WAIT: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Sessions(Lock<HashMap<String, Entry>>);

struct Entry {
    peer: Arc<Peer>,
    used_at: Instant,
}

impl Sessions {
    pub fn start(upstreams: &Upstreams) -> Arc<Self> {
        let sessions = Arc::<Self>::default();
        let weak = Arc::downgrade(&sessions);
        let (common, requests) = (upstreams.common.clone(), upstreams.requests.clone());
        upstreams.common.runtime.spawn(async move {
            tokio::select! {
                () = Self::sweep(&weak) => {}
                _ = common.closed.wait() => {
                    _ = timeout(REPLY_WAIT, requests.closed()).await;
                    weak.upgrade().inspect(|sessions| sessions.0.lock().clear());
                }
            }
        });
        sessions
    }

    async fn sweep(sessions: &Weak<Self>) {
        while sessions.upgrade().inspect(|sessions| sessions.expire()).is_some() {
            sleep(SWEEP_EVERY).await;
        }
    }

    fn expire(&self) {
        self.0.lock().retain(|_, entry| {
            entry.peer.outbox.expire();
            let lifetime = if entry.is_initialized() { IDLE_LIFETIME } else { UNUSED_LIFETIME };
            entry.idle_for() < lifetime && !entry.peer.gone.initialized()
        });
    }

    /// The new session's id, or `None` if there is no room.
    pub async fn insert(&self, peer: Arc<Peer>) -> Option<String> {
        let needs_servers = !peer.upstreams.has_room_for(peer.only.as_deref());
        let is_full = self.0.lock().len() >= MAX_SESSIONS;
        let has_made_room = (is_full || needs_servers) && self.make_room(needs_servers);
        if has_made_room && needs_servers {
            _ = timeout(STOP_WAIT, peer.upstreams.room()).await;
        }
        let (mut sessions, id) = (self.0.lock(), random_token());
        (sessions.len() < MAX_SESSIONS).then(|| {
            sessions.insert(id.clone(), Entry { peer, used_at: Instant::now() });
            id
        })
    }

    /// Ends the session that has been idle longest. Those that never went on from `initialize` go
    /// first, so that a flood of them displaces no other, and those with open requests go last.
    fn make_room(&self, needs_servers: bool) -> bool {
        let mut sessions = self.0.lock();
        let has_servers =
            |it: &Entry| it.peer.own().is_some_and(|own| !own.fleet.members().is_empty());
        let candidates = sessions.iter_mut().filter(|(_, it)| !needs_servers || has_servers(it));
        let ranked =
            candidates.filter(|(_, it)| !it.peer.outbox.has_reader(None)).map(|(id, it)| {
                let is_done = it.peer.session.lock().open_count() == 0;
                (!it.is_initialized(), is_done, it.idle_for(), id.clone())
            });
        let longest = ranked.max().filter(|(_, _, idle_for, _)| *idle_for >= GRACE);
        longest.and_then(|(.., id)| sessions.remove(&id)).is_some()
    }

    /// A session exists only at the endpoint where it began.
    pub fn get(&self, id: &str, only: Option<&str>) -> Option<Arc<Peer>> {
        let mut sessions = self.0.lock();
        let entry = sessions.get_mut(id).filter(|it| it.peer.only.as_deref() == only)?;
        entry.used_at = Instant::now();
        Some(entry.peer.clone()).filter(|peer| !peer.gone.initialized())
    }

    pub fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

impl Entry {
    fn is_initialized(&self) -> bool {
        self.peer.session.lock().is_initialized()
    }

    fn idle_for(&mut self) -> Duration {
        if self.peer.outbox.has_reader(None) {
            self.used_at = Instant::now();
        }
        self.used_at.elapsed()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.peer.close();
    }
}
