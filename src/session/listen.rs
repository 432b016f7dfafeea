//! The `subscriptions/listen` stream, on which a stateless server announces changes.

use std::{pin::pin, time::Duration};

use serde_json::{Map, Value};
use tokio::{
    sync::Notify,
    task::AbortHandle,
    time::{Instant, sleep, timeout},
};
use tracing::debug;

use super::{Session, catalog::is_unknown_method, table::Role};
use crate::{lock::Lock, policy::Backoff, protocol::Draft};

const METHOD: &str = "subscriptions/listen";
/// A list that follows the acknowledgement misses no change, but is not held up for long by its lack.
const ACKNOWLEDGED_WITHIN: Duration = Duration::from_secs(1);
/// A stream that lasted this long was working, so the backoff starts again.
const STEADY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Listener {
    task: Lock<Option<AbortHandle>>,
    /// The server has acknowledged a stream, or ended it.
    pub responded: Notify,
}

impl Session {
    /// Listens for what the server offers and the host has subscribed to, in place of any earlier stream.
    pub async fn update_listener(&self) {
        let responded = self.listener.responded.notified();
        {
            let mut task = self.listener.task.lock();
            let is_reopened = task.take().inspect(AbortHandle::abort).is_some();
            let filter = self.listening_filter();
            if filter.is_empty() {
                return;
            }
            *task = self
                .spawn(|session| async move { session.keep_listening(&filter, is_reopened).await });
        }
        _ = timeout(ACKNOWLEDGED_WITHIN, responded).await;
    }

    fn listening_filter(&self) -> Map<String, Value> {
        let mut filter = Map::new();
        for list in ["tools", "prompts", "resources"] {
            if self
                .agreement
                .get()
                .is_some_and(|agreed| agreed.info.offers_option(list, "listChanged"))
            {
                filter.insert(format!("{list}ListChanged"), true.into());
            }
        }
        let uris = &self.peer.memory.lock().subscriptions;
        if !uris.is_empty() {
            filter.insert("resourceSubscriptions".into(), uris.iter().cloned().collect());
        }
        filter
    }

    async fn keep_listening(&self, filter: &Map<String, Value>, mut is_reopened: bool) {
        let policy = &self.peer.settings().policy;
        let first_backoff = Backoff::new(policy.initial_backoff, policy.max_backoff);
        let (mut backoff, mut draft) =
            (first_backoff, Draft::new(METHOD).with("notifications", filter));
        loop {
            let opened_at = Instant::now();
            let responded = self.listener.responded.notified();
            let mut stream = pin!(self.ask(self.request(METHOD, &mut draft, Role::Listen)));
            let ended = tokio::select! {
                biased;
                ended = &mut stream => Some(ended),
                _ = timeout(ACKNOWLEDGED_WITHIN, responded) => None,
            };
            if std::mem::replace(&mut is_reopened, true) {
                self.tools_may_have_changed();
            }
            let ended = match ended {
                Some(ended) => ended,
                None => stream.await,
            };
            self.listener.responded.notify_waiters();
            match ended {
                Err(error) if is_unknown_method(&error) => return,
                Err(error) => debug!("{METHOD} ended: {error}"),
                Ok(_) => {}
            }
            if opened_at.elapsed() >= STEADY {
                backoff = first_backoff;
            }
            let wait = backoff.advance(&mut *self.peer.jitter.lock());
            sleep(wait).await;
        }
    }
}
