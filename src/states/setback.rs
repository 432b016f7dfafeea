use std::time::{Duration, Instant};

use rand::Rng;

use super::{Degraded, Parked, retry_state::RetryState};
use crate::policy::{Class, Failure, Phase, classify, jittered};

/// Where a failed attempt or a lost session leads. There is no third way.
#[derive(Debug)]
#[must_use = "a dropped state ends the lifecycle"]
pub enum Setback {
    /// A retry is scheduled.
    Degraded(Degraded),
    /// Retrying would be waste.
    Parked(Parked),
}

impl Setback {
    /// Only a transient failure with budget left is retried.
    pub(super) fn after_attempt(
        mut retry_state: RetryState,
        failure: Failure,
        request_kept: bool,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Self {
        let is_transient = classify(&failure, retry_state.phase()) == Class::Transient;
        if is_transient && retry_state.budget.charge() {
            let wait = retry_state.backoff.advance(rng);
            Self::Degraded(Degraded::begin(retry_state, failure, wait, request_kept, now))
        } else {
            Self::Parked(Parked::begin(retry_state, failure, request_kept, now, rng))
        }
    }

    /// If the server has answered in this session, even one auth failure is retried before we park.
    pub(super) fn after_loss(
        retry_state: RetryState,
        is_proven: bool,
        failure: Failure,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Self {
        let mut retry_state = retry_state.after_session(is_proven);
        let wait = match (classify(&failure, Phase::Session), is_proven) {
            (Class::Transient, true) => Some(Duration::ZERO),
            (Class::Transient, false) => charge(&mut retry_state, rng),
            (Class::Auth, true) => Some(jittered(retry_state.initial_backoff(), rng)),
            (Class::Auth, false) | (Class::Permanent, _) => None,
        };
        match wait {
            Some(wait) => Self::Degraded(Degraded::begin(retry_state, failure, wait, false, now)),
            None => Self::Parked(Parked::begin(retry_state, failure, false, now, rng)),
        }
    }
}

/// Pays for an unproven session, and gives the wait. The first such loss is retried at once.
fn charge(retry_state: &mut RetryState, rng: &mut impl Rng) -> Option<Duration> {
    let was_full = retry_state.budget.is_full();
    let affordable = retry_state.budget.charge();
    affordable.then(|| if was_full { Duration::ZERO } else { retry_state.backoff.advance(rng) })
}
