//! The fleet's servers, and those that are still stopping.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use tokio::sync::{Semaphore, watch};

use super::{
    Member,
    launch::{SLOTS, ShutdownHandle, launch_limiter},
    member::PreparedMember,
    reload::Change,
    state::FleetState,
};
use crate::client::{
    error::{Error, ErrorKind},
    tether::Tether,
};

/// What [`Fleet::reload`](crate::Fleet::reload) did, as the names of servers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloaded {
    added: Vec<String>,
    updated: Vec<String>,
    replaced: Vec<String>,
    removed: Vec<String>,
    kept: Vec<String>,
}

impl Reloaded {
    /// Those that are new.
    pub fn added(&self) -> &[String] {
        &self.added
    }

    /// Those that have taken new settings, and keep their connection.
    pub fn updated(&self) -> &[String] {
        &self.updated
    }

    /// Those whose launch or connection has changed, and that start afresh.
    pub fn replaced(&self) -> &[String] {
        &self.replaced
    }

    /// Those that the config no longer has.
    pub fn removed(&self) -> &[String] {
        &self.removed
    }

    /// Those that were left alone.
    pub fn kept(&self) -> &[String] {
        &self.kept
    }
}

pub(super) struct Members {
    members: BTreeMap<Arc<str>, Member>,
    stopping: HashMap<Arc<str>, ShutdownHandle>,
    /// `None` once the fleet is shut down. Dropping it cuts short the calls of servers that are stopping.
    open: Option<watch::Sender<()>>,
    slots: Arc<Semaphore>,
    fleet_state: Arc<FleetState>,
}

impl Members {
    pub fn new(fleet_state: Arc<FleetState>) -> Self {
        let (members, stopping) = Default::default();
        let (open, slots) = (Some(watch::Sender::new(())), Arc::new(Semaphore::new(SLOTS)));
        Self { members, stopping, open, slots, fleet_state }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    pub fn reload(&mut self, prepared_members: Vec<PreparedMember>) -> Reloaded {
        let mut changes = Reloaded::default();
        if self.open.is_none() {
            return changes;
        }
        let wanted: HashSet<&Arc<str>> =
            prepared_members.iter().map(|prepared| &prepared.name).collect();
        let unwanted = self.members.keys().filter(|name| !wanted.contains(name));
        changes.removed = unwanted.map(ToString::to_string).collect();
        for name in &changes.removed {
            self.remove(name);
        }
        for prepared in prepared_members {
            let name = prepared.name.to_string();
            let list = match self.set(prepared).1 {
                Some(Change::None) => &mut changes.kept,
                Some(Change::Apply) => &mut changes.updated,
                Some(Change::Replace) => &mut changes.replaced,
                None => &mut changes.added,
            };
            list.push(name);
        }
        changes
    }

    pub fn add(&mut self, prepared: PreparedMember) -> Result<Member, Error> {
        if self.open.is_none() {
            return Err(Error::new(ErrorKind::Stopped, "the fleet has been shut down"));
        }
        Ok(self.set(prepared).0)
    }

    /// Gives the member, and what has become of the one that had its name, if any.
    fn set(&mut self, prepared: PreparedMember) -> (Member, Option<Change>) {
        let Some(old) = self.members.get_mut(&prepared.name) else {
            return (self.start(prepared), None);
        };
        let change = old.change_to(&prepared);
        let running = match change {
            Change::None => Some(old.clone()),
            Change::Apply => old.apply(&prepared).inspect(|updated| *old = updated.clone()),
            Change::Replace => None,
        };
        running
            .map_or_else(|| (self.start(prepared), Some(Change::Replace)), |it| (it, Some(change)))
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let Some((name, member)) = self.members.remove_entry(name) else { return false };
        self.fleet_state.remove(&name);
        self.stop(name, member);
        true
    }

    /// Stops every server. They stay members, so that a host can still read their status.
    pub fn close(&mut self) -> Vec<ShutdownHandle> {
        if self.open.take().is_some() {
            for (name, member) in self.members.clone() {
                member.tether().into_iter().for_each(Tether::begin_shutdown);
                self.stop(name, member);
            }
        }
        self.stopping.values().cloned().collect()
    }

    fn start(&mut self, prepared: PreparedMember) -> Member {
        let name = prepared.name.clone();
        let reporter = self.fleet_state.register(&name);
        let predecessor = self.members.remove(&name);
        predecessor.iter().for_each(|member| self.stop(name.clone(), member.clone()));
        let limiter = launch_limiter(self.slots.clone(), self.stopping.get(&name).cloned());
        let member = prepared.launch(reporter, limiter, predecessor.as_ref());
        self.members.insert(name, member.clone());
        member
    }

    fn stop(&mut self, name: Arc<str>, member: Member) {
        // Only when the map is about to grow, so that dismissing many stays linear.
        if self.stopping.len() == self.stopping.capacity() {
            self.stopping.retain(|_, shutdown| !shutdown.is_complete());
        }
        let earlier = self.stopping.remove(&name);
        let open = self.open.as_ref().map(watch::Sender::subscribe);
        let closed = async {
            if let Some(mut open) = open {
                // Nothing is ever sent: the wait ends when the sender is dropped.
                _ = open.changed().await;
            }
        };
        self.stopping.insert(name, ShutdownHandle::begin(member.stop(closed), earlier));
    }
}
