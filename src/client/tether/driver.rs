//! The task that runs the states. It is an actor like any host's, on their public methods alone.

use std::{mem::discriminant, sync::Arc};

use super::shared::{Availability, Shared};
use crate::{
    client::endpoint::{AnyState, SHUTDOWN},
    policy::{
        Failure, FailureKind,
        admission::{Access, can_recheck},
        precedence::{Action, Commands},
    },
    states::State,
};

/// What `state` means for a call.
pub(super) fn availability(state: &AnyState) -> Availability {
    Availability::NoSession(match state {
        AnyState::Connected(state) => return Availability::Session(state.handle().connection),
        AnyState::Connecting(state) => {
            Access::Pending { wakes_parked: state.wakes_parked_server() }
        }
        AnyState::Degraded(_) => Access::Pending { wakes_parked: false },
        AnyState::Parked(state) => Access::Parked {
            wakeable_at: state.wakeable_at(),
            can_recheck: can_recheck(state.failure()),
        },
        AnyState::Recycled(_) => Access::Recycled,
        AnyState::Stopped(_) => Access::Stopped,
    })
}

pub(super) struct Driver {
    pub shared: Arc<Shared>,
}

impl Driver {
    pub async fn run(self, mut state: AnyState) {
        let (shared, endpoint) = (&*self.shared, &self.shared.endpoint);
        while !matches!(state, AnyState::Stopped(_)) {
            let before = discriminant(&state);
            let action = self.next_action(&mut state).await;
            state = match action {
                Action::Stop => {
                    Box::pin(endpoint.server().tasks.cancels_sent()).await;
                    state.stop()
                }
                Action::Advance => state.advance(endpoint),
                Action::Reconnect => state.reconnect(),
                Action::Wake => match state.wake() {
                    cooling @ AnyState::Parked(_) if self.recheck().await => cooling.reconnect(),
                    woken => woken,
                },
            };
            let status = state.status();
            if discriminant(&state) == before {
                // A request during an attempt is no new state. `Connecting` keeps it from now on.
                if action == Action::Reconnect {
                    shared.state.lock().commands.attempt_began();
                    shared.update_status(status);
                }
            } else if !is_lost(&state, status.state()) {
                shared.publish(status, availability(&state));
            }
        }
        Box::pin(endpoint.shutdown()).await;
    }

    /// Adds the host's commands to what the state waits for, and publishes a session's proof.
    async fn next_action(&self, state: &mut AnyState) -> Action {
        let shared = &*self.shared;
        let (mut is_due, mut is_proven) = (false, false);
        loop {
            let status = state.status();
            let is_lost = is_lost(state, status.state());
            if status.is_proven() && !std::mem::replace(&mut is_proven, true) {
                shared.update_status(status);
            }
            if let Some(action) = shared.state.lock().commands.next(is_lost, is_due) {
                return action;
            }
            if matches!(state, AnyState::Recycled(_)) && shared.endpoint.server().has_subscribers()
            {
                return Action::Wake;
            }
            let unproven = match &*state {
                AnyState::Connected(connected) if !is_proven => Some(connected.handle()),
                _ => None,
            };
            let proven = async {
                unproven?.proven().await;
                Some(())
            };
            tokio::select! {
                biased;
                () = shared.commanded.notified() => {}
                Some(()) = proven => {}
                () = state.due(&shared.endpoint) => is_due = true,
            }
        }
    }

    /// Whether there are new credentials to try. If not, the calls that asked for this fail.
    async fn recheck(&self) -> bool {
        let Shared { endpoint, state, commanded, .. } = &*self.shared;
        state.lock().setbacks.rechecks += 1;
        let mut check = endpoint.has_new_credentials();
        loop {
            let Commands { stop, reconnect, .. } = state.lock().commands;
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
}

/// Whether `state` holds a session that is gone, by what its status `says`.
fn is_lost(state: &AnyState, says: State) -> bool {
    matches!(state, AnyState::Connected(_)) && says != State::Connected
}

/// Also runs when the runtime is dropped under the task, so that no handle waits or holds a process.
impl Drop for Driver {
    fn drop(&mut self) {
        let (state, session) = {
            let state = self.shared.state.lock();
            (state.status.state(), state.session().cloned())
        };
        let (endpoint, failure) =
            (&self.shared.endpoint, Failure::new(FailureKind::Closed, SHUTDOWN));
        session.inspect(|session| session.abort(failure.clone()));
        endpoint.parts.closing.fail_open_requests(&failure);
        if state != State::Stopped {
            let stopped = AnyState::from(endpoint.connecting()).stop();
            self.shared.publish(stopped.status(), availability(&stopped));
        }
        self.shared.finish();
    }
}
