//! The subcommands' targets, output and exit statuses.

use std::fs;

use mcp_tether::{Config, Tether};
use serde_json::json;

use super::File;
use crate::support::{Output, TestHome, child, finish};

const CODEX: &str = "[mcp_servers.notes]\ncommand = 'notes'\nargs = ['--key', 'sesame']\n\
    env = { KEY = 'sesame' }\n[mcp_servers.tracker]\nurl = 'https://example.com/sesame'\n";

/// With no variable that could lead `--all` to the files of whoever runs the tests.
async fn run(home: &TestHome, line: &str) -> Output {
    let mut command = home.command(&line.split(' ').collect::<Vec<_>>());
    command.env_clear().env("HOME", home.path("")).env("USERPROFILE", home.path(""));
    finish(&mut command).await
}

#[tokio::test]
async fn a_wrapped_entry_reaches_its_server_with_its_variables() {
    let mut entry = child(&[]);
    entry["env"] = json!({ "GREETING": "hello" });
    let home = TestHome::with(json!({ "s": entry }));
    assert_eq!(run(&home, "wrap --config mcp.json").await.status, 0);
    let config = Config::load(home.path("mcp.json")).unwrap();
    let entry = config.entry("s").unwrap();
    assert_eq!(entry.raw().unwrap()["args"][0], "serve");
    let server = entry.server().unwrap().clone().env("HOME", home.path("").display().to_string());
    let tether = Tether::connect(server).await.unwrap();
    let result = tether.call_tool("env", json!({ "name": "GREETING" })).await.unwrap();
    assert_eq!(result.text(), "hello");
}

/// The tests in `control` have the details, but run only on Unix.
#[tokio::test]
async fn a_desktop_hosts_server_is_wrapped_shows_in_the_status_and_can_be_restarted() {
    let folder = match std::env::consts::OS {
        "windows" => "AppData/Roaming",
        "macos" => "Library/Application Support",
        _ => ".config",
    };
    let original = json!({ "mcpServers": { "s": child(&["--stderr", "awake"]) } }).to_string();
    let file = File::new(&format!("{folder}/Claude/claude_desktop_config.json"), &original);
    let home = &file.home;
    assert_eq!(run(home, "wrap --all").await.status, 0);

    let server = Config::load(&file.path).unwrap().entry("s").unwrap().server().unwrap().clone();
    let path = home.path("").display().to_string();
    let host = Tether::connect(server.env("HOME", &path).env("USERPROFILE", &path)).await.unwrap();
    let pid = async || host.call_tool("pid", ()).await.unwrap().text();
    let first = pid().await;
    assert_eq!(run(home, "status --json").await.json()["servers"][0]["pid"].to_string(), first);
    assert_eq!(run(home, "restart s").await.status, 0);
    assert_ne!(pid().await, first);
    assert!(run(home, "logs s").await.stdout.contains("awake"));
    host.shutdown().await;
    assert_eq!(run(home, "status --json").await.json(), json!({ "servers": [] }));

    assert_eq!(run(home, "unwrap --all").await.status, 0);
    assert_eq!(file.text(), original);
}

#[cfg(unix)]
#[tokio::test]
async fn all_changes_the_users_files_and_no_projects_and_says_how_to_undo_it() {
    let own = File::new(".codex/config.toml", CODEX);
    let servers = r#"{"servers": {"s": {"command": "x"}}}"#;
    let project = super::save(&own.home, ".vscode/mcp.json", servers);
    super::save(&own.home, ".claude.json", r#"{"statusLine": {"command": "x"}}"#);

    let listed = run(&own.home, "wrap").await.stdout;
    assert!(listed.contains("user     ~/.codex") && listed.contains("project  "), "{listed}");
    assert_eq!(own.text(), CODEX);

    let wrapped = run(&own.home, "wrap --all --lazy --idle 10m").await;
    let expected = "\
Codex  ~/.codex/config.toml
  notes    wrapped
  tracker  left: it is remote, and the host holds its login
Restart Codex. To undo this: mcp-tether unwrap --all
";
    assert_eq!((wrapped.status, &*wrapped.stdout), (0, expected));
    assert!(own.text().contains(r#""--lazy", "--idle", "10m", "--", 'notes'"#));
    assert_eq!(fs::read_to_string(project).unwrap(), servers);

    assert_eq!(run(&own.home, "unwrap --all").await.status, 0);
    assert_eq!(own.text(), CODEX);
}

#[tokio::test]
async fn a_dry_run_shows_a_diff_without_secrets_and_writes_nothing() {
    let file = File::new("a.toml", CODEX);
    let shown = run(&file.home, "wrap --config a.toml --dry-run").await.stdout;
    let added = r#"+ args: ["serve", "--name", "notes", "--", "notes", …]"#;
    assert!(shown.contains(r#"- command: "notes""#) && shown.contains(added), "{shown}");
    let report = run(&file.home, "wrap --config a.toml --dry-run --json").await;
    assert_eq!(report.json()["files"][0]["servers"][0]["outcome"], "wrapped");
    assert!(!(shown + &report.stdout).contains("sesame"));
    assert_eq!(file.text(), CODEX);
}

#[tokio::test]
async fn a_dry_run_shows_no_value_of_a_flag_that_was_written_by_hand() {
    let args = ["serve", "--env", "KEY=sesame", "-H", "Key: sesame", "--", "x", "sesame"];
    let home = TestHome::with(json!({ "s": { "command": "mcp-tether", "args": args } }));
    let shown = run(&home, "wrap --config mcp.json --lazy --dry-run").await.stdout;
    assert!(shown.contains(r#""--lazy", "--""#) && !shown.contains("sesame"), "{shown}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_broken_file_is_reported_and_holds_up_no_other() {
    let broken = File::new(".cursor/mcp.json", "{\"mcpServers\": {\n");
    super::save(&broken.home, ".codex/config.toml", CODEX);
    let outcome = run(&broken.home, "wrap --all").await;
    assert_eq!((outcome.status, &*broken.text()), (1, "{\"mcpServers\": {\n"));
    assert!(outcome.stdout.contains("invalid JSON"), "{outcome:?}");
    assert!(outcome.stdout.contains("Restart Codex."), "{outcome:?}");
}

#[tokio::test]
async fn only_the_named_servers_change_and_a_mistake_changes_none() {
    let file = File::new("a.toml", format!("{CODEX}[mcp_servers.other]\ncommand = 'x'\n"));
    let original = file.text();
    let mistakes = [
        ("wrap --config a.toml notes nobody", 2, "no server `nobody`"),
        ("wrap --config a.toml tracker", 1, "remote"),
        ("wrap --config a.toml --idle soon", 2, "above zero"),
        ("wrap --config missing.json", 2, "missing.json"),
        ("wrap --all notes", 2, "cannot be used with"),
    ];
    for (line, status, cause) in mistakes {
        let outcome = run(&file.home, line).await;
        assert_eq!((outcome.status, &file.text()), (status, &original), "{line}");
        assert!((outcome.stdout + &outcome.stderr).contains(cause), "{line}");
    }
    run(&file.home, "wrap --config a.toml other").await;
    assert!(file.text().starts_with(CODEX) && file.text().contains("serve\""));
}

#[tokio::test]
async fn a_program_in_a_launchers_cache_refuses_to_wrap_and_says_how_to_install() {
    let file = File::new("a.toml", CODEX);
    let cache = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = cache.path().join("_npx/mcp-tether.exe");
    fs::create_dir(program.parent().unwrap()).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_mcp-tether"), &program).unwrap();
    let mut command = tokio::process::Command::new(program);
    let outcome = finish(command.args(["wrap", "--config"]).arg(&file.path)).await;
    assert!(outcome.status == 1 && outcome.stderr.contains("cargo install"), "{outcome:?}");
    assert_eq!(file.text(), CODEX);
}
