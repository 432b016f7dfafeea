//! The official servers over stdio, each killed and called again.

use std::{fs, path::Path, time::Duration};

use mcp_tether::Server;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;
use tempfile::TempDir;

use crate::official::*;

/// A directory in which a server notes its pid.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn server(&self, program: &Path) -> Server {
        Server::stdio("sh")
            .args(["-c", r#"echo $$ > pid; exec "$0" "$@""#])
            .arg(program)
            .cwd(self.0.path())
    }

    async fn kill_server(&self) {
        let pid = fs::read_to_string(self.0.path().join("pid")).unwrap();
        let pid = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
        kill_process(pid, Signal::KILL).unwrap();
        let reaped = async {
            while test_kill_process(pid).is_ok() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), reaped).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn everything_works_after_a_kill_between_calls_and_one_during_a_call() {
    let home = Home::new();
    let tether = connect(home.server(&npm_server("everything"))).await;
    exercise_everything(&tether).await;
    home.kill_server().await;
    exercise_everything(&tether).await;
    interrupt_a_call(&tether, home.kill_server()).await;
    exercise_everything(&tether).await;
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn filesystem_reads_after_a_kill_what_it_wrote_before() {
    let home = Home::new();
    let path = home.0.path().canonicalize().unwrap().join("note.txt");
    let tether = connect(home.server(&npm_server("filesystem")).arg(".")).await;
    call(&tether, "write_file", json!({ "path": path, "content": "one\ntwo ✓" })).await;
    home.kill_server().await;
    assert_eq!(call(&tether, "read_text_file", json!({ "path": path })).await, "one\ntwo ✓");
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn memory_recalls_after_a_kill_what_it_was_told_before() {
    let home = Home::new();
    let file = home.0.path().join("memory.jsonl");
    let tether =
        connect(home.server(&npm_server("memory")).env("MEMORY_FILE_PATH", file.to_str().unwrap()))
            .await;
    let entity = json!({ "name": "buoy", "entityType": "thing", "observations": ["it floats"] });
    call(&tether, "create_entities", json!({ "entities": [entity] })).await;
    home.kill_server().await;
    assert!(call(&tether, "read_graph", json!({})).await.contains("it floats"));
    assert!(file.exists());
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn the_python_sdk_works_in_both_eras_after_a_kill() {
    for (sdk, mode, revision) in PYTHON_ERAS {
        let home = Home::new();
        let tether =
            connect(home.server(&python(sdk)).arg(fixture("server.py")).protocol(mode)).await;
        exercise_python(&tether, revision).await;
        home.kill_server().await;
        exercise_python(&tether, revision).await;
    }
}

#[test]
#[ignore = "needs scripts/interop"]
#[cfg(feature = "cli")]
fn the_command_reads_a_file_through_the_filesystem_server() {
    let home = Home::new();
    fs::write(home.0.path().join("plan.txt"), "Ship on Friday.\n").unwrap();
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_mcp-tether"))
        .args(["call", "read_text_file", r#"{"path": "plan.txt"}"#, "--"])
        .args([&*npm_server("filesystem"), home.0.path()])
        .env("XDG_STATE_HOME", home.0.path())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"Ship on Friday.\n"[..]));
}

#[test]
#[ignore = "needs scripts/interop"]
fn the_typestate_example_calls_the_everything_server_in_three_sessions() {
    let home = Home::new();
    let output = std::process::Command::new(installed("../debug/examples/typestate"))
        .arg(npm_server("everything"))
        .env("XDG_STATE_HOME", home.0.path())
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let echoed = Vec::from_iter(printed.lines().filter_map(|it| it.strip_prefix("call:  Echo: ")));
    assert_eq!(echoed, ["at the start", "after being recycled", "after a reconnect"], "{printed}");
    assert!(output.status.success() && printed.contains("state: recycled"), "{printed}");
}
