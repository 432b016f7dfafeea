//! A host in a process of its own, which is this test binary started again.

use std::{
    env,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use mcp_tether::{Host, Server};

use crate::support::*;

const ROLE: &str = "TETHER_TEST_ROLE";
const SCRIPT: &str = "TETHER_TEST_SCRIPT";

pub struct HostProcess {
    process: Child,
    output: BufReader<ChildStdout>,
    /// The host and all its descendants hold one pipe. This receives when the last has closed it.
    all_gone: mpsc::Receiver<()>,
}

impl HostProcess {
    /// Runs `test` in `dir`, with `role` for it to read.
    pub fn start(dir: &TestDir, test: &str, role: &str, variables: &[(&str, &str)]) -> Self {
        let (mut probe, held) = io::pipe().unwrap();
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["--exact", test, "--include-ignored", "--nocapture"])
            .env(ROLE, role)
            .envs(variables.iter().copied())
            .current_dir(dir.path(""))
            .stdin(held)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, all_gone) = mpsc::channel();
        thread::spawn(move || probe.read(&mut [0]).map(|_| sender.send(())));
        Self { output: BufReader::new(process.stdout.take().unwrap()), process, all_gone }
    }

    /// A host with a server and a worker that only SIGKILL ends. It has just begun to launch them.
    pub fn launching(dir: &TestDir, role: &str) -> Self {
        let mut host = Self::start(dir, "host_process::main", role, &[]);
        host.wait_for_output("launching");
        host
    }

    /// A host with a server that a shell script runs, in which `$0` is the real server. On Windows,
    /// `script` is the path of a batch file.
    pub fn serving(dir: &TestDir, role: &str, script: &str) -> Self {
        let mut host = Self::start(dir, "host_process::main", role, &[(SCRIPT, script)]);
        host.wait_for_output("connected");
        host
    }

    /// Waits until the host prints `word`, and returns the rest of that line.
    pub fn wait_for_output(&mut self, word: &str) -> String {
        let mut lines = self.output.by_ref().lines().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(word)?.1.trim().to_owned()));
        rest.unwrap_or_else(|| panic!("the host ended before it said `{word}`"))
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    pub fn has_survivors_after(&self, wait: Duration) -> bool {
        self.all_gone.recv_timeout(wait).is_err()
    }
}

impl Drop for HostProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The role of this process, if a test started it as a host.
fn role() -> Option<String> {
    env::var(ROLE).ok()
}

/// Runs the calling test's `body` in a process of its own, which has these variables.
pub fn isolated(variables: &[(&str, &str)], body: impl Future<Output = ()>) {
    if role().is_none() {
        let (dir, test) = (TestDir::new(), thread::current().name().unwrap().to_owned());
        HostProcess::start(&dir, &test, "isolated", variables).wait_for_output("the body passed");
        return;
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().thread_keep_alive(Duration::from_millis(50));
    runtime.build().unwrap().block_on(body);
    println!("the body passed");
}

#[tokio::test]
#[ignore = "the body of a process that other tests start"]
async fn main() {
    let Some(role) = role() else { return };
    // Unlike the original, a duplicate is inherited by every descendant. On Windows both are.
    #[cfg(unix)]
    let _probe = rustix::io::dup(io::stdin()).unwrap();
    let server = match env::var(SCRIPT) {
        Ok(script) if cfg!(windows) => Server::stdio(script),
        Ok(script) => Server::stdio("sh").args(["-c", &script, SERVER]),
        Err(_) => Server::stdio(server_path()).args([
            "--ignore-term",
            "--ignore-eof",
            "--grandchild",
            "workers",
        ]),
    };
    let server = server
        .end_detached(role == "end_detached")
        .host(Host::default().state_dir(Path::new("state")));
    println!("launching");
    let tether = connect(server).await;
    println!("connected {}", call_no_args(&tether, "pid").await);
    match role.as_str() {
        "abort" => std::process::abort(),
        "exit" => std::process::exit(0),
        "return" => {}
        _ => tokio::time::sleep(3 * TIMEOUT).await,
    }
}
