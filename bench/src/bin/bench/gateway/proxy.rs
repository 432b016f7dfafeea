//! Our gateway, or the `mcp-proxy` crate, on loopback in front of the echo server.

use std::{
    fs,
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bench::meters::{number_in, sum_over_threads};
use tempfile::TempDir;

use crate::runner::{Process, Runner};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ours,
    Peer,
}

#[derive(Clone)]
pub struct Address {
    pub socket: SocketAddr,
    pub path: &'static str,
    /// Ours checks it. The peer, at its defaults, checks none.
    pub token: &'static str,
    pub tool_prefix: &'static str,
}

pub struct Proxy {
    pub address: Address,
    process: Process,
    _home: TempDir,
}

impl Proxy {
    pub fn start(runner: &Runner, kind: Kind) -> Result<Self> {
        let (home, socket) =
            (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        let (echo, token) = (runner.program("echo"), "let-the-benchmark-in");
        let (program, path, tool_prefix) = match kind {
            Kind::Ours => ("mcp-tether", "/mcp", ""),
            Kind::Peer => ("peer/bin/mcp-proxy", "/", "echo/"),
        };
        let mut command = Command::new(runner.program(program));
        if kind == Kind::Ours {
            command
                .args(["serve", "--token-env", "TOKEN", "--listen", &socket.to_string(), "--"])
                .arg(echo);
        } else {
            let config = format!(
                "[proxy]\nname = 'bench'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {}\n\
                 [[backends]]\nname = 'echo'\ntransport = 'stdio'\ncommand = {echo:?}\n\
                 [observability]\nlog_level = 'warn'\n",
                socket.port()
            );
            fs::write(home.path().join("proxy.toml"), config)?;
            command.args(["--config", "proxy.toml"]);
        }
        command.current_dir(&home).env_clear().env("PATH", "/usr/bin:/bin").env("TOKEN", token);
        let process =
            Process::start(command.env("XDG_STATE_HOME", home.path()).stderr(Stdio::null()))?;
        let began = Instant::now();
        while TcpStream::connect(socket).is_err() {
            ensure!(began.elapsed() < Duration::from_secs(30), "{program} does not listen");
            sleep(Duration::from_millis(2));
        }
        Ok(Self { address: Address { socket, path, token, tool_prefix }, process, _home: home })
    }

    /// User and system time, of all its threads, without the server's.
    pub fn cpu_seconds(&self) -> Result<f64> {
        Ok(sum_over_threads(&[self.process.id()], "schedstat", "")? / 1e9)
    }

    /// Its resident set, the pages of its program included.
    pub fn memory_kib(&self) -> Result<f64> {
        number_in(&format!("/proc/{}/smaps_rollup", self.process.id()), "Rss:")
    }
}
