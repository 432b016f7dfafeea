//! Open connections, kept for the next request to the same origin, and closed when descriptors run
//! out.

use std::{
    error::Error,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use tokio::{
    sync::{Notify, futures::Notified},
    task::AbortHandle,
    time::{Instant, timeout_at},
};

use super::{Url, error::is_out_of_descriptors, revocable_body::RevocableBody};
use crate::util::lock::Lock;

/// Just under the 60 s after which common load balancers drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// We stop using a connection this long before the time at which its server says it will close it.
const KEEP_ALIVE_MARGIN: Duration = Duration::from_secs(1);
/// Before reusing a connection that was idle this long, we yield, to notice if it was closed.
const RECHECK_AFTER: Duration = Duration::from_millis(2);
/// Bounds the descriptors that a burst of calls leaves open.
const MAX_IDLE: usize = 256;

#[derive(Clone)]
pub(super) enum Route {
    /// The peer is the server, perhaps at the end of a tunnel.
    Direct,
    /// The peer is a proxy that forwards each request.
    Forwarded { authorization: Option<HeaderValue> },
}

pub(super) enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>, Route),
    /// The `Arc` tells which clones belong to one connection.
    Http2(http2::SendRequest<RevocableBody>, Arc<()>),
}

#[derive(Default)]
pub(super) struct Pool {
    state: Lock<State>,
    redial: tokio::sync::Mutex<()>,
    /// Of the whole process. It is read once, to spare each call the system call.
    idle_limit: OnceLock<usize>,
}

#[derive(Default)]
struct State {
    /// The most recently used is last.
    idle: Vec<Idle>,
    reaper: Option<AbortHandle>,
    /// The latest dial gave an HTTP/2 connection.
    expects_http2: bool,
}

struct Idle {
    url: Url,
    sender: Sender,
    since: Instant,
    until: Instant,
    _count: Option<IdleCount>,
}

/// An HTTP/1 connection that is busy with one response.
pub(super) struct Lease {
    pool: Weak<Pool>,
    url: Url,
    sender: Sender,
    keep_for: Duration,
}

impl Pool {
    /// A connection to `url`'s origin that is ready for a request.
    pub(super) async fn take(&self, url: &Url) -> Option<Sender> {
        loop {
            let (sender, unused_for) = self.state.lock().take(url, Instant::now())?;
            if unused_for > RECHECK_AFTER {
                // One yield for the runtime to poll the socket, one for the connection's task to react.
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
            if sender.is_ready() {
                return Some(sender);
            }
        }
    }

    /// Lets one request at a time dial an HTTP/2 server, so that a burst shares one connection.
    /// Once a dial has failed, the waiting requests dial in parallel.
    pub(super) async fn lock_dialing(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let expects_http2 = || self.state.lock().expects_http2;
        if !expects_http2() {
            return None;
        }
        Some(self.redial.lock().await).filter(|_| expects_http2())
    }

    /// Records the HTTP version of a dial, and pools an HTTP/2 connection for all requests at once.
    pub(super) fn record_dial(self: &Arc<Self>, url: &Url, dialled: Option<&Sender>) {
        self.state.lock().expects_http2 = matches!(dialled, Some(Sender::Http2(..)));
        if let Some(Sender::Http2(sender, id)) = dialled {
            self.put(url.clone(), Sender::Http2(sender.clone(), id.clone()), IDLE_TIMEOUT);
        }
    }

    /// Sends no more requests on an HTTP/2 connection. Those that are open on it carry on.
    pub(super) fn evict(&self, sender: &Sender) {
        let Sender::Http2(_, id) = sender else { return };
        let is_it = |other: &Sender| matches!(other, Sender::Http2(_, it) if Arc::ptr_eq(it, id));
        self.state.lock().idle.retain(|idle| !is_it(&idle.sender));
    }

    /// Ties an HTTP/1 connection to the response with these `headers`.
    pub(super) fn lease(
        self: &Arc<Self>,
        url: &Url,
        sender: Sender,
        headers: &HeaderMap,
    ) -> Option<Lease> {
        // Some proxies read only the first request of a connection, and do not say so. They would
        // hand the next to the server as it is, with the proxy's own credentials in it.
        matches!(sender, Sender::Http1(_, Route::Direct)).then(|| Lease {
            pool: Arc::downgrade(self),
            url: url.clone(),
            sender,
            keep_for: announced_idle_time(headers).unwrap_or(IDLE_TIMEOUT).min(IDLE_TIMEOUT),
        })
    }

    pub(super) fn clear(&self) {
        self.state.lock().idle.clear();
    }

    fn put(self: &Arc<Self>, url: Url, sender: Sender, keep_for: Duration) {
        let now = Instant::now();
        let mut state = self.state.lock();
        let is_http1 = matches!(sender, Sender::Http1(..));
        let limit = *self.idle_limit.get_or_init(idle_limit);
        let count = is_http1.then(|| IdleCount::below(limit)).flatten();
        // Each server keeps one, so that another's burst does not make it dial for every call.
        if is_http1 && count.is_none() && !state.idle.is_empty() {
            return;
        }
        if state.idle.len() == MAX_IDLE {
            state.idle.remove(0);
        }
        state.idle.push(Idle { url, sender, since: now, until: now + keep_for, _count: count });
        if state.reaper.as_ref().is_none_or(AbortHandle::is_finished) {
            let reaper = reap(Arc::downgrade(self), now + keep_for, shortage());
            state.reaper = Some(tokio::spawn(reaper).abort_handle());
        }
    }
}

impl State {
    fn take(&mut self, url: &Url, now: Instant) -> Option<(Sender, Duration)> {
        let fits =
            |idle: &Idle| idle.url.same_origin(url) && now < idle.until && idle.sender.is_ready();
        let Some(index) = self.idle.iter().rposition(fits) else {
            self.prune(now);
            return None;
        };
        let idle = &mut self.idle[index];
        let unused_for = now - idle.since;
        let Sender::Http2(shared, id) = &idle.sender else {
            return Some((self.idle.remove(index).sender, unused_for));
        };
        (idle.since, idle.until) = (now, now + IDLE_TIMEOUT);
        Some((Sender::Http2(shared.clone(), id.clone()), unused_for))
    }

    fn prune(&mut self, now: Instant) {
        self.idle.retain(|idle| now < idle.until && !idle.sender.is_closed());
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(reaper) = &self.reaper {
            reaper.abort();
        }
    }
}

impl Sender {
    fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender, _) => sender.is_ready(),
            Self::Http2(sender, _) => sender.is_ready(),
        }
    }

    fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender, _) => sender.is_closed(),
            Self::Http2(sender, _) => sender.is_closed(),
        }
    }
}

impl Lease {
    pub(super) fn release(self) {
        if let Some(pool) = self.pool.upgrade().filter(|_| !self.sender.is_closed()) {
            pool.put(self.url, self.sender, self.keep_for);
        }
    }
}

/// Closes connections as they expire or descriptors run out, and ends with the last: an empty pool
/// has no timer.
async fn reap(pool: Weak<Pool>, mut next: Instant, short: Notified<'static>) {
    let mut short = std::pin::pin!(short);
    loop {
        let is_short = timeout_at(next, &mut short).await.is_ok();
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.state.lock();
        if is_short {
            // One that is HTTP/2 may be in use, and would stay open beside its replacement.
            state.idle.retain(|idle| matches!(idle.sender, Sender::Http2(..)));
            short.set(shortage());
        }
        state.prune(Instant::now());
        let Some(earliest) = state.idle.iter().map(|idle| idle.until).min() else {
            state.reaper = None;
            return;
        };
        next = earliest;
    }
}

/// Reads `Keep-Alive: timeout=5`. A call written as the server hangs up may or may not have run.
fn announced_idle_time(headers: &HeaderMap) -> Option<Duration> {
    let mut parameters = headers.get("keep-alive")?.to_str().ok()?.split(',');
    let seconds = parameters.find_map(|parameter| parameter.trim().strip_prefix("timeout="))?;
    let announced = Duration::from_secs(seconds.parse().ok()?);
    Some(announced.saturating_sub(KEEP_ALIVE_MARGIN).max(announced / 2))
}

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
