//! One server: the handle, and the task that drives its states.
//!
//! [`Tether`] is the handle, and `driver` the task. They meet in `shared`: the handle leaves commands
//! there, and the task publishes each new state, with what it means for a call. A call never passes
//! through the task. It looks up the live session in `shared`, or waits there for the next one.

mod driver;
mod health_log;
mod shared;
mod task;
#[cfg(all(test, shuttle))]
mod tests;

use std::{fmt, sync::Arc};

use tracing::Instrument;

pub use self::task::{Task, TaskHandle};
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
    },
    policy::admission::{Caller, Waiter},
    protocol::Tool,
    states::{Connecting, Recycled, Status},
    util::clock::now,
};

/// Hears every event, in order, before the calls that it affects. It must not block or listen.
pub(crate) type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// What a fleet adds to the start of a tether.
#[derive(Default)]
pub(crate) struct StartOptions {
    pub observer: Option<Observer>,
    /// Start in `Recycled`, with these published.
    pub cached: Option<(Arc<ServerInfo>, Arc<[Tool]>)>,
    pub launch_limiter: Option<LaunchLimiter>,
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
        let prepared = Prepared::new(server)?;
        let current = match launch.cached {
            Some(_) => AnyState::Recycled(Recycled::lazy(server.lifecycle_policy(), now())),
            None => AnyState::Connecting(Connecting::new(server.lifecycle_policy(), now())),
        };
        let (info, tools) = launch.cached.unzip();
        let state = SharedState::new(
            current.status(),
            availability(&current),
            tools.unwrap_or_default(),
            info,
        );
        let shared = Shared::new(prepared, launch.launch_limiter, state, launch.observer);
        let server = shared.endpoint.server();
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
        shared.endpoint.server().until(|| shared.look(&mut waiter)).await.map(drop)
    }

    /// The host's name for the server.
    pub fn name(&self) -> &str {
        &self.route().endpoint.server().settings().name
    }

    /// The present state, and why.
    pub fn status(&self) -> Status {
        self.route().state.lock().status.clone()
    }

    /// The present tools, if any, and the present state; then every change.
    pub fn events(&self) -> Events {
        self.route().listen()
    }

    /// The published tools. There are none before the first connection, or once the server parks.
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

    /// Stops the server for all clones, and waits until nothing is left of it: 10 s at most.
    ///
    /// Calls in flight fail. Once polled, the shutdown goes on even if the future is dropped.
    pub async fn shutdown(&self) {
        self.begin_shutdown();
        let shared = self.route();
        shared.endpoint.server().until(|| shared.state.lock().finished.then_some(())).await;
    }

    pub(crate) fn begin_shutdown(&self) {
        self.route().stop();
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        &self.route().endpoint.server().runtime
    }

    fn route(&self) -> &Shared {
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
