//! A scratch directory with a server in it, and ways to watch that server.

#[cfg(unix)]
mod unix;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use mcp_tether::{Failure, Host, Policy, Server, Tether};
use serde_json::{Value, json};
use tempfile::TempDir;
#[cfg(unix)]
pub use unix::*;

pub const SERVER: &str = env!("CARGO_BIN_EXE_testkit-server");
/// How long anything may take on a machine that is very busy.
pub const TIMEOUT: Duration = Duration::from_secs(20);

pub struct TestDir(TempDir);

impl TestDir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        // On Windows a canonical path starts with `\\?\`, which cmd cannot work in.
        let root = self.0.path();
        let root = if cfg!(windows) { root.to_owned() } else { root.canonicalize().unwrap() };
        root.join(name).components().collect()
    }

    pub fn host(&self) -> Host {
        Host::default().state_dir(self.path("state")).default_cwd(self.path(""))
    }

    /// A server that parks at its first failure to connect.
    pub fn command(&self, command: impl AsRef<Path>) -> Server {
        let policy = Policy::new().initial_backoff(Duration::from_millis(1)).max_initial_retries(0);
        Server::stdio(command.as_ref())
            .host(self.host())
            .policy(policy)
            .malware_check(false)
            .timeout(TIMEOUT)
    }

    pub fn server(&self, flags: &[&str]) -> Server {
        self.command(server_path()).args(flags)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Makes a file look as if it was last written this many hours ago.
    pub fn age(&self, name: impl AsRef<Path>, hours: u64) {
        let file = fs::File::options().write(true).open(self.path("").join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
    }

    /// A program that starts the real server, whose `args` tool then gives `label` and the arguments.
    /// It leaves the file `launched` in its working directory.
    pub fn wrapper(&self, name: &str, label: &str) -> PathBuf {
        #[cfg(unix)]
        return self.executable(
            name,
            &format!("#!/bin/sh\n: > launched\nexec '{SERVER}' -- {label} \"$@\"\n"),
        );
        #[cfg(windows)]
        self.write(
            &format!("{name}.cmd"),
            format!("@echo.> launched\r\n@\"{}\" -- {label} %*\r\n", server_path()),
        )
    }
}

/// Under Wine, cargo gives the server's path as Linux has it.
pub fn server_path() -> String {
    std::path::absolute(SERVER).unwrap().display().to_string()
}

pub async fn connect(server: Server) -> Tether {
    Tether::connect(server).await.unwrap()
}

/// Why a server cannot be connected to.
pub async fn connect_failure(server: Server) -> Failure {
    Tether::connect(server).await.unwrap_err().failure().unwrap().clone()
}

pub async fn call(tether: &Tether, tool: &str, arguments: Value) -> String {
    tether.call_tool(tool, arguments).await.unwrap().text()
}

pub async fn call_no_args(tether: &Tether, tool: &str) -> String {
    call(tether, tool, json!({})).await
}

pub async fn variable(tether: &Tether, name: &str) -> String {
    call(tether, "env", json!({ "name": name })).await
}

/// The label of a [`TestDir::wrapper`], and the arguments after it.
pub async fn launched_as(tether: &Tether) -> String {
    serde_json::from_str::<Vec<String>>(&call_no_args(tether, "args").await).unwrap()[1..].join(" ")
}

pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TIMEOUT, "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[track_caller]
pub fn assert_contains(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "`{part}` is missing from: {message}");
    }
}
