//! One server of a fleet, from its entry to its tether.

use std::{fmt, sync::Arc};

use super::{
    cache::ToolCache,
    filter::Filter,
    lookup::Lookup,
    state::{Reporter, stopped_now},
};
use crate::{
    client::{
        endpoint::LaunchLimiter,
        error::{Error, ErrorKind},
        events::Event,
        server::Server,
        session::ServerInfo,
        tether::{StartOptions, Tether},
    },
    config::{ConfigError, Entry},
    policy::{Failure, FailureKind},
    protocol::Tool,
    states::Status,
    util::printable::shortened_name,
};

/// One server of a [`Fleet`](crate::Fleet). Clones are cheap.
///
/// It stays with the entry that it was made for: after a reload has replaced that, it is stopped.
#[derive(Clone)]
pub struct Member(Arc<MemberParts>);

struct MemberParts {
    name: Arc<str>,
    entry: Result<Server, Failure>,
    filter: Arc<Filter>,
    /// Or the status of a server that was never started.
    tether: Result<Tether, Status>,
    cache: Option<Arc<ToolCache>>,
}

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
        let entries: Vec<_> = entries
            .into_iter()
            .map(Entry::into_parts)
            .map(|(name, server)| (name, server.map(&adopt)))
            .collect();
        let lookups = Lookup::all(entries.iter().map(|(_, server)| server.as_ref().ok()));
        let prepare = |((name, server), lookup): ((String, Result<_, _>), _)| Self {
            name: name.into(),
            entry: server.map_err(invalid),
            lookup,
        };
        entries.into_iter().zip(lookups).map(prepare).collect()
    }

    pub fn checked(server: Server) -> Result<Self, Error> {
        let invalid = |failure| Error::failed(ErrorKind::InvalidSettings, failure);
        Filter::new(&server.settings).map_err(invalid)?;
        server.connector(server.context()).map_err(invalid)?;
        let lookup = Lookup::all([Some(&server)].into_iter()).pop().unwrap_or_default();
        Ok(Self { name: server.name().into(), entry: Ok(server), lookup })
    }

    pub fn launch(self, reporter: Reporter, launch_limiter: LaunchLimiter) -> Member {
        let Self { name, entry, lookup: Lookup { cache, cached, .. } } = self;
        let started = entry.as_ref().map_err(Failure::clone).and_then(|server| {
            if !server.settings.enabled {
                let message = "the server is disabled in its config entry";
                return Err(Failure::new(FailureKind::InvalidSettings, message));
            }
            let filter = Arc::new(Filter::new(&server.settings)?);
            let observer = observer(reporter.clone(), filter.clone(), cache.clone());
            let launch = StartOptions {
                observer: Some(Arc::new(observer)),
                cached,
                launch_limiter: Some(launch_limiter),
            };
            Ok((Tether::launch(server, launch).map_err(failure_of)?, filter))
        });
        let (tether, filter) = match started {
            Ok((tether, filter)) => (Ok(tether), filter),
            Err(failure) => (Err(stopped_now().because(failure)), Arc::default()),
        };
        if let Err(status) = &tether {
            reporter.report(&Event::State(status.clone()), &filter);
        }
        Member(Arc::new(MemberParts { name, entry, filter, tether, cache }))
    }
}

fn observer(
    reporter: Reporter,
    filter: Arc<Filter>,
    cache: Option<Arc<ToolCache>>,
) -> impl Fn(&Event) {
    move |event| {
        reporter.report(event, &filter);
        if let Some(cache) = &cache {
            cache.observe(event);
        }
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
        self.tether().map(|tether| self.0.filter.apply(&tether.tools())).unwrap_or_default()
    }

    /// Its info and instructions, from its latest session or, if it is lazy, from the cache.
    pub fn server_info(&self) -> Option<Arc<ServerInfo>> {
        self.tether()?.server_info()
    }

    /// The connection, for resources, prompts and the rest. The tool filters do not apply to it.
    ///
    /// `None` for a disabled or invalid entry.
    pub fn tether(&self) -> Option<&Tether> {
        self.0.tether.as_ref().ok()
    }

    pub(super) fn running(&self) -> Result<&Tether, Error> {
        self.0.tether.as_ref().map_err(|status| match status.failure() {
            Some(failure) => Error::failed(ErrorKind::InvalidSettings, failure.clone()),
            None => Error::stopped(),
        })
    }

    pub(super) fn tether_for(&self, tool: &str) -> Result<&Tether, Error> {
        if self.0.filter.allows(tool) {
            return self.running();
        }
        let (tool, server) = (shortened_name(tool), self.name());
        let message = format!("the tool `{tool}` is hidden by the tool filter of `{server}`");
        Err(Error::new(ErrorKind::UnknownTool, message))
    }

    /// Equal settings can still resolve differently, as when a token's variable has changed.
    pub(super) fn is_same_as(&self, prepared: &PreparedMember) -> bool {
        match (&self.0.entry, &prepared.entry) {
            (Ok(old), Ok(new)) => {
                let connected_as = self.server_info().and_then(|info| info.identity());
                let has_moved =
                    connected_as.zip(prepared.lookup.identity).is_some_and(|(was, is)| was != is);
                let may_work_now = self.0.tether.is_err() && prepared.lookup.identity.is_some();
                old.transport == new.transport
                    && old.settings == new.settings
                    && !has_moved
                    && !may_work_now
            }
            (Err(old), Err(new)) => old.as_str() == new.as_str(),
            _ => false,
        }
    }

    /// The stop begins at once. The future ends when the server is gone and its cache is written.
    pub(super) fn stop(self) -> impl Future<Output = ()> + Send + 'static {
        self.tether().into_iter().for_each(Tether::begin_shutdown);
        async move {
            if let Some(tether) = self.tether() {
                tether.shutdown().await;
            }
            if let Some(cache) = &self.0.cache {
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
        use crate::states::State::{Connected, Recycled};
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
