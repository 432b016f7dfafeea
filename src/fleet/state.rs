//! What the fleet has told its host so far: the catalog, each server's state, and the listeners.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use tokio::sync::watch;

use super::{
    CatalogTool,
    catalog::{self, Catalog},
};
use crate::{
    client::events::{Broadcast, BroadcastEvent, Event, Events},
    protocol::Tool,
    states::{State, Status},
    util::lock::Lock,
};

/// Changes that a listener may fall behind by: the whole start of 4,000 servers, at four each.
const QUEUED_CHANGES: usize = 16_384;

pub(super) struct FleetState(Lock<Published>);

struct Published {
    members: BTreeMap<Arc<str>, MemberState>,
    last_generation: u64,
    catalog: Catalog,
    /// How many servers are still in their first attempt.
    unsettled: watch::Sender<usize>,
    everything: Broadcast<FleetEvent>,
    without_notices: Broadcast<FleetEvent>,
}

struct MemberState {
    /// Tells a server from the one that it replaced, which may still be stopping.
    generation: u64,
    status: Option<Status>,
    tools: Arc<[Tool]>,
    is_settled: bool,
}

/// Publishes one server's events, until that server is replaced or removed.
#[derive(Clone)]
pub(super) struct Reporter {
    fleet_state: Weak<FleetState>,
    name: Arc<str>,
    generation: u64,
}

impl FleetState {
    pub fn new() -> Self {
        Self(Lock::new(Published {
            members: BTreeMap::new(),
            last_generation: 0,
            catalog: Catalog::default(),
            unsettled: watch::Sender::new(0),
            everything: Broadcast::new(QUEUED_CHANGES),
            without_notices: Broadcast::new(QUEUED_CHANGES),
        }))
    }

    /// Gives `name` to a new server. One that had it is reported as stopped, but its tools stay
    /// until the new one reports its own.
    pub fn register(self: &Arc<Self>, name: &Arc<str>) -> Reporter {
        let mut published = self.0.lock();
        published.unsettled.send_modify(|count| *count += 1);
        let tools = published.report_stopped(name);
        published.last_generation += 1;
        let generation = published.last_generation;
        let member = MemberState { generation, status: None, tools, is_settled: false };
        published.members.insert(name.clone(), member);
        Reporter { fleet_state: Arc::downgrade(self), name: name.clone(), generation }
    }

    pub fn remove(&self, name: &Arc<str>) {
        let mut published = self.0.lock();
        published.publish(name, Event::Tools(Arc::default()), Arc::default());
        published.report_stopped(name);
        published.catalog.forget(name);
        published.send(&FleetEvent::Removed { name: name.clone() });
    }

    pub fn catalog(&self) -> Arc<[CatalogTool]> {
        self.0.lock().catalog.whole()
    }

    pub fn resolve(&self, name: &str) -> Option<(String, String)> {
        self.0.lock().catalog.resolve(name)
    }

    pub fn tool(&self, name: &str) -> Option<CatalogTool> {
        self.0.lock().catalog.tool(name)
    }

    pub async fn settled(&self) {
        let mut unsettled = self.0.lock().unsettled.subscribe();
        // The sender lives as long as `self`.
        let _ = unsettled.wait_for(|count| *count == 0).await;
    }

    pub fn listen(&self) -> Events<FleetEvent> {
        let Published { members, everything, .. } = &mut *self.0.lock();
        everything.listen(present(members))
    }

    pub fn listen_without_notices(&self) -> Events<FleetEvent> {
        let Published { members, without_notices, .. } = &mut *self.0.lock();
        without_notices.listen(present(members))
    }

    pub fn close(&self) {
        let mut published = self.0.lock();
        published.everything.close();
        published.without_notices.close();
    }
}

fn present(members: &BTreeMap<Arc<str>, MemberState>) -> impl Iterator<Item = FleetEvent> {
    members.iter().flat_map(|(name, member)| {
        let tools = (!member.tools.is_empty()).then(|| Event::Tools(member.tools.clone()));
        let events = tools.into_iter().chain(member.status.clone().map(Event::State));
        events.map(|event| FleetEvent::Server { name: name.clone(), event })
    })
}

impl Reporter {
    pub fn report(&self, event: &Event) {
        let Some(fleet_state) = self.fleet_state.upgrade() else { return };
        // Naming happens outside the lock, which all servers share.
        let entries = match event {
            Event::Tools(tools) => catalog::section(&self.name, tools),
            _ => Arc::default(),
        };
        let mut published = fleet_state.0.lock();
        if published.members.get(&self.name).is_some_and(|it| it.generation == self.generation) {
            published.publish(&self.name, event.clone(), entries);
        }
    }
}

impl Published {
    /// `entries` are those of an [`Event::Tools`].
    fn publish(&mut self, name: &Arc<str>, event: Event, entries: Arc<[CatalogTool]>) {
        let Some(member) = self.members.get_mut(name) else { return };
        match &event {
            Event::Tools(tools) if *tools == member.tools => return,
            Event::Tools(tools) => {
                member.tools = tools.clone();
                self.catalog.publish(name, entries);
            }
            Event::State(status) => {
                member.status = Some(status.clone());
                if !member.is_settled && status.state() != State::Connecting {
                    member.is_settled = true;
                    self.unsettled.send_modify(|count| *count -= 1);
                }
            }
            _ => {}
        }
        self.send(&FleetEvent::Server { name: name.clone(), event });
    }

    /// Reports the end at once, so that it cannot follow the first events of a replacement.
    /// Gives the server's tools.
    fn report_stopped(&mut self, name: &Arc<str>) -> Arc<[Tool]> {
        let state =
            self.members.get(name).and_then(|member| member.status.as_ref()).map(Status::state);
        if state != Some(State::Stopped) {
            self.publish(name, Event::State(stopped_now()), Arc::default());
        }
        self.members.remove(name).map(|member| member.tools).unwrap_or_default()
    }

    fn send(&mut self, event: &FleetEvent) {
        self.everything.send(event);
        if !matches!(event, FleetEvent::Server { event: Event::Notice(_), .. }) {
            self.without_notices.send(event);
        }
    }
}

pub(super) fn stopped_now() -> Status {
    Status::new(State::Stopped, crate::util::clock::now())
}

/// Something that happened in a [`Fleet`](crate::Fleet).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FleetEvent {
    /// It happened to one server.
    ///
    /// [`Event::Tools`] holds the tools that pass the server's filters. It is the only way in which
    /// the catalog changes, and the catalog has changed by the time that it is heard.
    #[non_exhaustive]
    Server {
        /// The server's name.
        name: Arc<str>,
        /// What happened.
        event: Event,
    },
    /// A server is no longer in the fleet. This follows its `stopped` state.
    #[non_exhaustive]
    Removed {
        /// The server's name.
        name: Arc<str>,
    },
    /// This listener fell behind, and lost that many events.
    Missed(u64),
}

impl BroadcastEvent for FleetEvent {
    fn missed(count: u64) -> Self {
        Self::Missed(count)
    }

    fn of_server(&self) -> Option<(&str, &Event)> {
        match self {
            Self::Server { name, event } => Some((name, event)),
            Self::Removed { .. } | Self::Missed(_) => None,
        }
    }
}
