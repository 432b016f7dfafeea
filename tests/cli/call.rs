//! `call`.

use mcp_tether::testkit::{Mock, Script};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_tool_can_be_named_in_each_way_and_only_its_server_starts() {
    let home =
        TestHome::with(json!({ "s": child(&[]), "other": child(&["--journal", "journal"]) }));
    let http = Mock::new().serve_http(0).await.unwrap();
    let lines = [
        "--config mcp.json s echo ARGUMENTS".into(),
        "--config mcp.json mcp__s__echo ARGUMENTS".into(),
        "echo ARGUMENTS -- SERVER".into(),
        format!("{} echo ARGUMENTS", http.url()),
    ];
    for line in lines {
        let outcome =
            home.run(&format!("call {line}").replace("ARGUMENTS", r#"{"message":"hé"}"#)).await;
        assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (0, "hé\n", ""), "{line}");
    }
    assert!(home.journal("initialize").is_empty());
    let ambiguous = home.run("call --config mcp.json echo").await;
    assert!(
        ambiguous.status == 2 && ambiguous.stderr.contains("mcp__other__echo"),
        "{ambiguous:?}"
    );
}

#[tokio::test]
async fn arguments_can_come_from_stdin() {
    let home = TestHome::with_child();
    let mut call = home.start(&["call", "--config", "mcp.json", "echo", "-", "--json"]);
    call.write("{\n  \"message\": \"from stdin\"\n}\n").await;
    assert!(call.close().await.success());
    assert_eq!(call.seen[0]["content"][0]["text"], "from stdin");
}

#[cfg(unix)]
#[tokio::test]
async fn endless_arguments_on_stdin_are_refused() {
    let home = TestHome::with_child();
    let mut command = home.command(&["call", "--config", "mcp.json", "echo", "-"]);
    let output = finish(command.stdin(std::fs::File::open("/dev/zero").unwrap())).await;
    assert!(output.status == 2 && output.stderr.contains("longer than 64 MiB"), "{output:?}");
}

#[tokio::test]
async fn a_result_is_shown_harmless_and_a_tools_own_failure_is_status_1() {
    let result = json!({ "isError": true, "content": [
        { "type": "text", "text": "one\r\n\ttwo\u{1b}[2J\r" },
        { "type": "image", "mimeType": "image/png", "data": "AAAAAA==" },
    ] });
    let answer = Script::new().progress(1).result(result.clone());
    let (home, _http) = TestHome::with_mock(&Mock::new().tool("t", move |_| answer.clone())).await;
    let plain = home.run("call --config mcp.json t").await;
    let shown = "one\n\ttwo\\u{1b}[2J\\r\n[image, image/png, 4 bytes; --json shows it whole]\n";
    assert_eq!((plain.status, &*plain.stdout), (1, shown));
    assert_eq!(plain.stderr, "error: the tool `t` reported a failure\n");
    assert_eq!(home.run("call --config mcp.json t --json").await.json(), result);
}

#[tokio::test]
async fn a_failed_call_names_its_cause_and_its_delivery() {
    let home = TestHome::with_child();
    // The limit includes the server's start, which is slow under Wine.
    let limit = if cfg!(windows) { 5.0 } else { 0.2 };
    let too_slow = format!(r#"sleep {{"ms":600000}} --timeout {limit} -- SERVER"#);
    let failures = [
        (r#"exit {"code":3,"stderr":"broke"} -- SERVER"#, "unknown", "broke"),
        (&too_slow, "unknown", "time"),
        ("missing -- SERVER", "answered", "unknown tool"),
        ("echo -- no-such-server", "not_run", "no-such-server"),
    ];
    for (line, delivery, cause) in failures {
        let outcome = home.run(&format!("call --json {line}")).await;
        let error = &outcome.json()["error"];
        assert_eq!((outcome.status, &error["delivery"]), (1, &delivery.into()));
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_ends_a_call_and_closes_its_session() {
    let mock = Mock::new();
    let (home, _http) = TestHome::with_mock(&mock).await;
    let mut call = home.start(&["call", "--config", "mcp.json", "sleep", r#"{"ms": 600000}"#]);
    with_timeout(mock.wait_for("tools/call", 1)).await;
    call.signal(rustix::process::Signal::INT);
    assert_eq!(call.end().await.code(), Some(130));
    assert_eq!(mock.received("DELETE").len(), 1);
}

#[tokio::test]
async fn a_call_waits_out_a_failed_first_attempt_but_not_for_a_hanging_neighbour() {
    let mock = Mock::new().on("initialize", |attempt| match attempt.nth() {
        1 => Script::new().http(503, &[], "starting"),
        _ => Script::new().standard(),
    });
    let (home, http) = TestHome::with_mock(&mock).await;
    assert_eq!(home.run("call --config mcp.json echo").await.stdout, "{}\n");

    let hanging = json!({ "command": SERVER, "args": ["--hang"], "connect_timeout": 600 });
    home.configure(json!({ "a.b": { "url": http.url() }, "hanging": hanging }));
    let catalog = home.run("tools --config mcp.json a.b --json").await.json();
    let hashed = catalog["tools"][0]["name"].as_str().unwrap();
    assert_eq!(home.run(&format!("call --config mcp.json {hashed}")).await.stdout, "{}\n");
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_is_heard_while_a_result_waits_for_its_reader() {
    let home = TestHome::with_child();
    let mut call = home.start(&["call", "--config", "mcp.json", "big", r#"{"bytes": 1000000}"#]);
    with_timeout(tokio::io::AsyncBufReadExt::fill_buf(call.stdout.get_mut())).await.unwrap();
    call.signal(rustix::process::Signal::TERM);
    assert_eq!(with_timeout(call.child.wait()).await.unwrap().code(), Some(143));
}

#[tokio::test]
async fn pairs_are_typed_by_the_tools_schema_and_may_follow_json() {
    let properties = json!({ "zip": { "type": "string" }, "n": { "type": "integer" }, "tags": { "type": "array" } });
    let mock =
        Mock::new().tools([json!({ "name": "echo", "inputSchema": { "properties": properties } })]);
    let (home, _http) = TestHome::with_mock(&mock).await;
    let outcome = home
        .run(r#"call --config mcp.json s echo {"a":1,"n":0} zip=123 n=5 tags=x=y tags=z"#)
        .await;
    assert_eq!(
        (outcome.json(), &*outcome.stderr),
        (json!({ "a": 1, "zip": "123", "n": 5, "tags": ["x=y", "z"] }), "")
    );

    let wrong = home.run("call --config mcp.json echo n=five zap=1").await;
    assert!(wrong.status == 2 && wrong.stderr.contains("`n` must be integer"), "{wrong:?}");
    assert!(
        home.run("call --config mcp.json echo zap=1").await.stderr.contains("no parameter `zap`")
    );
    assert_eq!(mock.received("tools/call").len(), 2);
}
