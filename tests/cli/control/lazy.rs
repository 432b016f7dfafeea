//! `serve --lazy` and `--idle`.

use std::fs;

use serde_json::{Value, json};

use super::host::*;
use crate::support::*;

const LISTS: [&str; 4] =
    ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];

/// Connects as the common hosts do, and gives what it was told.
async fn connect(host: &mut Host) -> Vec<Value> {
    assert!(
        host.ask("server/discover", json!({ "_meta": stateless() })).await["error"].is_object()
    );
    let mut replies = vec![host.initialize("editor", json!({ "sampling": {} })).await];
    for list in LISTS {
        replies.push(host.ask(list, json!({})).await);
    }
    replies.push(host.ask("logging/setLevel", json!({ "level": "error" })).await);
    replies.push(host.ask("ping", json!({})).await);
    replies
}

/// The files of the last runs.
fn records(home: &TestHome) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(home.path("state/mcp-tether/runs")).into_iter().flatten().flatten();
    entries.map(|it| it.path()).filter(|it| it.extension().unwrap() == "json").collect()
}

async fn leave_when_stored(home: &TestHome, mut host: Host, text: &str) {
    let has_it = |path| fs::read_to_string(path).unwrap().contains(text);
    eventually(async || records(home).into_iter().any(has_it)).await;
    host.serve.close().await;
}

#[tokio::test]
async fn connecting_starts_nothing_and_the_server_later_gets_what_the_host_sent() {
    let home = home();
    let mut first = Host::silent(&mut serve(&home, "--lazy"));
    let live = connect(&mut first).await;
    first.serve.close().await;
    let opening = home.journal("initialize")[0]["message"]["params"].clone();
    fs::write(home.path("journal"), "").unwrap();

    let mut host = Host::silent(&mut serve(&home, "--lazy"));
    assert_eq!(connect(&mut host).await, live);
    assert_eq!((starts(&home), &status(&home).await[0]["state"]), (1, &json!("recycled")));
    host.pid().await;
    assert_eq!(home.journal("initialize")[0]["message"]["params"], opening);
    assert_eq!(home.journal("notifications/initialized").len(), 1);
    assert_eq!(home.journal("logging/setLevel")[0]["message"]["params"]["level"], "error");
    // A gateway that had opened the session itself would keep this one from the server.
    host.ask("tasks/list", json!({})).await;
    assert_eq!(home.journal("tasks/list").len(), 1);
    assert!(starts(&home) == 2 && !host.has_heard(LIST_CHANGED));
}

#[tokio::test]
async fn lists_that_the_host_never_asked_for_are_kept_and_a_change_is_announced() {
    let home = home();
    leave_when_stored(&home, Host::of(&mut serve(&home, "--lazy")).await, "echo").await;
    build(&home, "--tool new");
    let mut host = Host::of(&mut serve(&home, "--lazy")).await;
    assert!(host.lists("echo").await && !host.lists("new").await && starts(&home) == 1);
    host.pid().await;
    host.hears(LIST_CHANGED).await;
    host.serve.close().await;
    let mut host = Host::of(&mut serve(&home, "--lazy")).await;
    assert!(host.lists("new").await && starts(&home) == 2);
    assert_eq!(home.run("restart s").await.status, 0);
    assert_eq!(starts(&home), 3);
}

#[tokio::test]
async fn another_kind_of_host_or_an_unusable_file_starts_the_server() {
    let home = home();
    leave_when_stored(&home, Host::of(&mut serve(&home, "--lazy")).await, "echo").await;
    let (file, mut count) = (records(&home).remove(0), 1);
    let newer = fs::read_to_string(&file).unwrap().replacen(r#""version":1"#, r#""version":2"#, 1);
    for content in ["{", &newer] {
        fs::write(&file, content).unwrap();
        Host::of(&mut serve(&home, "--lazy")).await.serve.close().await;
        count += 1;
        assert_eq!(starts(&home), count);
    }
    Host::silent(&mut serve(&home, "--lazy")).initialize("editor", json!({ "roots": {} })).await;
    assert_eq!(starts(&home), count + 1);
}

#[tokio::test]
async fn the_first_call_does_not_overtake_the_roots() {
    let home = home();
    build(&home, "--roots 300");
    let mut first = Host::of(&mut serve(&home, "--lazy")).await;
    first.hears("roots/list").await;
    eventually(async || {
        let stored = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
        records(&home).into_iter().any(|it| stored(it)["asked_roots_after_ms"].is_u64())
    })
    .await;
    first.serve.close().await;

    let mut host = Host::of(&mut serve(&home, "--lazy")).await;
    let call = host.begin("tools/call", json!({ "name": "pid" })).await;
    let id = host.serve.until("method", "roots/list").await["id"].clone();
    assert!(home.journal("tools/call").is_empty());
    host.serve.send(json!({ "jsonrpc": "2.0", "id": id, "result": { "roots": [] } })).await;
    text(&host.serve.until("id", call).await);
}

#[tokio::test]
async fn a_stateless_host_listens_without_starting_the_server() {
    const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
    let home = home();
    build(&home, "--stateless");
    let connect = async || {
        let mut host = Host::silent(&mut serve(&home, "--lazy"));
        host.meta = Some(stateless());
        let found = host.ask("server/discover", json!({})).await;
        host.begin(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        )
        .await;
        host.hears(ACKNOWLEDGED).await;
        assert!(host.lists("echo").await);
        (host, found)
    };
    let (mut first, live) = connect().await;
    first.serve.close().await;
    build(&home, "--stateless --tool new");
    let (mut host, stored) = connect().await;
    assert_eq!((stored, starts(&home)), (live, 1));
    host.pid().await;
    host.hears(LIST_CHANGED).await;
    eventually(async || home.journal("subscriptions/listen").len() == 2).await;
    host.pid().await;
    assert_eq!(host.serve.seen.iter().filter(|it| it["method"] == ACKNOWLEDGED).count(), 1);
}

#[tokio::test]
async fn a_server_of_the_other_era_is_lazy_too() {
    let home = home();
    build(&home, "--stateless");
    leave_when_stored(&home, Host::of(&mut serve(&home, "--lazy")).await, "echo").await;
    let mut host = Host::of(&mut serve(&home, "--lazy")).await;
    assert!(host.lists("echo").await && starts(&home) == 1);
    host.pid().await;
    host.serve.close().await;

    // Another version may speak the host's era, so the next run asks again.
    let file = records(&home).remove(0);
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("1.0.0", "0.9.0")).unwrap();
    let mut host = Host::of(&mut serve(&home, "--lazy")).await;
    host.pid().await;
    eventually(async || !file.exists()).await;
}

#[tokio::test]
async fn joined_servers_keep_every_list_and_an_entry_can_opt_out() {
    let home = home();
    let eager = json!({ "command": SERVER, "lazy": false, "idle_timeout_seconds": 0 });
    home.configure(json!({ "eager": eager, "s": { "command": "sh", "args": ["build/server"] } }));
    let run = async || {
        let mut host =
            Host::of(&mut home.command(&["serve", "-c", "mcp.json", "--lazy", "--idle", "1s"]))
                .await;
        comes_to(&home, "recycled").await;
        let mut lists = Vec::new();
        for list in LISTS {
            lists.push(host.ask(list, json!({})).await);
        }
        assert_eq!(status(&home).await[0]["state"], "connected");
        host.serve.close().await;
        lists
    };
    assert_eq!(run().await, run().await);
    assert_eq!(starts(&home), 1);
}

#[tokio::test]
async fn a_changed_filter_applies_while_the_server_rests() {
    let home = home();
    home.configure(json!({ "s": child(&[]) }));
    let mut command = home.command(&["serve", "-c", "mcp.json", "s", "--lazy"]);
    leave_when_stored(&home, Host::of(&mut command).await, "echo").await;
    let mut host = Host::of(&mut command).await;
    home.configure(json!({ "s": { "command": SERVER, "tools": { "exclude": ["echo"] } } }));
    host.hears(LIST_CHANGED).await;
    assert!(!host.lists("echo").await);
}

#[tokio::test]
async fn an_idle_server_stops_and_only_a_request_that_needs_it_starts_it() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "--idle 1s")).await;
    host.lists("echo").await;
    let pid = host.pid().await;
    let process = rustix::process::Pid::from_raw(pid as i32).unwrap();
    eventually(async || {
        assert_eq!(host.ask("ping", json!({})).await["result"], json!({}));
        rustix::process::test_kill_process(process).is_err()
    })
    .await;
    let before = starts(&home);
    assert!(host.lists("echo").await && starts(&home) == before);
    assert_ne!(host.pid().await, pid);
    assert_eq!(status(&home).await[0]["restarts"], 0);
}
