//! One test for each row of the transition table. Recycling, rows 12 and 15, has its own file.

use mcp_tether::{Delivery, FailureKind, State::*, testkit::Script};
use tokio::time::sleep;

use crate::{line::*, rig::*};

#[tokio::test(start_paused = true)]
async fn row_1_a_successful_attempt_is_connected_unproven_with_its_tools() {
    let mut rig = Rig::spawn(mock().server());
    assert_eq!(rig.state(), Connecting);
    assert!(rig.tool_names().is_empty());
    assert!(!rig.until(Connected).await.is_proven());
    assert_eq!(rig.tool_names(), ["echo", "sleep", "hang", "crash", "slow"]);
}

#[tokio::test(start_paused = true)]
async fn row_2_a_transient_failure_backs_off_and_says_why() {
    let mut rig = Rig::spawn(Line::down(failure(FailureKind::Dns)).to(&mock()));
    let status = rig.until(Degraded).await;
    assert_jittered(wait_of(&status), 1);
    assert!(status.reason().unwrap().contains(REASON));
    assert_eq!(status.attempt(), 1);
}

#[tokio::test(start_paused = true)]
async fn row_3_a_server_that_never_connected_parks_on_its_fourth_failure() {
    let line = Line::down(failure(FailureKind::Unreachable));
    let mut rig = Rig::spawn(line.to(&mock()));
    assert_ladder(&rig.waits_until_parked().await, &[1, 2, 4]);
    assert_eq!(line.dials().len(), 4);
    assert_jittered(wait_of(&rig.tether.status()), 300);
}

#[tokio::test(start_paused = true)]
async fn row_4_an_auth_or_permanent_failure_parks_at_once() {
    use FailureKind::*;
    for kind in [Status(401), LoginNeeded, Status(403), CommandUnusable, Malware, WebPage] {
        let mut rig = Rig::spawn(Line::down(failure(kind)).to(&mock()));
        assert_eq!(rig.waits_until_parked().await, [], "{kind:?}");
        assert_eq!(rig.tether.status().failure().unwrap().kind(), kind);
    }
}

#[tokio::test(start_paused = true)]
async fn row_5_a_result_an_error_reply_and_a_probe_each_prove_the_session() {
    for proof in [Some("echo"), Some("no such tool"), None] {
        let rig = Rig::connect(mock().server()).await;
        match proof {
            Some(tool) => drop(rig.call(tool).await),
            None => sleep(secs(31)).await,
        }
        settle().await;
        assert!(rig.tether.status().is_proven(), "{proof:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn row_5_proof_restores_the_budget_and_the_backoff() {
    let mock = mock();
    let mut rig = Rig::connect(mock.server()).await;
    for _ in 0..4 {
        crash(&mock).await;
        rig.until(Connected).await;
    }
    rig.call("echo").await.unwrap();
    mock.on("initialize", die);
    crash(&mock).await;
    assert_ladder(&rig.waits_until_parked().await, &[0, 1, 2, 4, 8, 16]);
}

#[tokio::test(start_paused = true)]
async fn row_6_losing_a_proven_session_is_free_and_keeps_the_tools() {
    let mock = mock();
    let mut rig = Rig::proven(mock.server()).await;
    for _ in 0..20 {
        sleep(secs(1)).await;
        crash(&mock).await;
        assert_eq!(wait_of(&rig.enters(Degraded).await), secs(0));
        assert_eq!(rig.tool_names().len(), 5);
        rig.enters(Connecting).await;
        rig.enters(Connected).await;
        rig.call("echo").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn rows_7_and_8_a_flapping_server_backs_off_and_parks_on_the_sixth_charge() {
    let mock = mock().on("tools/list", |_| Script::new().standard().delay(secs(1)).crash());
    let mut rig = Rig::spawn(mock.server());
    let waits = rig.waits_until_parked().await;
    assert_eq!((waits.len(), mock.sessions()), (5, 6));
    assert_eq!(waits[0], secs(0), "there is no wait on a full budget");
    assert!(waits.is_sorted() && waits[1] >= secs(1).mul_f64(0.8), "{waits:?}");
    assert!(rig.tool_names().is_empty());
}

#[tokio::test(start_paused = true)]
async fn row_9_an_auth_failure_on_a_proven_session_has_one_grace_for_each_proof() {
    let line = Line::default();
    let mut rig = Rig::connect(line.to(&mock())).await;
    for _ in 0..3 {
        rig.call("echo").await.unwrap();
        line.lose(FailureKind::Status(401));
        assert_jittered(wait_of(&rig.enters(Degraded).await), 1);
        rig.until(Connected).await;
    }
    line.lose(FailureKind::Status(401));
    rig.enters(Parked).await;
}

#[tokio::test(start_paused = true)]
async fn row_10_a_permanent_failure_parks_even_a_proven_session() {
    let line = Line::default();
    let mut rig = Rig::proven(line.to(&mock())).await;
    line.lose(FailureKind::CertificateRejected);
    rig.enters(Parked).await;
    assert!(rig.tool_names().is_empty());
}

#[tokio::test(start_paused = true)]
async fn row_11_a_reconnect_is_free_and_replaces_the_session() {
    let mock = mock();
    let mut rig = Rig::connect(mock.server()).await;
    for session in 2..20 {
        sleep(secs(2)).await;
        rig.tether.reconnect();
        rig.enters(Connecting).await;
        assert_eq!(rig.tool_names().len(), 5);
        rig.enters(Connected).await;
        assert_eq!((mock.sessions(), mock.live_sessions()), (session, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn row_13_degraded_ends_at_the_time_that_it_gave() {
    let mut rig = Rig::spawn(Line::down(failure(FailureKind::Exited)).to(&mock()));
    let due = rig.until(Degraded).await.next_try().unwrap();
    let began = rig.enters(Connecting).await.since();
    assert!(began >= due);
    assert_took(began - due, 0);
}

#[tokio::test(start_paused = true)]
async fn row_13_a_reconnect_cuts_the_backoff_short() {
    let line = Line::down(failure(FailureKind::Exited).with_retry_after(secs(100)));
    let mut rig = Rig::spawn(line.to(&mock()));
    rig.until(Degraded).await;
    sleep(secs(2)).await;
    rig.tether.reconnect();
    assert_took(timed(rig.enters(Connecting)).await.1, 0);
}

#[tokio::test(start_paused = true)]
async fn row_14_a_parked_server_is_probed_for_ever_and_comes_back_by_itself() {
    let line = Line::down(failure(FailureKind::CommandUnusable));
    let mut rig = Rig::spawn(line.to(&mock()));
    for _ in 0..50 {
        rig.until(Parked).await;
        assert_jittered(timed(rig.enters(Connecting)).await.1, 300);
    }
    line.set_outage(None);
    rig.until(Connected).await;
    assert_eq!(rig.tool_names().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn row_14_a_reconnect_wakes_a_parked_server_within_its_cooldown() {
    let line = Line::down(failure(FailureKind::LoginNeeded));
    let mut rig = Rig::spawn(line.to(&mock()));
    rig.until(Parked).await;
    line.set_outage(None);
    sleep(secs(2)).await;
    rig.tether.reconnect();
    assert_took(timed(rig.until(Connected)).await.1, 0);
}

#[tokio::test(start_paused = true)]
async fn row_14_a_call_wakes_a_parked_server_only_after_the_cooldown() {
    let line = Line::down(failure(FailureKind::LoginNeeded));
    let mut rig = Rig::spawn(line.to(&mock()));
    rig.until(Parked).await;
    line.set_outage(None);

    sleep(secs(9)).await;
    let (outcome, took) = timed(rig.call("echo")).await;
    assert_took(took, 0);
    let error = assert_fails(outcome, Delivery::NotRun);
    assert!(error.to_string().contains(REASON), "{error}");
    let next_probe = wait_of(&rig.tether.status()).as_secs_f64() - 9.0;
    assert!(error.to_string().contains(&next_probe.ceil().to_string()), "{error}");
    assert_eq!(line.dials().len(), 1);

    sleep(secs(1)).await;
    rig.call("echo").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn row_16_shutdown_ends_every_state_at_once_and_for_good() {
    let policy = mcp_tether::Policy::new().idle_timeout(secs(5));
    for state in [Connecting, Connected, Degraded, Parked, Recycled] {
        let (mock, line) = (mock(), Line::default());
        match state {
            Connecting => drop(mock.on("initialize", hang)),
            Degraded => line.set_outage(Some(failure(FailureKind::Exited))),
            Parked => line.set_outage(Some(failure(FailureKind::Malware))),
            _ => {}
        }
        let mut rig = Rig::spawn(line.to(&mock).policy(policy));
        if state != Connecting {
            rig.until(state).await;
        }
        rig.drain().await;
        assert_took(timed(rig.tether.shutdown()).await.1, 0);
        rig.enters(Stopped).await;

        rig.tether.reconnect();
        assert_fails(rig.call("echo").await, Delivery::NotRun);
        assert!(rig.tether.ready().await.is_err());
        sleep(secs(1000)).await;
        assert_eq!((rig.state(), line.dials().len(), mock.live_sessions()), (Stopped, 1, 0));
        assert!(rig.tool_names().is_empty());
    }
}
