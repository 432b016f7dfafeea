//! The `subscriptions/listen` stream, on which a stateless server announces changes.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use serde_json::{Map, Value, json, value::RawValue};
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep, timeout},
};
use tracing::{debug, warn};

use super::{
    Connection,
    exchange::Sending,
    pending::{Reply, Role},
};
use crate::{
    client::error::Error,
    policy::{Failure, FailureKind},
    protocol::{Method, Progress, RequestBuilder, RpcError, json, meta_key, our_id},
};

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

/// What a stream is to be opened for.
struct ListenFilter {
    uris: BTreeSet<String>,
    /// One of `uris`, whose refusal the host is waiting to hear of.
    added: Option<String>,
    is_reopened: bool,
}

impl Connection {
    /// Listens for what the server offers, what the host has subscribed to, and `added`.
    ///
    /// An earlier stream stays open until the new one is, and for good if `added` is refused.
    pub async fn update_listener(&self, added: Option<&str>) -> Result<(), Error> {
        let mut current = self.listener.0.lock().await;
        let mut uris = self.server.carryover.lock().subscriptions.clone();
        uris.extend(added.map(str::to_owned));
        if self.listening_filter(&uris).is_empty() {
            *current = None;
            return Ok(());
        }
        let ((starts, mut started), asked) = (mpsc::channel(1), uris.len());
        let wanted =
            ListenFilter { uris, added: added.map(str::to_owned), is_reopened: current.is_some() };
        self.spawn(|session| async move {
            tokio::select! {
                biased;
                () = starts.closed() => {}
                () = session.keep_listening(wanted, &starts) => {}
            }
        });
        let ended =
            || self.loss().map_or(Ok(None), |why| Err(Error::connection(why).may_have_run(true)));
        let start = started.recv().await.unwrap_or_else(ended);
        if let Some(uri) = added {
            if start?.is_some_and(|acknowledged| leaves_out(acknowledged.json(), uri, asked)) {
                let refusal = Failure::new(FailureKind::Rejected, "the server will not watch it");
                return Err(Error::connection(refusal));
            }
            self.server.remember_subscription(uri, true);
        }
        *current = Some(started);
        Ok(())
    }

    /// Hands an acknowledgement to the stream that it names, or else to the newest.
    pub(super) fn acknowledged(&self, params: &RawValue) {
        let named = json::member_at(params, &["_meta", meta_key::SUBSCRIPTION]);
        if let Some(id) = named.map_or_else(|| self.pending.newest(Role::Listen), our_id) {
            self.pending.update(id, |stream| {
                if stream.role == Role::Listen {
                    stream.report(params);
                }
            });
        }
    }

    fn listening_filter(&self, uris: &BTreeSet<String>) -> Map<String, Value> {
        let mut filter = Map::new();
        for list in ["tools", "prompts", "resources"] {
            if self.negotiated.get().is_some_and(|it| it.info.announces_changes(list)) {
                filter.insert(format!("{list}ListChanged"), true.into());
            }
        }
        if !uris.is_empty() {
            filter.insert(URIS.into(), json!(uris));
        }
        filter
    }

    async fn keep_listening(&self, mut wanted: ListenFilter, starts: &mpsc::Sender<Start>) {
        let first_backoff = self.server.settings().policy.first_backoff();
        let mut backoff = first_backoff;
        loop {
            let filter = self.listening_filter(&wanted.uris);
            if filter.is_empty() {
                return;
            }
            let opened_at = Instant::now();
            let (progress, mut acknowledgements) = mpsc::channel(1);
            let mut stream = pin!(self.listen(&filter, progress));
            let (ended, acknowledgement) = tokio::select! {
                biased;
                ended = &mut stream => (Some(ended), acknowledgements.try_recv().ok()),
                first = timeout(ACKNOWLEDGED_WITHIN, acknowledgements.recv()) => {
                    (None, first.ok().flatten())
                }
            };
            if ended.as_ref().is_some_and(refuses_a_uri) && self.forget_refused(&mut wanted).await {
                continue;
            }
            let refusal = ended.as_ref().and_then(|ended| ended.as_ref().err()).cloned();
            _ = starts.try_send(refusal.map_or(Ok(acknowledgement), Err));
            wanted.added = None;
            if std::mem::replace(&mut wanted.is_reopened, true) {
                self.tools_may_have_changed();
            }
            let (is_late, ended) = match ended {
                Some(ended) => (false, ended),
                None => (true, stream.await),
            };
            match &ended {
                Err(error) if error.has_code(RpcError::METHOD_NOT_FOUND) => return,
                _ if is_late && refuses_a_uri(&ended) => _ = self.forget_refused(&mut wanted).await,
                Err(error) => debug!("the listening stream ended: {error}"),
                Ok(_) => {}
            }
            if opened_at.elapsed() >= STEADY {
                backoff = first_backoff;
            }
            let wait = backoff.advance(&mut *self.server.jitter.lock());
            sleep(wait).await;
        }
    }

    async fn listen(&self, filter: &Map<String, Value>, progress: mpsc::Sender<Progress>) -> Reply {
        let mut builder = RequestBuilder::new(Method::LISTEN).with("notifications", filter);
        let request = self.sending(&mut builder, Role::Listen);
        self.ask(Sending { progress: Some(progress), ..request }).await
    }

    /// Asks for each URI alone, so that one which is gone does not silence the rest. True if any was.
    async fn forget_refused(&self, wanted: &mut ListenFilter) -> bool {
        let before = wanted.uris.clone();
        for uri in before.iter().filter(|uri| wanted.added.as_ref() != Some(uri)) {
            let filter = Map::from_iter([(URIS.to_owned(), json!([uri]))]);
            let (progress, mut acknowledgements) = mpsc::channel(1);
            let is_refused = tokio::select! {
                biased;
                ended = self.listen(&filter, progress) => refuses_a_uri(&ended),
                _ = timeout(self.server.settings().keepalive_timeout, acknowledgements.recv()) => false,
            };
            if is_refused {
                warn!("a subscription has ended, because the server now refuses its resource");
                self.server.remember_subscription(uri, false);
                wanted.uris.remove(uri);
            }
        }
        wanted.uris.len() < before.len()
    }
}

fn refuses_a_uri(ended: &Reply) -> bool {
    let code = ended.as_ref().err().and_then(Error::rpc).map(RpcError::code);
    matches!(code, Some(RpcError::INVALID_PARAMS | RpcError::RESOURCE_NOT_FOUND))
}

/// A server may spell a URI its own way, so one that has taken as many as were `asked` has taken all.
fn leaves_out(acknowledgement: &RawValue, uri: &str, asked: usize) -> bool {
    json::member(acknowledgement, "notifications").is_some_and(|filter| {
        let (mut taken, mut has_uri) = (0, false);
        json::for_each_string(json::member(filter, URIS).unwrap_or(RawValue::NULL), |it| {
            (taken, has_uri) = (taken + 1, has_uri || it == uri);
        });
        taken < asked && !has_uri
    })
}
