//! What the current state means for callers.

use std::sync::Arc;

use crate::{
    client::{
        error::{Error, ErrorKind},
        events::Event,
        session::{Connection, ServerInfo},
    },
    policy::{
        Failure,
        admission::{Access, Decision, Setbacks, Waiter},
        precedence::Commands,
    },
    protocol::Tool,
    states::{State, Status},
    util::clock::now,
};

pub(super) struct SharedState {
    pub status: Status,
    pub availability: Availability,
    pub tools: Arc<[Tool]>,
    pub info: Option<Arc<ServerInfo>>,
    pub commands: Commands,
    pub setbacks: Setbacks,
    /// The last setback, until the server connects.
    pub last_failure: Option<Failure>,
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
        tools: Arc<[Tool]>,
        info: Option<Arc<ServerInfo>>,
    ) -> Self {
        let commands = Commands::default();
        Self {
            status,
            availability,
            tools,
            info,
            commands,
            setbacks: Setbacks::default(),
            last_failure: None,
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

    /// Takes the tools that the state publishes, and says so if they differ.
    pub fn update_tools(&mut self) -> Option<Event> {
        let tools = match self.session() {
            Some(session) => session.tools(),
            None if self.status.publishes_tools() => return None,
            None => Arc::default(),
        };
        let old = std::mem::replace(&mut self.tools, tools);
        (old != self.tools).then(|| Event::Tools(self.tools.clone()))
    }

    pub fn enter(&mut self, status: Status, availability: Availability) -> Vec<Event> {
        (self.status, self.availability) = (status.clone(), availability);
        match status.state() {
            State::Connecting => self.commands.attempt_began(),
            State::Connected => self.last_failure = None,
            State::Degraded | State::Parked => {
                self.setbacks.all += 1;
                self.setbacks.parks += u64::from(status.state() == State::Parked);
                self.last_failure = status.failure().cloned();
            }
            State::Recycled | State::Stopped => {}
        }
        let info = self.session().and_then(|session| session.info()).map(Arc::new);
        self.info = info.clone().or(self.info.take());
        [info.map(Event::Session), self.update_tools(), Some(Event::State(status))]
            .into_iter()
            .flatten()
            .collect()
    }
}
