//! Telling a hung server from a busy one.

use mcp_tether::{
    CallOptions, Delivery, Host, Policy,
    State::*,
    testkit::{Era, Mock, Script},
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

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
async fn a_call_is_probed_after_every_five_silent_seconds() {
    let mock = mock().tool("work", |_| Script::new().delay(secs(4)).text("done"));
    let rig = Rig::proven(mock.server()).await;
    rig.call("work").await.unwrap();
    sleep(secs(20)).await;
    assert_eq!(count(&mock, "ping"), 0);
    let _call = rig.start("slow").await;
    assert_took(timed(seen(&mock, "ping", 3)).await.1, 15);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_too_busy_to_answer_probes_is_kept_while_its_call_is_awaited() {
    let mock = mock().tool("work", |_| Script::new().freeze(secs(2000)).text("done"));
    let rig = Rig::connect(mock.server().timeout(secs(3000))).await;
    assert_eq!(rig.call("work").await.unwrap(), "done");
    rig.call("echo").await.unwrap();
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_waits_for_the_hosts_answer_is_not_probed() {
    let host = Host::default().on_roots(|_| async {
        sleep(secs(22)).await;
        Ok(json!({ "roots": [] }))
    });
    let mock = mock().tool("work", |_| Script::new().ask("roots/list", json!({})).text("done"));
    let rig = Rig::proven(mock.server().host(host)).await;
    assert_took(timed(rig.call("work")).await.1, 22);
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
async fn a_server_that_refuses_pings_and_still_lists_is_healthy() {
    let mock = mock().on("ping", refuse(-32601, "no such method"));
    let rig = Rig::connect(mock.server()).await;
    seen(&mock, "tools/list", 5).await;
    assert!(rig.tether.status().is_proven());
    assert_eq!((mock.sessions(), count(&mock, "ping")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_session_that_refuses_its_own_list_is_replaced_under_steady_calls() {
    for answers_pings in [false, true] {
        let mock = Mock::new();
        let rig = Rig::proven(mock.server()).await;
        mock.on("*", move |request| match request.session() {
            1 if !(answers_pings && request.method() == "ping") => {
                Script::new().error(-32002, "not initialized")
            }
            _ => behave(request),
        });
        let start = Instant::now();
        while rig.tether.call_tool("echo", json!({ "message": "" })).await.is_err() {
            assert!(start.elapsed() <= secs(181), "it is still connected");
            sleep(secs(1)).await;
        }
        assert_eq!(mock.sessions(), 2);
    }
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
async fn the_verdict_is_ready_when_a_call_times_out_so_a_retry_reaches_the_next_session() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    mock.play(Script::new().mute()).await;
    assert_fails(rig.call("echo").await, Delivery::Unknown);
    let (outcome, took) = timed(rig.call("echo")).await;
    outcome.unwrap();
    assert_took(took, 0);
    let sessions: Vec<_> = mock.received("tools/call").iter().map(|call| call.session()).collect();
    assert_eq!(sessions, [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_while_it_waits_for_the_verdict_has_not_run() {
    let mock = mock();
    let rig = Rig::proven(mock.server().timeout(secs(5))).await;
    mock.play(Script::new().mute()).await;
    assert_fails(rig.call("echo").await, Delivery::Unknown);
    assert_fails(rig.call("echo").await, Delivery::NotRun);
    assert_eq!(count(&mock, "tools/call"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_drops_each_call_cannot_hide_a_hang() {
    for (patience, replaced_after) in [(60, 65), (10, 65), (1, 65)] {
        let mock = mock();
        let rig = Rig::proven(mock.server()).await;
        mock.play(Script::new().mute()).await;
        let calling = async { while timeout(secs(patience), rig.call("echo")).await.is_err() {} };
        assert_took(timed(calling).await.1, replaced_after);
    }
}

#[tokio::test(start_paused = true)]
async fn steady_overlapping_calls_and_log_messages_cannot_hide_a_hang() {
    let mock = mock();
    let rig = Rig::proven(mock.server().timeout(secs(5))).await;
    mock.on("*", |request| if request.session() == 1 { hang(request) } else { behave(request) });
    for _ in 0..70 {
        rig.start("hang").await;
        mock.play(Script::new().notify("notifications/message", json!({ "data": "fine" }))).await;
        sleep(secs(1)).await;
    }
    assert_eq!(mock.sessions(), 2);
}

#[tokio::test(start_paused = true)]
async fn replies_and_progress_for_calls_that_were_given_up_show_life() {
    for is_progress in [false, true] {
        let mock = mock().tool("work", move |call| match secs(20 * call.nth() as u64) {
            wait if is_progress => Script::new().delay(wait).progress(1),
            wait => Script::new().delay(wait).text("late"),
        });
        let rig = Rig::connect(mock.server().timeout(secs(5))).await;
        mock.on("ping", hang).on("tools/list", hang);
        for _ in 0..20 {
            rig.start("work").await;
        }
        sleep(secs(400)).await;
        assert_eq!((rig.state(), mock.sessions()), (Connected, 1));
    }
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
