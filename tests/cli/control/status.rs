//! What `status` and `logs` show.

use std::{fs, os::unix::fs::PermissionsExt as _};

use serde_json::{Value, json};

use super::host::*;
use crate::support::*;

#[tokio::test]
async fn with_no_serve_the_list_is_empty_and_a_name_is_an_error() {
    let home = home();
    let listed = home.run("status --json").await;
    assert_eq!((listed.status, listed.json()), (0, json!({ "servers": [] })));
    for line in ["logs s", "logs s --follow", "restart s"] {
        let outcome = home.run(line).await;
        assert!(outcome.status == 1 && outcome.stderr.contains("named `s`"), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_crash_shows_in_the_status_and_the_log_spans_it() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "")).await;
    host.call("exit", json!({ "code": 7, "stderr": "last words" })).await;
    host.call("stderr", json!({ "text": "born again" })).await;
    let row = json!({
        "server": "s", "host": "editor", "state": "connected", "pid": host.pid().await,
        "restarts": 1, "calls": 3, "reason": null,
    });
    assert_eq!(status(&home).await, [row]);
    let table = home.run("status").await.stdout;
    assert!(table.starts_with("SERVER  HOST    STATE ") && table.contains("status 7"), "{table}");

    eventually(async || home.run("logs s").await.stdout.contains("born again")).await;
    let log = home.run("logs s").await.stdout;
    let places =
        ["stderr last words", "state  degraded", "stderr born again"].map(|it| log.find(it));
    assert!(places[0].is_some() && places[1].is_some() && places[1] < places[2], "{log}");
    assert!(home.run("logs other").await.stderr.contains("they have `s`"));
}

#[tokio::test]
async fn each_server_of_a_config_has_a_row_under_its_key() {
    let home = TestHome::with(json!({ "a": child(&[]), "b": { "command": "no-such-server" } }));
    let _host = Host::of(&mut home.command(&["serve", "--config", "mcp.json"])).await;
    comes_to(&home, "connected").await;
    comes_to(&home, "parked").await;
    let rows = status(&home).await;
    assert_eq!(
        [&rows[0]["server"], &rows[1]["server"], &rows[1]["pid"]],
        [&json!("a"), &json!("b"), &Value::Null]
    );
    assert!(rows[1]["reason"].as_str().unwrap().contains("no-such-server"));
}

#[tokio::test]
async fn a_shared_server_has_no_host() {
    let home = home();
    let _serve = RunningCommand::of(&mut serve(&home, "--listen 127.0.0.1:0 --no-auth"));
    comes_to(&home, "connected").await;
    assert_eq!(status(&home).await[0]["host"], Value::Null);
    assert_eq!(home.run("restart s").await.stdout, "s is back\n");
}

#[tokio::test]
async fn a_server_is_named_after_its_package_or_its_command() {
    let home = home();
    home.write("npx", &format!("#!/bin/sh\nexec '{SERVER}'"));
    fs::set_permissions(home.path("npx"), fs::Permissions::from_mode(0o755)).unwrap();
    for (command, name) in [
        (&["./npx", "-y", "@scope/server-notes@1.2.3", "/tmp"][..], "server-notes"),
        (&["./npx", "@browser/mcp@latest"], "browser"),
        (&[SERVER], "testkit-server"),
    ] {
        let mut serve = home.command(&[&["serve", "--"], command].concat());
        // A package of a private registry is not checked for malware.
        let mut host = Host::of(serve.env("npm_config_registry", "http://registry.invalid")).await;
        assert_eq!(status(&home).await[0]["server"], name);
        host.serve.close().await;
    }
}

#[tokio::test]
async fn secrets_are_hidden_and_outside_text_stays_text() {
    let (home, words) = (home(), "key hunter2-hunter2 \u{1b}[2J\u{202e}");
    let mut host = Host::silent(serve(&home, "").env("API_TOKEN", "hunter2-hunter2"));
    host.initialize("evil\u{1b}]0;x\u{7}\nhost\u{9b}", json!({})).await;
    host.call("exit", json!({ "stderr": words })).await;
    host.pid().await;
    for line in ["status", "status --json", "logs s", "logs s --json", "restart s"] {
        let mut command = home.command(&Vec::from_iter(line.split(' ')));
        let shown = finish(command.env("CLICOLOR_FORCE", "1")).await.stdout;
        assert!(shown.contains("evil") || shown.contains("key "), "{line}: {shown}");
        for raw in ["hunter2", "\u{1b}]", "\u{1b}[2J", "\u{7}", "\nhost", "\u{9b}", "\u{202e}"] {
            assert!(!shown.contains(raw), "{line}: {shown:?}");
        }
    }
}

#[tokio::test]
async fn following_shows_each_line_once_and_ends_with_the_serve() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "")).await;
    host.call("stderr", json!({ "text": "one" })).await;
    let mut logs = home.start(&["logs", "s", "--follow", "--json"]);
    logs.until("text", "one").await;
    home.run("restart s").await;
    host.call("stderr", json!({ "text": "two" })).await;
    logs.until("text", "two").await;
    host.serve.close().await;
    assert!(logs.end().await.success());
    assert_eq!(logs.seen.iter().filter(|line| line["source"] == "stderr").count(), 2);
}
