//! Which servers are shared and which belong to one host, and when each fleet starts and stops.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest as _, Sha256};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, SetOnce, watch},
};

use super::{
    announcer::Announcer,
    backend::Backend,
    message::{failed, malformed},
    options::GatewayOptions,
    profile::Profile,
    questions::{Owner, relaying_host},
    weak_list::push_weak,
};
use crate::{
    config::{Config, Entry},
    fleet::Fleet,
    protocol::RpcError,
    settings::ProtocolMode,
    util::{lock::Lock, random::random_token},
};

/// Hosts that have server processes of their own, those that are still stopping included.
const MAX_ISOLATED_HOSTS: usize = 256;
/// A longer chain of gateways is a loop that their marks have not shown. Each adds up to two.
const MAX_MARKS: usize = 12;

pub(super) struct Pool {
    pub options: GatewayOptions,
    pub shared: Arc<Lease>,
    /// A second connection to each shared remote server, for stateless hosts. The first of them starts it.
    stateless: OnceLock<Arc<Lease>>,
    /// Set when the gateway shuts down.
    pub closed: Arc<SetOnce<()>>,
    pub runtime: Handle,
    /// What tells this gateway, and any other on the same file of this machine, from the rest.
    marks: Vec<String>,
    later: Lock<Later>,
    isolated_hosts: Arc<Semaphore>,
    /// Each fleet holds a receiver until it has stopped.
    running: watch::Sender<()>,
}

/// What has yet to be started, and what a reload must reach.
struct Later {
    isolated: Config,
    stateless: Config,
    leases: Vec<Weak<Lease>>,
}

/// Keeps a backend running. Dropping it stops the servers.
pub(super) struct Lease {
    backend: Arc<Backend>,
    only: Option<Arc<str>>,
    stop: Arc<SetOnce<()>>,
}

/// What the task of a fleet needs from the pool.
struct Supervision {
    runtime: Handle,
    closed: Arc<SetOnce<()>>,
    running: watch::Receiver<()>,
    slot: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub fn start(config: Config, options: GatewayOptions, runtime: Handle) -> Self {
        let file_mark = file_mark(&config, options.only.as_deref());
        let marks: Vec<_> = [random_token()].into_iter().chain(file_mark).collect();
        let (closed, running) = (Arc::<SetOnce<()>>::default(), watch::Sender::new(()));
        let (shared, config) = split(config, &options);
        let fleet = Fleet::with_host(relaying_host(options.host.clone(), None, &marks));
        let supervision = Supervision {
            runtime: runtime.clone(),
            closed: closed.clone(),
            running: running.subscribe(),
            slot: None,
        };
        let lease = Lease::start(fleet, None, None, supervision);
        let stateless = opened_statelessly(&shared);
        lease.reload(shared);
        Self {
            options,
            shared: lease,
            stateless: OnceLock::new(),
            closed,
            runtime,
            marks,
            later: Lock::new(Later { isolated: config, stateless, leases: Vec::new() }),
            isolated_hosts: Arc::new(Semaphore::new(MAX_ISOLATED_HOSTS)),
            running,
        }
    }

    pub fn reload(&self, config: Config) {
        let (shared, config) = split(config, &self.options);
        let later = &mut *self.later.lock();
        later.stateless = opened_statelessly(&shared);
        self.shared.reload(shared);
        self.stateless.get().inspect(|it| it.reload(later.stateless.clone()));
        later.leases.iter().filter_map(Weak::upgrade).for_each(|it| it.reload(config.clone()));
        later.isolated = config;
    }

    pub fn stateless(&self) -> &Arc<Lease> {
        self.stateless.get().unwrap_or_else(|| {
            let later = self.later.lock();
            self.stateless.get_or_init(|| {
                let _runtime = self.runtime.enter();
                let host = relaying_host(self.options.host.clone(), None, &self.marks);
                let lease =
                    Lease::start(Fleet::with_host(host), None, None, self.supervision(None));
                lease.reload(later.stateless.clone());
                lease
            })
        })
    }

    fn supervision(&self, slot: Option<OwnedSemaphorePermit>) -> Supervision {
        let (runtime, closed) = (self.runtime.clone(), self.closed.clone());
        Supervision { runtime, closed, running: self.running.subscribe(), slot }
    }

    /// Whether there is an isolated server: any, or the one that is named.
    pub fn isolates(&self, only: Option<&str>) -> bool {
        let is_meant = |entry: &Entry| only.map_or(entry.is_enabled(), |name| name == entry.name());
        self.later.lock().isolated.entries().iter().any(is_meant)
    }

    pub fn has_server(&self, name: &str) -> bool {
        self.shared.fleet.member(name).is_some() || self.isolates(Some(name))
    }

    pub fn has_room_for(&self, only: Option<&str>) -> bool {
        self.isolated_hosts.available_permits() > 0 || !self.isolates(only)
    }

    /// Waits until the servers of some isolated host have stopped.
    pub async fn room(&self) {
        _ = self.isolated_hosts.acquire().await;
    }

    /// Starts the isolated servers for one host. There may be none until a reload.
    pub fn lease(
        &self,
        owner: &Arc<Owner>,
        profile: &Profile,
        only: Option<Arc<str>>,
    ) -> Result<Arc<Lease>, RpcError> {
        let full =
            |_| failed(format!("{MAX_ISOLATED_HOSTS} hosts already have servers of their own"));
        let slot =
            self.isolates(only.as_deref()).then(|| self.isolated_hosts.clone().try_acquire_owned());
        let supervision = self.supervision(slot.transpose().map_err(full)?);
        let host = relaying_host(self.options.host.clone(), Some((owner, profile)), &self.marks);
        let _runtime = self.runtime.enter();
        let lease = Lease::start(Fleet::with_host(host), Some(owner.clone()), only, supervision);
        let later = &mut *self.later.lock();
        lease.reload(later.isolated.clone());
        push_weak(&mut later.leases, &lease);
        Ok(lease)
    }

    /// Refuses a host that is this gateway itself, before anything is started for it.
    pub fn check_for_loop(&self, profile: &Profile) -> Result<(), RpcError> {
        let is_ours = |mark: &str| self.marks.iter().any(|ours| ours == mark);
        if profile.via().any(is_ours) || profile.via().count() > MAX_MARKS {
            return Err(malformed(
                "this entry leads back to the gateway that serves it; remove it",
            ));
        }
        Ok(())
    }

    pub async fn shutdown(&self) {
        _ = self.closed.set(());
        self.running.closed().await;
    }
}

/// The shared servers, and the isolated ones.
fn split(mut config: Config, options: &GatewayOptions) -> (Config, Config) {
    config.retain(|entry| options.only.as_deref().is_none_or(|only| only == entry.name()));
    let is_isolated =
        |entry: &Entry| entry.server().is_ok_and(|it| options.isolate || it.is_isolated());
    let mut isolated = config.clone();
    isolated.retain(is_isolated);
    config.retain(|entry| !is_isolated(entry));
    (config, isolated)
}

/// The remote servers that leave the era to us. A process is never started twice for this.
fn opened_statelessly(shared: &Config) -> Config {
    let servers = shared.entries().iter().filter_map(|entry| entry.server().ok());
    let remote = servers
        .filter(|it| it.settings.protocol == ProtocolMode::Auto && it.target().url().is_some());
    remote.map(|server| server.clone().protocol(ProtocolMode::Stateless)).collect()
}

fn file_mark(config: &Config, only: Option<&str>) -> Option<String> {
    let file = (gethostname::gethostname(), config.path()?.canonicalize().ok()?, only);
    Some(URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{file:?}").as_bytes())))
}

impl Lease {
    fn start(
        fleet: Fleet,
        owner: Option<Arc<Owner>>,
        only: Option<Arc<str>>,
        Supervision { runtime, closed, running, slot }: Supervision,
    ) -> Arc<Self> {
        let events = fleet.events();
        let backend = Arc::new(Backend::new(fleet, owner, runtime.clone()));
        let stop = Arc::<SetOnce<()>>::default();
        let lease = Arc::new(Self { backend: backend.clone(), only, stop: stop.clone() });
        runtime.spawn(async move {
            tokio::select! {
                () = Announcer::run(&backend, events) => {}
                _ = stop.wait() => {}
                _ = closed.wait() => {}
            }
            backend.fleet.shutdown().await;
            drop((running, slot));
        });
        lease
    }

    fn reload(&self, mut config: Config) {
        config.retain(|entry| self.only.as_deref().is_none_or(|only| only == entry.name()));
        self.fleet.reload(config);
    }

    pub fn stop(&self) {
        _ = self.stop.set(());
    }
}

impl Deref for Lease {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop();
    }
}
