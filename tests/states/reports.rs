//! What a status and a failure tell a host.

use std::{error::Error, io, time::Instant};

use mcp_tether::{
    Failure, FailureKind, Policy,
    states::{RecycleReason, Recycled},
};

use crate::rows::{SECOND, degraded, fail, first_attempt, parked, retry, succeed};

#[test]
fn a_status_reads_as_its_state_and_its_reason() {
    let now = Instant::now();
    let shown = [
        first_attempt().status(),
        succeed(first_attempt()).status(),
        degraded(fail(first_attempt(), FailureKind::Exited)).status(),
        parked(fail(first_attempt(), FailureKind::Malware)).status(),
        first_attempt().stop(now).status(),
    ]
    .map(|status| status.to_string());
    assert_eq!(
        shown,
        ["connecting", "connected", "degraded: it broke", "parked: it broke", "stopped"]
    );
}

#[test]
fn a_recycled_server_says_why_and_has_no_failure() {
    let now = Instant::now();
    let recycled = |reason| succeed(first_attempt()).recycle(reason, now).0;
    for (state, word) in [
        (recycled(RecycleReason::Idle), "idle"),
        (recycled(RecycleReason::Lifetime), "lifetime"),
        (Recycled::lazy(Policy::default(), now), "lazy"),
    ] {
        let status = state.status();
        assert!(status.to_string().starts_with("recycled: "), "{status}");
        assert!(status.reason().unwrap().contains(word), "{status}");
        assert!(status.failure().is_none());
    }
}

#[test]
fn attempts_are_counted_from_the_last_proof() {
    let first = first_attempt();
    assert_eq!(first.status().attempt(), 1);
    let live = succeed(retry(degraded(fail(first, FailureKind::Exited))));
    assert_eq!(live.status().attempt(), 2);
    assert_eq!(live.prove().status().attempt(), 0);
}

#[test]
fn a_failure_keeps_its_cause_and_its_clones_stay_as_they_were() {
    let plain = Failure::new(FailureKind::Closed, "the pipe broke");
    let cause = io::Error::from(io::ErrorKind::BrokenPipe);
    let full = plain.clone().with_source(cause).with_retry_after(SECOND);

    let cause: &io::Error = full.source().unwrap().downcast_ref().unwrap();
    assert_eq!((cause.kind(), full.retry_after()), (io::ErrorKind::BrokenPipe, Some(SECOND)));
    assert!(plain.source().is_none() && plain.retry_after().is_none());
}

#[test]
fn a_failure_is_one_line_of_bounded_length() {
    let shown = |text: &str| Failure::new(FailureKind::Other, text).to_string();
    assert_eq!(shown("one\ntwo\u{1b}[2J"), r"one\ntwo\u{1b}[2J");
    assert_eq!(shown(&"語".repeat(5000)), "語".repeat(4096) + "…");
}
