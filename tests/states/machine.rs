//! Turns events into calls on the shipped states. It decides nothing itself.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use mcp_tether::{
    Failure, FailureKind, Policy, State, Status,
    states::{Connected, Connecting, Degraded, Parked, RecycleReason, Recycled, Setback, Stopped},
};

/// A source of randomness that always draws this number, so that an event fixes its own jitter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Draw(pub u64);

impl Draw {
    /// Leaves a wait as it is.
    pub const MIDDLE: Self = Self(1 << 63);
}

impl rand::TryRng for Draw {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.0 >> 32) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.iter_mut().zip(self.0.to_le_bytes().iter().cycle()).for_each(|(to, of)| *to = *of);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FailureKind,
    pub retry_after: Option<Duration>,
    pub draw: Draw,
}

impl Fault {
    pub const fn of(kind: FailureKind) -> Self {
        Self { kind, retry_after: None, draw: Draw::MIDDLE }
    }

    pub fn failure(&self) -> Failure {
        let failure = Failure::new(self.kind, "it broke");
        self.retry_after.into_iter().fold(failure, Failure::with_retry_after)
    }
}

/// Anything that can happen to a server. A state that has no method for an event ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Succeed,
    Fail(Fault),
    Answer,
    Reconnect,
    Recycle,
    Call,
    /// Time passes until the state's next try.
    Timer,
    /// The host takes the timer's transition without waiting for it.
    Early,
    Wait(Duration),
    Shutdown,
}

/// What a host can see of a state. Times are relative, so that equal situations look equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub state: State,
    pub proven: bool,
    pub publishes_tools: bool,
    pub retries_left: u32,
    pub failure: Option<FailureKind>,
    pub attended: bool,
    pub wakes_parked_server: bool,
    pub due_in: Duration,
    pub cooldown_left: Duration,
}

/// One event, and what came of it.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub before: View,
    pub event: Event,
    pub elapsed: Duration,
    /// The transition that was called, if the state has one for this event.
    pub method: Option<&'static str>,
    pub after: View,
}

#[derive(Debug)]
enum Held {
    Connecting(Connecting),
    Connected(Connected<()>),
    Degraded(Degraded),
    Parked(Parked),
    Recycled(Recycled),
    Stopped(Stopped),
}

#[derive(Debug)]
pub struct Machine {
    held: Held,
    now: Instant,
}

impl Machine {
    pub fn start(policy: Policy, lazy: bool) -> Self {
        let now = Instant::now();
        let held = if lazy {
            Held::Recycled(Recycled::lazy(policy, now))
        } else {
            Held::Connecting(Connecting::new(policy, now))
        };
        Self { held, now }
    }

    pub fn apply(self, event: Event) -> (Self, Step) {
        let before = self.view();
        let elapsed = match (before.state, event) {
            (_, Event::Wait(time)) => time,
            (_, Event::Timer) | (State::Connecting, Event::Succeed | Event::Fail(_)) => {
                before.due_in
            }
            _ => Duration::ZERO,
        };
        let now = self.now + elapsed;
        let (held, method) = self.held.apply(event, now);
        let next = Self { held, now };
        let step = Step { before, event, elapsed, method, after: next.view() };
        (next, step)
    }

    pub fn view(&self) -> View {
        let status = self.held.status();
        let until = |time: Instant| time.saturating_duration_since(self.now);
        let (due_in, cooldown_left) = match &self.held {
            Held::Connecting(state) => (until(state.starts_at()), Duration::ZERO),
            Held::Degraded(state) => (until(state.retry_at()), Duration::ZERO),
            Held::Parked(state) => (until(state.probe_at()), until(state.wakeable_at())),
            _ => (Duration::ZERO, Duration::ZERO),
        };
        assert_eq!(status.next_try().map(until).unwrap_or_default(), due_in, "{status:?}");
        let attempt = if let Held::Connecting(state) = &self.held { Some(state) } else { None };
        View {
            state: status.state(),
            proven: status.is_proven(),
            publishes_tools: status.publishes_tools(),
            retries_left: status.retries_left(),
            failure: status.failure().map(Failure::kind),
            attended: attempt.is_some_and(Connecting::is_attended),
            wakes_parked_server: attempt.is_some_and(Connecting::wakes_parked_server),
            due_in,
            cooldown_left,
        }
    }
}

impl Held {
    fn apply(self, event: Event, now: Instant) -> (Self, Option<&'static str>) {
        use {Event::*, Held::*};
        let (next, method) = match (self, event) {
            (Connecting(s), Succeed) => (Connected(s.established((), now)), "established"),
            (Connecting(s), Fail(mut f)) => {
                (s.failed(f.failure(), now, &mut f.draw).into(), "failed")
            }
            (Connecting(s), Reconnect) => return (Connecting(s.request_reconnect(now)), None),
            (Connected(s), Answer) => (Connected(s.prove()), "prove"),
            (Connected(s), Fail(mut f)) => (s.lost(f.failure(), now, &mut f.draw).0.into(), "lost"),
            (Connected(s), Reconnect) => (Connecting(s.reconnect(now).0), "reconnect"),
            (Connected(s), Recycle) => (Recycled(s.recycle(RecycleReason::Idle, now).0), "recycle"),
            (Degraded(s), Timer | Early) => (Connecting(s.retry(now)), "retry"),
            (Degraded(s), Reconnect) => (Connecting(s.reconnect(now)), "reconnect"),
            (Parked(s), Timer | Early) => (Connecting(s.probe(now)), "probe"),
            (Parked(s), Reconnect) => (Connecting(s.reconnect(now)), "reconnect"),
            (Parked(s), Call) => match s.wake(now) {
                Ok(woken) => (Connecting(woken), "wake"),
                Err(still) => return (Parked(still), None),
            },
            (Recycled(s), Call) => (Connecting(s.wake(now)), "wake"),
            (Recycled(s), Reconnect) => (Connecting(s.reconnect(now)), "reconnect"),
            (Connecting(s), Shutdown) => (Stopped(s.stop(now)), "stop"),
            (Connected(s), Shutdown) => (Stopped(s.stop(now).0), "stop"),
            (Degraded(s), Shutdown) => (Stopped(s.stop(now)), "stop"),
            (Parked(s), Shutdown) => (Stopped(s.stop(now)), "stop"),
            (Recycled(s), Shutdown) => (Stopped(s.stop(now)), "stop"),
            (unchanged, _) => return (unchanged, None),
        };
        (next, Some(method))
    }

    fn status(&self) -> Status {
        match self {
            Self::Connecting(state) => state.status(),
            Self::Connected(state) => state.status(),
            Self::Degraded(state) => state.status(),
            Self::Parked(state) => state.status(),
            Self::Recycled(state) => state.status(),
            Self::Stopped(state) => state.status(),
        }
    }
}

impl From<Setback> for Held {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Degraded(state) => Self::Degraded(state),
            Setback::Parked(state) => Self::Parked(state),
        }
    }
}
