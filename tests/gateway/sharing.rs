//! Hosts that share a server get what is theirs, and nothing else.

use std::time::Duration;

use mcp_tether::{
    Config,
    gateway::Gateway,
    testkit::{Era, Mock, Script},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::host::*;

async fn two(gateway: &Gateway) -> (PlainHost, PlainHost) {
    (PlainHost::greet(gateway, HANDSHAKE).await, PlainHost::greet(gateway, HANDSHAKE).await)
}

#[tokio::test(start_paused = true)]
async fn equal_ids_of_two_hosts_do_not_meet_and_one_that_leaves_takes_its_call_along() {
    let mock = Mock::new();
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    let id = ada.start_call("sleep").await;
    mock.wait_for("tools/call", 1).await;
    bo.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } })).await;
    assert_eq!(bo.start_call("sleep").await, id);
    let theirs = mock.wait_for("tools/call", 2).await;
    bo.leave().await;
    assert_eq!(text(&ada.reply(id).await["result"]), "slept");
    let cancelled = mock.received("notifications/cancelled");
    assert_eq!(
        (cancelled.len(), &cancelled[0].params()["requestId"], mock.sessions()),
        (1, theirs.id(), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_question_is_refused_while_another_hosts_call_is_open_or_abandoned() {
    for is_abandoned in [false, true] {
        let mock = asking();
        let (mut ada, mut bo) = two(&shared(&mock)).await;
        let other = bo.start_call("sleep").await;
        mock.wait_for("tools/call", 1).await;
        if is_abandoned {
            bo.send(
                json!({ "method": "notifications/cancelled", "params": { "requestId": other } }),
            )
            .await;
            settle().await;
        }
        ada.call("act").await;
        assert!(answers(&mock)[0]["error"]["message"].as_str().unwrap().contains("--isolate"));
        assert_eq!((ada.unasked().await.len(), bo.unasked().await.len()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_host_that_was_asked_can_answer() {
    let mock = asking();
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    let call = ada.start_call("act").await;
    let question = ada.heard("elicitation/create").await;
    bo.send(json!({ "id": question["id"], "result": accept("Bo") })).await;
    settle().await;
    ada.send(json!({ "id": question["id"], "result": accept("Ada") })).await;
    ada.reply(call).await;
    assert_eq!(answers(&mock)[0]["result"], accept("Ada"));
}

#[tokio::test(start_paused = true)]
async fn a_shared_server_gets_no_roots_outside_a_call() {
    let mock = Mock::new();
    let mut host = PlainHost::greet(&shared(&mock), HANDSHAKE).await;
    assert!(mock.play(Script::new().ask("roots/list", json!({}))).await[0].get("error").is_some());
    assert_eq!(host.unasked().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_log_message_never_reaches_a_host_whose_call_it_may_not_be_about() {
    let log = Script::new().notify("notifications/message", json!({ "level": "info", "data": 1 }));
    let script = log.clone().text("done");
    let mock = Mock::new().tool("act", move |_| script.clone());
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    mock.play(log.clone()).await;
    assert_eq!((ada.unasked().await.len(), bo.unasked().await.len()), (1, 1));
    ada.call("act").await;
    mock.play(log.clone()).await;
    assert_eq!((ada.unasked().await.len(), bo.unasked().await.len()), (2, 0));
    bo.call("act").await;
    mock.play(log).await;
    assert_eq!((ada.unasked().await.len(), bo.unasked().await.len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_visit_goes_to_the_host_that_was_sent_to_the_page() {
    let pages = json!({ "elicitations": [{ "mode": "url", "elicitationId": "e1" }] });
    let mock =
        Mock::new().tool("act", move |_| Script::new().error_with(-32042, "visit", pages.clone()));
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    ada.refusal("tools/call", json!({ "name": "act" })).await;
    bo.start_call("sleep").await;
    settle().await;
    mock.play(
        Script::new()
            .notify("notifications/elicitation/complete", json!({ "elicitationId": "e1" })),
    )
    .await;
    assert_eq!((ada.unasked().await.len(), bo.unasked().await.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_input_is_seen_while_much_is_unread() {
    let mock = Mock::new().tool("act", |_| Script::new().text("x".repeat(9 << 20)));
    let mut host = PlainHost::greet(&shared(&mock), HANDSHAKE).await;
    for _ in 0..4 {
        host.start_call("act").await;
        settle().await;
    }
    assert_eq!(mock.received("tools/call").len(), 3);
    host.leave().await;
}

#[tokio::test(start_paused = true)]
async fn a_subscription_lasts_at_the_server_while_any_host_has_it_through_crashes_and_reloads() {
    let (mock, uri) = (Mock::new(), json!({ "uri": "test://greeting" }));
    let gateway = shared(&mock);
    let ((mut ada, mut bo), mut other) =
        (two(&gateway).await, PlainHost::greet(&gateway, HANDSHAKE).await);
    ada.ask("resources/subscribe", uri.clone()).await;
    bo.ask("resources/subscribe", uri.clone()).await;
    ada.ask("resources/unsubscribe", uri.clone()).await;
    mock.play(Script::new().notify("notifications/resources/updated", uri.clone())).await;
    assert_eq!(bo.heard("notifications/resources/updated").await["params"], uri);
    assert_eq!((ada.unasked().await.len(), other.unasked().await.len()), (0, 0));

    mock.play(Script::new().crash()).await;
    assert_eq!(mock.wait_for("resources/subscribe", 2).await.session(), 2);
    gateway.reload(Config::new().with_server("s", mock.server()));
    assert_eq!(mock.wait_for("resources/subscribe", 3).await.session(), 3);
    assert!(mock.received("resources/unsubscribe").is_empty());
    bo.leave().await;
    assert_eq!(mock.wait_for("resources/unsubscribe", 1).await.session(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_listening_stream_gets_what_it_asked_for_under_its_own_id_and_ends_gracefully() {
    for era in [Era::Handshake, Era::Stateless] {
        let mock = Mock::new().era(era);
        let gateway = shared(&mock);
        let mut host = PlainHost::greet(&gateway, STATELESS).await;
        let wanted =
            json!({ "promptsListChanged": true, "resourceSubscriptions": ["test://greeting"] });
        let id = host.begin("subscriptions/listen", json!({ "notifications": wanted })).await;
        let meta = json!({ format!("{KEY}subscriptionId"): id });
        let acknowledged = host.heard("notifications/subscriptions/acknowledged").await;
        assert_eq!(acknowledged["params"], json!({ "notifications": wanted, "_meta": meta }));
        let mut script = Script::new();
        for method in
            ["resources/list_changed", "prompts/list_changed", "resources/updated", "message"]
        {
            script = script
                .notify(&format!("notifications/{method}"), json!({ "uri": "test://greeting" }));
        }
        settle().await;
        mock.play(script).await;
        assert_eq!(host.heard("notifications/resources/updated").await["params"]["_meta"], meta);
        assert_eq!(host.unasked().await, ["notifications/prompts/list_changed"]);
        gateway.shutdown().await;
        assert_eq!(
            host.reply(id).await["result"],
            json!({ "resultType": "complete", "_meta": meta })
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_does_not_read_holds_up_no_other_and_loses_only_notifications() {
    let log = json!({ "level": "info", "data": "x".repeat(1 << 20) });
    let flood = (0..60)
        .fold(Script::new(), |script, _| script.notify("notifications/message", log.clone()));
    let mock = Mock::new().tool("act", move |_| flood.clone().text("done"));
    let (mut stuck, mut bo) = two(&shared(&mock)).await;
    let call = stuck.start_call("act").await;
    settle().await;
    assert_eq!(text(&bo.call("echo").await), "hi");
    assert_eq!(text(&stuck.reply(call).await["result"]), "done");
    assert!((30..50).contains(&stuck.unasked().await.len()));
}

#[cfg(feature = "http")]
#[tokio::test]
async fn hosts_of_both_eras_share_one_session_of_a_remote_server() {
    let mock = Mock::new().era(Era::Both);
    let http = mock.serve_http(0).await.unwrap();
    let gateway = alone(mcp_tether::Server::http(http.url()), options());
    for revision in [HANDSHAKE, STATELESS] {
        assert_eq!(text(&PlainHost::greet(&gateway, revision).await.call("echo").await), "hi");
    }
    let calls = mock.received("tools/call");
    assert_eq!(
        calls[0].header("mcp-session-id").unwrap(),
        calls[1].header("mcp-session-id").unwrap()
    );
}

#[tokio::test(start_paused = true)]
async fn a_restarted_server_may_log_what_it_was_told_before() {
    let mock = Mock::new().tool("act", |_| Script::new().crash());
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    ada.call("act").await;
    settle().await;
    mock.play(Script::new().notify("notifications/message", json!({ "level": "info" }))).await;
    assert_eq!((ada.unasked().await.len(), bo.unasked().await.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_list_that_one_host_has_narrowed_is_not_remembered_for_another() {
    let mock = Mock::new().on("resources/list", |request| {
        Script::new()
            .result(json!({ "resources": [{ "uri": "a://b", "name": request.params()["query"] }] }))
    });
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    ada.ask("resources/list", json!({ "query": "ada's" })).await;
    mock.on("initialize", |_| Script::new().crash()).play(Script::new().crash()).await;
    settle().await;
    assert!(!bo.refusal("resources/list", json!({})).await.to_string().contains("ada's"));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_the_server_ignores_holds_up_no_other_host() {
    let mock = Mock::new();
    let (mut ada, mut bo) = two(&shared(&mock)).await;
    settle().await;
    mock.on("tools/list", |_| Script::new()).on("resources/subscribe", |_| Script::new());
    ada.begin("tools/list", json!({})).await;
    ada.begin("resources/subscribe", json!({ "uri": "a://b" })).await;
    sleep(Duration::from_secs(6)).await;
    let began = Instant::now();
    mock.on("tools/list", |_| Script::new().standard())
        .on("resources/subscribe", |_| Script::new().standard());
    bo.ask("resources/subscribe", json!({ "uri": "test://greeting" })).await;
    assert_eq!((bo.names("tools").await.len(), began.elapsed().as_secs()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_host_does_not_wait_behind_all_the_queued_calls_of_another() {
    let (mut ada, mut bo) =
        two(&alone(Mock::new().server().max_concurrent_calls(2), options())).await;
    for _ in 0..10 {
        ada.start_call("sleep").await;
    }
    settle().await;
    let began = Instant::now();
    assert_eq!(text(&bo.call("echo").await), "hi");
    assert!(began.elapsed() <= Duration::from_secs(20), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_suspended_before_it_is_sent_holds_up_no_other() {
    let mock = Mock::new()
        .on("notifications/initialized", |_| Script::new().ask("roots/list", json!({})))
        .on("tools/list", |_| Script::new().delay(Duration::from_secs(1)).standard());
    let gateway = shared(&mock);
    let mut ada = PlainHost::stateless(&gateway, everything());
    assert_eq!(ada.call("echo").await["resultType"], "input_required");
    let began = Instant::now();
    assert_eq!(text(&PlainHost::greet(&gateway, HANDSHAKE).await.call("echo").await), "hi");
    assert!(began.elapsed() < Duration::from_secs(60));
}
