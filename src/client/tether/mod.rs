//! One server: the handle, and the task that drives its states.
//!
//! [`Tether`] is the handle, and `driver` the task. They meet in `shared`: the handle leaves commands
//! there, and the task publishes each new state, with what it means for a call. A call never passes
//! through the task. It looks up the live session in `shared`, or waits there for the next one.

mod driver;
mod health_log;
#[cfg(feature = "gateway")]
mod relay;
mod shared;
#[cfg(all(test, shuttle))]
mod tests;

use std::{fmt, sync::Arc};

use tracing::Instrument;

use self::{
    driver::{Driver, availability},
    shared::{Shared, SharedState},
};
use crate::{
    client::{
        endpoint::{AnyState, LaunchLimiter, Prepared, Route, impl_calls},
        error::{Error, ErrorKind},
        events::{Event, Events},
        server::Server,
        session::ServerInfo,
        snapshot::Snapshot,
    },
    policy::{
        Failure, FailureKind,
        admission::{Caller, Waiter},
    },
    protocol::Tool,
    states::{Connecting, Recycled, State, Status},
    transports::LogLine,
    util::clock::now,
};

/// Hears every event, in order, before the calls that it affects. It must not block or listen.
/// It also gets the published tools as they are before the filter.
pub(crate) type Observer = Arc<dyn Fn(&Event, &Arc<[Tool]>) + Send + Sync>;

/// What a fleet adds to the start of a tether.
#[derive(Default)]
pub(crate) struct StartOptions {
    pub observer: Option<Observer>,
    /// Start in `Recycled`, with these published.
    pub cached: Option<(Arc<ServerInfo>, Arc<[Tool]>)>,
    pub launch_limiter: Option<LaunchLimiter>,
    /// The server that this one replaces. Its log goes on, and its tools stay until ours are known.
    pub predecessor: Option<Tether>,
}

/// A supervised connection to one server.
///
/// It reconnects when the server crashes, hangs or forgets the session, and calls wait for that.
/// Clones are cheap and share the connection. Dropping the last one stops the server in the
/// background; [`shutdown`](Self::shutdown) also waits for that.
#[derive(Clone)]
pub struct Tether(Arc<StopOnDrop>);

struct StopOnDrop(Arc<Shared>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Tether {
    /// Starts to connect, and returns at once.
    ///
    /// # Errors
    ///
    /// If the settings can never work, or there is no tokio runtime. The runtime needs its I/O and
    /// time drivers.
    pub fn spawn(server: Server) -> Result<Self, Error> {
        Self::launch(&server, StartOptions::default())
    }

    /// [`spawn`](Self::spawn), then [`ready`](Self::ready). Dropping the future stops the server.
    ///
    /// # Errors
    ///
    /// If the settings can never work, or the server parks. It is then stopped: to keep probing a
    /// server that is down, use `spawn`.
    pub async fn connect(server: Server) -> Result<Self, Error> {
        let tether = Self::spawn(server)?;
        let Err(error) = tether.ready().await else { return Ok(tether) };
        tether.shutdown().await;
        Err(error
            .failure()
            .cloned()
            .map_or(error, |failure| Error::failed(ErrorKind::Parked, failure)))
    }

    pub(crate) fn launch(server: &Server, launch: StartOptions) -> Result<Self, Error> {
        let predecessor = launch.predecessor.as_ref().map(Self::route);
        let log = predecessor.map(|it| it.endpoint.server().context.log.clone());
        let prepared = Prepared::new(server, log.unwrap_or_default())?;
        let current = match launch.cached {
            Some(_) => AnyState::Recycled(Recycled::lazy(server.lifecycle_policy(), now())),
            None => AnyState::Connecting(Connecting::new(server.lifecycle_policy(), now())),
        };
        let (info, tools) = launch.cached.unzip();
        let tools = tools.or_else(|| Some(predecessor?.state.lock().listed.clone()));
        let state = SharedState::new(
            current.status(),
            availability(&current),
            tools.unwrap_or_default(),
            info,
        );
        let shared = Shared::new(prepared, launch.launch_limiter, state, launch.observer);
        let server = shared.server();
        if let Some(predecessor) = predecessor.filter(|_| server.relay.is_some()) {
            server.take_over(predecessor.endpoint.server());
        }
        server
            .runtime
            .spawn(Driver { shared: shared.clone() }.run(current).instrument(server.span.clone()));
        Ok(Self(Arc::new(StopOnDrop(shared))))
    }

    /// Waits until the server is connected, and wakes it if it is recycled. Cancel safe.
    ///
    /// # Errors
    ///
    /// If the server is parked or stopped, or becomes so. A parked server can still come back.
    pub async fn ready(&self) -> Result<(), Error> {
        let (shared, mut waiter) = (self.route(), Waiter::new(Caller::Ready));
        shared.server().until(|| shared.look(&mut waiter)).await.map(drop)
    }

    /// The host's name for the server.
    pub fn name(&self) -> &str {
        self.route().server().name()
    }

    /// The present state, and why.
    pub fn status(&self) -> Status {
        self.route().state.lock().status.clone()
    }

    /// The present tools, if any, and the present state; then every change.
    pub fn events(&self) -> Events {
        self.route().listen()
    }

    /// The published tools that pass the filter. There are none before the first connection, or once the server parks.
    ///
    /// If a stateless server's `ttlMs` has passed, this also starts a refresh in the background.
    pub fn tools(&self) -> Arc<[Tool]> {
        let state = self.route().state.lock();
        let (tools, session) = (state.tools.clone(), state.session().cloned());
        drop(state);
        session.inspect(|session| session.refresh_if_stale());
        tools
    }

    /// What the server said about itself in its latest session.
    pub fn server_info(&self) -> Option<Arc<ServerInfo>> {
        self.route().state.lock().info.clone()
    }

    /// Asks for a new session now, in any state but `Stopped`. Calls in flight fail; later ones wait.
    pub fn reconnect(&self) {
        self.route().command(|commands| commands.reconnect = true);
    }

    /// As [`reconnect`](Self::reconnect), once the calls and tasks in flight have ended. New calls
    /// wait for the new session. What is still in flight after the server's
    /// [`timeout`](Server::timeout) fails.
    pub fn reconnect_gracefully(&self) {
        let shared = &self.0.0;
        let mut state = shared.state.lock();
        let Some(session) = state.session().cloned() else {
            drop(state);
            return self.reconnect();
        };
        if !std::mem::replace(&mut state.is_draining, true) {
            drop(state);
            let (shared, drained) = (shared.clone(), shared.drain(session.clone()));
            self.runtime().spawn(async move {
                drained.await;
                // A session that has ended meanwhile is being replaced anyway.
                shared.command(|commands| commands.reconnect |= !session.has_ended());
            });
        }
    }

    /// Fails the attempt that is under way, as its `connect_timeout` would. A
    /// [`reconnect`](Self::reconnect) lets it run to its end.
    #[doc(hidden)]
    pub fn give_up_attempt(&self) {
        let begun = self.route().server().begun.lock().upgrade();
        if let Some(session) = begun.filter(|_| self.status().state() == State::Connecting) {
            session.abort(Failure::new(FailureKind::Closed, "the attempt was given up"));
        }
    }

    /// How the server is doing, as one value that can be shown or serialised.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.route().state.lock();
        let mut snapshot = Snapshot::new(self.name(), &state.status);
        snapshot.last_error = state.last_error.as_ref().map(ToString::to_string);
        snapshot.pid = state.session().and_then(|session| session.pid());
        snapshot.revision = state.info.as_ref().map(|info| info.revision());
        snapshot.restarts = state.restarts;
        snapshot.calls = *self.route().server().calls.lock();
        snapshot
    }

    /// The last 500 lines of the server's stderr and its last 100 transitions, oldest first, across
    /// its restarts. A line is cut at 1,000 characters, and its secrets are hidden.
    pub fn recent_log(&self) -> Vec<LogLine> {
        self.route().server().context.log.lines()
    }

    /// Stops the server for all clones, and waits until nothing is left of it: 10 s at most.
    ///
    /// Calls in flight fail. Once polled, the shutdown goes on even if the future is dropped.
    pub async fn shutdown(&self) {
        self.begin_shutdown();
        let shared = self.route();
        shared.server().until(|| shared.state.lock().finished.then_some(())).await;
    }

    pub(crate) fn begin_shutdown(&self) {
        self.route().stop();
    }

    /// Takes settings that need no new connection.
    pub(crate) fn apply(&self, server: &Server) -> Result<(), Failure> {
        let shared = self.route();
        shared.endpoint.apply(server)?;
        shared.publish_tools(None);
        // The task takes a new policy when it next begins to wait.
        shared.commanded.notify_one();
        Ok(())
    }

    /// Shows the present session, tools and state to an observer that begins in mid-life.
    pub(crate) fn replay(&self, observe: impl Fn(&Event, &Arc<[Tool]>)) {
        let state = self.route().state.lock();
        let events = state.info.clone().map(Event::Session).into_iter().chain(state.as_events());
        events.for_each(|event| observe(&event, &state.listed));
    }

    /// Starts nothing more, and holds new calls back. The future resolves when it is time to shut down.
    pub(crate) fn retire(&self) -> impl Future<Output = ()> + use<> {
        let shared = self.route();
        shared.endpoint.refuse_attempts();
        let mut state = shared.state.lock();
        let session = state.session().cloned();
        // Under the lock, so that no call enters a session that is published just now.
        state.commands.stop |= session.is_none();
        drop(state);
        let drained = session.map(|session| shared.drain(session));
        async {
            if let Some(drained) = drained {
                drained.await;
            }
        }
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        &self.route().server().runtime
    }

    pub(crate) fn route(&self) -> &Shared {
        &self.0.0
    }
}

impl fmt::Debug for Tether {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tether")
            .field("name", &self.name())
            .field("state", &self.status().state())
            .finish()
    }
}

impl_calls! {
    /// Calls. Each waits for a session, and wakes a recycled or parked server.
    ///
    /// Every [`Error`] says whether the call may have run. A call that may have is sent again only if
    /// it is a read or is marked [repeatable](crate::CallOptions::repeatable).
    Tether
}
