//! Revision 2026-07-28, apart from its HTTP headers.

use mcp_tether::{
    CallOptions, Delivery, Host, LogLevel, ProtocolMode, Server,
    State::*,
    testkit::{Era, Mock, Script},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    handlers::{accept_after, mirror},
    line::*,
    rig::*,
};

const LISTEN: &str = "subscriptions/listen";

fn modern() -> Mock {
    mock().era(Era::Stateless)
}

fn server(mock: &Mock) -> Server {
    mock.server().protocol(ProtocolMode::Stateless)
}

fn needs(requests: Value, state: Option<&str>) -> Script {
    let mut result = json!({ "resultType": "input_required", "inputRequests": requests });
    if let Some(state) = state {
        result["requestState"] = state.into();
    }
    Script::new().result(result)
}

fn form() -> Value {
    let schema = json!({ "properties": { "size": { "default": 3 } } });
    json!({ "form": { "method": "elicitation/create", "params": { "requestedSchema": schema } } })
}

/// Follows one script for each round of a tool call.
fn rounds<const N: usize>(scripts: [Script; N]) -> Mock {
    Mock::new().era(Era::Stateless).on("tools/call", move |call| scripts[call.nth() - 1].clone())
}

#[tokio::test(start_paused = true)]
async fn every_request_carries_the_meta_and_the_log_level() {
    let mock = modern();
    let rig = Rig::connect(server(&mock).host(Host::new("editor", "2").on_roots(mirror))).await;
    rig.tether.set_log_level(LogLevel::Error).await.unwrap();
    let options = CallOptions::new().meta("trace", json!(1));
    rig.tether.call_tool_with("echo", json!({}), options).await.unwrap();
    rig.tether.request("prompts/list", json!({ "_meta": { "trace": 2 } })).await.unwrap();
    seen(&mock, "server/discover", 2).await;

    let key = |name| format!("io.modelcontextprotocol/{name}");
    for request in mock.journal().iter().filter(|entry| !entry.id().is_null()) {
        let meta = &request.params()["_meta"];
        assert_eq!(meta[key("protocolVersion")], "2026-07-28", "{request:?}");
        assert_eq!(meta[key("clientInfo")]["name"], "editor");
        assert!(meta[key("clientCapabilities")]["roots"].is_object());
    }
    for (method, trace) in [("tools/call", 1), ("prompts/list", 2)] {
        let meta = seen(&mock, method, 1).await.params()["_meta"].clone();
        assert_eq!((&meta[key("logLevel")], &meta["trace"]), (&json!("error"), &json!(trace)));
    }
    assert_eq!(count(&mock, "logging/setLevel"), 0);
}

#[tokio::test(start_paused = true)]
async fn each_round_has_a_new_id_the_exact_state_and_only_its_own_answers() {
    let state = "op\"aque \u{1f600}\\n";
    let roots = json!({ "where": { "method": "roots/list" } });
    let mock = rounds([needs(form(), Some(state)), needs(roots, None), Script::new().text("done")]);
    let host = Host::default().on_elicitation(|_| accept_after(1)).on_roots(mirror);
    let rig = Rig::connect(server(&mock).host(host)).await;
    assert_eq!(rig.tether.call_tool("echo", json!({ "a": 1 })).await.unwrap().text(), "done");

    let [first, second, third] = &mock.received("tools/call")[..] else { panic!("{mock:?}") };
    assert!(first.id() != second.id() && second.id() != third.id());
    assert_eq!(second.params()["requestState"], state);
    assert_eq!(second.params()["inputResponses"]["form"]["content"], json!({ "size": 3 }));
    assert_eq!(third.params().get("requestState"), None);
    assert!(third.params()["inputResponses"].as_object().unwrap().keys().eq(["where"]));
    assert_eq!(third.arguments(), &json!({ "a": 1 }));
    assert_eq!(count(&mock, "RESPONSE"), 0);
}

#[tokio::test(start_paused = true)]
async fn rounds_are_bounded() {
    let mock = modern().tool("more", |_| needs(json!({}), Some("again")));
    let rig = Rig::connect(server(&mock)).await;
    assert_fails(rig.call("more").await, Delivery::Unknown);
    assert!((2..=64).contains(&count(&mock, "tools/call")));
}

#[tokio::test(start_paused = true)]
async fn input_that_the_host_cannot_give_fails_the_call_as_unknown() {
    let rig = Rig::connect(server(&rounds([needs(form(), None)]))).await;
    assert_fails(rig.call("echo").await, Delivery::Unknown);
}

#[tokio::test(start_paused = true)]
async fn after_a_round_of_input_a_failure_is_never_not_run() {
    let (mock, line) = (rounds([needs(form(), None)]), Line::default());
    let host = Host::default().on_elicitation(|_| accept_after(5));
    let rig = Rig::connect(line.to(&mock).host(host)).await;
    let call = rig.start("echo").await;
    line.arrange([Mishap::Refused(failure(mcp_tether::FailureKind::Status(403)))]);
    assert_fails(call.await.unwrap(), Delivery::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_ends_between_rounds_fails_the_call_at_once() {
    let mock = rounds([needs(form(), Some("state"))]);
    let host = Host::default().on_elicitation(|_| accept_after(100));
    let rig = Rig::connect(server(&mock).host(host)).await;
    let call = rig.start("echo").await;
    crash(&mock).await;
    let (outcome, took) = timed(call).await;
    assert_fails(outcome.unwrap(), Delivery::Unknown);
    assert_took(took, 0);
}

#[tokio::test(start_paused = true)]
async fn the_timeout_stands_still_while_a_person_answers_a_round() {
    let mock = rounds([needs(form(), None), Script::new().text("done")]);
    let host = Host::default().on_elicitation(|_| accept_after(60));
    let rig = Rig::connect(server(&mock).host(host).timeout(secs(10))).await;
    assert_eq!(rig.call("echo").await.unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_missing_result_type_is_complete_and_an_unknown_one_is_an_error() {
    let strange = Script::new().result(json!({ "resultType": "later", "content": [] }));
    let rig = Rig::connect(server(&rounds([Script::new().text("plain"), strange]))).await;
    assert_eq!(rig.call("echo").await.unwrap(), "plain");
    assert!(assert_fails(rig.call("echo").await, Delivery::Unknown).to_string().contains("later"));
}

#[tokio::test(start_paused = true)]
async fn a_broken_call_is_not_issued_again() {
    let mock = modern();
    assert_fails(Rig::connect(server(&mock)).await.call("crash").await, Delivery::Unknown);
    assert_eq!(count(&mock, "tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn it_listens_for_changes_and_the_stream_is_not_a_call() {
    let mock = modern();
    let mut rig =
        Rig::connect(server(&mock).policy(mcp_tether::Policy::new().idle_timeout(secs(1000))))
            .await;
    assert_eq!(seen(&mock, LISTEN, 1).await.params()["notifications"]["toolsListChanged"], true);
    sleep(secs(900)).await;
    mock.tools([tool("new")])
        .play(Script::new().notify("notifications/tools/list_changed", json!({})))
        .await;
    sleep(secs(5)).await;
    assert_eq!((rig.tool_names(), count(&mock, LISTEN)), (vec!["new".to_owned()], 1));
    assert_took(timed(rig.enters(Recycled)).await.1, 95);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_listen_to_a_server_that_offers_no_notices() {
    let found = json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } });
    let mock = modern().on("server/discover", answer(found));
    let _rig = Rig::connect(server(&mock)).await;
    sleep(secs(100)).await;
    assert_eq!(count(&mock, LISTEN), 0);
}

#[tokio::test(start_paused = true)]
async fn a_listen_that_ends_is_reopened_and_the_tools_are_listed_again() {
    let cancelled = |id| json!({ "requestId": id });
    for by_result in [true, false] {
        let mock = modern();
        let rig = Rig::connect(server(&mock)).await;
        let listen = seen(&mock, LISTEN, 1).await;
        let ending = match by_result {
            true => Script::new().result(json!({ "resultType": "complete" })),
            false => {
                Script::new().notify("notifications/cancelled", cancelled(listen.id().clone()))
            }
        };
        sleep(secs(5)).await;
        mock.tools([tool("new")]).play(ending).await;
        sleep(secs(10)).await;
        assert_eq!((count(&mock, LISTEN), mock.sessions()), (2, 1), "by result: {by_result}");
        assert_eq!(rig.tool_names(), ["new"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_listen_that_keeps_ending_backs_off() {
    let mock = modern().on(LISTEN, |_| Script::new().standard().result(json!({})));
    let _rig = Rig::connect(server(&mock)).await;
    sleep(secs(120)).await;
    assert!((4..=12).contains(&count(&mock, LISTEN)), "{}", count(&mock, LISTEN));
}

#[tokio::test(start_paused = true)]
async fn resource_subscriptions_ride_on_the_listen_and_are_restored() {
    let mock = modern();
    let mut rig = Rig::proven(server(&mock)).await;
    let watched = || {
        mock.received(LISTEN).pop().unwrap().params()["notifications"]["resourceSubscriptions"]
            .clone()
    };
    rig.tether.subscribe("test://a").await.unwrap();
    settle().await;
    assert_eq!(watched(), json!(["test://a"]));
    assert_eq!(count(&mock, "notifications/cancelled"), count(&mock, LISTEN) - 1);

    crash(&mock).await;
    rig.until(Connected).await;
    settle().await;
    assert_eq!(
        (watched(), mock.received(LISTEN).pop().unwrap().session()),
        (json!(["test://a"]), 2)
    );
    assert_eq!(count(&mock, "resources/subscribe"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_time_to_live_is_not_a_polling_interval_but_a_stale_list_is_fetched_when_asked_for() {
    let found = json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } });
    let mock = modern().on("server/discover", answer(found)).on("tools/list", |list| {
        Script::new().result(json!({ "tools": [tool(&list.nth().to_string())], "ttlMs": 1000 }))
    });
    let rig = Rig::connect(server(&mock)).await;
    sleep(secs(1000)).await;
    assert_eq!(count(&mock, "tools/list"), 1);
    assert_eq!(rig.tether.list_tools().await.unwrap()[0].name(), "2");
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_is_refused_or_left_out_fails_and_spares_the_open_stream() {
    let without_it = json!({ "notifications": { "toolsListChanged": true } });
    for refusal in [
        Script::new().error(-32602, "no such resource"),
        Script::new().notify("notifications/subscriptions/acknowledged", without_it.clone()),
        Script::new()
            .notify("notifications/subscriptions/acknowledged", without_it)
            .result(json!({})),
    ] {
        let mock = modern().on(LISTEN, move |listen| match listen.nth() {
            2 => refusal.clone(),
            _ => behave(listen),
        });
        let rig = Rig::connect(server(&mock)).await;
        rig.tether.subscribe("test://bad").await.unwrap_err();
        sleep(secs(100)).await;
        let (listens, cancelled) =
            (mock.received(LISTEN), mock.received("notifications/cancelled"));
        assert_eq!(listens.len(), 2);
        assert!(cancelled.iter().all(|notice| notice.params()["requestId"] != *listens[0].id()));

        rig.tether.subscribe("test://good").await.unwrap();
        let filter = seen(&mock, LISTEN, 3).await.params()["notifications"].clone();
        assert_eq!(filter["resourceSubscriptions"], json!(["test://good"]));
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_stream_is_closed_only_when_the_new_one_is_acknowledged() {
    let mock = modern().on(LISTEN, |_| Script::new().delay(secs(1) / 2).standard());
    let rig = Rig::connect(server(&mock)).await;
    let meanwhile = async {
        sleep(secs(1) / 4).await;
        (count(&mock, LISTEN), count(&mock, "notifications/cancelled"))
    };
    let (subscribed, counts) = tokio::join!(rig.tether.subscribe("test://a"), meanwhile);
    settle().await;
    assert_eq!((subscribed.is_ok(), counts), (true, (2, 0)));
    assert_eq!(count(&mock, "notifications/cancelled"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_request_from_the_server_gets_no_response() {
    let mock = modern().tool("ask", |_| Script::new().ask("ping", json!({})));
    let rig = Rig::connect(server(&mock)).await;
    let _call = rig.start("ask").await;
    assert_eq!((count(&mock, "tools/call"), count(&mock, "RESPONSE")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_is_gone_costs_only_its_own_subscription() {
    for delay in [0, 5] {
        let mock = modern();
        let mut rig = Rig::proven(server(&mock)).await;
        for uri in ["test://gone", "test://kept"] {
            rig.tether.subscribe(uri).await.unwrap();
        }
        mock.on(LISTEN, move |listen| match listen.params().to_string().contains("gone") {
            true => Script::new().delay(secs(delay)).error(-32602, "no such resource"),
            false => behave(listen),
        });
        crash(&mock).await;
        rig.until(Connected).await;
        sleep(secs(60)).await;
        let filter = mock.received(LISTEN).pop().unwrap().params()["notifications"].clone();
        let expected =
            json!({ "toolsListChanged": true, "resourceSubscriptions": ["test://kept"] });
        assert_eq!(filter, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_kills_the_server_fails_and_is_not_restored() {
    let mock = modern().on(LISTEN, |listen| match listen.params().to_string().contains("fatal") {
        true => die(listen),
        false => behave(listen),
    });
    let rig = Rig::proven(server(&mock)).await;
    rig.tether.subscribe("test://fatal").await.unwrap_err();
    sleep(secs(60)).await;
    assert_eq!((rig.state(), mock.sessions()), (Connected, 2));
}
