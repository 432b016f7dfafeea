//! Several servers as one.

use std::time::Duration;

use mcp_tether::{
    Approval, Config, Host, Policy,
    gateway::Gateway,
    testkit::{Mock, Script},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::host::*;

fn config(servers: &[(&str, &Mock)]) -> Config {
    servers.iter().map(|(name, mock)| (*name, mock.server())).collect()
}

fn start(servers: &[(&str, &Mock)]) -> Gateway {
    Gateway::start_with(config(servers), options()).unwrap()
}

fn listing(mock: Mock, method: &str, result: Value) -> Mock {
    mock.on(method, move |_| Script::new().result(result.clone()))
}

#[tokio::test(start_paused = true)]
async fn tools_prompts_and_instructions_are_joined_and_each_request_finds_its_server() {
    let hello = json!({ "protocolVersion": HANDSHAKE, "instructions": "Be brief." });
    let (a, b) = (Mock::new(), listing(Mock::new(), "initialize", hello));
    let broken = Mock::new().on("initialize", |_| Script::new().crash());
    let mut host =
        PlainHost::greet(&start(&[("a", &a), ("b", &b), ("c", &broken)]), HANDSHAKE).await;
    assert_eq!(host.greeting["instructions"], "# b\n\nBe brief.");
    assert_eq!(host.names("tools").await, ["a__echo", "a__sleep", "b__echo", "b__sleep"]);
    assert_eq!(host.names("prompts").await, ["a__greet", "b__greet"]);

    host.call("b__echo").await;
    host.ask("prompts/get", json!({ "name": "b__greet" })).await;
    host.ask("completion/complete", json!({ "ref": { "type": "ref/prompt", "name": "b__greet" } }))
        .await;
    assert_eq!(b.received("tools/call")[0].params()["name"], "echo");
    assert_eq!(b.received("prompts/get")[0].params()["name"], "greet");
    assert_eq!(
        b.received("completion/complete")[0].params()["ref"],
        json!({ "type": "ref/prompt", "name": "greet" })
    );
    for tool in ["echo", "z__echo"] {
        assert_eq!(host.refusal("tools/call", json!({ "name": tool })).await["code"], -32602);
    }
    assert_eq!(host.call("c__echo").await["_meta"]["mcp-tether/delivery"], "not_run");
    assert_eq!(host.refusal("vendor/do", json!({})).await["code"], -32601);
}

#[tokio::test(start_paused = true)]
async fn a_long_name_leaves_room_for_a_hosts_prefix_and_works_on_a_replica_that_never_listed_it() {
    let long = "create.a_pull_request_review_comment_reply_in_the_thread";
    let mock = Mock::new().tools([]).tool(long, |_| Script::new().text("done"));
    let [first, second] = [(); 2].map(|()| start(&[("my git", &mock)]));
    let name = PlainHost::greet(&first, STATELESS).await.names("tools").await.remove(0);
    assert_eq!(format!("mcp__mcp-tether__{name}").len(), 64);
    assert_eq!(text(&PlainHost::greet(&second, STATELESS).await.call(&name).await), "done");
}

#[tokio::test(start_paused = true)]
async fn a_resource_is_read_from_the_first_server_that_lists_it_or_else_from_the_best_template() {
    let server = |uris: &[&str], template: &str| {
        let resources: Vec<_> = uris.iter().map(|uri| json!({ "uri": uri, "name": uri })).collect();
        let mock = listing(Mock::new(), "resources/list", json!({ "resources": resources }));
        listing(
            mock,
            "resources/templates/list",
            json!({ "resourceTemplates": [{ "uriTemplate": template }] }),
        )
    };
    let (a, b) =
        (server(&["x://both"], "x://{any}"), server(&["x://both", "x://b"], "x://rows/{id}"));
    let mut host = PlainHost::greet(&start(&[("a", &a), ("b", &b)]), HANDSHAKE).await;
    for uri in ["x://both", "x://b", "x://rows/1", "x://other"] {
        host.ask("resources/read", json!({ "uri": uri })).await;
    }
    let read = |mock: &Mock| {
        Value::from_iter(
            mock.received("resources/read").iter().map(|it| it.params()["uri"].clone()),
        )
    };
    assert_eq!(
        [read(&a), read(&b)],
        [json!(["x://both", "x://other"]), json!(["x://b", "x://rows/1"])]
    );
    assert_eq!(host.names("resources").await, ["x://both", "x://b"]);
    assert_eq!(host.refusal("resources/read", json!({ "uri": "y://none" })).await["code"], -32002);
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_holds_up_a_list_for_a_second_and_then_shows_its_last() {
    let (a, b) = (Mock::new(), Mock::new());
    let mut host = PlainHost::greet(&start(&[("a", &a), ("b", &b)]), HANDSHAKE).await;
    let before = host.names("prompts").await;
    b.on("prompts/list", |_| Script::new());
    let began = Instant::now();
    assert_eq!(host.names("prompts").await, before);
    assert_eq!(host.names("prompts").await, before);
    assert_eq!((began.elapsed(), b.received("prompts/list").len()), (Duration::from_secs(1), 2));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_added_is_announced_and_keeps_its_tools_while_it_is_parked() {
    let (a, b) = (Mock::new(), Mock::new());
    let first = config(&[("a", &a)]);
    let gateway = Gateway::start_with(first.clone(), options()).unwrap();
    let mut host = PlainHost::greet(&gateway, HANDSHAKE).await;
    gateway.reload(first.with_server("b", b.server().policy(Policy::new().max_reconnects(1))));
    for list in ["tools", "prompts", "resources"] {
        host.heard(&format!("notifications/{list}/list_changed")).await;
    }
    assert_eq!(host.names("tools").await.len(), 4);
    b.on("initialize", |_| Script::new().crash()).play(Script::new().crash()).await;
    sleep(Duration::from_secs(30)).await;
    assert_eq!((host.names("tools").await.len(), host.unasked().await.len()), (4, 0));
    b.on("initialize", |_| Script::new().standard()).tool("new", |_| Script::new());
    host.heard("notifications/tools/list_changed").await;
    assert_eq!((host.names("tools").await.len(), a.sessions()), (5, 1));
}

#[tokio::test(start_paused = true)]
async fn an_approval_hook_sees_every_call() {
    let mock = Mock::new();
    let hooks =
        Host::default().without_state_dir().on_tool_call(|_| async { Approval::Deny("no".into()) });
    let gateway = Gateway::start_with(config(&[("a", &mock)]), options().host(hooks)).unwrap();
    let result = PlainHost::greet(&gateway, HANDSHAKE).await.call("a__echo").await;
    assert_eq!(result["_meta"]["mcp-tether/delivery"], "not_run");
    assert!(mock.received("tools/call").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_uri_that_is_handed_out_anywhere_is_read_from_its_server() {
    let result = json!({ "content": [], "structuredContent": { "report": "x://7" } });
    let b = listing(Mock::new(), "tools/call", result)
        .tools([json!({ "name": "make", "_meta": { "x/doc": "x://doc" } })]);
    let mut host = PlainHost::greet(&start(&[("a", &Mock::new()), ("b", &b)]), HANDSHAKE).await;
    host.call("b__make").await;
    for uri in ["x://7", "x://doc"] {
        host.ask("resources/read", json!({ "uri": uri })).await;
    }
    assert_eq!(b.received("resources/read").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_unsubscribe_does_not_overtake_its_subscribe() {
    let (a, uri) = (Mock::new(), json!({ "uri": "test://greeting" }));
    let mut host = PlainHost::greet(&start(&[("a", &a)]), HANDSHAKE).await;
    let first = host.begin("resources/subscribe", uri.clone()).await;
    host.ask("resources/unsubscribe", uri.clone()).await;
    host.reply(first).await;
    a.play(Script::new().notify("notifications/resources/updated", uri)).await;
    assert_eq!(host.unasked().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_hosts_own_joined_server_may_take_minutes_to_start() {
    let a =
        Mock::new().on("initialize", |_| Script::new().delay(Duration::from_secs(200)).standard());
    let gateway = Gateway::start_with(config(&[("a", &a)]), options().isolate(true)).unwrap();
    assert_eq!(text(&PlainHost::greet(&gateway, HANDSHAKE).await.call("a__echo").await), "hi");
    assert_eq!(a.sessions(), 1);
}
