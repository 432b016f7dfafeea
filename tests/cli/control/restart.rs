//! `restart`.

use serde_json::json;

use super::host::*;
use crate::support::*;

#[tokio::test]
async fn a_call_in_flight_ends_first_and_the_host_hears_of_changed_lists() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "")).await;
    assert!(!host.lists("new").await);
    // Longer than a client waits for a frozen `serve`.
    let call =
        host.begin("tools/call", json!({ "name": "sleep", "arguments": { "ms": 3000 } })).await;
    eventually(async || !home.journal("tools/call").is_empty()).await;
    build(&home, "--tool new");
    let restarted = home.run("restart s").await;
    assert_eq!((restarted.status, &*restarted.stdout), (0, "s (editor) is back\n"));
    assert_eq!(text(&host.serve.until("id", call).await), "slept");
    host.hears(LIST_CHANGED).await;
    assert!(host.lists("new").await);
    assert_eq!(starts(&home), 2);
}

#[tokio::test]
async fn now_fails_the_calls_in_flight() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "")).await;
    let call =
        host.begin("tools/call", json!({ "name": "sleep", "arguments": { "ms": 600_000 } })).await;
    eventually(async || !home.journal("tools/call").is_empty()).await;
    assert_eq!(home.run("restart s --now").await.status, 0);
    assert_eq!(host.serve.until("id", call).await["result"]["isError"], true);
    host.pid().await;
}

#[tokio::test]
async fn every_server_of_the_name_is_restarted_and_no_other() {
    let home = home();
    let mut other = home.command(&["serve", "--name", "other", "--", SERVER]);
    let mut hosts = Vec::new();
    for command in [&mut serve(&home, ""), &mut serve(&home, ""), &mut other] {
        hosts.push(Host::of(command).await);
    }
    assert_eq!(home.run("restart s").await.status, 0);
    let restarts = Vec::from_iter(status(&home).await.iter().map(|it| it["restarts"].clone()));
    assert_eq!(restarts, [0, 1, 1]);
}

#[tokio::test]
async fn a_server_that_does_not_come_back_is_an_error_with_the_reason() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "")).await;
    build(&home, "--stderr 'syntax error' --exit 3");
    let failed = home.run("restart s").await;
    assert!(failed.status == 1 && failed.stderr.contains("syntax error"), "{failed:?}");
    build(&home, "");
    assert_eq!(home.run("restart s").await.status, 0);
    host.pid().await;
}
