//! What each server has last listed of its prompts, resources and templates.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::value::RawValue;
use tokio::{
    sync::SetOnce,
    time::{Instant, timeout_at},
};
use tracing::warn;

use crate::{client::error::Error, util::lock::Lock};

/// How long one slow server holds up a request that goes to several.
pub(super) const SLOW_SERVER_WAIT: Duration = Duration::from_secs(5);

/// A prompt, a resource or a template, with its name or URI.
pub(super) struct Item {
    pub key: String,
    pub json: Box<RawValue>,
}

pub(super) type Items = Arc<[Item]>;

/// By a list's method and its server's name.
#[derive(Default)]
pub(super) struct ListCache(Lock<HashMap<(&'static str, String), Arc<Fetch>>>);

struct Fetch {
    /// The list before it, which stands in while this one is late or if it fails.
    previous: Items,
    outcome: SetOnce<Items>,
    late_at: Instant,
}

impl ListCache {
    /// The last list, or with `is_fresh` a new one. All who ask meanwhile share one request.
    ///
    /// A slow one is not cancelled: it would stay open at the server, and make questions uncertain.
    pub async fn get(
        &self,
        (method, server): (&'static str, &str),
        is_fresh: bool,
        request: impl Future<Output = Result<Items, Error>> + Send + 'static,
    ) -> Items {
        let fetch = {
            let (mut all, key) = (self.0.lock(), (method, server.to_owned()));
            match all.get(&key).map(|last| (last, last.outcome.get())) {
                Some((last, outcome)) if outcome.is_none() || !is_fresh => last.clone(),
                last => {
                    let previous =
                        last.and_then(|(_, outcome)| outcome.cloned()).unwrap_or_default();
                    let late_at = Instant::now() + SLOW_SERVER_WAIT;
                    let fetch = Arc::new(Fetch { previous, outcome: SetOnce::new(), late_at });
                    let (running, server) = (fetch.clone(), server.to_owned());
                    tokio::spawn(async move {
                        let outcome = request
                            .await
                            .inspect_err(|error| warn!(server, "{method} failed: {error}"));
                        _ = running
                            .outcome
                            .set(outcome.unwrap_or_else(|_| running.previous.clone()));
                    });
                    all.insert(key, fetch.clone());
                    fetch
                }
            }
        };
        timeout_at(fetch.late_at, fetch.outcome.wait()).await.unwrap_or(&fetch.previous).clone()
    }

    /// Forgets those of a server's lists whose method starts so.
    pub fn forget(&self, server: &str, start: &str) {
        self.0.lock().retain(|(method, name), _| name != server || !method.starts_with(start));
    }
}
