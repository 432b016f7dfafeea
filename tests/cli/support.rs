use std::{
    fs,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use mcp_tether::testkit::{HttpMock, Mock};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

pub const SERVER: &str = env!("CARGO_BIN_EXE_testkit-server");

/// Turns a hang into a failure, with room for a machine under load.
pub async fn with_timeout<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it hangs")
}

/// The home, the working directory and the state directory of the command.
pub struct TestHome(TempDir);

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl TestHome {
    /// With these servers in `mcp.json`.
    pub fn with(servers: Value) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.configure(servers);
        home
    }

    /// With a child server named `s`.
    pub fn with_child() -> Self {
        Self::with(json!({ "s": child(&["--journal", "journal"]) }))
    }

    /// With `mock` on loopback, named `s`.
    pub async fn with_mock(mock: &Mock) -> (Self, HttpMock) {
        let http = mock.serve_http(0).await.unwrap();
        http.event_streams(true);
        (Self::with(json!({ "s": { "url": http.url() } })), http)
    }

    pub fn configure(&self, servers: Value) {
        self.write("mcp.json", &json!({ "mcpServers": servers }).to_string());
    }

    /// By renaming, as an editor does.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path("draft"), text).unwrap();
        let rename = || fs::rename(self.path("draft"), self.path(name));
        // Wine refuses while the command has the file open, as it does for an instant to read its time.
        for _ in 0..20 {
            if rename().is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(30));
        }
        rename().unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The messages of one method that child servers received.
    pub fn journal(&self, method: &str) -> Vec<Value> {
        let journal = fs::read_to_string(self.path("journal")).unwrap_or_default();
        let entries = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["method"] == method).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-tether"));
        command.args(arguments).current_dir(self.0.path()).kill_on_drop(true);
        command.env("HOME", self.0.path()).env("XDG_STATE_HOME", self.path("state"));
        command.env("USERPROFILE", self.0.path());
        command
            .env_remove("CLICOLOR_FORCE")
            .env_remove("NO_COLOR")
            .env_remove("COLUMNS")
            .stdin(Stdio::null());
        command
    }

    /// `line` is split at its spaces, and `SERVER` stands for the test server.
    pub async fn run(&self, line: &str) -> Output {
        let words =
            line.split_whitespace().map(|word| if word == "SERVER" { SERVER } else { word });
        finish(&mut self.command(&words.collect::<Vec<_>>())).await
    }

    pub fn start(&self, arguments: &[&str]) -> RunningCommand {
        RunningCommand::of(&mut self.command(arguments))
    }

    pub fn pipe(&self) -> RunningCommand {
        self.start(&["pipe", "--config", "mcp.json"])
    }
}

pub async fn finish(command: &mut Command) -> Output {
    let output = with_timeout(command.output()).await.unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Output { status: output.status.code().unwrap(), stdout, stderr }
}

pub fn child(arguments: &[&str]) -> Value {
    json!({ "command": SERVER, "args": arguments })
}

pub fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    json!({ "op": "call", "id": id.into(), "server": "s", "tool": tool, "arguments": arguments })
}

pub fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

/// A command that is still running. Nothing reads its stderr.
pub struct RunningCommand {
    pub child: Child,
    pub stdin: Option<ChildStdin>,
    pub stdout: Lines<BufReader<ChildStdout>>,
    pub seen: Vec<Value>,
}

impl RunningCommand {
    pub fn of(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { stdin: child.stdin.take(), stdout, child, seen: Vec::new() }
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        with_timeout(self.stdin.as_mut().unwrap().write_all(bytes.as_ref())).await.unwrap();
    }

    pub async fn send(&mut self, request: Value) {
        self.write(format!("{request}\n")).await;
    }

    pub async fn line(&mut self) -> Option<String> {
        with_timeout(self.stdout.next_line()).await.unwrap()
    }

    /// Reads up to the next event whose `key` has this value.
    pub async fn until(&mut self, key: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        loop {
            let line = self.line().await.unwrap_or_else(|| panic!("no {value} in {:?}", self.seen));
            let event: Value = serde_json::from_str(&line).unwrap();
            self.seen.push(event.clone());
            if event.get(key) == Some(&value) {
                return event;
            }
        }
    }

    /// Reads all that is left, and waits for the exit.
    pub async fn end(&mut self) -> ExitStatus {
        while let Some(line) = self.line().await {
            self.seen.push(serde_json::from_str(&line).unwrap());
        }
        with_timeout(self.child.wait()).await.unwrap()
    }

    pub async fn close(&mut self) -> ExitStatus {
        self.stdin = None;
        self.end().await
    }

    /// Each event so far, as its state or else its kind.
    pub fn event_names(&self) -> Vec<&str> {
        self.seen
            .iter()
            .filter_map(|event| event["state"].as_str().or(event["event"].as_str()))
            .collect()
    }

    /// The most memory that it has held.
    #[cfg(target_os = "linux")]
    pub fn peak_mib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap()));
        let peak = status.as_ref().unwrap().split("VmHWM:").nth(1).unwrap();
        peak.split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_raw(self.child.id().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, signal).unwrap();
    }
}
