//! When the states ask to be woken.

use std::time::{Duration, Instant};

use mcp_tether::{
    Failure, FailureKind, Policy,
    policy::Backoff,
    states::{Connecting, RecycleReason},
};

use crate::{
    machine::Draw,
    rows::{Live, SECOND, degraded, fail, first_attempt, parked, retry, succeed, wait},
};

pub const TEN_YEARS: Duration = Duration::from_secs(315_360_000);
const MILLISECOND: Duration = Duration::from_millis(1);

fn connected(policy: Policy) -> (Live, Instant) {
    let now = Instant::now();
    (succeed(Connecting::new(policy, now)), now)
}

#[test]
fn jitter_reaches_a_fifth_either_way() {
    let drawn = |draw| Backoff::new(100 * SECOND, Duration::MAX).advance(&mut Draw(draw));
    assert_eq!([drawn(0), drawn(u64::MAX)], [80 * SECOND, 120 * SECOND]);
}

#[test]
fn retry_after_is_a_lower_bound_up_to_the_parked_interval() {
    for (asked, expected) in [(MILLISECOND, 1), (7 * SECOND, 7), (Duration::MAX, 300)] {
        let failure = Failure::new(FailureKind::Status(429), "slow down").with_retry_after(asked);
        let setback = first_attempt().failed(failure, Instant::now(), &mut { Draw::MIDDLE });
        assert_eq!(wait(&degraded(setback)), expected * SECOND);
    }
}

#[test]
fn attempts_that_the_host_asks_for_are_one_initial_backoff_apart() {
    let (live, now) = connected(Policy::default());
    let first = live.reconnect(now).0;
    assert_eq!((first.starts_at(), first.status().next_try()), (now, None));
    let second = succeed(first).reconnect(now + MILLISECOND).0;
    assert_eq!(second.status().next_try(), Some(now + SECOND));
}

#[test]
fn a_retry_or_a_probe_that_is_early_starts_when_it_is_due() {
    let state = degraded(fail(first_attempt(), FailureKind::Exited));
    let now = state.status().since();
    assert_eq!(state.retry(now).starts_at(), now + SECOND);

    let state = parked(fail(first_attempt(), FailureKind::Malware));
    let now = state.status().since();
    let early = state.probe(now);
    assert_eq!(early.starts_at(), now + 300 * SECOND);
    assert_eq!(early.request_reconnect(now + SECOND).starts_at(), now + SECOND);
}

#[test]
fn a_server_that_dies_after_each_answer_gets_ten_launches_and_then_one_a_second() {
    let start = Instant::now();
    let mut attempt = Connecting::new(Policy::default(), start);
    let seconds = [(); 13].map(|()| {
        let (now, crash) = (attempt.starts_at(), Failure::new(FailureKind::Exited, "it broke"));
        let live = succeed(std::mem::replace(&mut attempt, first_attempt())).prove();
        attempt = retry(degraded(live.lost(crash, now, &mut { Draw::MIDDLE }).0));
        (now - start).as_secs()
    });
    assert_eq!(seconds, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3]);
}

#[test]
fn a_request_during_an_attempt_is_used_once_if_the_attempt_fails() {
    let attempt = first_attempt();
    let now = attempt.starts_at();
    let state = degraded(fail(attempt.request_reconnect(now), FailureKind::Exited));
    assert_eq!(wait(&state), Duration::ZERO);
    assert_eq!(wait(&degraded(fail(retry(state), FailureKind::Exited))), 2 * SECOND);

    let attempt = Connecting::new(Policy::default(), now).request_reconnect(now);
    assert_eq!(parked(fail(attempt, FailureKind::LoginNeeded)).probe_at(), now);
}

#[test]
fn an_unproven_session_is_probed_within_thirty_seconds() {
    let (live, now) = connected(Policy::default());
    assert_eq!(live.probe_at(None), now + 30 * SECOND);
    let (live, now) = connected(Policy::new().keepalive_interval(9 * SECOND));
    assert_eq!(live.probe_at(None), now + 9 * SECOND);
}

#[test]
fn a_proven_session_is_probed_one_interval_after_its_last_answer() {
    for (policy, interval) in [
        (Policy::default(), 180 * SECOND),
        (Policy::new().keepalive_interval(Duration::ZERO), 5 * SECOND),
        (Policy::new().keepalive_interval(Duration::MAX), TEN_YEARS),
    ] {
        let (live, now) = connected(policy);
        assert_eq!(live.prove().probe_at(Some(now + SECOND)), now + SECOND + interval);
    }
}

#[test]
fn recycling_is_off_by_default_and_at_zero() {
    let zero = Policy::new().idle_timeout(Duration::ZERO).max_lifetime(Duration::ZERO);
    for (live, _) in [Policy::default(), zero].map(connected) {
        assert_eq!((live.recycle_at(None), live.drain_at()), (None, None));
    }
}

#[test]
fn idleness_counts_from_the_last_call_and_age_from_the_start() {
    let (live, now) = connected(Policy::new().idle_timeout(10 * SECOND).max_lifetime(60 * SECOND));
    let at = |seconds: u32| now + seconds * SECOND;
    assert_eq!(live.recycle_at(None), Some((at(10), RecycleReason::Idle)));
    assert_eq!(live.recycle_at(Some(at(5))), Some((at(15), RecycleReason::Idle)));
    assert_eq!(live.recycle_at(Some(at(55))), Some((at(60), RecycleReason::Lifetime)));
    assert_eq!(live.drain_at(), Some(at(120)));
}

#[test]
fn calls_of_an_earlier_session_do_not_bring_its_timers_forward() {
    let earlier = Instant::now();
    let now = earlier + 1000 * SECOND;
    let live = succeed(Connecting::new(Policy::new().idle_timeout(10 * SECOND), now));
    assert_eq!(live.recycle_at(Some(earlier)), Some((now + 10 * SECOND, RecycleReason::Idle)));
    assert_eq!(live.probe_at(Some(earlier)), now + 30 * SECOND);
}

#[test]
fn session_limits_stay_between_a_tenth_of_a_second_and_ten_years() {
    for (given, kept) in [(MILLISECOND, 100 * MILLISECOND), (Duration::MAX, TEN_YEARS)] {
        let (live, now) = connected(Policy::new().idle_timeout(given));
        assert_eq!(live.recycle_at(None), Some((now + kept, RecycleReason::Idle)));
        let (live, now) = connected(Policy::new().max_lifetime(given));
        assert_eq!(live.drain_at(), Some(now + 2 * kept));
    }
}

#[test]
fn waits_stay_between_a_millisecond_and_ten_years() {
    for set in [Policy::initial_backoff, Policy::max_backoff, Policy::parked_probe_interval] {
        let with = |wait| set(Policy::new(), wait);
        assert_eq!(with(Duration::ZERO), with(MILLISECOND));
        assert_ne!(with(MILLISECOND), with(2 * MILLISECOND));
        assert_eq!(with(Duration::MAX), with(TEN_YEARS));
        assert_ne!(with(TEN_YEARS), with(TEN_YEARS - SECOND));
    }
    assert_eq!(Policy::new().wake_cooldown(Duration::MAX), Policy::new().wake_cooldown(TEN_YEARS));
}
