//! The task that runs the states: one method for each. All that it knows of the lifecycle is in them.

use std::{future::pending, pin::pin, sync::Arc, time::Instant};

use super::{shared::Shared, state::Availability};
use crate::{
    client::endpoint::{Due, Next, SHUTDOWN, Session},
    policy::{
        Class, Failure, FailureKind, Phase,
        admission::{Access, can_recheck},
        classify,
        precedence::{Commands, Transition, WakeReason},
    },
    states::{Connected, Connecting, Degraded, Parked, Recycled, Setback, State, Status, Stopped},
    util::clock::{now, sleep_until},
};

pub(super) enum Current {
    Connecting(Connecting),
    Connected(Connected<Session>),
    Degraded(Degraded),
    Parked(Parked),
    Recycled(Recycled),
    Stopped(Stopped),
}

impl Current {
    pub fn snapshot(&self) -> (Status, Availability) {
        let (status, access) = match self {
            Self::Connected(state) => {
                return (state.status(), Availability::Session(state.session().inner.clone()));
            }
            Self::Connecting(state) => {
                (state.status(), Access::Pending { wakes_parked: state.wakes_parked_server() })
            }
            Self::Degraded(state) => (state.status(), Access::Pending { wakes_parked: false }),
            Self::Parked(state) => {
                let (wakeable_at, can_recheck) =
                    (state.wakeable_at(), can_recheck(state.failure()));
                (state.status(), Access::Parked { wakeable_at, can_recheck })
            }
            Self::Recycled(state) => (state.status(), Access::Recycled),
            Self::Stopped(state) => (state.status(), Access::Stopped),
        };
        (status, Availability::NoSession(access))
    }
}

impl From<Setback> for Current {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Degraded(state) => Self::Degraded(state),
            Setback::Parked(state) => Self::Parked(state),
        }
    }
}

pub(super) struct Driver {
    pub shared: Arc<Shared>,
}

impl Driver {
    pub async fn run(self, mut current: Current) {
        loop {
            current = match current {
                // Boxed, so that an idle server does not carry the room that an attempt needs.
                Current::Connecting(state) => Box::pin(self.connecting(state)).await,
                Current::Connected(state) => self.connected(state).await,
                Current::Degraded(state) => self.degraded(state).await,
                Current::Parked(state) => self.parked(state).await,
                Current::Recycled(state) => self.recycled(state).await,
                Current::Stopped(_) => break,
            };
            let (status, availability) = current.snapshot();
            self.shared.publish(status, availability);
        }
        Box::pin(self.shared.endpoint.shutdown()).await;
    }

    async fn connecting(&self, mut state: Connecting) -> Current {
        let Shared { endpoint, commanded, .. } = &*self.shared;
        let mut attempt = pin!(state.attempt(endpoint));
        loop {
            let outcome = tokio::select! {
                biased;
                () = commanded.notified() => None,
                outcome = &mut attempt => Some(outcome),
            };
            let commands = self.shared.state.lock().commands.take_during_attempt();
            if commands.reconnect {
                state = state.request_reconnect(now());
            }
            match outcome {
                _ if commands.stop => return Current::Stopped(state.stop(now())),
                Some(outcome) => {
                    return state
                        .conclude(outcome, endpoint)
                        .map_or_else(Current::from, Current::Connected);
                }
                None => {}
            }
        }
    }

    async fn connected(&self, state: Connected<Session>) -> Current {
        let due = match self.supervise(&state).await {
            Transition::Loss(failure) => Due::Loss(failure),
            Transition::Recycle(reason) => Due::Recycle(reason),
            Transition::Reconnect => {
                state.session().inner.abort(ended_by("the host asked to reconnect"));
                return Current::Connecting(state.reconnect(now()).0);
            }
            Transition::Stop => {
                Box::pin(self.shared.endpoint.server().tasks.cancels_sent()).await;
                state.session().inner.abort(ended_by(SHUTDOWN));
                return Current::Stopped(state.stop(now()).0);
            }
        };
        match state.leave_at_once(due) {
            Next::Setback(setback) => setback.into(),
            Next::Recycled(state) => Current::Recycled(state),
        }
    }

    /// Adds the host's commands to the state's own supervision, and publishes its proof.
    async fn supervise(&self, state: &Connected<Session>) -> Transition<Failure> {
        let (shared, session) = (&*self.shared, &state.session().inner);
        let (mut is_proven, mut recycle) = (false, None);
        loop {
            // Read first, so that a proof which came before the loss is published before it.
            let loss = session.loss();
            if !is_proven && session.gate.proof.is_given() {
                is_proven = true;
                shared.publish_proof(state.status());
            }
            if let Some(transition) = shared.commands().in_session(loss, recycle) {
                return transition;
            }
            let proven =
                shared.endpoint.server().until(|| session.gate.proof.is_given().then_some(()));
            tokio::select! {
                biased;
                () = shared.commanded.notified() => {}
                () = proven, if !is_proven => {}
                due = state.supervise() => if let Due::Recycle(reason) = due {
                    recycle = Some(reason);
                },
            }
        }
    }

    async fn degraded(&self, state: Degraded) -> Current {
        match self.wait_for_wake(Some(state.retry_at())).await {
            WakeReason::Stop => Current::Stopped(state.stop(now())),
            WakeReason::Reconnect => Current::Connecting(state.reconnect(now())),
            WakeReason::Timer | WakeReason::Call => Current::Connecting(state.retry(now())),
        }
    }

    async fn parked(&self, state: Parked) -> Current {
        let is_final = |failure: &Failure| classify(failure, Phase::Reconnect) != Class::Transient;
        let cause = state.status().failure().cloned().filter(is_final);
        let give_up = async {
            if let Some(cause) = cause {
                self.shared.endpoint.parts.closing.give_up(cause).await;
            }
            pending().await
        };
        tokio::select! {
            biased;
            next = self.stay_parked(state) => next,
            never = give_up => never,
        }
    }

    async fn stay_parked(&self, mut state: Parked) -> Current {
        Current::Connecting(loop {
            match self.wait_for_wake(Some(state.probe_at())).await {
                WakeReason::Stop => return Current::Stopped(state.stop(now())),
                WakeReason::Reconnect => break state.reconnect(now()),
                WakeReason::Timer => break state.probe(now()),
                WakeReason::Call => match state.wake(now()) {
                    Ok(woken) => break woken,
                    Err(cooling) if self.recheck().await => break cooling.reconnect(now()),
                    Err(cooling) => state = cooling,
                },
            }
        })
    }

    /// Whether there are new credentials to try. If not, the calls that asked for this fail.
    async fn recheck(&self) -> bool {
        let Shared { endpoint, state, commanded, .. } = &*self.shared;
        state.lock().setbacks.rechecks += 1;
        let mut check = endpoint.has_new_credentials();
        loop {
            let Commands { stop, reconnect, .. } = self.shared.commands();
            if stop || reconnect {
                return false;
            }
            tokio::select! {
                biased;
                () = commanded.notified() => {}
                is_new = &mut check => {
                    if !is_new {
                        self.shared.fail_recheck();
                    }
                    return is_new;
                }
            }
        }
    }

    async fn recycled(&self, state: Recycled) -> Current {
        match self.wait_for_wake(None).await {
            WakeReason::Stop => Current::Stopped(state.stop(now())),
            WakeReason::Reconnect => Current::Connecting(state.reconnect(now())),
            WakeReason::Call | WakeReason::Timer => Current::Connecting(state.wake(now())),
        }
    }

    async fn wait_for_wake(&self, timer: Option<Instant>) -> WakeReason {
        let mut timer_is_due = false;
        loop {
            if let Some(reason) = self.shared.state.lock().commands.between_sessions(timer_is_due) {
                return reason;
            }
            tokio::select! {
                biased;
                () = self.shared.commanded.notified() => {}
                () = sleep_until(timer) => timer_is_due = true,
            }
        }
    }
}

/// Also runs when the runtime is dropped under the task, so that no handle waits or holds a process.
impl Drop for Driver {
    fn drop(&mut self) {
        let (state, session) = {
            let state = self.shared.state.lock();
            (state.status.state(), state.session().cloned())
        };
        session.inspect(|session| session.abort(ended_by(SHUTDOWN)));
        self.shared.endpoint.parts.closing.fail_open_requests(&ended_by(SHUTDOWN));
        if state != State::Stopped {
            self.shared.publish(
                Status::new(State::Stopped, now()),
                Availability::NoSession(Access::Stopped),
            );
        }
        self.shared.finish();
    }
}

fn ended_by(cause: &str) -> Failure {
    Failure::new(FailureKind::Closed, cause)
}
