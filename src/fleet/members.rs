//! The fleet's servers, and those that are still stopping.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{
    Member,
    launch::{ShutdownHandle, Slots},
    member::PreparedMember,
    state::FleetState,
};
use crate::client::error::{Error, ErrorKind};

/// What [`Fleet::reload`](crate::Fleet::reload) did, as the names of servers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloaded {
    added: Vec<String>,
    replaced: Vec<String>,
    removed: Vec<String>,
    kept: Vec<String>,
}

impl Reloaded {
    /// Those that are new.
    pub fn added(&self) -> &[String] {
        &self.added
    }

    /// Those whose entry changed, and that start afresh.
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
    is_closed: bool,
    slots: Slots,
    fleet_state: Arc<FleetState>,
}

impl Members {
    pub fn new(fleet_state: Arc<FleetState>) -> Self {
        let (members, stopping) = Default::default();
        Self { members, stopping, is_closed: false, slots: Slots::new(), fleet_state }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    pub fn reload(&mut self, prepared_members: Vec<PreparedMember>) -> Reloaded {
        let mut changes = Reloaded::default();
        if self.is_closed {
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
            match self.members.get(&prepared.name) {
                Some(member) if member.is_same_as(&prepared) => {
                    changes.kept.push(name);
                    continue;
                }
                Some(_) => changes.replaced.push(name),
                None => changes.added.push(name),
            }
            self.start(prepared);
        }
        changes
    }

    pub fn add(&mut self, prepared: PreparedMember) -> Result<Member, Error> {
        if self.is_closed {
            return Err(Error::new(ErrorKind::Stopped, "the fleet has been shut down"));
        }
        Ok(match self.members.get(&prepared.name) {
            Some(member) if member.is_same_as(&prepared) => member.clone(),
            _ => self.start(prepared),
        })
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let Some((name, member)) = self.members.remove_entry(name) else { return false };
        self.fleet_state.remove(&name);
        self.stop(name, member);
        true
    }

    /// Stops every server. They stay members, so that a host can still read their status.
    pub fn close(&mut self) -> Vec<ShutdownHandle> {
        if !std::mem::replace(&mut self.is_closed, true) {
            for (name, member) in self.members.clone() {
                self.stop(name, member);
            }
        }
        self.stopping.values().cloned().collect()
    }

    fn start(&mut self, prepared: PreparedMember) -> Member {
        let name = prepared.name.clone();
        let reporter = self.fleet_state.register(&name);
        if let Some(predecessor) = self.members.remove(&name) {
            self.stop(name.clone(), predecessor);
        }
        let member =
            prepared.launch(reporter, self.slots.launch_limiter(self.stopping.get(&name).cloned()));
        self.members.insert(name, member.clone());
        member
    }

    fn stop(&mut self, name: Arc<str>, member: Member) {
        // Only when the map is about to grow, so that dismissing many stays linear.
        if self.stopping.len() == self.stopping.capacity() {
            self.stopping.retain(|_, shutdown| !shutdown.is_complete());
        }
        let earlier = self.stopping.remove(&name);
        self.stopping.insert(name, ShutdownHandle::begin(member.stop(), earlier));
    }
}
