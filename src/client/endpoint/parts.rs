//! What outlives a session.

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Instant,
};

use tokio::{
    runtime::Handle,
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
};

use super::closing::ClosingSessions;
use crate::{
    client::{
        error::{Error, ErrorKind},
        events::{Broadcast, Event, Events, QUEUED_CHANGES},
        filter::Filter,
        server::Server,
        session::{Connection, EventSink, ServerContext},
    },
    policy::{Class, Failure, FailureKind, Phase, classify},
    protocol::Notice,
    states::{
        Connecting, Setback,
        checkpoint::{Checkpoint, Seen, Version},
    },
    transports::{BoxFuture, Connector, Context, RecentLog},
    util::{
        clock::now,
        lock::{Lock, atomic::AtomicUsize},
    },
};

pub(crate) const SHUTDOWN: &str = "the server has been shut down";

/// Awaited before each attempt. The permit is held until the attempt ends, or for a second.
pub(crate) type LaunchLimiter =
    Arc<dyn Fn() -> BoxFuture<'static, OwnedSemaphorePermit> + Send + Sync>;

/// One server, for a host that holds its [`states`](crate::states) itself.
///
/// It keeps what outlives a session: the settings, the login, subscriptions, and the processes that
/// are still ending. It has one session at a time, so an attempt ends the one before. Clones are
/// the same endpoint.
///
/// It also holds every launch to the server's [policy](Server::policy), whatever the host does with
/// the states. An attempt or a session that is dropped counts as one that failed, and an attempt
/// that is asked for early starts when it is due.
///
/// ```
/// # #[cfg(feature = "testkit")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = mcp_tether::testkit::Mock::new().server();
/// use mcp_tether::{Endpoint, states::Setback};
///
/// let endpoint = Endpoint::new(server)?;
/// let mut connecting = endpoint.connecting();
/// let connected = loop {
///     connecting = match connecting.connect(&endpoint).await {
///         Ok(connected) => break connected,
///         Err(Setback::Degraded(degraded)) => degraded.wait().await,
///         Err(Setback::Parked(parked)) => return Err(parked.failure().clone().into()),
///     };
/// };
/// let result = connected.call_tool("echo", serde_json::json!({ "message": "hi" })).await?;
/// assert_eq!(result.text(), "hi");
/// endpoint.shutdown().await;
/// # Ok(()) }
/// # #[cfg(not(feature = "testkit"))] fn main() {}
/// ```
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) parts: Arc<Parts>,
    /// `None` under a `Tether`, which has listeners of its own.
    listeners: Option<Arc<Listeners>>,
}

pub(crate) struct Parts {
    pub server: Arc<ServerContext>,
    pub closing: ClosingSessions,
    pub(super) checkpoint: Lock<Checkpoint>,
    pub(super) connector: Box<dyn Connector>,
    pub(super) launch_limiter: Option<LaunchLimiter>,
    /// Held for the length of an attempt.
    pub(super) attempting: Mutex<()>,
    pub(super) slots: Semaphore,
    pub(super) waiting: AtomicUsize,
}

/// A server whose settings have been checked.
pub(crate) struct Prepared<'a> {
    server: &'a Server,
    context: Context,
    filter: Filter,
    connector: Box<dyn Connector>,
    runtime: Handle,
}

impl<'a> Prepared<'a> {
    /// A server that replaces another goes on with its `log`.
    pub fn new(server: &'a Server, log: RecentLog) -> Result<Self, Error> {
        let context = Context { log, ..server.context() };
        let invalid = |failure| Error::failed(ErrorKind::InvalidSettings, failure);
        let filter = Filter::new(&server.settings).map_err(invalid)?;
        let connector = server.connector(context.clone()).map_err(invalid)?;
        let message = "a server can only be started inside a tokio runtime";
        let runtime = Handle::try_current().map_err(|_| Error::new(ErrorKind::Stopped, message))?;
        Ok(Self { server, context, filter, connector, runtime })
    }

    pub fn build(
        self,
        event_sink: Weak<dyn EventSink>,
        launch_limiter: Option<LaunchLimiter>,
    ) -> Endpoint {
        let Self { server, context, filter, connector, runtime } = self;
        let client = server.host_or_default().parts().client.clone();
        let seed = server.jitter_seed.unwrap_or_else(rand::random);
        let slots = Semaphore::new(context.settings.max_concurrent_calls);
        let mut shared = ServerContext::new(context, filter, client, event_sink, seed, runtime);
        shared.relay.clone_from(&server.relay);
        let parts = Parts {
            slots,
            server: Arc::new(shared),
            closing: ClosingSessions::default(),
            checkpoint: Lock::new(Checkpoint::new(server.lifecycle_policy())),
            connector,
            launch_limiter,
            attempting: Mutex::default(),
            waiting: AtomicUsize::new(0),
        };
        Endpoint { parts: Arc::new(parts), listeners: None }
    }
}

impl Endpoint {
    /// Checks the settings. Nothing runs until a [`Connecting`] connects.
    ///
    /// # Errors
    ///
    /// If the settings can never work, or there is no tokio runtime.
    pub fn new(server: Server) -> Result<Self, Error> {
        let listeners = Arc::new(Listeners(Lock::new(Broadcast::new(QUEUED_CHANGES))));
        let endpoint = Prepared::new(&server, RecentLog::default())?
            .build(Arc::<Listeners>::downgrade(&listeners), None);
        Ok(Self { listeners: Some(listeners), ..endpoint })
    }

    /// The first state, or the one to go on from after a state was dropped.
    ///
    /// It has the budget that is left, and starts when the next attempt is due. To skip that wait,
    /// as after a login, call [`request_reconnect`](Connecting::request_reconnect) on it.
    pub fn connecting(&self) -> Connecting {
        let checkpoint = self.parts.checkpoint.lock().clone();
        checkpoint.connecting(now(), &mut self.server().jitter.lock().clone())
    }

    /// The time to pass to a transition. It is tokio's, so it also holds in a test on paused time.
    pub fn now(&self) -> Instant {
        now()
    }

    /// The server's notifications and each new list of its tools, from now on and in every session.
    pub fn events(&self) -> Events {
        match &self.listeners {
            Some(listeners) => listeners.0.lock().listen([]),
            None => Broadcast::new(0).listen([]),
        }
    }

    /// Stops the endpoint for good, and waits until nothing is left of the server: 10 s at most.
    ///
    /// It ends the session or the attempt, and every later attempt fails as
    /// [`Shutdown`](FailureKind::Shutdown). Dropping a state ends its session too, but in the background.
    ///
    /// Cancel safety: once polled, nothing starts again, but a session may last until its state is
    /// dropped or this is called again.
    pub async fn shutdown(&self) {
        let Parts { closing, connector, attempting, .. } = &*self.parts;
        self.refuse_attempts();
        self.server().tasks.cancels_sent().await;
        drop(attempting.lock().await);
        self.close_latest(SHUTDOWN);
        closing.fail_open_requests(&Failure::new(FailureKind::Closed, SHUTDOWN));
        tokio::join!(closing.closed(), connector.close());
    }

    /// Takes the settings of `server`, which must [connect as](crate::settings::Settings::connects_as) ours do.
    pub(crate) fn apply(&self, server: &Server) -> Result<(), Failure> {
        let (shared, settings) = (self.server(), &server.settings);
        settings.check_limits()?;
        *shared.filter.lock() = Arc::new(Filter::new(settings)?);
        settings.secrets.iter().for_each(|secret| shared.context.secrets.keep(secret.expose()));
        self.parts.checkpoint.lock().set_policy(server.lifecycle_policy());
        let old = std::mem::replace(&mut *shared.context.latest.lock(), Arc::new(settings.clone()));
        let (was, is) = (old.max_concurrent_calls, settings.max_concurrent_calls);
        self.parts.slots.add_permits(is.saturating_sub(was));
        let owed = was.saturating_sub(is) - self.parts.slots.forget_permits(was.saturating_sub(is));
        if owed > 0 {
            // Calls in flight hold the rest, and are not disturbed.
            let parts = self.parts.clone();
            shared.runtime.spawn(async move {
                parts.slots.acquire_many(owed as u32).await.map(|it| it.forget())
            });
        }
        Ok(())
    }

    /// Ends the attempt that is under way, and forbids any other.
    pub(crate) fn refuse_attempts(&self) {
        self.parts.checkpoint.lock().stop();
        self.server().changed.notify_waiters();
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.parts, &other.parts)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.parts.checkpoint.lock().is_stopped()
    }

    /// Cancel safe.
    pub(super) async fn stopped(&self) {
        self.server().until(|| self.is_stopped().then_some(())).await;
    }

    /// Pays for an attempt or a session that has ended, in case the host never reports it.
    pub(super) fn ended(&self, version: Version, failure: Option<Failure>) {
        let mut checkpoint = self.parts.checkpoint.lock();
        checkpoint.end(version, failure, now(), &mut *self.server().jitter.lock());
    }

    /// Records a setback. If it is a refusal that parks the server, requests that were left to
    /// finish would only meet it too.
    pub(super) fn set_back(&self, version: Version, setback: &Setback) {
        self.parts.checkpoint.lock().save(version, Seen::<()>::Setback(setback));
        if let Setback::Parked(parked) = setback
            && classify(parked.failure(), Phase::Reconnect) != Class::Transient
        {
            self.parts.closing.give_up(self.server(), parked.failure().clone());
        }
    }

    pub(crate) fn server(&self) -> &ServerContext {
        &self.parts.server
    }

    pub(crate) fn has_new_credentials(&self) -> BoxFuture<'_, bool> {
        self.parts.connector.has_new_credentials()
    }

    pub(super) fn close(&self, session: &Arc<Connection>, cause: &str) {
        self.parts.closing.close(self.server(), session, cause);
    }

    pub(super) fn close_latest(&self, cause: &str) {
        let latest = self.server().latest.lock().upgrade();
        latest.inspect(|session| self.close(session, cause));
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("name", &self.server().name()).finish_non_exhaustive()
    }
}

struct Listeners(Lock<Broadcast<Event>>);

impl EventSink for Listeners {
    fn notice(&self, notice: Notice) {
        self.0.lock().send(&Event::Notice(notice));
    }

    fn tools_changed(&self, session: &Connection) {
        self.0.lock().send(&Event::Tools(session.visible_tools()));
    }
}
