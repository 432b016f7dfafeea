//! With `end_detached`, a descendant ends with its server though it has left the group.

use rustix::process::Pid;

use crate::{host_process::HostProcess, support::*};

/// Detaches two programs that ignore SIGTERM, and whose parents exit. The first is started at once.
/// The second waits for the file `go`, and has no variables.
const DETACHES: &str = r#"
    browser='trap "" TERM; echo $$ >>browsers; exec sleep 100'
    (setsid sh -c "$browser" >/dev/null 2>&1 &)
    (until [ -e go ]; do sleep 0.05; done; env -i setsid sh -c "$browser" >/dev/null 2>&1 &) &
    exec "$0""#;

async fn browsers(dir: &TestDir) -> Vec<Pid> {
    dir.write("go", "");
    eventually("both were started", || dir.pids("browsers").len() == 2).await;
    dir.pids("browsers")
}

#[tokio::test]
async fn they_are_gone_before_a_crashed_server_restarts_and_those_of_another_server_stay() {
    let (dir, other_dir) = (TestDir::new(), TestDir::new());
    let tether = connect(dir.shell(DETACHES).end_detached(true)).await;
    let other = connect(other_dir.shell(DETACHES).end_detached(true)).await;
    let (old, others) = (browsers(&dir).await, browsers(&other_dir).await);
    // Or the next server's second program could clear its variables before the other mark is set.
    std::fs::remove_file(dir.path("go")).unwrap();
    tether.call_tool("exit", ()).await.unwrap_err();
    server_pid(&tether).await;
    assert!(!old.into_iter().any(is_alive));
    assert!(others.iter().copied().all(is_alive));
    tokio::join!(tether.shutdown(), other.shutdown());
    assert!(!dir.pids("browsers").into_iter().chain(others).any(is_alive));
}

#[tokio::test]
async fn they_are_left_by_default() {
    let dir = TestDir::new();
    let tether = connect(dir.shell(DETACHES)).await;
    let browsers = browsers(&dir).await;
    tether.shutdown().await;
    assert!(browsers.iter().copied().all(is_alive));
    browsers.into_iter().for_each(kill);
}

#[tokio::test]
async fn one_gets_sigterm_and_the_time_to_save() {
    let dir = TestDir::new();
    let browser = r#"trap "sleep 0.3; : > saved; exit" TERM; : > ready; sleep 60 & wait"#;
    let server = dir.shell(&format!(r#"setsid sh -c '{browser}' & exec "$0""#));
    let tether = connect(server.end_detached(true)).await;
    eventually("it was ready", || dir.path("ready").exists()).await;
    tether.shutdown().await;
    assert!(dir.path("saved").exists());
}

#[tokio::test]
async fn they_end_with_a_killed_host() {
    let dir = TestDir::new();
    let mut host = HostProcess::serving(&dir, "end_detached", DETACHES);
    let browsers = browsers(&dir).await;
    host.kill();
    eventually("they ended", || !browsers.iter().copied().any(is_alive)).await;
}

#[tokio::test]
async fn a_later_host_ends_them_if_the_watchdog_was_killed_too() {
    let dir = TestDir::new();
    let mut host = HostProcess::serving(&dir, "end_detached", DETACHES);
    let browsers = browsers(&dir).await;
    let record = std::fs::read(&dir.pid_files()[0]).unwrap();
    let record: serde_json::Value = serde_json::from_slice(&record).unwrap();
    kill(pid(&record["watchdog"]["pid"].to_string()));
    host.kill();
    connect(dir.server(&[])).await.shutdown().await;
    assert!(!browsers.into_iter().any(is_alive));
}
