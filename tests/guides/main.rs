//! Runs each example of the README and the guides that names a real server, against the bundled one.
//!
//! Rustdoc runs the others, and only compiles these, which are marked `no_run`.
#![cfg(all(unix, feature = "cli", feature = "testkit", feature = "tower"))]

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use mcp_tether::testkit::Mock;
use serde_json::{Value, json};
use tokio::time::timeout;

const BUNDLED: &str = env!("CARGO_BIN_EXE_testkit-server");
const CRATES: [&str; 4] = ["mcp_tether", "rmcp", "serde_json", "tokio"];

/// A server whose tool `build` is a task that has completed by the first poll.
const TASK_SERVER: &str = r#"
    async fn task_server() -> mcp_tether::Tether {
        use mcp_tether::testkit::{Era, Mock, Script};
        let task = |kind, status| move |_: &_| Script::new().result(serde_json::json!({
            "resultType": kind, "taskId": "1", "status": status, "pollIntervalMs": 1,
            "result": { "content": [{ "type": "text", "text": "built" }] },
        }));
        let mock = Mock::new().era(Era::Stateless).tool("build", task("task", "working"));
        let server = mock.on("tasks/get", task("complete", "completed")).server();
        mcp_tether::Tether::connect(server).await.unwrap()
    }
"#;

struct Example {
    place: String,
    code: String,
}

fn examples() -> Vec<Example> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let guides = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut examples = Vec::new();
    for page in guides.chain([root.join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        for (block, number) in text.split("```rust,no_run\n").skip(1).zip(1..) {
            let lines = block.lines().take_while(|line| *line != "```");
            let code =
                lines.map(|line| line.strip_prefix("# ").unwrap_or(line)).collect::<Vec<_>>();
            let place = format!("example {number} of {}", page.file_name().unwrap().display());
            examples.push(Example { place, code: code.join("\n") });
        }
    }
    examples
}

/// Puts what a test has in the place of what a reader would have.
fn with_stand_ins(code: &str, url: &str) -> String {
    let bundled = format!(r#"Server::stdio({BUNDLED:?}).arg("--")"#);
    let stand_ins = [
        (r#"Server::stdio("npx")"#, bundled.as_str()),
        ("https://mcp.example.com/mcp", url),
        ("/home/me/", ""),
        ("/var/log/agent/", ""),
        ("read_file", "pid"),
        ("list_allowed_directories", "cwd"),
        // The bundled tools have no annotations, which makes all of them destructive.
        ("is_destructive()", r#"name() == "exit""#),
    ];
    stand_ins.iter().fold(code.to_owned(), |code, (real, ours)| code.replace(real, ours))
}

/// One program, whose argument says which example to run.
fn program(examples: &[Example], url: &str) -> String {
    let (mut source, mut arms) = (format!("#![allow(unused)]{TASK_SERVER}"), String::new());
    for (index, Example { place, code }) in examples.iter().enumerate() {
        let block_on =
            |future| format!("tokio::runtime::Runtime::new().unwrap().block_on({future})");
        let start = match code {
            it if it.contains("fn main()") => "main()".to_owned(),
            it if it.contains("async fn run()") => block_on("run()"),
            it if it.contains("async fn example()") => block_on("example()"),
            it if it.contains("async fn run(tether: Tether)") => {
                block_on("async { run(crate::task_server().await).await }")
            }
            _ => panic!("{place} has nothing to start: leave out `no_run`, or give it a `run`"),
        };
        let code = with_stand_ins(code, url);
        writeln!(source, "mod e{index} {{\n{code}\npub fn start() {{ {start}.unwrap() }} }}")
            .unwrap();
        write!(arms, "{index} => e{index}::start(),").unwrap();
    }
    let choice = "std::env::args().nth(1).unwrap().parse().unwrap()";
    format!("{source} fn main() {{ match {choice} {{ {arms} _ => panic!() }} }}")
}

/// Compiles with the very libraries that this test was built with, which cargo names.
fn compile(source: &Path) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for a test. A build script that watches them would have everything built again.
    let is_about_us =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars()
        .filter(|(name, _)| is_about_us(name))
        .for_each(|(name, _)| _ = cargo.env_remove(name));
    let built = cargo
        .args(["test", "--all-features", "--test", "guides", "--no-run", "--message-format=json"])
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let (mut rustc, program) = (Command::new("rustc"), source.with_extension(""));
    // A build script may use another build of the same crate, with fewer features.
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let artifacts: Vec<_> = messages.map(Result::unwrap).collect();
    for name in CRATES {
        let builds = artifacts.iter().filter(|it| it["target"]["name"] == name);
        let build = builds.max_by_key(|it| it["features"].as_array().map(Vec::len)).unwrap();
        rustc.arg("--extern").arg(format!("{name}={}", build["filenames"][0].as_str().unwrap()));
    }
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    rustc.arg("--edition=2024").arg("-L").arg(libraries).arg(source).arg("-o").arg(&program);
    let compiled = rustc.output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    program
}

#[tokio::test]
async fn every_example_runs_to_its_end() {
    let (directory, remote) =
        (tempfile::tempdir().unwrap(), Mock::new().serve_http(0).await.unwrap());
    let config = json!({ "mcpServers": { "files": { "command": BUNDLED } } }).to_string();
    for name in ["mcp.json", ".mcp.json", "servers.json"] {
        fs::write(directory.path().join(name), &config).unwrap();
    }
    let (examples, source) = (examples(), directory.path().join("examples.rs"));
    fs::write(&source, program(&examples, &remote.url())).unwrap();
    let program = compile(&source);
    for (index, Example { place, code }) in examples.iter().enumerate() {
        let mut command = tokio::process::Command::new(&program);
        command.arg(index.to_string()).current_dir(&directory).kill_on_drop(true);
        command.env("XDG_STATE_HOME", directory.path()).env("EXAMPLE_TOKEN", "a token");
        let ended = timeout(Duration::from_secs(60), command.output()).await;
        let output = ended.unwrap_or_else(|_| panic!("{place} hangs")).unwrap();
        assert!(output.status.success(), "{place}: {}", String::from_utf8_lossy(&output.stderr));
        if code.contains(r#""message": "hi""#) {
            assert_eq!(output.stdout, b"hi\n", "{place}");
        }
    }
    assert!(examples.iter().any(|it| it.place.ends_with("typestates.md")));
}
