//! Concurrency, limits, timeouts, progress and cancellation.

use std::sync::mpsc;

use mcp_tether::{CallOptions, Delivery, testkit::Script};
use serde_json::{json, value::RawValue};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::*;

fn reporting(times: u64, every: u64) -> Script {
    (1..=times).fold(Script::new(), |script, step| script.delay(secs(every)).progress(step))
}

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_and_each_gets_its_own_reply() {
    let mock = mock().tool("late", |call| {
        let number = call.arguments()["number"].as_u64().unwrap();
        Script::new().delay(secs(100 - number)).text(number.to_string())
    });
    let rig = Rig::connect(mock.server()).await;
    let calls: tokio::task::JoinSet<_> = (0..100)
        .map(|number| {
            let tether = rig.tether.clone();
            async move {
                let result = tether.call_tool("late", json!({ "number": number })).await;
                assert_eq!(result.unwrap().text(), number.to_string());
            }
        })
        .collect();
    assert_took(timed(calls.join_all()).await.1, 100);
}

#[tokio::test(start_paused = true)]
async fn as_many_calls_wait_as_are_in_flight_and_one_more_is_not_run() {
    let mock = mock();
    let rig = Rig::connect(mock.server().max_concurrent_calls(3)).await;
    let mut calls = Vec::new();
    for _ in 0..6 {
        calls.push(rig.start("slow").await);
    }
    assert_eq!(count(&mock, "tools/call"), 3);
    let (outcome, took) = timed(rig.call("echo")).await;
    assert_fails(outcome, Delivery::NotRun);
    assert_took(took, 0);
    for call in calls {
        call.await.unwrap().unwrap();
    }
    assert_eq!(count(&mock, "tools/call"), 6);
}

#[tokio::test(start_paused = true)]
async fn the_calls_that_wait_for_a_session_are_bounded_too() {
    let rig = Rig::spawn(mock().on("initialize", hang).server().max_concurrent_calls(3));
    for _ in 0..6 {
        rig.start("echo").await;
    }
    assert_took(timed(rig.call("echo")).await.1, 0);
}

#[tokio::test(start_paused = true)]
async fn waiting_calls_go_out_in_the_order_they_came() {
    let mock = mock().on("initialize", |_| Script::new().delay(secs(5)).standard());
    let rig = Rig::spawn(mock.server());
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for name in names {
        rig.start(name).await;
    }
    for (place, name) in names.into_iter().enumerate() {
        assert_eq!(seen(&mock, "tools/call", place + 1).await.params()["name"], name);
    }
}

#[tokio::test(start_paused = true)]
async fn the_timeout_counts_from_the_call_not_from_the_write() {
    let mock = mock().on("initialize", |_| Script::new().delay(secs(50)).standard());
    let (outcome, took) = timed(Rig::spawn(mock.server()).call("hang")).await;
    assert_fails(outcome, Delivery::Unknown);
    assert_took(took, 300);
}

#[tokio::test(start_paused = true)]
async fn one_call_can_have_a_shorter_or_a_longer_timeout() {
    let rig = Rig::connect(mock().server().timeout(secs(50))).await;
    for seconds in [3, 900] {
        let options = CallOptions::new().timeout(secs(seconds));
        assert_took(timed(rig.tether.call_tool_with("hang", json!({}), options)).await.1, seconds);
    }
    let endless = CallOptions::new().timeout(std::time::Duration::MAX);
    rig.tether.call_tool_with("slow", json!({}), endless).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn progress_restarts_the_timeout() {
    let mock = mock().tool("work", |_| reporting(5, 8));
    let rig = Rig::connect(mock.server().timeout(secs(10))).await;
    assert_took(timed(rig.call("work")).await.1, 5 * 8 + 10);
}

#[tokio::test(start_paused = true)]
async fn progress_extends_a_call_to_ten_times_its_timeout_at_most() {
    let mock = mock().tool("work", |_| reporting(100, 8));
    let rig = Rig::connect(mock.server().timeout(secs(10))).await;
    let (outcome, took) = timed(rig.call("work")).await;
    assert_fails(outcome, Delivery::Unknown);
    assert_took(took, 100);
}

#[tokio::test(start_paused = true)]
async fn the_progress_of_one_call_does_not_extend_another() {
    let mock = mock().tool("work", |_| reporting(100, 1));
    let rig = Rig::connect(mock.server().timeout(secs(10))).await;
    rig.start("work").await;
    assert_took(timed(rig.call("hang")).await.1, 10);
}

#[tokio::test(start_paused = true)]
async fn a_callback_hears_every_report_that_came_before_the_reply() {
    let mock =
        mock().tool("work", |_| Script::new().progress(1).progress(2).progress(3).text("ok"));
    let rig = Rig::connect(mock.server()).await;
    let (sender, heard) = mpsc::channel();
    let options =
        CallOptions::new().on_progress(move |report| sender.send(report.progress()).unwrap());
    rig.tether.call_tool_with("work", json!({}), options).await.unwrap();
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), [1.0, 2.0, 3.0]);
}

#[tokio::test(start_paused = true)]
async fn the_meta_of_a_call_travels_beside_the_progress_token() {
    let mock = mock();
    let rig = Rig::connect(mock.server()).await;
    let options = CallOptions::new().meta("trace", json!("abc"));
    rig.tether.call_tool_with("echo", json!({}), options).await.unwrap();
    let call = seen(&mock, "tools/call", 1).await;
    assert_eq!(call.params()["_meta"]["trace"], "abc");
    assert!(!call.params()["_meta"]["progressToken"].is_null());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_is_cancelled_and_its_late_reply_ignored() {
    let mock = mock();
    let rig = Rig::connect(mock.server().timeout(secs(60))).await;
    assert_fails(rig.call("slow").await, Delivery::Unknown);
    let cancel = seen(&mock, "notifications/cancelled", 1).await;
    assert_eq!(&cancel.params()["requestId"], seen(&mock, "tools/call", 1).await.id());
    assert_fails(rig.call("hang").await, Delivery::Unknown);
    assert_eq!(mock.sessions(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_is_cancelled_at_once_and_a_finished_one_never() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    rig.start("hang").await.abort();
    let dropped = Instant::now();
    sleep(secs(5)).await;
    let [cancel] = &mock.received("notifications/cancelled")[..] else { panic!("{mock:?}") };
    assert_eq!(&cancel.params()["requestId"], seen(&mock, "tools/call", 2).await.id());
    assert_took(cancel.at() - dropped, 0);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_in_mid_write_leaves_no_half_message() {
    let mock = mock();
    let rig = Rig::connect(mock.server()).await;
    mock.play(Script::new().freeze(secs(10))).await;
    let large = rig.tether.call_tool("echo", json!({ "message": "x".repeat(1 << 20) }));
    timeout(secs(1), large).await.unwrap_err();
    rig.call("echo").await.unwrap();
    assert_eq!((count(&mock, "JUNK"), mock.sessions()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn raw_json_loses_its_line_breaks_and_nothing_else() {
    let mock = mock();
    let rig = Rig::connect(mock.server()).await;
    let arguments = RawValue::from_string("{\r\n\"message\":\n\"a\\nb\"\n}".to_owned()).unwrap();
    assert_eq!(rig.tether.call_tool("echo", &arguments).await.unwrap().text(), "a\nb");
    assert_eq!(count(&mock, "JUNK"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_tool_name_stays_text() {
    let mock = mock();
    let name = "a\"},\n\\ \u{0}\u{2028}é";
    assert_fails(Rig::connect(mock.server()).await.call(name).await, Delivery::Answered);
    assert_eq!(seen(&mock, "tools/call", 1).await.params()["name"], name);
}
