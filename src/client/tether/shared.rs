//! What the handles and the lifecycle task have in common: commands one way, and the state the
//! other.

use std::sync::{Arc, Weak};

use tokio::sync::Notify;

use super::{Observer, health_log::HealthLog};
use crate::{
    client::{
        endpoint::{Endpoint, LaunchLimiter, Prepared, Route},
        error::{Error, ErrorKind},
        events::{Broadcast, Event, Events, QUEUED_CHANGES},
        session::{Connection, EventSink, ServerContext, ServerInfo},
    },
    policy::{
        Failure,
        admission::{Access, Decision, Setbacks, Waiter},
        precedence::Commands,
    },
    protocol::{Notice, Tool},
    states::{State, Status},
    transports::LogSource,
    util::{
        clock::{now, timeout},
        lock::Lock,
    },
};

pub(crate) struct Shared {
    pub(super) endpoint: Endpoint,
    pub(super) state: Lock<SharedState>,
    /// Wakes the lifecycle task.
    pub commanded: Notify,
    /// Held from a change of the state until its events are out, which keeps them in order.
    publisher: Lock<Publisher>,
}

struct Publisher {
    broadcast: Broadcast<Event>,
    observer: Option<Observer>,
    health: HealthLog,
    listed: Arc<[Tool]>,
}

impl Publisher {
    fn send(&mut self, event: &Event) {
        self.observer.iter().for_each(|observe| observe(event, &self.listed));
        self.broadcast.send(event);
    }
}

impl Shared {
    pub(super) fn new(
        prepared: Prepared<'_>,
        launch_limiter: Option<LaunchLimiter>,
        state: SharedState,
        observer: Option<Observer>,
    ) -> Arc<Self> {
        let (broadcast, listed) = (Broadcast::new(QUEUED_CHANGES), state.listed.clone());
        let publisher = Publisher { broadcast, observer, health: HealthLog::Good, listed };
        let shared = Arc::new_cyclic(|me: &Weak<Self>| Self {
            endpoint: prepared.build(me.clone(), launch_limiter),
            state: Lock::new(state),
            commanded: Notify::new(),
            publisher: Lock::new(publisher),
        });
        let (server, mut state) = (shared.endpoint.server(), shared.state.lock());
        state.tools = server.visible(&state.listed);
        server.context.log.push(LogSource::State, &state.status.to_string());
        // The first event holds even no tools, which withdraws those of a predecessor.
        let first = [Event::Tools(state.tools.clone()), Event::State(state.status.clone())];
        drop(state);
        first.iter().for_each(|event| shared.publisher.lock().send(event));
        shared
    }

    /// Holds new calls back at once. The future resolves when those in flight have ended, or the
    /// server's `timeout` has passed.
    pub fn drain(&self, session: Arc<Connection>) -> impl Future<Output = ()> + use<> {
        let (drained, limit) = (session.drain(), self.endpoint.server().settings().timeout);
        async move { _ = timeout(limit, drained).await }
    }

    /// Publishes the tools again, if they have changed. A session that is not the live one is ignored.
    pub fn publish_tools(&self, listed_by: Option<&Connection>) {
        let mut publisher = self.publisher.lock();
        let mut state = self.state.lock();
        let is_live = |session: &Connection| {
            state.session().is_some_and(|live| std::ptr::eq(&**live, session))
        };
        if listed_by.is_none_or(is_live) {
            if listed_by.is_some() {
                state.take_listed();
            }
            let event = state.filter_tools(self.endpoint.server());
            publisher.listed = state.listed.clone();
            drop(state);
            event.inspect(|event| publisher.send(event));
        }
    }

    pub fn command(&self, ask: impl FnOnce(&mut Commands)) {
        ask(&mut self.state.lock().commands);
        self.commanded.notify_one();
    }

    /// The attempt is a task of its own, and must not launch anything before ours has woken.
    pub fn stop(&self) {
        self.command(|commands| commands.stop = true);
        self.endpoint.refuse_attempts();
    }

    pub fn listen(&self) -> Events {
        let mut publisher = self.publisher.lock();
        let present = self.state.lock().as_events();
        publisher.broadcast.listen(present)
    }

    /// Shows a new state: first to the listeners, then to the calls that it releases or fails.
    pub(super) fn publish(&self, status: Status, availability: Availability) {
        let mut publisher = self.publisher.lock();
        publisher.health.log(&status);
        let (server, mut state) = (self.endpoint.server(), self.state.lock());
        server.context.log.push(LogSource::State, &status.to_string());
        let events = state.enter(status, availability, server);
        publisher.listed = state.listed.clone();
        drop(state);
        events.iter().for_each(|event| publisher.send(event));
        drop(publisher);
        self.endpoint.server().changed.notify_waiters();
    }

    /// For a change of the status within one state, such as a proof, which is no event.
    pub fn update_status(&self, status: Status) {
        self.publisher.lock().health.log(&status);
        self.state.lock().status = status;
    }

    /// Fails the calls that waited for the latest recheck.
    pub fn fail_recheck(&self) {
        let mut state = self.state.lock();
        state.setbacks.failed_recheck = state.setbacks.rechecks;
        drop(state);
        self.endpoint.server().changed.notify_waiters();
    }

    pub fn finish(&self) {
        let mut publisher = self.publisher.lock();
        publisher.broadcast.close();
        publisher.observer = None;
        self.state.lock().finished = true;
        self.endpoint.server().changed.notify_waiters();
    }
}

impl Route for Shared {
    fn spans_sessions(&self) -> bool {
        true
    }

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn look(&self, waiter: &mut Waiter) -> Option<Result<Arc<Connection>, Error>> {
        let mut state = self.state.lock();
        match state.decide(waiter) {
            Decision::Go => state.session().cloned().map(Ok),
            Decision::Wait => None,
            Decision::Wake => {
                state.commands.wake = true;
                self.commanded.notify_one();
                None
            }
            Decision::Fail => Some(Err(state.setback_error())),
            Decision::Stopped => Some(Err(Error::stopped())),
        }
    }

    fn obstacle(&self) -> (State, Option<Failure>) {
        let state = self.state.lock();
        (state.status.state(), state.last_failure.clone())
    }

    fn is_stopping(&self) -> bool {
        let state = self.state.lock();
        state.commands.stop || state.status.state() == State::Stopped
    }
}

impl EventSink for Shared {
    fn notice(&self, notice: Notice) {
        self.publisher.lock().send(&Event::Notice(notice));
    }

    fn tools_changed(&self, session: &Connection) {
        self.publish_tools(Some(session));
    }
}

pub(super) struct SharedState {
    pub status: Status,
    pub availability: Availability,
    /// The published tools, before the filter and after it.
    pub listed: Arc<[Tool]>,
    pub tools: Arc<[Tool]>,
    pub info: Option<Arc<ServerInfo>>,
    pub commands: Commands,
    pub setbacks: Setbacks,
    /// The last setback, until the server connects.
    pub last_failure: Option<Failure>,
    /// The last setback, even if the server has connected since.
    pub last_error: Option<Failure>,
    pub restarts: u64,
    /// The last session was not recycled, so the next one is a restart.
    is_restarting: bool,
    /// A graceful reconnect waits for the live session.
    pub is_draining: bool,
    /// The task has ended, and nothing is left of the server.
    pub finished: bool,
}

/// What callers need to know of the state that the task holds.
pub(super) enum Availability {
    Session(Arc<Connection>),
    NoSession(Access),
}

impl SharedState {
    pub fn new(
        status: Status,
        availability: Availability,
        listed: Arc<[Tool]>,
        info: Option<Arc<ServerInfo>>,
    ) -> Self {
        Self {
            status,
            availability,
            listed,
            tools: Arc::default(),
            info,
            commands: Commands::default(),
            setbacks: Setbacks::default(),
            last_failure: None,
            last_error: None,
            restarts: 0,
            is_restarting: false,
            is_draining: false,
            finished: false,
        }
    }

    pub fn session(&self) -> Option<&Arc<Connection>> {
        match &self.availability {
            Availability::Session(session) => Some(session),
            _ => None,
        }
    }

    pub fn decide(&self, waiter: &mut Waiter) -> Decision {
        let access = match &self.availability {
            Availability::Session(session) => Access::Session(session.gate.entry(waiter.caller)),
            Availability::NoSession(access) => *access,
        };
        waiter.decide(access, self.commands, self.setbacks, now)
    }

    /// Why a call cannot wait any longer.
    pub fn setback_error(&self) -> Error {
        let Some(failure) = self.last_failure.clone() else {
            return Error::new(ErrorKind::Parked, "the server was parked while the call waited");
        };
        let state = self.status.state();
        let kind = if state == State::Degraded { ErrorKind::Connection } else { ErrorKind::Parked };
        let message = match self.status.next_try() {
            Some(at) => {
                let seconds = at.saturating_duration_since(now()).as_secs_f64().ceil();
                format!("{failure} (the server is {state}; next try in {seconds}s)")
            }
            None => failure.to_string(),
        };
        Error::new(kind, message).because(failure)
    }

    pub fn as_events(&self) -> impl Iterator<Item = Event> + use<> {
        let tools = (!self.tools.is_empty()).then(|| Event::Tools(self.tools.clone()));
        tools.into_iter().chain([Event::State(self.status.clone())])
    }

    /// Takes the tools that the state publishes.
    fn take_listed(&mut self) {
        match self.session() {
            Some(session) => self.listed = session.tools(),
            None if self.status.publishes_tools() => {}
            None => self.listed = Arc::default(),
        }
    }

    /// Applies the filter, and says so if the result differs.
    fn filter_tools(&mut self, server: &ServerContext) -> Option<Event> {
        let old = std::mem::replace(&mut self.tools, server.visible(&self.listed));
        (old != self.tools).then(|| Event::Tools(self.tools.clone()))
    }

    pub fn enter(
        &mut self,
        status: Status,
        availability: Availability,
        server: &ServerContext,
    ) -> Vec<Event> {
        self.is_draining = false;
        (self.status, self.availability) = (status.clone(), availability);
        match status.state() {
            State::Connecting => self.commands.attempt_began(),
            State::Connected => {
                self.last_failure = None;
                self.restarts += u64::from(std::mem::replace(&mut self.is_restarting, true));
            }
            State::Degraded | State::Parked => {
                self.setbacks.all += 1;
                self.setbacks.parks += u64::from(status.state() == State::Parked);
                self.last_failure = status.failure().cloned();
                self.last_error.clone_from(&self.last_failure);
            }
            State::Recycled | State::Stopped => self.is_restarting = false,
        }
        let info = self.session().and_then(|session| session.info()).map(Arc::new);
        self.info = info.clone().or(self.info.take());
        self.take_listed();
        [info.map(Event::Session), self.filter_tools(server), Some(Event::State(status))]
            .into_iter()
            .flatten()
            .collect()
    }
}
