//! The rules around the table: budgets, backoff, waking, deadlines and stale reports.

use mcp_tether::{Delivery, FailureKind, Policy, State::*, testkit::Script};
use tokio::time::sleep;

use crate::{line::*, rig::*};

#[tokio::test(start_paused = true)]
async fn the_first_connection_starts_the_second_budget_and_the_backoff_afresh() {
    let mock = mock().on("initialize", |request| match request.nth() {
        4 => behave(request),
        _ => die(request),
    });
    let mut rig = Rig::connect(mock.server()).await;
    crash(&mock).await;
    let waits = rig.waits_until_parked().await;
    assert_eq!((waits.len(), waits[0]), (5, secs(0)));
    assert!(waits[1] < secs(3), "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_up_to_its_cap_with_jitter() {
    let policy = Policy::new().max_initial_retries(9);
    let mut rig = Rig::spawn(mock().on("initialize", die).server().policy(policy));
    let waits = rig.waits_until_parked().await;
    assert_ladder(&waits, &[1, 2, 4, 8, 16, 32, 60, 60, 60]);
    assert!(waits[6] != waits[7] || waits[7] != waits[8], "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_a_lower_bound_up_to_the_parked_interval() {
    for (asked, least, most) in [(40, 40, 48), (86_400, 240, 360), (0, 0, 2)] {
        let line = Line::down(failure(FailureKind::Status(503)).with_retry_after(secs(asked)));
        let wait = wait_of(&Rig::spawn(line.to(&mock())).until(Degraded).await);
        assert!(secs(least) < wait + secs(1) / 1000 && wait <= secs(most), "{asked}: {wait:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_connected_climbs_its_ladder_afresh_after_parking() {
    let mut rig = Rig::spawn(mock().on("initialize", die).server());
    rig.until(Parked).await;
    assert_ladder(&rig.waits_until_parked().await, &[1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_connected_gets_a_single_attempt_after_parking() {
    let mock = mock();
    let mut rig = Rig::connect(mock.server()).await;
    mock.on("initialize", die);
    crash(&mock).await;
    rig.until(Parked).await;
    assert_eq!(rig.waits_until_parked().await, []);

    mock.on("initialize", behave);
    rig.until(Connected).await;
    crash(&mock).await;
    rig.enters(Parked).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_wakes_a_parked_server_waits_for_one_attempt_only() {
    let line = Line::down(failure(FailureKind::Exited));
    let mut rig = Rig::spawn(line.to(&mock()));
    rig.until(Parked).await;
    sleep(secs(11)).await;
    let (outcome, took) = timed(rig.call("echo")).await;
    assert!(assert_fails(outcome, Delivery::NotRun).to_string().contains(REASON));
    assert_took(took, 0);
    assert_eq!(line.dials().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn withdrawn_tools_stay_withdrawn_until_an_attempt_succeeds() {
    let (mock, line) = (mock(), Line::default());
    let mut rig = Rig::connect(line.to(&mock)).await;
    line.lose(FailureKind::Malware);
    mock.on("tools/list", |_| Script::new().delay(secs(5)).standard());
    rig.until(Connecting).await;
    sleep(secs(4)).await;
    assert!(rig.tool_names().is_empty());
    rig.enters(Connected).await;
    assert_eq!(rig.tool_names().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_reply_read_just_before_a_loss_proves_the_session() {
    let mock = mock().tool("last", |_| Script::new().text("words").crash());
    let mut rig = Rig::connect(mock.server().policy(Policy::new().max_reconnects(0))).await;
    for _ in 0..10 {
        assert_eq!(rig.call("last").await.unwrap(), "words");
        assert_eq!(wait_of(&rig.enters(Degraded).await), secs(0));
        rig.until(Connected).await;
        sleep(secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_and_our_own_refresh_of_the_list_prove_nothing() {
    let mock = mock();
    let rig = Rig::connect(mock.server()).await;
    mock.play(Script::new().notify("notifications/tools/list_changed", serde_json::json!({})))
        .await;
    seen(&mock, "tools/list", 2).await;
    settle().await;
    assert!(!rig.tether.status().is_proven());
}

#[tokio::test(start_paused = true)]
async fn fifty_calls_that_see_one_loss_cause_one_reconnect() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    let mut calls = Vec::new();
    for _ in 0..50 {
        calls.push(rig.start("hang").await);
    }
    crash(&mock).await;
    for call in calls {
        let (outcome, took) = timed(call).await;
        assert_fails(outcome.unwrap(), Delivery::Unknown);
        assert_took(took, 0);
    }
    sleep(secs(20)).await;
    assert_eq!((rig.state(), mock.sessions()), (Connected, 2));
}

#[tokio::test(start_paused = true)]
async fn a_report_from_an_old_session_changes_nothing() {
    let line = Line::default();
    let mut rig = Rig::connect(line.to(&mock())).await;
    let old = line.inbox();
    rig.tether.reconnect();
    rig.until(Connected).await;
    old.lost(failure(FailureKind::Malware));
    sleep(secs(20)).await;
    assert_eq!((rig.state(), line.dials().len()), (Connected, 2));
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_during_an_attempt_that_succeeds_is_used_up() {
    let mock = mock().on("initialize", |_| Script::new().delay(secs(5)).standard());
    let mut rig = Rig::spawn(mock.server());
    sleep(secs(2)).await;
    rig.tether.reconnect();
    rig.until(Connected).await;
    sleep(secs(20)).await;
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_during_an_attempt_that_fails_is_kept_for_one_more() {
    let mock = mock().on("initialize", |_| Script::new().delay(secs(5)).crash());
    let rig = Rig::spawn(mock.server().policy(Policy::new().max_initial_retries(0)));
    sleep(secs(2)).await;
    rig.tether.reconnect();
    rig.tether.reconnect();
    sleep(secs(100)).await;
    assert_eq!((rig.state(), mock.sessions()), (Parked, 2));
}

#[tokio::test(start_paused = true)]
async fn attempts_that_the_host_asks_for_are_one_initial_backoff_apart() {
    for outage in [None, Some(failure(FailureKind::Malware))] {
        let line = Line::default();
        line.set_outage(outage);
        let rig = Rig::spawn(line.to(&mock()));
        for _ in 0..1000 {
            sleep(secs(1) / 100).await;
            rig.tether.reconnect();
        }
        let dials = line.dials();
        assert!(dials.len() >= 8, "{dials:?}");
        assert!(dials[1..].windows(2).all(|pair| pair[1] - pair[0] >= secs(1).mul_f64(0.8)));
    }
}

#[tokio::test(start_paused = true)]
async fn one_deadline_covers_the_handshake_and_the_tool_list() {
    let slowly = |_: &_| Script::new().delay(secs(40)).standard();
    let mock = mock().on("initialize", slowly).on("tools/list", slowly);
    let mut rig = Rig::spawn(mock.server());
    let (status, took) = timed(rig.until(Degraded)).await;
    assert_took(took, 60);
    assert_eq!(status.failure().unwrap().kind(), FailureKind::Timeout);
    settle().await;
    assert_eq!(mock.live_sessions(), 0);
}

#[tokio::test(start_paused = true)]
async fn closing_the_old_session_is_outside_the_deadline() {
    let line = Line::default();
    let mut rig = Rig::connect(line.to(&mock()).connect_timeout(secs(2))).await;
    line.set_closing_time(secs(5));
    rig.tether.reconnect();
    rig.enters(Connecting).await;
    assert_took(timed(rig.enters(Connected)).await.1, 5);
}

#[tokio::test(start_paused = true)]
async fn shutdown_wins_a_tie_with_a_reconnect_and_a_loss() {
    let line = Line::default();
    let mut rig = Rig::proven(line.to(&mock())).await;
    line.lose(FailureKind::Exited);
    rig.tether.reconnect();
    rig.tether.shutdown().await;
    rig.enters(Stopped).await;
    assert_eq!(line.dials().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn shutdown_takes_ten_seconds_at_most_and_fails_calls_at_once() {
    let line = Line::default();
    let rig = Rig::connect(line.to(&mock())).await;
    line.set_closing_time(secs(3600));
    let call = rig.start("hang").await;
    let ((outcome, call_took), ((), took)) =
        tokio::join!(timed(call), timed(rig.tether.shutdown()));
    assert_fails(outcome.unwrap(), Delivery::Unknown);
    assert_took(call_took, 0);
    assert!(took <= secs(10), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_for_authentication_or_expiry_proves_nothing() {
    for kind in [FailureKind::Status(401), FailureKind::SessionExpired] {
        let line = Line::default();
        let server = line.to(&mock()).policy(Policy::new().max_reconnects(0));
        let mut rig = Rig::connect(server).await;
        line.arrange([Mishap::Refused(failure(kind))]);
        assert_fails(rig.call("echo").await, Delivery::NotRun);
        rig.enters(Parked).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_lost_after_every_probe_reconnects_no_faster_than_it_is_probed() {
    let mock = mock().on("ping", |_| Script::new().standard().crash());
    let _rig = Rig::spawn(mock.server());
    sleep(secs(305)).await;
    assert_eq!(mock.sessions(), 11);
}
