//! The official clients use an official server through the gateway, and go on after it is killed.

use std::{fs, path::Path, time::Duration};

use mcp_tether::{
    Config, Host, Server,
    gateway::{Gateway, GatewayOptions},
};
use rmcp::{ServiceExt, model::CallToolRequestParams};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{process::Command, time::timeout};

use crate::{daemon::Daemon, official::*};

const COMMAND: &str = env!("CARGO_BIN_EXE_mcp-tether");

/// The command of a server that notes its pid.
fn noting(pid_file: &Path, server: &str) -> [String; 5] {
    let script = r#"echo $$ > "$0.new"; mv "$0.new" "$0"; exec "$@""#;
    let program = npm_server(server);
    ["sh", "-c", script, pid_file.to_str().unwrap(), program.to_str().unwrap()].map(String::from)
}

async fn listening() -> Daemon {
    Daemon::start(COMMAND, |command, port, home| {
        command.args(["serve", "--no-auth", "--listen", &format!("127.0.0.1:{port}"), "--"]);
        command.args(noting(&home.join("pid"), "everything")).env("XDG_STATE_HOME", home);
    })
    .await
}

fn typescript(script: &str) -> Command {
    let mut client = Command::new("node");
    client.arg(fixture(script)).env("NODE_PATH", installed("npm/node_modules"));
    client
}

fn python_client(mode: &str) -> Command {
    let mut client = Command::new(python("sdk"));
    client.arg(fixture("client.py")).arg(mode);
    client
}

/// Each client, and what it prints: the revision that it spoke.
fn clients(after_probe: &'static str) -> [(Command, &'static str); 3] {
    [
        (typescript("client.cjs"), ""),
        (python_client("legacy"), "2025-11-25"),
        (python_client("auto"), after_probe),
    ]
}

async fn succeeds(client: &mut Command) -> String {
    let output = client.kill_on_drop(true).output();
    let output =
        timeout(Duration::from_secs(120), output).await.expect("the client hangs").unwrap();
    assert!(output.status.success(), "{client:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn the_typescript_and_python_clients_work_on_stdio() {
    for (mut client, revision) in clients("2025-11-25") {
        let home = tempfile::tempdir().unwrap();
        let pid_file = home.path().join("pid");
        client.arg(&pid_file).args([COMMAND, "serve", "--"]).args(noting(&pid_file, "everything"));
        assert_eq!(succeeds(client.env("XDG_STATE_HOME", home.path())).await, revision);
    }
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn the_typescript_and_python_clients_work_on_http() {
    for (mut client, revision) in clients("2026-07-28") {
        let gateway = listening().await;
        assert_eq!(
            succeeds(client.arg(gateway.file("pid")).arg(gateway.url("/mcp"))).await,
            revision
        );
    }
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn one_servers_bad_schemas_cost_the_typescript_client_no_other_tool() {
    let home = tempfile::tempdir().unwrap();
    let mut client = typescript("schemas.cjs");
    succeeds(
        client.arg(COMMAND).arg(home.path().join("mcp.json")).env("XDG_STATE_HOME", home.path()),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn two_replicas_behind_nginx_serve_a_stateless_client() {
    let replicas = [listening().await, listening().await];
    let nginx = Daemon::nginx_before(&[&replicas[0], &replicas[1]]).await;
    let mut client = python_client("replicas");
    client.arg(replicas[0].file("pid")).arg(format!("https://localhost:{}/mcp", nginx.port));
    assert_eq!(succeeds(client.env("SSL_CERT_FILE", nginx.file("cert.pem"))).await, "2026-07-28");
    let log = fs::read_to_string(nginx.file("access.log")).unwrap();
    for replica in replicas {
        assert!(log.matches(&format!("POST 200 127.0.0.1:{}", replica.port)).count() >= 3, "{log}");
    }
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn rmcp_takes_a_whole_fleet_through_a_duplex_stream() {
    let home = tempfile::tempdir().unwrap();
    let server = |name: &str| {
        let [program, arguments @ ..] = noting(&home.path().join(name), name);
        Server::stdio(program).args(arguments).cwd(home.path()).named(name)
    };
    let config = Config::from_iter([server("everything"), server("filesystem").arg(".")]);
    let options = GatewayOptions::new().host(Host::default().without_state_dir()).isolate(true);
    let gateway = Gateway::start_with(config, options).unwrap();
    let (theirs, ours) = tokio::io::duplex(64 << 10);
    let (input, output) = tokio::io::split(ours);
    let served = tokio::spawn(async move { gateway.serve(input, output).await });
    let client = ().serve(theirs).await.unwrap();
    let path = home.path().canonicalize().unwrap().join("note.txt");
    fs::write(&path, "hold fast").unwrap();
    let call = async |name: &'static str, arguments: serde_json::Value| {
        let call =
            CallToolRequestParams::new(name).with_arguments(arguments.as_object().unwrap().clone());
        serde_json::to_value(client.call_tool(call).await.unwrap()).unwrap()["content"][0]["text"]
            .take()
    };
    for _ in 0..2 {
        assert_eq!(call("everything__echo", json!({ "message": "hi" })).await, "Echo: hi");
        assert_eq!(call("filesystem__read_text_file", json!({ "path": path })).await, "hold fast");
        let tools = client.list_all_tools().await.unwrap();
        assert!(tools.iter().any(|tool| tool.name == "filesystem__write_file"));
        for name in ["everything", "filesystem"] {
            let read = || fs::read_to_string(home.path().join(name)).unwrap();
            let pid = read();
            kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL)
                .unwrap();
            while read() == pid {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
    client.cancel().await.unwrap();
    served.await.unwrap().unwrap();
}
