//! `mcp-tether serve --listen` in front of a stdio server, beside the `mcp-proxy` crate.

mod host;
mod proxy;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bench::{Load, Sample};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{runtime::Builder, task::JoinSet, time::sleep};

use self::{
    host::Host,
    proxy::{Kind, Proxy},
};
use crate::{
    report::{Bound, Row},
    rounds::Rounds,
    runner::{Cores, Runner, Transport},
    scale::growth,
};

const ROUNDS: usize = 9;
const WARM_UP: Duration = Duration::from_millis(100);
const MEASURED: Duration = Duration::from_millis(400);
const CALLS_OF_EACH_HOST: usize = 10;

pub fn all(runner: &Runner) -> Result<Vec<Row>> {
    let both = [Kind::Ours, Kind::Peer];
    let one = interleave(runner, both, both, async |proxy, _| calls(proxy, 1).await)?;
    let many = interleave(runner, both, both, async |proxy, _| calls(proxy, 64).await)?;
    let idle = interleave(runner, both, both, async |proxy, _| idle(proxy).await)?;
    let compared = |title: &str, rounds: &Rounds<2>, figure: fn(Sample) -> f64, bound| {
        let figures = rounds.of(figure);
        Row::of_all(title, figures.medians()).judged(
            figures.median(|[ours, peer]| ours / peer),
            "× the crate",
            bound,
        )
    };

    let recovery = interleave(runner, [Kind::Ours], [()], async |proxy, ()| recover(proxy).await)?;
    let start = runner.stage(Load::Start, Transport::Stdio, Cores::Any)?;
    let start = runner.interleave(ROUNDS, [("floor", &start)])?;
    let [[recovery], [start]] =
        [recovery, start].map(|it| it.of(|sample| sample.seconds * 1e3).medians());

    let crowds = interleave(runner, [Kind::Ours; 2], [100, 1000], crowd)?;
    Ok(vec![
        compared(
            "One call at a time: CPU µs a call",
            &one,
            |it| it.cpu_seconds * 1e6,
            Bound::AtMost(0.333),
        ),
        compared("64 in flight: calls/s", &many, |it| 1.0 / it.seconds, Bound::AtLeast(2.0)),
        compared("Idle memory: MiB", &idle, |it| it.memory_kib / 1024.0, Bound::Below(1.0)),
        Row::of_ours("Kill to a host's next good call: ms", recovery).judged(
            recovery - start,
            "ms over the server's start",
            Bound::AtMost(10.0),
        ),
        growth("100 to 1,000 hosts", "CPU ms", crowds.of(|sample| sample.cpu_seconds * 1e3)),
        growth("100 to 1,000 hosts", "further MiB", crowds.of(|sample| sample.memory_kib / 1024.0)),
    ])
}

/// Each sample has a fresh proxy.
fn interleave<T: Copy, const N: usize>(
    runner: &Runner,
    kinds: [Kind; N],
    settings: [T; N],
    measure: impl AsyncFn(&Proxy, T) -> Result<Sample>,
) -> Result<Rounds<N>> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    Rounds::interleave(ROUNDS, std::array::from_fn(|turn| turn), |turn| {
        runtime.block_on(measure(&Proxy::start(runner, kinds[turn])?, settings[turn]))
    })
}

/// The time and the proxy's CPU for one call, with each host making one after another.
async fn calls(proxy: &Proxy, in_flight: usize) -> Result<Sample> {
    let mut hosts = Vec::new();
    for _ in 0..in_flight {
        hosts.push(Host::connect(&proxy.address).await?);
    }
    let mut sample = Sample::default();
    for length in [WARM_UP, MEASURED] {
        let (began, cpu, mut count) = (Instant::now(), proxy.cpu_seconds()?, 0.0);
        let calling = JoinSet::from_iter(hosts.drain(..).map(|mut host| async move {
            let mut count = 0.0;
            while began.elapsed() < length {
                host.checked_echo().await?;
                count += 1.0;
            }
            anyhow::Ok((host, count))
        }));
        for outcome in calling.join_all().await {
            let (host, calls) = outcome?;
            hosts.push(host);
            count += calls;
        }
        sample.seconds = began.elapsed().as_secs_f64() / count;
        sample.cpu_seconds = (proxy.cpu_seconds()? - cpu) / count;
    }
    Ok(sample)
}

/// With one host that has made one call.
async fn idle(proxy: &Proxy) -> Result<Sample> {
    let mut host = Host::connect(&proxy.address).await?;
    host.checked_echo().await?;
    sleep(WARM_UP).await;
    Ok(Sample { memory_kib: proxy.memory_kib()?, ..Sample::default() })
}

async fn recover(proxy: &Proxy) -> Result<Sample> {
    let mut host = Host::connect(&proxy.address).await?;
    let pid = host.server_pid().await?;
    let began = Instant::now();
    kill_process(Pid::from_raw(pid).context("no pid")?, Signal::KILL)?;
    while !host.echo().await? {
        ensure!(began.elapsed() < Duration::from_secs(10), "the server did not come back");
    }
    let seconds = began.elapsed().as_secs_f64();
    ensure!(host.server_pid().await? != pid, "the old server has answered");
    Ok(Sample { seconds, ..Sample::default() })
}

/// What it costs the proxy that so many hosts connect, keep a stream open, and take turns to call.
async fn crowd(proxy: &Proxy, size: usize) -> Result<Sample> {
    let (memory, cpu) = (idle(proxy).await?.memory_kib, proxy.cpu_seconds()?);
    let mut hosts = Vec::new();
    for _ in 0..size {
        let host = Host::connect(&proxy.address).await?;
        hosts.push((host.listen().await?, host));
    }
    for _ in 0..CALLS_OF_EACH_HOST {
        for (_, host) in &mut hosts {
            host.checked_echo().await?;
        }
    }
    let (cpu_seconds, memory_kib) = (proxy.cpu_seconds()? - cpu, proxy.memory_kib()? - memory);
    Ok(Sample { cpu_seconds, memory_kib, ..Sample::default() })
}
