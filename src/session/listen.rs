//! The `subscriptions/listen` stream, on which a stateless server announces changes.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use serde_json::{Map, Value, json, value::RawValue};
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep, timeout},
};
use tracing::debug;

use super::{Session, catalog::is_unknown_method, exchange::Request, table::Role};
use crate::{
    error::Error,
    policy::{Backoff, Failure, FailureKind},
    protocol::{Draft, Progress, json, our_id},
};

const METHOD: &str = "subscriptions/listen";
const URIS: &str = "resourceSubscriptions";
/// A list that follows the acknowledgement misses no change, but is not held up for long by its lack.
const ACKNOWLEDGED_WITHIN: Duration = Duration::from_secs(1);
/// A stream that lasted this long was working, so the backoff starts again.
const STEADY: Duration = Duration::from_secs(60);

/// How a stream began: with its acknowledgement, without one, or with a refusal.
type Start = Result<Option<Progress>, Error>;

/// The task that keeps the stream open runs for as long as this receiver lives.
#[derive(Default)]
pub(super) struct Listener(Mutex<Option<mpsc::Receiver<Start>>>);

impl Session {
    /// Listens for what the server offers, what the host has subscribed to, and `added`.
    ///
    /// An earlier stream stays open until the new one is, and for good if `added` is refused.
    pub async fn update_listener(&self, added: Option<&str>) -> Result<(), Error> {
        let mut current = self.listener.0.lock().await;
        let mut uris = self.peer.memory.lock().subscriptions.clone();
        uris.extend(added.map(str::to_owned));
        let filter = self.listening_filter(&uris);
        if filter.is_empty() {
            *current = None;
            return Ok(());
        }
        let ((report, mut starts), is_reopened) = (mpsc::channel(1), current.is_some());
        self.spawn(|session| async move {
            tokio::select! {
                biased;
                () = report.closed() => {}
                () = session.keep_listening(&filter, is_reopened, &report) => {}
            }
        });
        let start = starts.recv().await.unwrap_or(Ok(None));
        if let Some(uri) = added {
            if start?.is_some_and(|acknowledged| leaves_out(acknowledged.json(), uri, uris.len())) {
                let refusal = Failure::new(FailureKind::Rejected, "the server will not watch it");
                return Err(Error::connection(refusal));
            }
            self.peer.remember_subscription(uri, true);
        }
        *current = Some(starts);
        Ok(())
    }

    /// Hands an acknowledgement to the stream that it names, or else to the newest.
    pub(super) fn acknowledged(&self, params: &RawValue) {
        let named = json::member(params, "_meta")
            .and_then(|meta| json::member(meta, "io.modelcontextprotocol/subscriptionId"));
        if let Some(id) = named.map_or_else(|| self.table.newest(Role::Listen), our_id) {
            self.table.update(id, |stream| stream.role == Role::Listen && stream.report(params));
        }
    }

    fn listening_filter(&self, uris: &BTreeSet<String>) -> Map<String, Value> {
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
        if !uris.is_empty() {
            filter.insert(URIS.into(), json!(uris));
        }
        filter
    }

    async fn keep_listening(
        &self,
        filter: &Map<String, Value>,
        mut is_reopened: bool,
        starts: &mpsc::Sender<Start>,
    ) {
        let policy = &self.peer.settings().policy;
        let first_backoff = Backoff::new(policy.initial_backoff, policy.max_backoff);
        let (mut backoff, mut draft) =
            (first_backoff, Draft::new(METHOD).with("notifications", filter));
        loop {
            let opened_at = Instant::now();
            let (progress, mut acknowledgements) = mpsc::channel(1);
            let request = self.request(METHOD, &mut draft, Role::Listen);
            let mut stream = pin!(self.ask(Request { progress: Some(progress), ..request }));
            let (start, ended) = tokio::select! {
                biased;
                ended = &mut stream => (ended.clone().map(|_| None), Some(ended)),
                first = timeout(ACKNOWLEDGED_WITHIN, acknowledgements.recv()) => {
                    (Ok(first.ok().flatten()), None)
                }
            };
            _ = starts.try_send(start);
            if std::mem::replace(&mut is_reopened, true) {
                self.tools_may_have_changed();
            }
            let ended = match ended {
                Some(ended) => ended,
                None => stream.await,
            };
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

/// A server may spell a URI its own way, so one that has taken as many as were `asked` has taken all.
fn leaves_out(acknowledgement: &RawValue, uri: &str, asked: usize) -> bool {
    json::member(acknowledgement, "notifications").is_some_and(|filter| {
        let taken: Vec<String> = json::field(filter, URIS).unwrap_or_default();
        taken.len() < asked && !taken.iter().any(|taken| taken == uri)
    })
}
