//! Real processes of the command that share one state directory.

use std::{process::Stdio, time::Duration};

use rand::{RngExt as _, SeedableRng as _, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    task::JoinSet,
    time::sleep,
};

use crate::{mock::wire, stage::*};

fn command(stage: &Stage, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-tether"));
    command
        .args(arguments)
        .env_clear()
        .env("XDG_STATE_HOME", stage.home.path())
        .current_dir(stage.home.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

struct Pipe {
    child: Child,
    events: Lines<BufReader<ChildStdout>>,
}

impl Pipe {
    async fn connected(stage: &Stage) -> Self {
        let config = json!({ "mcpServers": { "s": { "url": stage.mock.url() } } });
        std::fs::write(stage.home.path().join("mcp.json"), config.to_string()).unwrap();
        let mut child = command(stage, &["pipe", "--config", "mcp.json"]).spawn().unwrap();
        let events = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut pipe = Self { child, events };
        pipe.call().await;
        pipe
    }

    async fn send(&mut self) {
        let line =
            b"{\"op\":\"call\",\"id\":1,\"server\":\"s\",\"tool\":\"work\",\"arguments\":{}}\n";
        self.child.stdin.as_mut().unwrap().write_all(line).await.unwrap();
    }

    async fn succeeds(&mut self) {
        loop {
            let event: Value =
                serde_json::from_str(&self.events.next_line().await.unwrap().unwrap()).unwrap();
            if event["event"] == "reply" {
                return assert!(event["result"].is_object(), "{event}");
            }
        }
    }

    async fn call(&mut self) {
        self.send().await;
        self.succeeds().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_processes_with_fifty_calls_each_cross_an_expiry_with_one_refresh() {
    const LIFETIME: Duration = Duration::from_secs(4);
    let stage = Stage::new().await;
    stage.mock.state().issuer.lifetime = LIFETIME;
    log_in(&stage.server()).await.unwrap();
    stage.mock.state().issuer.lifetime = Duration::from_secs(3600);
    let mut pipes = Vec::new();
    for _ in 0..8 {
        pipes.push(Pipe::connected(&stage).await);
    }
    // The first refresh is kept waiting, so that every process arrives while it is under way.
    let gate = stage.mock.token_gate.write().await;
    let mut callers = JoinSet::new();
    for mut pipe in pipes {
        callers.spawn(async move {
            for _ in 0..50 {
                pipe.send().await;
                sleep(LIFETIME / 45).await;
            }
            for _ in 0..50 {
                pipe.succeeds().await;
            }
        });
    }
    until(|| stage.mock.grants("refresh_token") > 0).await;
    sleep(Duration::from_millis(500)).await;
    drop(gate);
    callers.join_all().await;
    assert_eq!(stage.mock.grants("refresh_token"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_killed_while_it_saves_leaves_a_whole_token_and_no_lock() {
    let stage = Stage::new().await;
    // A kill before the save would lose a rotated token, which no client can prevent.
    stage.mock.state().issuer.rotates = false;
    log_in(&stage.server()).await.unwrap();
    let mut random = StdRng::seed_from_u64(5);
    for _ in 0..40 {
        let mut pipe = Pipe::connected(&stage).await;
        let old = stage.record()["tokens"]["access_token"].clone();
        stage.mock.revoke_access();
        let (gate, refreshes) =
            (stage.mock.token_gate.write().await, stage.mock.grants("refresh_token"));
        pipe.send().await;
        until(|| stage.mock.grants("refresh_token") > refreshes).await;
        let new = json!(stage.mock.state().issuer.access.keys().next());
        let files = stage.files().len();
        drop(gate);
        // The save has begun once its draft appears. Until the kill, the file must always be whole.
        let stored = || stage.record()["tokens"]["access_token"].clone();
        while stage.files().len() == files && stored() == old {
            std::thread::sleep(Duration::from_micros(20));
        }
        std::thread::sleep(Duration::from_micros(random.random_range(0..500)));
        pipe.child.kill().await.unwrap();
        assert!([old, new].contains(&stored()));
    }
    stage.server().logout().await.unwrap();
    assert_eq!(stage.files().len(), 1, "drafts hold tokens, so only the lock may stay");
}

#[tokio::test]
async fn the_command_logs_in_by_callback_or_paste_and_logs_out() {
    for pastes in [false, true] {
        let (stage, flags) =
            (Stage::new().await, if pastes { "--flow=paste" } else { "--no-browser" });
        let url = stage.mock.url();
        let mut login = command(&stage, &["login", flags, &url]).spawn().unwrap();
        let mut prompts = BufReader::new(login.stderr.take().unwrap()).lines();
        let mut page = String::new();
        while !page.contains("/authorize?") {
            page = prompts.next_line().await.unwrap().unwrap();
        }
        let address = wire::approve(page.trim()).await;
        let mut keyboard = login.stdin.take().unwrap();
        if pastes {
            keyboard.write_all(format!("\n{address}\n").as_bytes()).await.unwrap();
        } else {
            wire::get(&address).await;
        }
        assert!(login.wait().await.unwrap().success());
        Pipe::connected(&stage).await;

        assert!(command(&stage, &["logout", &url]).output().await.unwrap().status.success());
        let check = command(&stage, &["check", &url]).output().await.unwrap();
        assert!(
            !check.status.success() && String::from_utf8_lossy(&check.stdout).contains("login")
        );
    }
}
