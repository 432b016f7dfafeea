//! One test for each row of the transition table, with the default policy's numbers written out.

use std::time::{Duration, Instant};

use mcp_tether::{
    Failure, FailureKind,
    FailureKind::{CommandUnusable, Exited, LoginNeeded, Status, WebPage},
    Policy, State,
    states::{Connected, Connecting, Degraded, Parked, RecycleReason, Recycled, Setback},
};

use crate::machine::Draw;

pub type Live = Connected<&'static str>;

pub const SECOND: Duration = Duration::from_secs(1);

pub fn first_attempt() -> Connecting {
    Connecting::new(Policy::default(), Instant::now())
}

pub fn succeed(attempt: Connecting) -> Live {
    let now = attempt.starts_at();
    attempt.established("session", now)
}

pub fn fail(attempt: Connecting, kind: FailureKind) -> Setback {
    let now = attempt.starts_at();
    attempt.failed(Failure::new(kind, "it broke"), now, &mut { Draw::MIDDLE })
}

fn lose(live: Live, kind: FailureKind) -> Setback {
    let now = live.status().since();
    let (setback, session) = live.lost(Failure::new(kind, "it broke"), now, &mut { Draw::MIDDLE });
    assert_eq!(session, "session");
    setback
}

#[track_caller]
pub fn degraded(setback: Setback) -> Degraded {
    let Setback::Degraded(state) = setback else { panic!("not degraded: {setback:?}") };
    state
}

#[track_caller]
pub fn parked(setback: Setback) -> Parked {
    let Setback::Parked(state) = setback else { panic!("not parked: {setback:?}") };
    state
}

pub fn retry(state: Degraded) -> Connecting {
    let now = state.retry_at();
    state.retry(now)
}

fn probe(state: Parked) -> Connecting {
    let now = state.probe_at();
    state.probe(now)
}

pub fn wait(state: &Degraded) -> Duration {
    state.retry_at() - state.status().since()
}

/// Repeats `round` until the server parks, and gives the seconds that it waited in between.
fn waits_until_parked(mut attempt: Connecting, round: fn(Connecting) -> Setback) -> Vec<u64> {
    let mut waits = Vec::new();
    while let Setback::Degraded(state) = round(attempt) {
        waits.push(wait(&state).as_secs_f64().round() as u64);
        assert!(waits.len() < 100, "the server never parks");
        attempt = retry(state);
    }
    waits
}

fn crash(attempt: Connecting) -> Setback {
    fail(attempt, Exited)
}

fn flap(attempt: Connecting) -> Setback {
    lose(succeed(attempt), Exited)
}

fn after_two_flaps() -> Connecting {
    retry(degraded(flap(retry(degraded(flap(first_attempt()))))))
}

#[test]
fn row_01_a_handshake_connects_and_publishes_but_does_not_restore_the_budget() {
    assert!(!first_attempt().status().publishes_tools());
    let live = succeed(after_two_flaps());
    let status = live.status();
    assert_eq!((status.state(), status.retries_left()), (State::Connected, 3));
    assert!(status.publishes_tools() && !status.is_proven());
    assert_eq!((*live.session(), live.number()), ("session", 3));
}

#[test]
fn row_01_the_first_connection_starts_the_second_budget_and_the_backoff_afresh() {
    let third = retry(degraded(crash(retry(degraded(crash(first_attempt()))))));
    let live = succeed(third);
    assert_eq!(live.status().retries_left(), 5);
    let now = live.status().since();
    assert_eq!(waits_until_parked(live.reconnect(now).0, crash), [1, 2, 4, 8, 16]);
}

#[test]
fn row_02_a_transient_failure_is_charged_and_backs_off() {
    let state = degraded(crash(first_attempt()));
    assert_eq!((state.status().retries_left(), wait(&state)), (2, SECOND));
    assert_eq!(state.failure().kind(), Exited);
}

#[test]
fn row_02_the_backoff_doubles_and_stops_at_a_minute() {
    let attempt = Connecting::new(Policy::new().max_initial_retries(8), Instant::now());
    assert_eq!(waits_until_parked(attempt, crash), [1, 2, 4, 8, 16, 32, 60, 60]);
}

#[test]
fn row_03_a_server_that_has_never_connected_parks_on_its_fourth_failure() {
    assert_eq!(waits_until_parked(first_attempt(), crash), [1, 2, 4]);
}

#[test]
fn row_04_an_auth_or_permanent_failure_parks_at_once() {
    for kind in [LoginNeeded, Status(401), Status(403), CommandUnusable, WebPage] {
        let state = parked(fail(first_attempt(), kind));
        assert_eq!(state.failure().kind(), kind);
        assert_eq!(state.probe_at() - state.status().since(), 300 * SECOND);
    }
}

#[test]
fn row_04_spares_a_web_page_from_a_server_that_has_connected() {
    assert_eq!(degraded(fail(after_two_flaps(), WebPage)).status().retries_left(), 2);
}

#[test]
fn row_05_an_answer_restores_the_budget_and_the_backoff() {
    let live = succeed(after_two_flaps()).prove();
    assert!(live.status().is_proven());
    assert_eq!((live.status().retries_left(), live.number()), (5, 3));
    let attempt = retry(degraded(lose(live, Exited)));
    assert_eq!(waits_until_parked(attempt, crash), [1, 2, 4, 8, 16]);
}

#[test]
fn row_06_the_loss_of_a_proven_session_is_free_and_retried_at_once() {
    let state = degraded(lose(succeed(first_attempt()).prove(), Exited));
    assert_eq!((state.status().retries_left(), wait(&state)), (5, Duration::ZERO));
    assert!(state.status().publishes_tools());
}

#[test]
fn row_07_an_unproven_loss_is_charged_and_waits_unless_the_budget_was_full() {
    let first = degraded(flap(first_attempt()));
    assert_eq!((first.status().retries_left(), wait(&first)), (4, Duration::ZERO));
    let second = degraded(flap(retry(first)));
    assert_eq!((second.status().retries_left(), wait(&second)), (3, SECOND));
}

#[test]
fn row_08_a_flapping_server_parks_on_its_sixth_loss() {
    assert_eq!(waits_until_parked(first_attempt(), flap), [0, 1, 2, 4, 8]);
}

#[test]
fn row_09_each_proof_pays_for_one_auth_failure() {
    let mut attempt = first_attempt();
    for _ in 0..3 {
        let state = degraded(lose(succeed(attempt).prove(), Status(401)));
        assert_eq!((state.status().retries_left(), wait(&state)), (5, SECOND));
        attempt = retry(state);
    }
    assert_eq!(parked(lose(succeed(attempt), Status(401))).failure().kind(), Status(401));
}

#[test]
fn row_10_any_other_auth_or_permanent_failure_parks_and_withdraws_the_tools() {
    let unproven = lose(succeed(first_attempt()), LoginNeeded);
    let proven = lose(succeed(first_attempt()).prove(), FailureKind::CertificateRejected);
    for setback in [unproven, proven] {
        assert!(!parked(setback).status().publishes_tools());
    }
}

#[test]
fn row_11_a_reconnect_is_free_and_hands_the_session_back() {
    let live = succeed(after_two_flaps());
    let now = live.status().since();
    let (attempt, session) = live.reconnect(now);
    assert_eq!((session, attempt.starts_at()), ("session", now));
    assert_eq!(attempt.status().retries_left(), 3);
    assert!(attempt.status().publishes_tools());
}

#[test]
fn row_12_recycling_is_free_and_keeps_the_tools() {
    let live = succeed(after_two_flaps());
    let now = live.status().since();
    let (state, session) = live.recycle(RecycleReason::Lifetime, now);
    assert_eq!((session, state.reason()), ("session", RecycleReason::Lifetime));
    assert_eq!(state.status().retries_left(), 3);
    assert!(state.status().publishes_tools());
}

#[test]
fn row_13_the_timer_or_the_host_ends_the_wait() {
    assert!(!retry(degraded(crash(first_attempt()))).is_attended());

    let state = degraded(crash(first_attempt()));
    let now = state.status().since();
    let attempt = state.reconnect(now);
    assert_eq!((attempt.starts_at(), attempt.status().retries_left()), (now, 2));
    assert!(attempt.is_attended());
}

#[test]
fn row_14_a_server_that_has_never_connected_wakes_with_its_whole_initial_budget() {
    let state = parked(fail(retry(degraded(crash(first_attempt()))), LoginNeeded));
    assert_eq!(waits_until_parked(probe(state), crash), [1, 2, 4]);
}

#[test]
fn row_14_a_server_that_has_connected_gets_one_attempt() {
    for round in [crash, flap] {
        let attempt = probe(parked(lose(succeed(first_attempt()), LoginNeeded)));
        assert!(!attempt.status().publishes_tools());
        assert!(waits_until_parked(attempt, round).is_empty());
    }
}

#[test]
fn row_14_a_call_wakes_a_parked_server_only_after_the_cooldown() {
    let state = parked(fail(first_attempt(), LoginNeeded));
    let cooled = state.status().since() + 10 * SECOND;
    let state = state.wake(cooled - Duration::from_nanos(1)).unwrap_err();
    assert_eq!(state.wake(cooled).unwrap().starts_at(), cooled);
}

#[test]
fn row_14_the_host_need_not_wait_for_the_cooldown() {
    let state = parked(fail(first_attempt(), LoginNeeded));
    let now = state.status().since();
    assert_eq!(state.reconnect(now).starts_at(), now);
}

#[test]
fn row_15_a_call_or_the_host_starts_a_recycled_server_for_free() {
    let now = Instant::now();
    for leave in [Recycled::wake, Recycled::reconnect] {
        let attempt = leave(Recycled::lazy(Policy::default(), now), now);
        assert_eq!((attempt.starts_at(), attempt.status().retries_left()), (now, 3));
        assert!(attempt.is_attended() && attempt.status().publishes_tools());
    }
}

#[test]
fn row_16_every_state_stops_and_withdraws_its_tools() {
    let now = Instant::now() + 100 * SECOND;
    let (from_connected, session) = succeed(first_attempt()).stop(now);
    assert_eq!(session, "session");
    for stopped in [
        from_connected,
        after_two_flaps().stop(now),
        degraded(flap(first_attempt())).stop(now),
        parked(fail(first_attempt(), LoginNeeded)).stop(now),
        Recycled::lazy(Policy::default(), now).stop(now),
    ] {
        let status = stopped.status();
        assert_eq!((status.state(), status.since()), (State::Stopped, now));
        assert!(!status.publishes_tools() && status.next_try().is_none());
    }
}
