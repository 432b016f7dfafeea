//! The loads that need a fleet.

use std::{
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bench::{Endpoint, Sample, meters};
use mcp_tether::{Config, Fleet};
use serde_json::json;
use tokio::{sync::oneshot, time::sleep};

use crate::server;

/// What follows a start and a call is over by then: saving the tool cache, and the watch for 5 s of silence.
const SETTLING: Duration = Duration::from_secs(7);
const SHORTEST_REST: Duration = Duration::from_secs(5);
/// The first keepalive is due after three minutes.
const LONGEST_REST: Duration = Duration::from_secs(120);

pub async fn grow(endpoint: &Endpoint, servers: usize, tools_each: usize) -> Result<Sample> {
    let (began, cpu_before) = (Instant::now(), meters::cpu_seconds());
    let memory_before = meters::memory_kib()?;
    let fleet = start(endpoint, servers).await?;
    let sample = Sample {
        seconds: began.elapsed().as_secs_f64(),
        cpu_seconds: meters::cpu_seconds() - cpu_before,
        memory_kib: meters::peak_memory_kib()? - memory_before,
        ..Sample::default()
    };
    ensure!(fleet.tools().len() == servers * tools_each, "the catalog is not complete");
    fleet.shutdown().await;
    Ok(sample)
}

pub async fn rest(endpoint: &Endpoint, servers: usize) -> Result<Sample> {
    let fleet = start(endpoint, servers).await?;
    // A server that has answered nothing is probed after 30 s.
    for at in 0..servers {
        fleet.call_server_tool(&format!("s{at}"), "pid", ()).await?;
    }
    sleep(SETTLING).await;
    // A thread keeps the time, because a timer of our own would wake the runtime several times.
    let (over, rest) = oneshot::channel();
    let (input_ended, end_of_input) = mpsc::channel();
    thread::spawn(move || input_ended.send(io::read_to_string(io::stdin())));
    thread::spawn(move || {
        thread::sleep(SHORTEST_REST);
        _ = end_of_input.recv_timeout(LONGEST_REST - SHORTEST_REST);
        over.send(())
    });
    let (began, sleeps_before) = (Instant::now(), meters::sleeps()?);
    rest.await?;
    let sample = Sample {
        seconds: began.elapsed().as_secs_f64(),
        // The last wake is the end of the rest.
        wakes: meters::sleeps()? - sleeps_before - 1.0,
        ..Sample::default()
    };
    fleet.shutdown().await;
    Ok(sample)
}

/// Starts the servers, builds the catalog, and calls its last tool.
async fn start(endpoint: &Endpoint, servers: usize) -> Result<Fleet> {
    let config: Config = (0..servers).map(|at| (format!("s{at}"), server(endpoint))).collect();
    let fleet = Fleet::start(config);
    fleet.settled().await;
    let tools = fleet.tools();
    ensure!(tools.len() >= 2 * servers, "some servers did not start");
    let echo = tools.iter().rfind(|tool| tool.tool().name() != "pid").map(|tool| tool.name());
    let reply = fleet.call_tool(echo.unwrap_or_default(), json!({ "message": "hi" })).await?;
    ensure!(reply.text() == "hi", "the reply is not the message that was sent");
    Ok(fleet)
}
