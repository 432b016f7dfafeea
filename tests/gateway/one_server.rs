//! One server looks like itself, but does not crash.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_tether::{
    Host, Policy, ProtocolMode, Revision,
    gateway::GatewayOptions,
    testkit::{Era, Mock, Script},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::host::*;

const REVISIONS: [Revision; 5] = [
    Revision::V2024_11_05,
    Revision::V2025_03_26,
    Revision::V2025_06_18,
    Revision::V2025_11_25,
    Revision::V2026_07_28,
];

#[tokio::test(start_paused = true)]
async fn any_revision_of_a_host_can_use_any_revision_of_a_server() {
    for (of_host, of_server) in
        REVISIONS.into_iter().flat_map(|one| REVISIONS.map(|other| (one, other)))
    {
        let mock = Mock::new().era(Era::Both);
        let gateway = alone(mock.server().protocol(ProtocolMode::Revision(of_server)), options());
        let mut host = PlainHost::greet(&gateway, of_host.as_str()).await;
        let read = host.ask("resources/read", json!({ "uri": "test://greeting" })).await;
        assert_eq!(read["contents"][0]["text"], "hello");
        let result = host.call("echo").await;
        assert_eq!(text(&result), "hi");
        if of_host.is_stateless() {
            assert_eq!(host.greeting["_meta"][format!("{KEY}serverInfo")]["name"], "testkit");
            assert_eq!(result["resultType"], "complete");
            assert!(read["ttlMs"].is_u64() && read["cacheScope"].is_string(), "{read}");
        } else {
            assert_eq!(host.greeting["protocolVersion"], of_host.as_str());
            assert_eq!(host.greeting["serverInfo"]["name"], "testkit");
        }
        let meta = mock.received("tools/call")[0].params()["_meta"].clone();
        assert_eq!(meta.get(format!("{KEY}protocolVersion")).is_some(), of_server.is_stateless());
    }
}

#[tokio::test(start_paused = true)]
async fn the_greeting_is_the_servers_own_with_lists_that_can_change_and_no_tasks() {
    let hello = json!({
        "protocolVersion": "2025-06-18", "instructions": "Be brief.", "x": 1,
        "serverInfo": { "name": "n", "version": "1", "icons": [] },
        "capabilities": { "tools": {}, "tasks": {}, "experimental": { "e": {} } },
    });
    let mock = Mock::new().on("initialize", move |_| Script::new().result(hello.clone()));
    let expected = json!({
        "protocolVersion": HANDSHAKE, "instructions": "Be brief.", "x": 1,
        "serverInfo": { "name": "n", "version": "1", "icons": [] },
        "capabilities": { "tools": { "listChanged": true }, "experimental": { "e": {} } },
    });
    assert_eq!(PlainHost::greet(&shared(&mock), "2099-01-01").await.greeting, expected);
}

#[tokio::test(start_paused = true)]
async fn ids_payloads_and_unknown_members_cross_as_they_were_written() {
    const RESULT: &str = r#"{"z":1.10,"content":[],"a":123456789012345678901234567890}"#;
    let mock = Mock::new().on("*", |request| match request.method() {
        "tools/call" | "vendor/do" => Script::new()
            .raw(format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{RESULT}}}\n", request.id())),
        _ => Script::new().standard(),
    });
    let mut host = PlainHost::greet(&shared(&mock), HANDSHAKE).await;
    for (id, method) in [r#""a""#, "1.50", "-0", "null", "18446744073709551616", "[1]"]
        .into_iter()
        .zip(["tools/call", "vendor/do"].iter().cycle())
    {
        let params = r#"{"name":"echo","extra":[2],"_meta":{"trace":"t"}}"#;
        host.write(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ))
        .await;
        assert_eq!(
            host.line().await.unwrap(),
            format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{RESULT}}}"#)
        );
        let params = mock.received(method).pop().unwrap().params().clone();
        assert_eq!((&params["extra"], &params["_meta"]["trace"]), (&json!([2]), &json!("t")));
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_reach_the_server_as_they_were_written_but_on_one_line() {
    let sent = Arc::new(Mutex::new(String::new()));
    let log = sent.clone();
    let tap = Host::default().on_message(move |_, _, line| *log.lock().unwrap() += line);
    let gateway = alone(Mock::new().server(), options().host(tap));
    let mut host = PlainHost::greet(&gateway, HANDSHAKE).await;
    for (id, method) in [(90, "tools/call"), (91, "prompts/get")] {
        let arguments = format!(r#"{{"z":1.10,{}"a":"\u00e9\"{id}"}}"#, '\r');
        let params = format!(r#"{{"arguments":{arguments},"name":"echo"}}"#);
        host.write(format!(
            r#"{{"params":{params},"method":"{method}","id":{id},"jsonrpc":"2.0"}}"#
        ))
        .await;
        host.reply(id).await;
        let sent = sent.lock().unwrap();
        assert!(
            sent.contains(&format!(r#""arguments":{}"#, arguments.replace('\r', ""))),
            "{sent}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_gets_what_a_stateless_host_needs_and_keeps_what_it_has() {
    let info = json!({ format!("{KEY}serverInfo"): { "name": "testkit" } });
    for (result, ttl, meta) in [
        ("{ }", 0, &info),
        (r#"{"contents":[{"ttlMs":9}] }"#, 0, &info),
        (r#"{"ttlMs":7,"resultType":null,"_meta":{"k":1}}"#, 7, &json!({ "k": 1 })),
    ] {
        let mock = Mock::new().on("resources/read", move |request| {
            let id = request.id();
            Script::new().raw(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n"))
        });
        let mut host = PlainHost::greet(&shared(&mock), STATELESS).await;
        let mut got = host.ask("resources/read", json!({ "uri": "a://b" })).await;
        if let Some(Value::Object(info)) = got["_meta"].get_mut(format!("{KEY}serverInfo")) {
            info.retain(|key, _| key == "name");
        }
        let mut wanted: Value = result.parse().unwrap();
        (wanted["resultType"], wanted["cacheScope"]) = ("complete".into(), "private".into());
        (wanted["ttlMs"], wanted["_meta"]) = (ttl.into(), meta.clone());
        assert_eq!(got, wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_error_passes_and_any_other_failure_tells_the_model_what_became_of_the_call() {
    let mock = Mock::new()
        .tool("refuse", |_| Script::new().error_with(7, "no", json!([1])))
        .tool("pay", |_| Script::new().crash());
    let mut host = PlainHost::greet(&shared(&mock), HANDSHAKE).await;
    let refusal = host.refusal("tools/call", json!({ "name": "refuse" })).await;
    assert_eq!(refusal, json!({ "code": 7, "message": "no", "data": [1] }));

    let result = host.call("pay").await;
    assert_eq!(
        (&result["isError"], &result["_meta"]),
        (&json!(true), &json!({ "mcp-tether/delivery": "unknown" }))
    );
    assert!(text(&result).contains("may have run"), "{result}");
    assert_eq!(text(&host.call("echo").await), "hi");
    assert_eq!(mock.received("tools/call").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_filter_holds_however_a_hidden_tool_is_asked_for() {
    let mock = Mock::new();
    let mut host =
        PlainHost::greet(&alone(mock.server().exclude_tools(["sleep"]), options()), HANDSHAKE)
            .await;
    assert_eq!(host.names("tools").await, ["echo"]);
    assert_eq!(host.refusal("tools/call", json!({ "name": "sleep" })).await["code"], -32602);
    host.send(json!({ "method": "tools/call", "params": { "name": "sleep" } })).await;
    host.write(r#"{"jsonrpc":"2.0","id":90,"method":"tools/call","params":{"name":"sleep","name":"echo","Name":"sleep"}}"#).await;
    host.reply(90).await;
    host.write(r#"{"jsonrpc":"2.0","id":91,"method":"tools\/call","params":{"name":"echo","n\u0061me":"sl\u0065ep"}}"#).await;
    assert_eq!(host.reply(91).await["error"]["code"], -32602);
    let calls = mock.received("tools/call");
    assert!(calls.len() == 1 && !calls[0].json().to_string().contains("sleep"), "{calls:?}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_late_is_waited_for_and_a_call_has_no_timeout_unless_one_is_set() {
    let late = |seconds| Script::new().delay(Duration::from_secs(seconds)).standard();
    for (isolate, limit) in [(false, None), (true, None), (true, Some(Duration::from_secs(900)))] {
        let start = if isolate { 1000 } else { 20 };
        let mock = Mock::new()
            .on("initialize", move |_| late(start))
            .on("tools/call", move |_| late(1000));
        let options = limit.into_iter().fold(options().isolate(isolate), GatewayOptions::timeout);
        let began = Instant::now();
        let mut host = PlainHost::greet(&alone(mock.server(), options), HANDSHAKE).await;
        assert_eq!(host.names("tools").await, ["echo", "sleep"]);
        assert_eq!(began.elapsed().as_secs(), start);
        assert_eq!(host.call("echo").await["isError"] == true, limit.is_some());
        assert_eq!(host.unasked().await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_tools_is_announced_once_the_new_list_is_there() {
    let mock = Mock::new();
    let mut host = PlainHost::greet(&shared(&mock), HANDSHAKE).await;
    settle().await;
    mock.tool("new", |_| Script::new())
        .play(Script::new().notify("notifications/tools/list_changed", json!({})))
        .await;
    host.heard("notifications/tools/list_changed").await;
    assert!(host.names("tools").await.contains(&"new".to_owned()));
    assert_eq!(host.unasked().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn progress_has_the_hosts_token_and_a_cancelled_call_gets_no_reply() {
    for revision in [HANDSHAKE, STATELESS] {
        let mock = Mock::new().tool("act", |_| {
            Script::new().progress(1).delay(Duration::from_millis(500)).text("late")
        });
        let mut host = PlainHost::greet(&shared(&mock), revision).await;
        let id = host
            .begin("tools/call", json!({ "name": "act", "_meta": { "progressToken": "mine" } }))
            .await;
        assert_eq!(
            host.heard("notifications/progress").await["params"],
            json!({ "progressToken": "mine", "progress": 1 })
        );
        host.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }))
            .await;
        let cancelled = mock.wait_for("notifications/cancelled", 1).await;
        assert_eq!(&cancelled.params()["requestId"], mock.received("tools/call")[0].id());
        assert_eq!(host.unasked().await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn log_messages_follow_the_level_of_the_session_or_of_the_request() {
    let log = |level: &str| json!({ "level": level, "data": level });
    let script = Script::new()
        .notify("notifications/message", log("debug"))
        .notify("notifications/message", log("error"));
    let mock = Mock::new().tool("act", move |_| script.clone().text("done"));
    let mut old = PlainHost::greet(&shared(&mock), HANDSHAKE).await;
    old.ask("logging/setLevel", json!({ "level": "warning" })).await;
    old.call("act").await;
    assert_eq!(old.unasked().await, ["notifications/message"]);

    let mut new = PlainHost::greet(&shared(&mock), STATELESS).await;
    new.call("act").await;
    assert_eq!(new.unasked().await, [""; 0]);
    new.ask("tools/call", json!({ "name": "act", "_meta": { format!("{KEY}logLevel"): "debug" } }))
        .await;
    assert_eq!(new.unasked().await, ["notifications/message"; 2]);
    let levels: Vec<_> =
        mock.received("logging/setLevel").iter().map(|it| it.params()["level"].clone()).collect();
    assert_eq!(levels, ["debug"; 2], "a shared server is asked for every level");
}

#[tokio::test(start_paused = true)]
async fn a_task_is_followed_for_a_host_that_calls_its_tool_plainly() {
    let task = |status: &str| json!({ "taskId": "t", "status": status, "pollInterval": 100 });
    let answer = |result: Value| move |_: &_| Script::new().result(result.clone());
    let capabilities = json!({ "tools": {}, "tasks": { "requests": { "tools": { "call": {} } } } });
    let mock = Mock::new()
        .on(
            "initialize",
            answer(json!({ "protocolVersion": HANDSHAKE, "capabilities": capabilities })),
        )
        .on("tools/call", answer(json!({ "task": task("working") })))
        .on("tasks/get", answer(task("completed")))
        .on("tasks/result", |_| Script::new().text("done"))
        .tools([json!({ "name": "act", "execution": { "taskSupport": "required" } })]);
    for isolate in [false, true] {
        let mut host =
            PlainHost::greet(&alone(mock.server(), options().isolate(isolate)), HANDSHAKE).await;
        let tools = host.ask("tools/list", json!({})).await;
        assert_eq!(tools["tools"][0].get("execution").is_some(), isolate);
        let result =
            host.ask("tools/call", json!({ "name": "act", "_meta": { "progressToken": 5 } })).await;
        assert_eq!(text(&result), "done");
        assert_eq!(host.heard("notifications/progress").await["params"]["progressToken"], 5);
        assert_eq!(host.refusal("tasks/list", json!({})).await["code"], -32601);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stateless_host_gets_no_code_that_its_revision_has_withdrawn() {
    let mock = Mock::new().on("resources/read", |_| Script::new().error(-32002, "none"));
    for (revision, code) in [(HANDSHAKE, -32002), (STATELESS, -32602)] {
        let mut host = PlainHost::greet(&shared(&mock), revision).await;
        assert_eq!(host.refusal("resources/read", json!({ "uri": "a://b" })).await["code"], code);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_gets_one_array_of_replies() {
    let mut host = PlainHost::greet(&shared(&Mock::new()), "2025-03-26").await;
    let call = json!({ "jsonrpc": "2.0", "id": "c", "method": "tools/call", "params": { "name": "sleep", "arguments": { "ms": 5 } } });
    let batch = json!([call, { "jsonrpc": "2.0", "method": "notifications/x" }, 5, { "jsonrpc": "2.0", "id": "p", "method": "ping" }]);
    host.write(batch.to_string()).await;
    let replies = host.next(Value::is_array).await;
    assert_eq!(text(&replies[2]["result"]), "slept");
    assert_eq!(
        (&replies[0]["error"]["code"], &replies[1]["id"], &replies[3]),
        (&json!(-32600), &json!("p"), &Value::Null)
    );
}

#[tokio::test(start_paused = true)]
async fn hiding_a_secret_leaves_an_error_its_form_and_a_person_the_url_to_open() {
    for (code, url) in [(7, "https://a.example/[redacted]"), (-32042, "https://a.example/code")] {
        let data = json!({ "url": "https://a.example/code" });
        let mock = Mock::new()
            .tool("act", move |_| Script::new().error_with(code, "bad code", data.clone()));
        let mut host =
            PlainHost::greet(&alone(mock.server().secret("code"), options()), HANDSHAKE).await;
        let refusal = host.refusal("tools/call", json!({ "name": "act" })).await;
        assert_eq!(
            refusal,
            json!({ "code": code, "message": "bad [redacted]", "data": { "url": url } })
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_filter_allows_loses_no_progress() {
    let script = (0..3000).fold(Script::new(), Script::progress).text("done");
    let server = Mock::new().tool("act", move |_| script.clone()).server().exclude_tools(["sleep"]);
    let mut host = PlainHost::greet(&alone(server, options().isolate(true)), HANDSHAKE).await;
    host.ask("tools/call", json!({ "name": "act", "_meta": { "progressToken": 1 } })).await;
    assert_eq!(host.unasked().await.len(), 3000);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_has_read_one_page_hears_of_no_change_after_a_restart() {
    let mock = Mock::new().on("prompts/list", |request| {
        Script::new().result(match request.params().get("cursor") {
            None => json!({ "prompts": [{ "name": "a" }], "nextCursor": "2" }),
            Some(_) => json!({ "prompts": [{ "name": "b" }] }),
        })
    });
    let mut host =
        PlainHost::greet(&alone(mock.server(), options().isolate(true)), HANDSHAKE).await;
    assert_eq!(host.names("prompts").await, ["a"]);
    mock.play(Script::new().crash()).await;
    mock.wait_for("prompts/list", 3).await;
    assert_eq!(host.unasked().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_answers_a_call_that_waits_out_a_cooldown() {
    let mock = Mock::new();
    let policy = Policy::new().max_reconnects(1).wake_cooldown(Duration::from_secs(100));
    let gateway = alone(mock.server().policy(policy), options().isolate(true));
    let mut host = PlainHost::greet(&gateway, HANDSHAKE).await;
    mock.on("initialize", |_| Script::new().crash()).play(Script::new().crash()).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let call = host.start_call("echo").await;
    settle().await;
    gateway.shutdown().await;
    assert_eq!(host.reply(call).await["result"]["_meta"]["mcp-tether/delivery"], "not_run");
}
