//! Servers that belong to one host.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_tether::{
    Config, Server,
    gateway::Gateway,
    testkit::{Era, Mock, Script},
};
use serde_json::json;
use tokio::time::sleep;

use crate::host::*;

fn isolated(mock: &Mock) -> Gateway {
    alone(mock.server(), options().isolate(true))
}

#[tokio::test(start_paused = true)]
async fn each_session_has_its_own_isolated_servers_and_shares_the_rest() {
    let (files, browser) = (Mock::new(), Mock::new());
    let config = Config::new().with_server("files", files.server());
    let gateway = Gateway::start_with(config.clone(), options()).unwrap();
    let mut ada = PlainHost::greet(&gateway, HANDSHAKE).await;
    gateway.reload(config.with_server("browser", browser.server().isolate(true)));
    let mut bo = PlainHost::greet(&gateway, HANDSHAKE).await;
    for host in [&mut ada, &mut bo] {
        assert_eq!(text(&host.call("browser__echo").await), "hi");
        assert_eq!(host.names("tools").await.len(), 4);
    }
    let sessions: Vec<_> = browser.received("tools/call").iter().map(|it| it.session()).collect();
    assert_ne!(sessions[0], sessions[1]);
    ada.leave().await;
    settle().await;
    assert_eq!([files.live_sessions(), browser.live_sessions()], [1, 1]);
    gateway.shutdown().await;
    bo.served.await.unwrap().unwrap();
    settle().await;
    assert_eq!([files.live_sessions(), browser.live_sessions()], [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_isolated_server_sees_its_hosts_capabilities_and_may_ask_at_any_time() {
    let mock =
        Mock::new().on("notifications/initialized", |_| Script::new().ask("roots/list", json!({})));
    let capabilities = json!({ "roots": { "listChanged": true }, "extensions": { "x/y": {} } });
    let mut host = PlainHost::declaring(&isolated(&mock), HANDSHAKE, capabilities.clone()).await;
    let mut declared = mock.received("initialize")[0].params()["capabilities"].clone();
    declared.as_object_mut().unwrap().remove("experimental");
    assert_eq!(declared, capabilities);
    host.answer("roots/list", json!({ "roots": [{ "uri": "file:///a" }] })).await;
    host.send(json!({ "method": "notifications/roots/list_changed" })).await;
    mock.wait_for("notifications/roots/list_changed", 1).await;
    assert_eq!(answers(&mock)[0]["result"]["roots"][0]["uri"], "file:///a");
}

#[tokio::test(start_paused = true)]
async fn with_several_calls_open_an_isolated_servers_question_still_reaches_its_host() {
    let mut host = PlainHost::greet(&isolated(&asking()), HANDSHAKE).await;
    host.start_call("sleep").await;
    let call = host.start_call("act").await;
    host.answer("elicitation/create", accept("Ada")).await;
    assert_eq!(text(&host.reply(call).await["result"]), "done");

    let mut host = PlainHost::stateless(&isolated(&asking()), everything());
    host.start_call("sleep").await;
    assert_eq!(host.call("act").await["resultType"], "input_required");
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_leads_back_to_the_gateway_fails_alone() {
    for isolate in [false, true] {
        let itself = Arc::new(OnceLock::<Gateway>::new());
        let handle = itself.clone();
        let entry = Server::stream(move || {
            let (gateway, (ours, theirs)) =
                (handle.get().unwrap().clone(), tokio::io::duplex(4096));
            let (input, output) = tokio::io::split(theirs);
            tokio::spawn(async move { gateway.serve(input, output).await });
            async { Ok(ours) }
        });
        let mock = Mock::new();
        let config = Config::new().with_server("a", mock.server()).with_server("self", entry);
        let gateway =
            itself.get_or_init(|| Gateway::start_with(config, options().isolate(isolate)).unwrap());
        let mut host = PlainHost::greet(gateway, HANDSHAKE).await;
        assert!(text(&host.call("self__a__echo").await).contains("leads back to the gateway"));
        assert_eq!((host.names("tools").await.len(), mock.sessions()), (2, 1));
        gateway.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_needs_roots_for_its_tools_does_not_hold_up_the_greeting() {
    let mock =
        Mock::new().on("tools/list", |_| Script::new().ask("roots/list", json!({})).standard());
    let began = tokio::time::Instant::now();
    let mut host = PlainHost::greet(&isolated(&mock), HANDSHAKE).await;
    let list = host.begin("tools/list", json!({})).await;
    host.answer("roots/list", json!({ "roots": [] })).await;
    assert_eq!(host.reply(list).await["result"]["tools"].as_array().unwrap().len(), 2);
    assert_eq!(began.elapsed().as_secs(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_probe_of_a_handshake_server_is_refused_and_the_host_falls_back_on_the_same_process() {
    let mock = Mock::new();
    let mut host = PlainHost::stateless(&isolated(&mock), everything());
    assert_eq!(host.refusal("server/discover", json!({})).await["code"], -32601);
    host.initialize(HANDSHAKE, everything()).await;
    assert_eq!((text(&host.call("echo").await), mock.sessions()), ("hi", 1));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_the_host_follows_keeps_an_idle_server_until_its_result_is_fetched() {
    let task = json!({ "task": { "taskId": "t", "status": "working" } });
    let mock = Mock::new()
        .on("tools/call", move |_| Script::new().result(task.clone()))
        .on("tasks/result", |_| Script::new().text("done"));
    let gateway =
        alone(mock.server(), options().isolate(true).idle_timeout(Duration::from_secs(5)));
    let mut host = PlainHost::greet(&gateway, HANDSHAKE).await;
    host.ask("tools/call", json!({ "name": "echo", "task": {} })).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(mock.live_sessions(), 1);
    gateway.members()[0].0.tether().unwrap().reconnect_gracefully();
    settle().await;
    let held = host.begin("prompts/get", json!({ "name": "greet" })).await;
    host.ask("tasks/result", json!({ "taskId": "t" })).await;
    host.reply(held).await;
    let session_of = |method| mock.received(method)[0].session();
    assert_eq!([session_of("tasks/result"), session_of("prompts/get")], [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_server_declares_list_changes_and_is_woken_for_a_list_that_it_has_changed() {
    let hello = json!({ "protocolVersion": HANDSHAKE, "capabilities": { "prompts": {} } });
    let mock = Mock::new().on("initialize", move |_| Script::new().result(hello.clone()));
    let gateway =
        alone(mock.server(), options().isolate(true).idle_timeout(Duration::from_secs(5)));
    let mut host = PlainHost::greet(&gateway, HANDSHAKE).await;
    assert_eq!(host.greeting["capabilities"], json!({ "prompts": { "listChanged": true } }));
    assert_eq!(host.names("prompts").await, ["greet"]);
    mock.on("prompts/list", |_| Script::new().result(json!({ "prompts": [{ "name": "new" }] })));
    mock.play(Script::new().notify("notifications/prompts/list_changed", json!({}))).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!((mock.live_sessions(), host.names("prompts").await), (0, vec!["new".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_server_is_not_idle_while_a_host_is_subscribed_to_one_of_its_resources() {
    let eras =
        [(HANDSHAKE, Era::Handshake), (STATELESS, Era::Stateless), (HANDSHAKE, Era::Stateless)];
    for (isolate, (revision, era)) in
        [true, false].into_iter().flat_map(|it| eras.map(|era| (it, era)))
    {
        let (mock, case) = (Mock::new().era(era), format!("{isolate} {revision} {era:?}"));
        let gateway =
            alone(mock.server(), options().isolate(isolate).idle_timeout(Duration::from_secs(5)));
        let mut host = PlainHost::greet(&gateway, revision).await;
        let resource = json!({ "uri": "test://greeting" });
        let mut listen = None;
        if revision == STATELESS {
            let wanted =
                json!({ "notifications": { "resourceSubscriptions": ["test://greeting"] } });
            listen = Some(host.begin("subscriptions/listen", wanted).await);
        } else {
            host.ask("resources/subscribe", resource.clone()).await;
        }
        sleep(Duration::from_secs(600)).await;
        assert_eq!((mock.sessions(), mock.live_sessions()), (1, 1), "{case}");
        assert_eq!(gateway.members()[0].0.snapshot().calls().total(), 0, "{case}");
        mock.play(Script::new().notify("notifications/resources/updated", resource.clone())).await;
        host.heard("notifications/resources/updated").await;

        if let Some(id) = listen {
            let params = json!({ "requestId": id });
            host.send(json!({ "method": "notifications/cancelled", "params": params })).await;
        } else {
            host.ask("resources/unsubscribe", resource).await;
        }
        sleep(Duration::from_secs(6)).await;
        assert_eq!(mock.live_sessions(), 0, "{case}");
    }
}
