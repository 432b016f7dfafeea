//! What a host can show: the snapshot and the recent log.

use std::time::Duration;

use mcp_tether::{
    LogSource, State,
    testkit::{Mock, Script},
};
use serde_json::{json, to_value};
use tokio::time::{sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_snapshot_counts_calls_by_outcome_and_outlasts_a_restart() {
    let mock = Mock::new().tool("crash", |_| Script::new().crash());
    let fleet = settled([("a", mock.server().exclude_tools(["hidden"]))]).await;
    call(&fleet, "mcp__a__echo").await.unwrap();
    let slow = fleet.call_tool("mcp__a__sleep", json!({ "ms": 2000 }));
    timeout(Duration::from_secs(1), slow).await.unwrap_err();
    for tool in ["unlisted", "hidden", "crash"] {
        fleet.call_server_tool("a", tool, ()).await.unwrap_err();
    }
    sleep(Duration::from_secs(5)).await;

    let shown = to_value(fleet.snapshot()).unwrap()[0].take();
    let calls = json!({ "results": 1, "answered": 1, "not_run": 1, "unknown": 1, "dropped": 1 });
    assert_eq!(shown["calls"], calls);
    let members = ["version", "server", "state", "restarts", "reason"].map(|key| &shown[key]);
    assert_eq!(json!(members), json!([1, "a", "connected", 1, null]));
    assert!(shown["last_error"].is_string() && shown["revision"].is_string(), "{shown}");
    assert!(shown["since_ms"].is_u64(), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_down_shows_why_and_when_it_is_tried_next() {
    let mock = Mock::new().on("initialize", |_| Script::new().crash());
    let fleet = settled([("a", mock.server())]).await;
    sleep(Duration::from_secs(60)).await;
    let snapshot = fleet.snapshot().remove(0);
    assert_eq!((snapshot.state(), snapshot.pid()), (State::Parked, None));
    assert!(snapshot.reason().is_some() && snapshot.next_try().unwrap() > snapshot.since());
}

#[tokio::test]
async fn the_log_goes_on_across_a_replacement_and_hides_secrets() {
    let scratch = Scratch::new();
    let saying = |text: &str| {
        let server = scratch.child().env("TOKEN", "hunter2-hunter2");
        config([("a", server.args(["--stderr", text]))])
    };
    let fleet = mcp_tether::Fleet::new();
    for text in ["first hunter2-hunter2", "second \x1b[2J"] {
        fleet.reload(saying(text));
        let pid = call(&fleet, "mcp__a__pid").await.unwrap().parse().ok();
        assert!(fleet.snapshot()[0].pid() == pid || cfg!(windows));
    }
    let member = fleet.member("a").unwrap();
    fleet.shutdown().await;

    let log = member.recent_log();
    let from = |source| log.iter().filter(move |it| it.source() == source).map(|it| it.text());
    assert_eq!(Vec::from_iter(from(LogSource::Stderr)), ["first [redacted]", r"second \u{1b}[2J"]);
    assert_eq!(from(LogSource::State).filter(|it| it.starts_with("connected")).count(), 2);
}
