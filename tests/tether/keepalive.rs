//! Probes, and the other way to notice a hang: timeouts in a row.

use mcp_tether::{
    CallOptions, Delivery, Policy,
    State::*,
    testkit::{Era, Script},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_unproven_session_is_probed_at_thirty_seconds_and_then_at_the_interval() {
    let mock = mock();
    let _rig = Rig::connect(mock.server()).await;
    assert_took(timed(seen(&mock, "ping", 1)).await.1, 30);
    assert_took(timed(seen(&mock, "ping", 2)).await.1, 180);
}

#[tokio::test(start_paused = true)]
async fn the_interval_runs_from_the_last_answer() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    for _ in 0..5 {
        sleep(secs(170)).await;
        rig.call("echo").await.unwrap();
    }
    assert_eq!(count(&mock, "ping"), 0);
    assert_took(timed(seen(&mock, "ping", 1)).await.1, 180);
}

#[tokio::test(start_paused = true)]
async fn the_interval_is_five_seconds_at_least() {
    let mock = mock();
    let _rig = Rig::connect(mock.server().policy(Policy::new().keepalive_interval(secs(1)))).await;
    assert_took(timed(seen(&mock, "ping", 3)).await.1, 15);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_followed_by_a_probe() {
    let mock = mock();
    let rig = Rig::proven(mock.server().timeout(secs(5))).await;
    assert_fails(rig.call("hang").await, Delivery::Unknown);
    assert_took(timed(seen(&mock, "ping", 1)).await.1, 0);
}

#[tokio::test(start_paused = true)]
async fn no_probe_starts_while_a_call_is_in_flight() {
    let mock = mock().tool("work", |_| Script::new().delay(secs(2000)).text("done"));
    let rig = Rig::connect(mock.server().timeout(secs(3000))).await;
    rig.call("work").await.unwrap();
    assert_eq!(count(&mock, "ping"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_a_call_overtook_neither_delays_it_nor_condemns_the_session() {
    let mock = mock().on("ping", at_first(Script::new()));
    mock.tool("work", |_| Script::new().freeze(secs(200)).text("done"));
    let rig = Rig::proven(mock.server()).await;
    seen(&mock, "ping", 1).await;
    sleep(secs(29)).await;
    let (outcome, took) = timed(rig.call("work")).await;
    assert_eq!(outcome.unwrap(), "done");
    assert_took(took, 200);
    sleep(secs(100)).await;
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_overtakes_the_confirming_list_also_voids_the_verdict() {
    let mock = mock().on("ping", hang);
    let rig = Rig::proven(mock.server()).await;
    mock.on("tools/list", hang);
    seen(&mock, "tools/list", 2).await;
    assert_eq!(rig.call("slow").await.unwrap(), "done");
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_error_reply_to_a_probe_proves_life() {
    let mock = mock().on("ping", refuse(-32601, "no such method"));
    let rig = Rig::connect(mock.server()).await;
    seen(&mock, "ping", 5).await;
    assert!(rig.tether.status().is_proven());
    assert_eq!((mock.sessions(), count(&mock, "tools/list")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ignores_pings_is_probed_with_a_list_for_the_rest_of_the_session() {
    let mock = mock().on("ping", hang);
    let mut rig = Rig::connect(mock.server()).await;
    assert_took(timed(seen(&mock, "tools/list", 2)).await.1, 60);
    assert_took(timed(seen(&mock, "tools/list", 4)).await.1, 360);
    assert_eq!((mock.sessions(), count(&mock, "ping")), (1, 1));

    rig.tether.reconnect();
    rig.until(Connected).await;
    assert_eq!(seen(&mock, "ping", 2).await.session(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_server_without_tools_that_ignores_pings_stays_connected() {
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "prompts": {} } });
    let mock = mock().on("initialize", answer(hello)).on("ping", hang).on("tools/list", hang);
    let rig = Rig::connect(mock.server()).await;
    sleep(secs(1000)).await;
    assert_eq!((rig.state(), mock.sessions()), (Connected, 1));
}

#[tokio::test(start_paused = true)]
async fn silence_to_the_probe_and_to_the_list_loses_the_session() {
    let mock = mock();
    let mut rig = Rig::proven(mock.server()).await;
    mock.play(Script::new().mute()).await;
    assert_took(timed(rig.enters(Degraded)).await.1, 180 + 30 + 30);
    rig.call("echo").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_stopped_reading_is_lost_too() {
    let mock = mock();
    let mut rig = Rig::proven(mock.server().timeout(secs(5))).await;
    mock.play(Script::new().freeze(secs(100_000))).await;
    let large = json!({ "message": "x".repeat(1 << 20) });
    assert_fails(rig.tether.call_tool("echo", large).await, Delivery::Unknown);
    assert_took(timed(rig.enters(Degraded)).await.1, 60);
}

#[tokio::test(start_paused = true)]
async fn a_stateless_server_is_probed_with_discover() {
    let mock = mock().era(Era::Stateless);
    let _rig = Rig::connect(mock.server()).await;
    assert_took(timed(seen(&mock, "server/discover", 2)).await.1, 30);
    assert_eq!(count(&mock, "ping"), 0);
}

#[tokio::test(start_paused = true)]
async fn three_timeouts_in_a_row_lose_the_session() {
    let mock = mock();
    let mut rig = Rig::proven(mock.server().timeout(secs(5))).await;
    mock.play(Script::new().mute()).await;
    let start = Instant::now();
    for _ in 0..3 {
        assert_eq!(mock.sessions(), 1);
        assert_fails(rig.call("echo").await, Delivery::Unknown);
    }
    rig.enters(Degraded).await;
    assert_took(start.elapsed(), 15);
}

#[tokio::test(start_paused = true)]
async fn steady_overlapping_calls_cannot_hide_a_hang() {
    let mock = mock();
    let rig = Rig::proven(mock.server().timeout(secs(5))).await;
    mock.play(Script::new().mute()).await;
    for _ in 0..30 {
        rig.start("echo").await;
        sleep(secs(1)).await;
    }
    assert_eq!(mock.sessions(), 2);
}

#[tokio::test(start_paused = true)]
async fn calls_that_time_out_together_count_once() {
    let mock = mock().on("ping", hang);
    let rig = Rig::proven(mock.server().timeout(secs(5))).await;
    for _ in 0..2 {
        for _ in 0..10 {
            rig.start("hang").await;
        }
        sleep(secs(6)).await;
    }
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn anything_heard_between_timeouts_starts_the_count_again() {
    let mock = mock().on("ping", hang);
    let rig = Rig::proven(mock.server().timeout(secs(5))).await;
    for _ in 0..5 {
        rig.call("hang").await.unwrap_err();
        rig.call("hang").await.unwrap_err();
        mock.play(Script::new().notify("notifications/anything", json!({}))).await;
        settle().await;
    }
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn timeouts_behind_an_older_running_call_do_not_count() {
    let mock = mock().tool("work", |_| Script::new().freeze(secs(100)).text("done"));
    let rig = Rig::proven(mock.server()).await;
    let long = rig.start("work").await;
    for _ in 0..6 {
        let hasty = CallOptions::new().timeout(secs(5));
        rig.tether.call_tool_with("echo", json!({}), hasty).await.unwrap_err();
    }
    assert_eq!(long.await.unwrap().unwrap(), "done");
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_errors_of_a_tool_never_count_against_the_connection() {
    let mock = mock().tool("fails", answer(json!({ "content": [], "isError": true })));
    let rig = Rig::connect(mock.server()).await;
    for _ in 0..20 {
        assert!(rig.tether.call_tool("fails", json!({})).await.unwrap().is_error());
        assert_fails(rig.call("no such tool").await, Delivery::Answered);
    }
    assert_eq!(mock.sessions(), 1);
}
