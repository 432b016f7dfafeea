//! One real server, its tether, and what can be done to it.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use mcp_tether::{Host, Policy, Server, Tether};
use rand::{RngExt, rngs::StdRng};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpSocket,
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::calls::CALL_TIMEOUT;

const PROGRAM: &str = env!("CARGO_BIN_EXE_testkit-server");
/// Long enough, at times, for the tether to give the session up.
const LONGEST_FREEZE: Duration = Duration::from_secs(8);
const LONGEST_OUTAGE: Duration = Duration::from_secs(2);
const RECOVERY: Duration = Duration::from_secs(60);

pub struct Victim {
    tether: Tether,
    journal: PathBuf,
    remote: Option<Remote>,
}

/// An HTTP server, which the test itself must restart.
struct Remote {
    child: Child,
    /// Bound and never listening, so that nothing else takes the port during an outage.
    reservation: TcpSocket,
}

impl Victim {
    pub fn on_stdio(directory: &Path, number: usize) -> Self {
        let journal = directory.join(format!("journal-{number}"));
        let server = Server::stdio(PROGRAM).args(["--journal", journal.to_str().unwrap()]);
        Self { tether: tether(server, directory), journal, remote: None }
    }

    pub async fn on_http(directory: &Path, number: usize) -> Self {
        let journal = directory.join(format!("journal-{number}"));
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let (child, url) = launch(&journal, &reservation).await;
        let remote = Some(Remote { child, reservation });
        Self { tether: tether(Server::http(url), directory), journal, remote }
    }

    pub fn tether(&self) -> &Tether {
        &self.tether
    }

    /// False if the server was already down.
    pub async fn strike(&mut self, rng: &mut StdRng) -> bool {
        let Some(pid) = self.pid().await else { return false };
        // Unlike a pid, this cannot come to mean another process while we wait.
        let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { return false };
        let signal = |signal| pidfd_send_signal(&process, signal).is_ok();
        match rng.random_range(0..4) {
            0 => {
                self.tether.reconnect();
                true
            }
            1 => {
                let frozen = signal(Signal::STOP);
                sleep(LONGEST_FREEZE.mul_f64(rng.random())).await;
                signal(Signal::CONT);
                frozen
            }
            _ => {
                let killed = signal(Signal::KILL);
                if let Some(Remote { child, reservation }) = &mut self.remote {
                    child.wait().await.unwrap();
                    sleep(LONGEST_OUTAGE.mul_f64(rng.random())).await;
                    (*child, _) = launch(&self.journal, reservation).await;
                }
                killed
            }
        }
    }

    pub async fn recover(&self) {
        let answering = async {
            while self.pid().await.is_none() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        let recovered = timeout(RECOVERY, answering).await;
        assert!(recovered.is_ok(), "a healthy server stayed down: {:?}", self.tether.status());
    }

    /// Stops everything, and returns the journal.
    pub async fn finish(self) -> String {
        self.tether.shutdown().await;
        if let Some(mut remote) = self.remote {
            remote.child.kill().await.unwrap();
        }
        fs::read_to_string(self.journal).unwrap()
    }

    async fn pid(&self) -> Option<Pid> {
        let answer = self.tether.call_tool("pid", json!({})).await.ok()?;
        Pid::from_raw(answer.text().parse().unwrap())
    }
}

fn tether(server: Server, directory: &Path) -> Tether {
    let policy = Policy::new()
        .initial_backoff(Duration::from_millis(100))
        .keepalive_interval(Duration::from_secs(5))
        .wake_cooldown(Duration::from_secs(1));
    let server = server
        .host(Host::default().state_dir(directory))
        .policy(policy)
        .timeout(CALL_TIMEOUT)
        .keepalive_timeout(Duration::from_secs(1))
        .connect_timeout(Duration::from_secs(5));
    Tether::spawn(server).unwrap()
}

async fn launch(journal: &Path, reservation: &TcpSocket) -> (Child, String) {
    let port = reservation.local_addr().unwrap().port().to_string();
    let mut command = Command::new(PROGRAM);
    command.arg("--journal").arg(journal).args(["--http", &port]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (child, url.expect("the server prints its URL once it listens"))
}
