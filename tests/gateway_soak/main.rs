//! Hosts come and go on `mcp-tether serve --listen`, while its servers are killed and frozen.
//!
//! `SOAK_SECONDS` sets the length.
#![cfg(all(target_os = "linux", feature = "cli", feature = "testkit"))]

mod load;
mod wire;

use std::{collections::HashSet, env, fs, path::Path, process::Stdio, sync::mpsc, time::Duration};

use mcp_tether::{Host, ProtocolMode, Server, Tether};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::wire::Session;

const HOSTS: u64 = 50;
const SHARED: [&str; 3] = ["a", "b", "stateless"];
/// Usage is read after each round. The first warms up, and is the baseline for the others.
const ROUNDS: u64 = 4;
const DEFAULT_SECONDS: u64 = 8;
/// The allocator's own drift.
const MEMORY_SLACK_KIB: usize = 4 * 1024;

/// Every entry has the keys of `settings`.
async fn start_gateway(home: &Path, settings: Value) -> (Child, String) {
    let entry = |name: &str| {
        let mut arguments = vec!["--journal", name];
        arguments.extend((name == "stateless").then_some("--stateless"));
        let retry = json!({ "initial_backoff": 0.05, "max_backoff": 0.2, "max_reconnects": 1000 });
        let mut entry = settings.clone();
        entry["command"] = env!("CARGO_BIN_EXE_testkit-server").into();
        (entry["args"], entry["isolate"], entry["retry"]) =
            (json!(arguments), json!(name == "own"), retry);
        (name.to_owned(), entry)
    };
    let servers: Value = SHARED.into_iter().chain(["own"]).map(entry).collect();
    fs::write(home.join("mcp.json"), json!({ "mcpServers": servers }).to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-tether"));
    command.args(["serve", "--no-auth", "--listen", "127.0.0.1:0", "--config", "mcp.json"]);
    command
        .current_dir(home)
        .env("XDG_STATE_HOME", home)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut gateway = command.kill_on_drop(true).spawn().unwrap();
    let url = BufReader::new(gateway.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (gateway, url.unwrap())
}

fn connect(url: &str, server: &str, mode: ProtocolMode) -> Tether {
    connect_as(Host::default(), url, server, mode)
}

fn connect_as(host: Host, url: &str, server: &str, mode: ProtocolMode) -> Tether {
    let url = url.replace("/mcp", &format!("/servers/{server}/mcp"));
    Tether::spawn(Server::http(url).protocol(mode).host(host.without_state_dir())).unwrap()
}

/// The calls that were answered, and those that the gateway said had not run.
#[derive(Default)]
struct Tally {
    visits: usize,
    answered: Vec<String>,
    not_run: Vec<String>,
    unknown: usize,
    /// The log messages and requests that quoted a call after its reply.
    late: usize,
    resumed: usize,
}

/// One host after another, each with a few calls. Some leave in the middle of one.
async fn visit(url: String, seed: u64, end: Instant) -> Tally {
    let (mut rng, mut tally) = (StdRng::seed_from_u64(seed), Tally::default());
    while Instant::now() < end {
        tally.visits += 1;
        let server = if rng.random_ratio(1, 10) { "own" } else { SHARED[rng.random_range(0..3)] };
        let mode = if rng.random() { ProtocolMode::Legacy } else { ProtocolMode::Stateless };
        let (own, (sender, marked)) = (format!("mark-{seed}-{}-", tally.visits), mpsc::channel());
        let host = Host::default()
            .on_elicitation(|_| async { Ok(json!({ "action": "decline" })) })
            .on_message(move |_, _, line| {
                _ = line.contains("mark-").then(|| sender.send(line.to_owned()))
            });
        let tether = connect_as(host, &url, server, mode);
        for number in 0..rng.random_range(1..20) {
            let mark = format!("{own}{number}");
            let result = tether.call_tool("gossip", json!({ "message": mark })).await.unwrap();
            let delivery =
                serde_json::to_value(&result).unwrap()["_meta"]["mcp-tether/delivery"].take();
            match delivery.as_str() {
                Some("not_run") => tally.not_run.push(mark),
                Some(_) => tally.unknown += 1,
                None => {
                    assert_eq!(result.text(), mark, "a reply went to the wrong host");
                    tally.answered.push(mark);
                }
            }
            sleep(Duration::from_millis(rng.random_range(0..200))).await;
            if Instant::now() >= end {
                break;
            }
        }
        if rng.random() {
            _ = timeout(Duration::from_millis(20), tether.call_tool("sleep", json!({ "ms": 300 })))
                .await;
        }
        tether.shutdown().await;
        for line in marked.try_iter() {
            assert!(line.contains(&own), "{own} was sent {line}");
            tally.late += usize::from(
                line.contains("notifications/message") || line.contains("elicitation/create"),
            );
        }
    }
    tally
}

/// One host after another that stalls, drops a connection and resumes it, or vanishes in a call.
async fn misbehave(url: String, seed: u64, end: Instant) -> Tally {
    let mut vanished = Vec::new();
    let (mut rng, mut tally) = (StdRng::seed_from_u64(seed), Tally::default());
    while Instant::now() < end {
        tally.visits += 1;
        let Some(session) = Session::open(&url, SHARED[rng.random_range(0..3)]).await else {
            continue;
        };
        let mut call = session.call(1, "sleep", json!({ "ms": 800 })).await;
        let mut rest = match (seed + tally.visits as u64) % 3 {
            0 => {
                let _unread = session.send("GET", "", "").await;
                sleep(Duration::from_millis(1200)).await;
                call
            }
            1 => {
                // A call that fails at once has a plain response.
                let Some(event) = call.after("id:").await else {
                    vanished.push(session);
                    continue;
                };
                drop(call);
                tally.resumed += 1;
                session.send("GET", &format!("last-event-id: {event}\r\n"), "").await
            }
            _ => {
                vanished.push(session);
                continue;
            }
        };
        assert_eq!(rest.after("HTTP/1.1").await.unwrap(), "200 OK");
        let rest = rest.rest().await;
        assert_eq!(rest.matches(r#""result":"#).count(), 1, "{rest}");
        session.send("DELETE", "", "").await.rest().await;
    }
    // The gateway keeps these for an hour, which would look like a leak.
    for session in vanished {
        session.send("DELETE", "", "").await.rest().await;
    }
    tally
}

/// Gives the number of faults. A server that is frozen for good must be replaced.
async fn strike(url: &str, seed: u64, end: Instant) -> usize {
    let (mut rng, mut faults) = (StdRng::seed_from_u64(seed), 0);
    while Instant::now() < end {
        let tether = connect(url, SHARED[rng.random_range(0..3)], ProtocolMode::Stateless);
        let pid =
            tether.call_tool("pid", ()).await.unwrap().text().parse().ok().and_then(Pid::from_raw);
        if let Some(process) = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()) {
            let fault = rng.random_range(0..8);
            faults += usize::from(
                pidfd_send_signal(&process, if fault < 4 { Signal::KILL } else { Signal::STOP })
                    .is_ok(),
            );
            sleep(Duration::from_millis(rng.random_range(0..1000))).await;
            if fault < 7 {
                _ = pidfd_send_signal(&process, Signal::CONT);
            }
        }
        tether.shutdown().await;
    }
    faults
}

/// The gateway's memory in KiB and its descriptors, once every server works and no more than `most` are open.
async fn usage_at_rest(gateway: &Child, url: &str, most: usize) -> (usize, usize) {
    let (process, end) =
        (format!("/proc/{}", gateway.id().unwrap()), Instant::now() + Duration::from_secs(60));
    for server in SHARED {
        let tether = connect(url, server, ProtocolMode::Stateless);
        while tether.call_tool("echo", ()).await.unwrap().is_error() {
            assert!(Instant::now() < end, "`{server}` stays down");
        }
        tether.shutdown().await;
    }
    let descriptors = || fs::read_dir(format!("{process}/fd")).unwrap().count();
    while descriptors() > most {
        assert!(Instant::now() < end, "descriptors grew from {most} to {}", descriptors());
        sleep(Duration::from_millis(100)).await;
    }
    (memory_kib(gateway, "RssAnon:"), descriptors())
}

fn memory_kib(gateway: &Child, key: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.id().unwrap())).unwrap();
    status.split(key).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn no_reply_goes_astray_no_call_runs_twice_and_the_gateway_stays_flat() {
    let seconds = env::var("SOAK_SECONDS").map_or(DEFAULT_SECONDS, |text| text.parse().unwrap());
    let home = tempfile::tempdir().unwrap();
    let (gateway, url) =
        start_gateway(home.path(), json!({ "timeout": 2, "keepalive_timeout": 1 })).await;
    let (_, descriptors) = usage_at_rest(&gateway, &url, usize::MAX).await;
    let (mut tallies, mut faults, mut memory) = (Vec::new(), 0, Vec::new());
    for round in 0..ROUNDS {
        let end = Instant::now() + Duration::from_secs(seconds) / ROUNDS as u32;
        let mut hosts = JoinSet::from_iter(
            (0..HOSTS).map(|host| visit(url.clone(), round * HOSTS + host, end)),
        );
        for host in 0..3 {
            hosts.spawn(misbehave(url.clone(), round * HOSTS + host, end));
        }
        faults += strike(&url, round, end).await;
        tallies.extend(hosts.join_all().await);
        memory.push(usage_at_rest(&gateway, &url, descriptors).await.0);
    }
    assert!(
        memory.iter().all(|kib| *kib <= memory[0] + MEMORY_SLACK_KIB),
        "memory grew: {memory:?} KiB"
    );

    let mut ran = HashSet::new();
    for server in SHARED.into_iter().chain(["own"]) {
        for line in fs::read_to_string(home.path().join(server)).unwrap_or_default().lines() {
            let entry: Value = serde_json::from_str(line).unwrap();
            if let Some(mark) = entry["message"]["params"]["arguments"]["message"].as_str() {
                assert!(ran.insert(mark.to_owned()), "{mark} ran twice");
            }
        }
    }
    let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    assert!(tallies.iter().flat_map(|it| &it.answered).all(|mark| ran.contains(mark)));
    assert!(!tallies.iter().flat_map(|it| &it.not_run).any(|mark| ran.contains(mark)));
    assert!(faults > 0 && sum(|it| it.answered.len()) > 0 && sum(|it| it.resumed) > 0);
    println!(
        "{} hosts, {faults} faults; calls: {} answered, {} not run, {} unknown, {} resumed; {} late messages; {descriptors} descriptors; {memory:?} KiB",
        sum(|it| it.visits),
        sum(|it| it.answered.len()),
        sum(|it| it.not_run.len()),
        sum(|it| it.unknown),
        sum(|it| it.resumed),
        sum(|it| it.late),
    );
}
