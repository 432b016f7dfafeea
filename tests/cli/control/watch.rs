//! `serve --watch`.

use std::{fs, time::Duration};

use serde_json::json;

use super::host::*;
use crate::support::*;

/// Several times what a change takes to be seen. A slow machine can only make a test pass.
const A_WHILE: Duration = Duration::from_millis(1500);

#[tokio::test]
async fn a_file_that_is_replaced_restarts_the_server_each_time() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "--watch build/server")).await;
    for tool in ["second", "the-third"] {
        assert!(!host.lists(tool).await);
        build(&home, &format!("--tool {tool}"));
        host.serve.until("method", LIST_CHANGED).await;
        assert!(host.lists(tool).await);
    }
}

#[tokio::test]
async fn a_directory_is_followed_when_it_is_made_anew() {
    let home = home();
    fs::create_dir(home.path("src")).unwrap();
    let _host = Host::of(&mut serve(&home, "--watch src")).await;
    fs::remove_dir(home.path("src")).unwrap();
    tokio::time::sleep(A_WHILE).await;
    fs::create_dir_all(home.path("src/deep")).unwrap();
    for (count, content) in [(2, "one"), (3, "longer")] {
        fs::write(home.path("src/deep/file"), content).unwrap();
        eventually(async || starts(&home) == count).await;
    }
}

#[tokio::test]
async fn reading_and_the_files_of_tools_restart_nothing() {
    let home = home();
    let _host = Host::of(&mut serve(&home, "--watch build")).await;
    fs::read(home.path("build/server")).unwrap();
    for file in [".git/index", "__pycache__/a.pyc", ".server.swp", "server.log"] {
        let path = home.path("build").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "x").unwrap();
    }
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(starts(&home), 1);
}

#[tokio::test]
async fn the_next_save_brings_back_a_server_that_is_parked_or_hangs() {
    let home = home();
    let retry = json!({ "max_reconnects": 0, "wake_cooldown": 600 });
    home.configure(json!({ "s": { "command": "sh", "args": ["build/server"], "retry": retry, "connect_timeout": 600 } }));
    let mut host =
        Host::of(&mut home.command(&["serve", "-c", "mcp.json", "s", "--watch", "build"])).await;
    for (broken, state) in [("--exit 1", "parked"), ("--hang", "connecting")] {
        let before = starts(&home);
        build(&home, broken);
        eventually(async || starts(&home) > before).await;
        comes_to(&home, state).await;
        build(&home, "");
        comes_to(&home, "connected").await;
        host.pid().await;
    }
}

#[tokio::test]
async fn a_path_that_is_not_there_is_wrong_usage() {
    let outcome = finish(&mut serve(&home(), "--watch typo")).await;
    assert!(outcome.status == 2 && outcome.stderr.contains("cannot watch typo"), "{outcome:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_idle_serve_does_not_wake_to_look_at_its_config() {
    let home = TestHome::with_child();
    let mut host = Host::of(&mut home.command(&["serve", "-c", "mcp.json", "s"])).await;
    host.pid().await;
    let path = format!("/proc/{}/status", host.serve.child.id().unwrap());
    let switches =
        || fs::read_to_string(&path).unwrap().split("ctxt_switches").nth(1).map(String::from);
    eventually(async || {
        let before = switches();
        tokio::time::sleep(A_WHILE).await;
        switches() == before
    })
    .await;
    home.configure(json!({ "s": child(&["--tool", "new"]) }));
    eventually(async || host.lists("new").await).await;
}
