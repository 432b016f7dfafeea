//! The one registry of supervised servers: those that all hosts share, and each host's own.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest as _, Sha256};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, SetOnce, watch},
    time::timeout,
};

use super::{
    budget::Share,
    catalog::{HashedNames, Links},
    listener::Listeners,
    message::{failed, malformed},
    options::GatewayOptions,
    peer::{Peer, PeerId},
    profile::Profile,
    suspended::Suspended,
    upstream::Upstream,
    weak::push_weak,
};
use crate::{
    client::server::Server,
    config::{Config, Entry},
    fleet::{Fleet, Member},
    protocol::RpcError,
    settings::ProtocolMode,
    util::{lock::Lock, random::random_token},
};

/// Hosts that have server processes of their own, those that are still stopping included.
const MAX_ISOLATED_HOSTS: usize = 256;
/// A longer chain of gateways is a loop that their marks have not shown. Each adds up to two.
const MAX_MARKS: usize = 12;
/// At a shutdown, for open requests to end by themselves.
const GRACE: Duration = Duration::from_secs(2);

/// What all the hosts of one gateway share.
pub(super) struct Upstreams {
    pub shared: Arc<Group>,
    /// Set when a shutdown begins.
    pub closing: SetOnce<()>,
    /// Each open request holds a receiver.
    pub requests: watch::Sender<()>,
    pub share: Arc<Share>,
    pub suspended: Arc<Suspended>,
    pub hashed_names: HashedNames,
    /// Of the hosts that have no session.
    pub links: Arc<Lock<Links>>,
    pub common: Arc<Common>,
    isolated: Lock<Isolated>,
    slots: Arc<Semaphore>,
}

/// What every server of a gateway is started with.
pub(super) struct Common {
    pub options: GatewayOptions,
    /// What tells this gateway, and any other on the same file of this machine, from the rest.
    pub marks: Vec<String>,
    pub has_file: bool,
    pub runtime: Handle,
    /// Set when the grace of a shutdown is over.
    pub closed: SetOnce<()>,
    /// A shutdown waits for each receiver. Each group holds one until its servers have stopped.
    pub running: watch::Sender<()>,
}

struct Isolated {
    config: Config,
    groups: Vec<Weak<Group>>,
}

/// The one host of isolated servers.
#[derive(Clone)]
pub(super) struct Owner {
    pub id: PeerId,
    pub profile: Arc<Profile>,
}

/// A fleet, with the gateway's side of each of its servers. Dropping it stops them.
pub(super) struct Group {
    pub fleet: Fleet,
    pub listeners: Arc<Listeners>,
    pub owner: Option<Owner>,
    pub common: Arc<Common>,
    only: Option<Arc<str>>,
    upstreams: Lock<BTreeMap<Arc<str>, Arc<Upstream>>>,
    /// Its place among the isolated hosts, once it has a server.
    slot: Arc<Lock<Option<OwnedSemaphorePermit>>>,
    stop: Arc<SetOnce<()>>,
}

/// A server, and the group that keeps it running.
#[derive(Clone)]
pub(super) struct Target {
    pub upstream: Arc<Upstream>,
    pub _group: Arc<Group>,
}

impl Upstreams {
    pub fn start(config: Config, options: GatewayOptions, runtime: Handle) -> Arc<Self> {
        let file_mark = file_mark(&config, options.only.as_deref());
        let has_file = file_mark.is_some();
        let marks = [random_token()].into_iter().chain(file_mark).collect();
        let (closed, running) = Default::default();
        let common = Arc::new(Common { options, marks, has_file, runtime, closed, running });
        let upstreams = Arc::new(Self {
            shared: Group::start(&common, None, None),
            closing: SetOnce::new(),
            requests: watch::Sender::new(()),
            share: Arc::default(),
            suspended: Arc::default(),
            hashed_names: HashedNames::default(),
            links: Arc::default(),
            common,
            isolated: Lock::new(Isolated { config: Config::new(), groups: Vec::new() }),
            slots: Arc::new(Semaphore::new(MAX_ISOLATED_HOSTS)),
        });
        upstreams.reload(config);
        upstreams
    }

    /// A host for whose new servers there is no room loses its session, and can open another.
    pub fn reload(&self, mut shared: Config) {
        let (options, _runtime) = (&self.common.options, self.common.runtime.enter());
        shared.retain(|entry| options.only.as_deref().is_none_or(|only| only == entry.name()));
        let is_isolated =
            |entry: &Entry| entry.server().is_ok_and(|it| options.isolate || it.is_isolated());
        let mut isolated = self.isolated.lock();
        isolated.config = shared.clone();
        isolated.config.retain(is_isolated);
        shared.retain(|entry| !is_isolated(entry));
        self.shared.reload(shared, false);
        for group in isolated.groups.iter().filter_map(Weak::upgrade) {
            match self.make_room(&group, &isolated.config) {
                Ok(()) => group.reload(isolated.config.clone(), false),
                Err(_) => {
                    group.owner.iter().filter_map(|it| it.id.0.upgrade()).for_each(|it| it.close())
                }
            }
        }
    }

    /// Starts the isolated servers for one host. There may be none until a reload.
    pub fn start_own(
        &self,
        peer: &Arc<Peer>,
        profile: &Arc<Profile>,
    ) -> Result<Arc<Group>, RpcError> {
        let owner = Owner { id: peer.id(), profile: profile.clone() };
        let _runtime = self.common.runtime.enter();
        let group = Group::start(&self.common, Some(owner), peer.only.clone());
        let mut isolated = self.isolated.lock();
        self.make_room(&group, &isolated.config)?;
        group.reload(isolated.config.clone(), peer.is_lasting && peer.only.is_some());
        push_weak(&mut isolated.groups, &group);
        Ok(group)
    }

    fn make_room(&self, group: &Group, config: &Config) -> Result<(), RpcError> {
        let slot = &mut *group.slot.lock();
        if slot.is_none() && !group.stop.initialized() && has_any(config, group.only.as_deref()) {
            let full = format!("{MAX_ISOLATED_HOSTS} hosts already have servers of their own");
            *slot = Some(self.slots.clone().try_acquire_owned().map_err(|_| failed(full))?);
        }
        Ok(())
    }

    pub fn members(&self) -> Vec<(Member, Option<String>)> {
        let own = Vec::from_iter(self.isolated.lock().groups.iter().filter_map(Weak::upgrade));
        let mut all = Vec::new();
        for group in [&self.shared].into_iter().chain(&own).filter(|it| !it.stop.initialized()) {
            let host = group.owner.as_ref().and_then(|it| Some(it.profile.name_and_version()?.0));
            all.extend(group.fleet.members().iter().map(|it| (it.clone(), host.clone())));
        }
        all
    }

    /// Whether there is an isolated server: any, or the one that is named.
    pub fn isolates(&self, only: Option<&str>) -> bool {
        has_any(&self.isolated.lock().config, only)
    }

    pub fn has_room_for(&self, only: Option<&str>) -> bool {
        self.slots.available_permits() > 0 || !self.isolates(only)
    }

    /// Waits until the servers of some isolated host have stopped.
    pub async fn room(&self) {
        _ = self.slots.acquire().await;
    }

    /// Refuses a host that is this gateway itself, before anything is started for it.
    pub fn check_for_loop(&self, profile: &Profile) -> Result<(), RpcError> {
        let is_ours = |mark: &str| self.common.marks.iter().any(|ours| ours == mark);
        match profile.via().any(is_ours) || profile.via().count() > MAX_MARKS {
            true => {
                Err(malformed("this entry leads back to the gateway that serves it; remove it"))
            }
            false => Ok(()),
        }
    }

    /// Requests that outlast the grace fail as their servers stop, and so each gets its reply.
    pub async fn shutdown(self: &Arc<Self>) {
        if self.closing.set(()).is_ok() {
            let this = self.clone();
            self.common.runtime.spawn(async move {
                _ = timeout(GRACE, this.requests.closed()).await;
                _ = this.common.closed.set(());
            });
        }
        self.common.running.closed().await;
    }
}

fn has_any(config: &Config, only: Option<&str>) -> bool {
    config.entries().iter().any(|it| only.map_or(it.is_enabled(), |name| name == it.name()))
}

fn file_mark(config: &Config, only: Option<&str>) -> Option<String> {
    let file = (gethostname::gethostname(), config.path()?.canonicalize().ok()?, only);
    Some(URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{file:?}").as_bytes())))
}

impl Group {
    fn start(common: &Arc<Common>, owner: Option<Owner>, only: Option<Arc<str>>) -> Arc<Self> {
        let fleet = Fleet::with_host(common.options.host.clone());
        let (listeners, upstreams, slot, stop) = Default::default();
        let group =
            Self { fleet, listeners, owner, common: common.clone(), only, upstreams, slot, stop };
        let (fleet, stop, slot) = (group.fleet.clone(), group.stop.clone(), group.slot.clone());
        let (running, common) = (common.running.subscribe(), common.clone());
        group.common.runtime.spawn(async move {
            tokio::select! {
                _ = stop.wait() => {}
                _ = common.closed.wait() => {}
            }
            fleet.shutdown().await;
            drop((slot.lock().take(), running));
        });
        Arc::new(group)
    }

    /// A server `may_be_transparent` if the host's opening is yet to be passed on.
    fn reload(&self, mut config: Config, may_be_transparent: bool) {
        config.retain(|entry| self.only.as_deref().is_none_or(|only| only == entry.name()));
        let mut upstreams = self.upstreams.lock();
        for entry in config.entries() {
            let is_transparent = may_be_transparent && entry.server().is_ok_and(lets_host_open);
            let new = || Upstream::new(entry.name(), self, is_transparent);
            upstreams.entry(entry.name().into()).or_insert_with(new);
        }
        let all = upstreams.clone();
        // A transparent relay has the host's opening, which it needs if the entry comes back.
        upstreams.retain(|name, it| config.entry(name).is_some() || it.relay.is_transparent());
        drop(upstreams);
        let reloaded = self.fleet.reload(config.map_servers(|name, it| all[name].adopt(it)));
        let changed =
            [reloaded.added(), reloaded.updated(), reloaded.replaced(), reloaded.removed()];
        changed.concat().iter().filter_map(|name| all.get(&**name)).for_each(|it| it.reloaded());
    }

    pub fn find(self: &Arc<Self>, server: &str) -> Option<Target> {
        self.fleet.member(server)?;
        Some(Target { upstream: self.upstreams.lock().get(server)?.clone(), _group: self.clone() })
    }

    /// All of its servers, or the `only` one.
    pub fn targets(self: &Arc<Self>, only: Option<&str>) -> Vec<Target> {
        match only {
            Some(only) => Vec::from_iter(self.find(only)),
            None => self.fleet.members().iter().filter_map(|it| self.find(it.name())).collect(),
        }
    }

    pub fn stop(&self) {
        _ = self.stop.set(());
    }
}

/// False if the entry asks for something that only the gateway's own opening can give.
fn lets_host_open(Server { settings, host, .. }: &Server) -> bool {
    let declares_all = settings.sampling.enabled && settings.elicitation.enabled;
    declares_all && settings.protocol == ProtocolMode::Auto && host.is_none()
}

impl Drop for Group {
    fn drop(&mut self) {
        self.stop();
    }
}
