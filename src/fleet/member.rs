//! One server of a fleet, from its entry to its tether.

use std::{fmt, sync::Arc};

use super::{
    cache::ToolCache,
    lookup::Lookup,
    reload::{self, Change, Resolved},
    state::{Reporter, stopped_now},
};
use crate::{
    client::{
        endpoint::LaunchLimiter,
        error::{Error, ErrorKind},
        events::Event,
        filter::Filter,
        server::Server,
        session::ServerInfo,
        snapshot::Snapshot,
        tether::{StartOptions, Tether},
    },
    config::{ConfigError, Entry},
    policy::{Failure, FailureKind},
    protocol::Tool,
    settings::Identity,
    states::{State, Status},
    util::lock::Lock,
};

/// One server of a [`Fleet`](crate::Fleet). Clones are cheap.
///
/// It stays with the server that it was made for, which stops after a reload has replaced it.
#[derive(Clone)]
pub struct Member(Arc<MemberParts>);

#[derive(Clone)]
struct MemberParts {
    name: Arc<str>,
    entry: Result<Server, Failure>,
    /// Or the status of a server that was never started.
    tether: Result<Tether, Status>,
    cache: SharedCache,
    /// As it was known before the server started.
    identity: Option<Identity>,
    /// What the server that it replaces said of itself, which stands until this one has connected.
    earlier_info: Option<Arc<ServerInfo>>,
}

/// A reload can turn `lazy` on or off under the tether whose events the cache observes.
type SharedCache = Arc<Lock<Option<Arc<ToolCache>>>>;

/// An entry, with all that had to be read for it, so that the list of members is never locked for I/O.
pub(super) struct PreparedMember {
    pub name: Arc<str>,
    entry: Result<Server, Failure>,
    lookup: Lookup,
}

impl PreparedMember {
    pub fn from_entries(entries: Vec<Entry>, adopt: impl Fn(Server) -> Server) -> Vec<Self> {
        let invalid = |error: ConfigError| {
            Failure::new(FailureKind::InvalidSettings, error.to_string()).with_source(error)
        };
        let parts = entries.into_iter().map(Entry::into_parts);
        let (names, entries): (Vec<_>, Vec<_>) =
            parts.map(|(name, server)| (name.into(), server.map(&adopt).map_err(invalid))).unzip();
        let lookups = Lookup::all(entries.iter().map(|entry| entry.as_ref().ok()));
        let prepared = names.into_iter().zip(entries).zip(lookups);
        prepared.map(|((name, entry), lookup)| Self { name, entry, lookup }).collect()
    }

    pub fn checked(server: Server) -> Result<Self, Error> {
        let invalid = |failure| Error::failed(ErrorKind::InvalidSettings, failure);
        Filter::new(&server.settings).map_err(invalid)?;
        server.connector(server.context()).map_err(invalid)?;
        let lookup = Lookup::all([Some(&server)].into_iter()).pop().unwrap_or_default();
        Ok(Self { name: server.name().into(), entry: Ok(server), lookup })
    }

    pub fn launch(
        self,
        reporter: Reporter,
        launch_limiter: LaunchLimiter,
        predecessor: Option<&Member>,
    ) -> Member {
        let Self { name, entry, lookup: Lookup { cache, cached, identity } } = self;
        let cache = Arc::new(Lock::new(cache));
        let started = entry.as_ref().map_err(Failure::clone).and_then(|server| {
            if !server.settings.enabled {
                let message = "the server is disabled in its config entry";
                return Err(Failure::new(FailureKind::InvalidSettings, message));
            }
            let (reporter, cache) = (reporter.clone(), cache.clone());
            let observer = move |event: &Event, listed: &Arc<[Tool]>| {
                reporter.report(event);
                cache.lock().iter().for_each(|cache| cache.observe(event, listed));
            };
            let launch = StartOptions {
                observer: Some(Arc::new(observer)),
                cached,
                launch_limiter: Some(launch_limiter),
                predecessor: predecessor.and_then(Member::tether).cloned(),
            };
            Tether::launch(server, launch).map_err(failure_of)
        });
        let tether = started.map_err(|failure| stopped_now().because(failure));
        if let Err(status) = &tether {
            reporter.report(&Event::Tools(Arc::default()));
            reporter.report(&Event::State(status.clone()));
        }
        let earlier_info =
            predecessor.and_then(|it| it.server_info().or_else(|| it.0.earlier_info.clone()));
        Member(Arc::new(MemberParts { name, entry, tether, cache, identity, earlier_info }))
    }
}

fn failure_of(error: Error) -> Failure {
    let other = || Failure::new(FailureKind::InvalidSettings, error.to_string());
    error.failure().cloned().unwrap_or_else(other)
}

impl Member {
    /// Its name in the config.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// False if its entry turns it off. It is then stopped.
    pub fn is_enabled(&self) -> bool {
        self.0.entry.as_ref().map_or(true, |server| server.settings.enabled)
    }

    /// The present state, and why. A disabled or invalid entry is stopped, with the reason.
    pub fn status(&self) -> Status {
        self.0.tether.as_ref().map_or_else(Status::clone, Tether::status)
    }

    /// Its published tools that pass its filters, in the server's own order. Unlike the catalog, it
    /// has those that are not [for a model](Tool::is_visible_to_model).
    pub fn tools(&self) -> Arc<[Tool]> {
        self.tether().map(Tether::tools).unwrap_or_default()
    }

    /// Its info and instructions, from its latest session or, if it is lazy, from the cache.
    pub fn server_info(&self) -> Option<Arc<ServerInfo>> {
        self.tether()?.server_info()
    }

    /// How it is doing. A disabled or invalid entry is stopped, with the reason.
    pub fn snapshot(&self) -> Snapshot {
        self.tether().map_or_else(|| Snapshot::new(self.name(), &self.status()), Tether::snapshot)
    }

    /// As [`Tether::recent_log`], with the lines of the servers that this one has replaced.
    pub fn recent_log(&self) -> Vec<crate::transports::LogLine> {
        self.tether().map(Tether::recent_log).unwrap_or_default()
    }

    /// The connection, for subscriptions, completions and the rest.
    ///
    /// `None` for a disabled or invalid entry.
    pub fn tether(&self) -> Option<&Tether> {
        self.0.tether.as_ref().ok()
    }

    pub(crate) fn running(&self) -> Result<&Tether, Error> {
        self.0.tether.as_ref().map_err(|status| match status.failure() {
            Some(failure) => Error::failed(ErrorKind::InvalidSettings, failure.clone()),
            None => Error::stopped(),
        })
    }

    /// Its connection, if it publishes its tools and has said that it has this capability. A
    /// replacement that is still connecting is taken to have those of the server before it.
    pub(crate) fn offering(&self, capability: &str) -> Option<Tether> {
        let (tether, status) = (self.tether()?, self.status());
        let info = match self.server_info() {
            Some(info) => status.publishes_tools().then_some(info),
            None => self.0.earlier_info.clone().filter(|_| status.state() == State::Connecting),
        };
        info?.offers(capability).then(|| tether.clone())
    }

    pub(super) fn identity(&self) -> Option<Identity> {
        let connected_as = self.server_info().and_then(|info| info.identity());
        connected_as.or(self.0.identity)
    }

    pub(super) fn is_same_server_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.cache, &other.0.cache)
    }

    pub(super) fn change_to(&self, prepared: &PreparedMember) -> Change {
        let identity = self.server_info().and_then(|info| info.identity());
        let old = Resolved { entry: &self.0.entry, identity };
        let new = Resolved { entry: &prepared.entry, identity: prepared.lookup.identity };
        reload::change(old, self.0.tether.is_ok(), new)
    }

    /// This server with the new settings. `None` if they can never work, which a replacement reports.
    pub(super) fn apply(&self, prepared: &PreparedMember) -> Option<Self> {
        let (tether, server) = (self.tether()?, prepared.entry.as_ref().ok()?);
        tether.apply(server).ok()?;
        let (status, was_lazy) = (tether.status(), self.0.entry.as_ref().ok()?.settings.lazy);
        if was_lazy != server.settings.lazy {
            self.0.cache.lock().clone_from(&prepared.lookup.cache);
            if let Some(cache) = &prepared.lookup.cache {
                tether.replay(|event, listed| cache.observe(event, listed));
            }
        }
        // The person has changed something, perhaps the very timeout that the server has failed by.
        let is_down = matches!(status.state(), State::Degraded | State::Parked);
        if is_down || (status.state() == State::Recycled && was_lazy && !server.settings.lazy) {
            tether.reconnect();
        }
        Some(Self(Arc::new(MemberParts { entry: prepared.entry.clone(), ..(*self.0).clone() })))
    }

    /// New calls are held back at once. Those in flight may finish, until `hurry` resolves. The future
    /// ends when the server is gone and its cache is written.
    pub(super) fn stop(
        self,
        hurry: impl Future<Output = ()> + Send + 'static,
    ) -> impl Future<Output = ()> + Send + 'static {
        let drained = self.tether().map(Tether::retire);
        async move {
            if let Some((tether, drained)) = self.tether().zip(drained) {
                tokio::select! {
                    biased;
                    () = hurry => {}
                    () = drained => {}
                }
                tether.shutdown().await;
            }
            let cache = self.0.cache.lock().clone();
            if let Some(cache) = cache {
                cache.flush().await;
            }
        }
    }
}

#[cfg(feature = "oauth")]
impl Member {
    /// Logs in as [`Server::login`] does. A server that is down then reconnects at once, so that
    /// its tools come back without a call.
    ///
    /// Cancel safety: dropping the future abandons the login, and keeps the tokens that there were.
    ///
    /// # Errors
    ///
    /// Its entry is invalid, or the login failed.
    pub async fn login(&self) -> Result<(), Failure> {
        use State::{Connected, Recycled};
        self.0.entry.as_ref().map_err(Failure::clone)?.login().await?;
        let is_down = |tether: &&Tether| !matches!(tether.status().state(), Connected | Recycled);
        self.tether().filter(is_down).inspect(|tether| tether.reconnect());
        Ok(())
    }

    /// Logs out as [`Server::logout`] does, and returns whether there were any tokens. No later
    /// call uses them.
    ///
    /// Cancel safety: dropping the future may leave tokens stored, or deleted but not revoked.
    ///
    /// # Errors
    ///
    /// Its entry is invalid or does not use OAuth, or the store cannot be changed.
    pub async fn logout(&self) -> Result<bool, Failure> {
        self.0.entry.as_ref().map_err(Failure::clone)?.logout().await
    }

    /// Whether an OAuth token is stored for it that has not expired, or can be refreshed. The
    /// server is not asked. Cancel safe.
    ///
    /// # Errors
    ///
    /// The token store cannot be read.
    pub async fn is_logged_in(&self) -> Result<bool, Failure> {
        let Ok(server) = &self.0.entry else { return Ok(false) };
        server.is_logged_in().await
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.status().state();
        f.debug_struct("Member").field("name", &self.name()).field("state", &state).finish()
    }
}
