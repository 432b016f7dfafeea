#![deny(unused_must_use)]
#![allow(dead_code)]

use std::time::Instant;

use mcp_tether::{
    Failure,
    states::{Connected, Connecting, Degraded, RecycleReason},
};

fn ignore_a_success(attempt: Connecting, now: Instant) {
    attempt.established((), now);
}

fn ignore_a_setback(attempt: Connecting, failure: Failure, now: Instant) {
    attempt.failed(failure, now, &mut rand::rng());
}

fn ignore_a_retry(degraded: Degraded, now: Instant) {
    degraded.retry(now);
}

fn ignore_a_recycling(connected: Connected<()>, now: Instant) {
    connected.recycle(RecycleReason::Idle, now);
}

fn ignore_the_session_to_close(connected: Connected<()>, now: Instant) {
    connected.stop(now);
}

fn main() {}
