//! What a failed call says became of it, and when one is sent again.

use mcp_tether::{
    CallOptions, Delivery, FailureKind,
    State::*,
    testkit::{Mock, Script},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{line::*, rig::*};

fn throttled(seconds: u64) -> Mishap {
    Mishap::Refused(failure(FailureKind::Status(429)).with_retry_after(secs(seconds)))
}

fn expired() -> Mishap {
    Mishap::RefusedAndLost(failure(FailureKind::SessionExpired))
}

async fn proven_then(mock: &Mock, mishaps: impl IntoIterator<Item = Mishap>) -> Rig {
    let line = Line::default();
    let rig = Rig::proven(line.to(mock)).await;
    line.arrange(mishaps);
    rig
}

#[tokio::test(start_paused = true)]
async fn an_error_reply_is_answered_and_keeps_its_code_and_data() {
    let mock = mock().tool("bad", |_| Script::new().error_with(-32042, "no", json!({ "a": 1 })));
    let error =
        assert_fails(Rig::connect(mock.server()).await.call("bad").await, Delivery::Answered);
    let rpc = error.rpc().unwrap();
    assert_eq!((rpc.code(), rpc.message(), rpc.data()), (-32042, "no", Some(&json!({ "a": 1 }))));
}

#[tokio::test(start_paused = true)]
async fn a_call_cut_off_by_an_exit_is_unknown_and_never_sent_again_whatever_the_server_hints() {
    let mock = mock().tools([json!({
        "name": "crash",
        "inputSchema": { "type": "object" },
        "annotations": { "idempotentHint": true, "readOnlyHint": true },
    })]);
    let rig = Rig::connect(mock.server()).await;
    let error = assert_fails(rig.call("crash").await, Delivery::Unknown);
    assert_eq!(error.failure().unwrap().kind(), FailureKind::Closed);
    sleep(secs(600)).await;
    assert_eq!((rig.state(), count(&mock, "tools/call")), (Connected, 1));
}

#[tokio::test(start_paused = true)]
async fn a_raw_request_of_an_unknown_method_is_never_sent_again() {
    let mock = mock().on("bank/pay", die);
    let rig = Rig::connect(mock.server()).await;
    assert_fails(rig.tether.request("bank/pay", json!({})).await, Delivery::Unknown);
    assert_eq!(count(&mock, "bank/pay"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_was_cut_off_is_sent_again() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    let reads = [
        "resources/list",
        "resources/templates/list",
        "resources/read",
        "prompts/list",
        "prompts/get",
    ];
    for method in reads {
        mock.on(method, at_first(Script::new().crash()));
        rig.tether.request(method, json!({ "uri": "test://a", "name": "greet" })).await.unwrap();
        assert_eq!(count(&mock, method), 2, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_marked_safe_to_repeat_is_sent_again() {
    let mock = Mock::new().on("tools/call", at_first(Script::new().crash()));
    let rig = Rig::connect(mock.server()).await;
    let safe = CallOptions::new().repeatable(true);
    rig.tether.call_tool_with("echo", json!({}), safe).await.unwrap();
    assert_eq!(count(&mock, "tools/call"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_kills_every_server_is_given_up() {
    let mock = mock().on("resources/read", die);
    let rig = Rig::proven(mock.server()).await;
    assert_fails(eventually(rig.tether.read_resource("test://a")).await, Delivery::Unknown);
    assert_eq!(count(&mock, "resources/read"), 2);
}

#[tokio::test(start_paused = true)]
async fn delivery_never_moves_back_to_not_run() {
    let (mock, line) = (mock().on("resources/read", die), Line::default());
    let rig = Rig::proven(line.to(&mock)).await;
    line.set_outage(Some(failure(FailureKind::CommandUnusable)));
    assert_fails(rig.tether.read_resource("test://a").await, Delivery::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_call_refused_by_an_expired_session_goes_out_on_the_next_unseen() {
    let mock = mock();
    proven_then(&mock, [expired()]).await.call("echo").await.unwrap();
    assert_eq!(seen(&mock, "tools/call", 2).await.session(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_sent_again_only_once_for_each_cause() {
    for twice in [[expired(), expired()], [throttled(1), throttled(1)]] {
        let mock = mock();
        assert_fails(proven_then(&mock, twice).await.call("echo").await, Delivery::NotRun);
        assert_eq!(count(&mock, "tools/call"), 1);
    }
    proven_then(&mock(), [throttled(1), expired()]).await.call("echo").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_that_fits_the_deadline_is_waited_out() {
    let rig = proven_then(&mock(), [throttled(20)]).await;
    let (outcome, took) = timed(rig.call("echo")).await;
    outcome.unwrap();
    assert_took(took, 20);
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_beyond_the_deadline_fails_at_once() {
    let rig = proven_then(&mock(), [throttled(301)]).await;
    let (outcome, took) = timed(rig.call("echo")).await;
    let error = assert_fails(outcome, Delivery::NotRun);
    assert_eq!(error.failure().unwrap().retry_after(), Some(secs(301)));
    assert_took(took, 0);
}

#[tokio::test(start_paused = true)]
async fn shutdown_interrupts_the_wait_for_a_retry_after() {
    let rig = proven_then(&mock(), [throttled(200)]).await;
    let call = rig.start("echo").await;
    rig.tether.shutdown().await;
    let (outcome, took) = timed(call).await;
    assert_fails(outcome.unwrap(), Delivery::NotRun);
    assert_took(took, 0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_exchange_fails_its_own_call_alone() {
    let mock = mock();
    let gateway = failure(FailureKind::Status(502)).with_retry_after(secs(1));
    let mishaps = [Mishap::Refused(failure(FailureKind::Status(403))), Mishap::Broken(gateway)];
    let rig = proven_then(&mock, mishaps).await;
    assert_fails(rig.call("echo").await, Delivery::NotRun);
    assert_fails(rig.call("echo").await, Delivery::Unknown);
    rig.call("echo").await.unwrap();
    assert_eq!((mock.sessions(), count(&mock, "tools/call")), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_never_written_is_not_run_when_it_times_out() {
    let rig = proven_then(&mock(), [Mishap::Stuck]).await;
    assert_fails(rig.call("echo").await, Delivery::NotRun);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_never_written_moves_to_the_next_session() {
    let mock = mock();
    let rig = proven_then(&mock, [Mishap::Stuck]).await;
    let call = rig.start("echo").await;
    crash(&mock).await;
    call.await.unwrap().unwrap();
    assert_eq!(count(&mock, "tools/call"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_is_sent_once_there_is_a_session() {
    let mock = mock().on("initialize", at_first(Script::new().crash()));
    Rig::spawn(mock.server()).call("echo").await.unwrap();
    assert_eq!(seen(&mock, "tools/call", 1).await.session(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_fails_with_the_reason_when_the_server_parks() {
    let rig = Rig::spawn(Line::down(failure(FailureKind::Exited)).to(&mock()));
    let (outcome, took) = timed(rig.call("echo")).await;
    assert!(assert_fails(outcome, Delivery::NotRun).to_string().contains(REASON));
    assert_jittered(took, 1 + 2 + 4);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_ends_at_its_own_deadline() {
    let rig = Rig::spawn(mock().on("initialize", hang).server().timeout(secs(5)));
    let (outcome, took) = timed(rig.call("echo")).await;
    assert_fails(outcome, Delivery::NotRun);
    assert_took(took, 5);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_that_is_dropped_is_never_sent() {
    let mock = mock().on("initialize", |_| Script::new().delay(secs(5)).standard());
    let rig = Rig::spawn(mock.server());
    rig.start("echo").await.abort();
    sleep(secs(10)).await;
    assert_eq!((rig.state(), count(&mock, "tools/call")), (Connected, 0));
    assert_eq!(count(&mock, "notifications/cancelled"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_fails_the_calls_in_flight_at_once() {
    let rig = Rig::connect(mock().server()).await;
    sleep(secs(2)).await;
    let call = rig.start("hang").await;
    rig.tether.reconnect();
    let (outcome, took) = timed(call).await;
    assert_fails(outcome.unwrap(), Delivery::Unknown);
    assert_took(took, 0);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_one_send_ends_fails_its_other_calls_at_once() {
    let line = Line::default();
    let rig = Rig::proven(line.to(&mock())).await;
    let bystander = rig.start("hang").await;
    line.arrange([Mishap::Refused(failure(FailureKind::SessionExpired))]);
    rig.start("echo").await;
    let (outcome, took) = timed(bystander).await;
    assert_fails(outcome.unwrap(), Delivery::Unknown);
    assert_took(took, 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_room_fails_when_the_server_parks() {
    let line = Line::default();
    let rig = Rig::proven(line.to(&mock()).max_concurrent_calls(1)).await;
    line.arrange([throttled(200)]);
    rig.start("echo").await;
    let waiting = rig.start("echo").await;
    line.lose(FailureKind::Malware);
    let (outcome, took) = timed(waiting).await;
    assert_fails(outcome.unwrap(), Delivery::NotRun);
    assert_took(took, 0);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_call_does_not_keep_a_transport_that_hangs_in_closing() {
    let (mock, line) = (mock(), Line::default());
    let mut rig = Rig::proven(line.to(&mock)).await;
    line.set_closing_time(secs(1000));
    line.arrange([Mishap::Refused(failure(FailureKind::Status(429)).with_retry_after(secs(60)))]);
    let call = rig.start("echo").await;
    line.lose(FailureKind::Closed);
    rig.until(mcp_tether::State::Connected).await;
    settle().await;
    assert_eq!((mock.sessions(), mock.live_sessions()), (2, 1));
    call.await.unwrap().unwrap();
}
