//! What an endpoint remembers of its lifecycle, whatever the host does with the states.
//!
//! A host can drop a state, make a new one, or pass a transition a false time or failure. So the
//! endpoint saves the retry state after each event that it has seen for itself, and derives every
//! launch from that copy. Of the host's `Connecting` it takes only why the attempt is wanted, once.
//! An attempt or a session that the host lets go of counts as one that failed.

use std::time::Instant;

use rand::Rng;

use super::{
    Connected, Connecting, Health, Recycled, Setback,
    retry_state::{RetryState, Trigger},
};
use crate::policy::{Failure, FailureKind, Policy};

#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    retry_state: RetryState,
    open: Open,
    version: Version,
}

/// Names one saved state. A report about an earlier one is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Version(u64);

/// What has begun, and has not been paid for yet.
#[derive(Clone, Debug)]
enum Open {
    Nothing,
    Attempt,
    Session(Health),
    /// The host ended a live session. That is free only if it goes on to ask for a reconnect.
    Left {
        is_proven: bool,
        at: Instant,
    },
    /// The endpoint is shut down, and nothing opens again.
    Never,
}

/// A state that the endpoint's own I/O has led to.
pub(crate) enum Seen<'a, S> {
    Connected(&'a Connected<S>),
    Setback(&'a Setback),
    Recycled(&'a Recycled),
}

impl Checkpoint {
    pub fn new(policy: Policy) -> Self {
        Self { retry_state: RetryState::new(policy), open: Open::Nothing, version: Version(0) }
    }

    pub fn policy(&self) -> Policy {
        self.retry_state.policy
    }

    /// What has been spent stays spent, so a reload buys no launch.
    pub fn set_policy(&mut self, policy: Policy) {
        self.retry_state.policy = policy;
    }

    pub fn stop(&mut self) {
        self.open = Open::Never;
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.open, Open::Never)
    }

    /// Whether the attempt that was launched as `version` is still wanted.
    pub fn is_attempting(&self, version: Version) -> bool {
        version == self.version && matches!(self.open, Open::Attempt)
    }

    /// The state from which a host goes on that holds none.
    pub fn connecting(mut self, now: Instant, rng: &mut impl Rng) -> Connecting {
        self.resume(Trigger::Timer, now, rng)
    }

    /// Ends what is open, and puts the endpoint's own state in the place of `held`.
    ///
    /// Gives the attempt's version if it starts `now`. If not, `held` says when it may.
    pub fn launch(
        &mut self,
        held: &mut Connecting,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Option<Version> {
        if self.is_stopped() {
            return Some(self.version);
        }
        // A lazy server publishes its cached tools during its first attempt too.
        if !self.retry_state.launches.has_launched() {
            self.retry_state.publishes_tools = held.retry_state.publishes_tools;
        }
        let (since, request_kept) = (held.since, held.request_kept);
        let trigger = if held.is_launched { Trigger::Timer } else { held.trigger };
        *held = Connecting { since, request_kept, ..self.resume(trigger, now, rng) };
        held.is_launched = held.starts_at() <= now;
        held.is_launched.then(|| self.replace(held.launched(), Open::Attempt))
    }

    /// Records where the attempt or the session of `version` has led, and gives that state's version.
    pub fn save<S>(&mut self, version: Version, seen: Seen<'_, S>) -> Version {
        if version != self.version || self.is_stopped() {
            return version;
        }
        let (retry_state, open) = match seen {
            Seen::Connected(state) => {
                (&state.retry_state, Open::Session(state.health.clone().unwrap_or_default()))
            }
            Seen::Setback(setback) => (retry_state_of(setback), Open::Nothing),
            Seen::Recycled(state) => (&state.retry_state, Open::Nothing),
        };
        self.replace(retry_state.clone(), open)
    }

    /// Pays for the attempt or the session of `version`, in case the host never reports its end.
    /// `failure` is that of an attempt, if it has one.
    pub fn end(
        &mut self,
        version: Version,
        failure: Option<Failure>,
        now: Instant,
        rng: &mut impl Rng,
    ) {
        let retry_state = self.retry_state.clone();
        let setback = match &self.open {
            _ if version != self.version => return,
            Open::Attempt => {
                let failure = failure.unwrap_or_else(given_up);
                Setback::after_attempt(retry_state, failure, false, now, rng)
            }
            Open::Session(health) => {
                let is_proven = health.is_proven();
                let Some(loss) = health.loss().cloned() else {
                    return self.open = Open::Left { is_proven, at: now };
                };
                Setback::after_loss(retry_state, is_proven, loss, now, rng)
            }
            Open::Nothing | Open::Left { .. } | Open::Never => return,
        };
        (self.retry_state, self.open) = (retry_state_of(&setback).clone(), Open::Nothing);
    }

    fn resume(&mut self, trigger: Trigger, now: Instant, rng: &mut impl Rng) -> Connecting {
        self.end(self.version, None, now, rng);
        let retry_state = self.retry_state.clone();
        let retry_state = match self.open {
            Open::Left { is_proven, .. } if trigger == Trigger::Request => {
                retry_state.after_session(is_proven)
            }
            Open::Left { is_proven, at } => {
                let setback = Setback::after_loss(retry_state, is_proven, given_up(), at, rng);
                (self.retry_state, self.open) = (retry_state_of(&setback).clone(), Open::Nothing);
                self.retry_state.clone()
            }
            _ => retry_state,
        };
        Connecting::begin(retry_state, trigger, now)
    }

    fn replace(&mut self, retry_state: RetryState, open: Open) -> Version {
        let retry_state = RetryState { policy: self.policy(), ..retry_state };
        *self = Self { retry_state, open, version: Version(self.version.0 + 1) };
        self.version
    }
}

fn retry_state_of(setback: &Setback) -> &RetryState {
    match setback {
        Setback::Degraded(state) => &state.retry_state,
        Setback::Parked(state) => &state.retry_state,
    }
}

fn given_up() -> Failure {
    Failure::new(FailureKind::Closed, "the host gave it up")
}

#[cfg(test)]
mod tests;
