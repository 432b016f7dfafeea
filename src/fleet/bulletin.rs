//! What the fleet has told its host so far: the catalog, each server's state, and the listeners.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use tokio::sync::watch;

use super::{
    CatalogTool, FleetEvent,
    catalog::{self, Catalog},
    filter::Filter,
};
use crate::{
    lock::Lock,
    protocol::Tool,
    states::{State, Status},
    tether::{Event, Events, Hub},
};

/// Changes that a listener may fall behind by: the whole start of 4,000 servers, at four each.
const QUEUED_CHANGES: usize = 16_384;

pub(super) struct Bulletin(Lock<Posted>);

struct Posted {
    seats: BTreeMap<Arc<str>, Seat>,
    seats_given: u64,
    catalog: Catalog,
    /// How many servers are still in their first attempt.
    unsettled: watch::Sender<usize>,
    everything: Hub<FleetEvent>,
    without_notices: Hub<FleetEvent>,
}

struct Seat {
    /// Tells a server from the one that it replaced, which may still be stopping.
    number: u64,
    status: Option<Status>,
    tools: Arc<[Tool]>,
    is_settled: bool,
}

/// Posts one server's events, for as long as it has its seat.
#[derive(Clone)]
pub(super) struct Reporter {
    bulletin: Weak<Bulletin>,
    name: Arc<str>,
    number: u64,
}

impl Bulletin {
    pub fn new() -> Self {
        Self(Lock::new(Posted {
            seats: BTreeMap::new(),
            seats_given: 0,
            catalog: Catalog::default(),
            unsettled: watch::Sender::new(0),
            everything: Hub::new(QUEUED_CHANGES),
            without_notices: Hub::new(QUEUED_CHANGES),
        }))
    }

    /// Gives `name` to a new server. One that had it is reported as stopped.
    pub fn seat(self: &Arc<Self>, name: &Arc<str>) -> Reporter {
        let mut posted = self.0.lock();
        posted.unsettled.send_modify(|count| *count += 1);
        posted.vacate(name);
        posted.seats_given += 1;
        let number = posted.seats_given;
        let seat = Seat { number, status: None, tools: Arc::default(), is_settled: false };
        posted.seats.insert(name.clone(), seat);
        Reporter { bulletin: Arc::downgrade(self), name: name.clone(), number }
    }

    pub fn remove(&self, name: &Arc<str>) {
        let mut posted = self.0.lock();
        posted.vacate(name);
        posted.catalog.forget(name);
        posted.send(&FleetEvent::Removed { name: name.clone() });
    }

    pub fn catalog(&self) -> Arc<[CatalogTool]> {
        self.0.lock().catalog.whole()
    }

    pub fn hashed(&self, name: &str) -> Option<CatalogTool> {
        self.0.lock().catalog.hashed(name)
    }

    pub async fn settled(&self) {
        let mut unsettled = self.0.lock().unsettled.subscribe();
        // The sender lives as long as `self`.
        let _ = unsettled.wait_for(|count| *count == 0).await;
    }

    pub fn listen(&self) -> Events<FleetEvent> {
        let Posted { seats, everything, .. } = &mut *self.0.lock();
        everything.listen(present(seats))
    }

    pub fn listen_without_notices(&self) -> Events<FleetEvent> {
        let Posted { seats, without_notices, .. } = &mut *self.0.lock();
        without_notices.listen(present(seats))
    }

    pub fn close(&self) {
        let mut posted = self.0.lock();
        posted.everything.close();
        posted.without_notices.close();
    }
}

fn present(seats: &BTreeMap<Arc<str>, Seat>) -> impl Iterator<Item = FleetEvent> {
    seats.iter().flat_map(|(name, seat)| {
        let tools = (!seat.tools.is_empty()).then(|| Event::Tools(seat.tools.clone()));
        let events = tools.into_iter().chain(seat.status.clone().map(Event::State));
        events.map(|event| FleetEvent::Server { name: name.clone(), event })
    })
}

impl Reporter {
    pub fn report(&self, event: &Event, filter: &Filter) {
        let Some(bulletin) = self.bulletin.upgrade() else { return };
        // Filtering and naming happen outside the lock, which all servers share.
        let (event, entries) = match event {
            Event::Tools(tools) => {
                let tools = filter.apply(tools);
                let entries = catalog::section(&self.name, &tools);
                (Event::Tools(tools), entries)
            }
            other => (other.clone(), Arc::default()),
        };
        let mut posted = bulletin.0.lock();
        if posted.seats.get(&self.name).is_some_and(|seat| seat.number == self.number) {
            posted.post(&self.name, event, entries);
        }
    }
}

impl Posted {
    /// `entries` are those of an [`Event::Tools`].
    fn post(&mut self, name: &Arc<str>, event: Event, entries: Arc<[CatalogTool]>) {
        let Some(seat) = self.seats.get_mut(name) else { return };
        match &event {
            Event::Tools(tools) if *tools == seat.tools => return,
            Event::Tools(tools) => {
                seat.tools = tools.clone();
                self.catalog.publish(name, entries);
            }
            Event::State(status) => {
                seat.status = Some(status.clone());
                if !seat.is_settled && status.state() != State::Connecting {
                    seat.is_settled = true;
                    self.unsettled.send_modify(|count| *count -= 1);
                }
            }
            _ => {}
        }
        self.send(&FleetEvent::Server { name: name.clone(), event });
    }

    /// Reports the end at once, so that it cannot follow the first events of a replacement.
    fn vacate(&mut self, name: &Arc<str>) {
        let state = self.seats.get(name).and_then(|seat| seat.status.as_ref()).map(Status::state);
        if state != Some(State::Stopped) {
            self.post(name, Event::Tools(Arc::default()), Arc::default());
            self.post(name, Event::State(stopped_now()), Arc::default());
        }
        self.seats.remove(name);
    }

    fn send(&mut self, event: &FleetEvent) {
        self.everything.send(event);
        if !matches!(event, FleetEvent::Server { event: Event::Notice(_), .. }) {
            self.without_notices.send(event);
        }
    }
}

pub(super) fn stopped_now() -> Status {
    Status::new(State::Stopped, tokio::time::Instant::now().into())
}
