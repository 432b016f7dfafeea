//! `serve`, with real processes and sockets.

use std::process::Stdio;

use mcp_tether::{ProtocolMode, Server, Tether};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{RunningCommand, SERVER, TestHome, child, finish, text, with_timeout};

async fn ask(gateway: &mut RunningCommand, method: &str, params: Value) -> Value {
    gateway
        .send(json!({ "jsonrpc": "2.0", "id": "mine", "method": method, "params": params }))
        .await;
    gateway.until("id", "mine").await
}

async fn on_stdio(home: &TestHome, target: &[&str]) -> RunningCommand {
    let mut gateway = home.start(&[&["serve"], target].concat());
    ask(&mut gateway, "initialize", json!({ "protocolVersion": "2025-11-25" })).await;
    gateway
}

async fn call(gateway: &mut RunningCommand, tool: &str, arguments: Value) -> Value {
    ask(gateway, "tools/call", json!({ "name": tool, "arguments": arguments })).await
}

#[tokio::test]
async fn a_host_on_stdio_outlives_its_servers_crash_and_its_end_is_a_success() {
    let home = TestHome::with(json!({}));
    let mut gateway = on_stdio(&home, &["--", SERVER, "--junk", "not json"]).await;
    let before = call(&mut gateway, "pid", json!({})).await;
    let crash = call(&mut gateway, "exit", json!({ "code": 3 })).await;
    assert_eq!(crash["result"]["_meta"]["mcp-tether/delivery"], "unknown");
    assert_ne!(text(&call(&mut gateway, "pid", json!({})).await), text(&before));
    assert!(gateway.close().await.success());
}

async fn stderr_of(mut gateway: RunningCommand) -> String {
    gateway.close().await;
    let mut said = String::new();
    with_timeout(gateway.child.stderr.take().unwrap().read_to_string(&mut said)).await.unwrap();
    said
}

#[tokio::test]
async fn a_command_gets_the_whole_environment_and_an_entry_does_not() {
    let home = TestHome::with_child();
    for (target, expected) in
        [(&["--", SERVER][..], "hunter2hunter2"), (&["--config", "mcp.json", "s"], "")]
    {
        let mut command = home.command(&[&["serve"], target].concat());
        let mut gateway = RunningCommand::of(command.env("API_TOKEN", "hunter2hunter2"));
        ask(&mut gateway, "initialize", json!({ "protocolVersion": "2025-11-25" })).await;
        assert_eq!(
            text(&call(&mut gateway, "env", json!({ "name": "API_TOKEN" })).await),
            expected
        );
        let crash =
            call(&mut gateway, "exit", json!({ "stderr": format!("bad token {expected}") })).await;
        assert!(text(&crash).contains("bad token") && !text(&crash).contains("hunter2"), "{crash}");
    }
}

#[tokio::test]
async fn a_key_in_an_inherited_variable_is_hidden_whatever_the_variables_name() {
    let (home, headers) =
        (TestHome::with(json!({})), r#"{"Authorization":"Bearer ntn_4087aBcDeFgHiJkLmNoP"}"#);
    let mut gateway =
        RunningCommand::of(home.command(&["serve", "--", SERVER]).env("API_HEADERS", headers));
    ask(&mut gateway, "initialize", json!({ "protocolVersion": "2025-11-25" })).await;
    let crash = call(&mut gateway, "exit", json!({ "stderr": headers })).await;
    assert!(text(&crash).contains("Bearer [redacted]"), "{crash}");
}

#[tokio::test]
async fn the_servers_stderr_goes_on_and_its_name_and_timeout_are_the_flags() {
    let home = TestHome::with(json!({}));
    let flags = ["--name", "files", "--timeout", "1s", "--", SERVER, "--stderr", "index is old"];
    let mut gateway = on_stdio(&home, &flags).await;
    let late = call(&mut gateway, "sleep", json!({ "ms": 600_000 })).await;
    assert!(text(&late).contains("files") && text(&late).contains("timed out"), "{late}");
    assert!(stderr_of(gateway).await.lines().any(|line| line == "index is old"));
}

#[tokio::test]
async fn a_server_that_cannot_start_fails_the_hosts_first_request() {
    let home = TestHome::with(json!({}));
    let mut gateway = home.start(&["serve", "--", "no-such-program"]);
    let reply = ask(&mut gateway, "initialize", json!({ "protocolVersion": "2025-11-25" })).await;
    assert!(reply["error"]["message"].as_str().unwrap().contains("no-such-program"), "{reply}");
    assert!(stderr_of(gateway).await.contains("no-such-program"));
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_gives_each_open_call_its_verdict() {
    let home = TestHome::with_child();
    let mut gateway = on_stdio(&home, &["--config", "mcp.json", "s"]).await;
    let params = json!({ "name": "sleep", "arguments": { "ms": 600_000 } });
    gateway
        .send(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }))
        .await;
    call(&mut gateway, "pid", json!({})).await;
    gateway.signal(rustix::process::Signal::TERM);
    assert_eq!(gateway.until("id", 1).await["result"]["_meta"]["mcp-tether/delivery"], "unknown");
}

#[tokio::test]
async fn a_crash_report_quotes_the_servers_output_only_to_its_one_user() {
    let home = TestHome::with_child();
    let mut gateway = home.start(&["serve", "--listen", "127.0.0.1:0", "--no-auth", "--", SERVER]);
    let url = gateway.line().await.unwrap();
    for is_first in [true, false] {
        let host = with_timeout(Tether::connect(Server::http(&url))).await.unwrap();
        let report =
            host.call_tool("exit", json!({ "stderr": "ada's file" })).await.unwrap().text();
        assert_eq!(report.contains("ada's file"), is_first, "{report}");
    }
}

#[tokio::test]
async fn saving_the_config_adds_a_server_and_a_broken_save_changes_nothing() {
    let home = TestHome::with_child();
    let mut gateway = on_stdio(&home, &["--config", "mcp.json"]).await;
    let pid = call(&mut gateway, "s__pid", json!({})).await;
    home.write("mcp.json", "{");
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    home.configure(json!({ "s": child(&["--journal", "journal"]), "t": child(&[]) }));
    while call(&mut gateway, "t__pid", json!({})).await.get("error").is_some() {
        gateway.until("method", "notifications/tools/list_changed").await;
    }
    assert_eq!(text(&call(&mut gateway, "s__pid", json!({})).await), text(&pid));
}

#[cfg(unix)]
#[tokio::test]
async fn an_entry_for_this_same_gateway_fails_alone_even_if_a_wrapper_clears_the_environment() {
    const COMMAND: &str = env!("CARGO_BIN_EXE_mcp-tether");
    for wrapper in ["", "env -i"] {
        let again = format!("exec {wrapper} '{COMMAND}' serve --config ./mcp.json");
        let itself = json!({ "command": "sh", "args": ["-c", again], "retry": { "max_initial_retries": 0 } });
        let home =
            TestHome::with(json!({ "s": child(&["--journal", "journal"]), "itself": itself }));
        let mut gateway = on_stdio(&home, &["--config", "mcp.json"]).await;
        let refused = call(&mut gateway, "itself__s__pid", json!({})).await;
        assert!(text(&refused).contains("leads back to the gateway"), "{refused}");
        assert_eq!(text(&call(&mut gateway, "s__echo", json!({ "message": "hi" })).await), "hi");
        assert_eq!(home.journal("initialize").len(), 1);
    }
}

#[tokio::test]
async fn hosts_of_both_eras_share_one_process_with_the_token_from_the_file_that_stderr_names() {
    let home = TestHome::with_child();
    let mut gateway =
        home.start(&["serve", "--listen", "127.0.0.1:0", "--config", "mcp.json", "s"]);
    let url = gateway.line().await.unwrap();
    let mut said = vec![0; 4096];
    let length = gateway.child.stderr.as_mut().unwrap().read(&mut said).await.unwrap();
    let said = String::from_utf8_lossy(&said[..length]);
    let file = said.lines().next().unwrap().split_once(" is in ").unwrap().1;
    let token = std::fs::read_to_string(file).unwrap();
    let mut pids = Vec::new();
    for mode in [ProtocolMode::Legacy, ProtocolMode::Stateless] {
        let server = Server::http(&url)
            .header("Authorization", format!("Bearer {}", token.trim()))
            .protocol(mode);
        let tether = with_timeout(Tether::connect(server)).await.unwrap();
        pids.push(tether.call_tool("pid", ()).await.unwrap().text());
    }
    assert_eq!(pids[0], pids[1]);
}

#[tokio::test]
async fn the_refusal_of_an_oversized_body_reaches_a_host_that_is_still_sending() {
    let home = TestHome::with_child();
    let mut gateway =
        home.start(&["serve", "--listen", "127.0.0.1:0", "--no-auth", "--config", "mcp.json"]);
    let url = gateway.line().await.unwrap();
    let mut socket = TcpStream::connect(url.split('/').nth(2).unwrap()).await.unwrap();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 40000000\r\n\r\n";
    socket.write_all(&[head.as_bytes(), &vec![b' '; 8_000_000]].concat()).await.unwrap();
    let mut response = String::new();
    with_timeout(socket.read_to_string(&mut response)).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 413") && response.contains("32 MiB"), "{response}");
}

#[tokio::test]
async fn listening_without_protection_is_wrong_usage() {
    let home = TestHome::with_child();
    for (flags, cause) in [
        ("--listen 0.0.0.0:0 --no-auth", "loopback"),
        ("--listen 127.0.0.1:0 --token-env EMPTY", "--token-env"),
        ("--listen 8808", "127.0.0.1:8808"),
        ("--no-auth", "--listen"),
    ] {
        let words: Vec<_> =
            ["serve", "--config", "mcp.json"].into_iter().chain(flags.split(' ')).collect();
        let output = finish(home.command(&words).env("EMPTY", "").stdin(Stdio::null())).await;
        assert!(
            output.status == 2 && output.stdout.is_empty() && output.stderr.contains(cause),
            "{output:?}"
        );
    }
    assert!(home.journal("initialize").is_empty());
}
