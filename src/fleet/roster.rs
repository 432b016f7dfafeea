//! Who is in the fleet, and who is on the way out.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{
    Member,
    bulletin::Bulletin,
    member::Recruit,
    pace::{Departure, Slots},
};
use crate::error::{Error, ErrorKind};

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

pub(super) struct Roster {
    members: BTreeMap<Arc<str>, Member>,
    leaving: HashMap<Arc<str>, Departure>,
    is_closed: bool,
    slots: Slots,
    bulletin: Arc<Bulletin>,
}

impl Roster {
    pub fn new(bulletin: Arc<Bulletin>) -> Self {
        let (members, leaving) = Default::default();
        Self { members, leaving, is_closed: false, slots: Slots::new(), bulletin }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    pub fn reload(&mut self, recruits: Vec<Recruit>) -> Reloaded {
        let mut changes = Reloaded::default();
        if self.is_closed {
            return changes;
        }
        let wanted: HashSet<&Arc<str>> = recruits.iter().map(|recruit| &recruit.name).collect();
        let unwanted = self.members.keys().filter(|name| !wanted.contains(name));
        changes.removed = unwanted.map(ToString::to_string).collect();
        for name in &changes.removed {
            self.remove(name);
        }
        for recruit in recruits {
            let name = recruit.name.to_string();
            match self.members.get(&recruit.name) {
                Some(member) if member.is_same_as(&recruit) => {
                    changes.kept.push(name);
                    continue;
                }
                Some(_) => changes.replaced.push(name),
                None => changes.added.push(name),
            }
            self.enlist(recruit);
        }
        changes
    }

    pub fn add(&mut self, recruit: Recruit) -> Result<Member, Error> {
        if self.is_closed {
            return Err(Error::new(ErrorKind::Stopped, "the fleet has been shut down"));
        }
        Ok(match self.members.get(&recruit.name) {
            Some(member) if member.is_same_as(&recruit) => member.clone(),
            _ => self.enlist(recruit),
        })
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let Some((name, member)) = self.members.remove_entry(name) else { return false };
        self.bulletin.remove(&name);
        self.dismiss(name, member);
        true
    }

    /// Stops every server. They stay members, so that a host can still read their status.
    pub fn close(&mut self) -> Vec<Departure> {
        if !std::mem::replace(&mut self.is_closed, true) {
            for (name, member) in self.members.clone() {
                self.dismiss(name, member);
            }
        }
        self.leaving.values().cloned().collect()
    }

    fn enlist(&mut self, recruit: Recruit) -> Member {
        let name = recruit.name.clone();
        let reporter = self.bulletin.seat(&name);
        if let Some(predecessor) = self.members.remove(&name) {
            self.dismiss(name.clone(), predecessor);
        }
        let member = recruit.launch(reporter, self.slots.pace(self.leaving.get(&name).cloned()));
        self.members.insert(name, member.clone());
        member
    }

    fn dismiss(&mut self, name: Arc<str>, member: Member) {
        // Only when the map is about to grow, so that dismissing many stays linear.
        if self.leaving.len() == self.leaving.capacity() {
            self.leaving.retain(|_, departure| !departure.is_complete());
        }
        let earlier = self.leaving.remove(&name);
        self.leaving.insert(name, Departure::begin(member.stop(), earlier));
    }
}
