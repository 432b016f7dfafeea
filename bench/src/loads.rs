//! The loads that are the same for every client.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{task::JoinSet, time::sleep};

use crate::{Client, Endpoint, Job, Load, Sample, meters};

const SMALL_BYTES: usize = 64;
/// Lets every client's buffers grow in the warm-up, however large the message is.
const FEWEST_CALLS: u64 = 3;
/// Servers that are started before memory is first read, to pay for what is allocated only once.
const FIRST_SERVERS: usize = 10;
const IDLE_SERVERS: usize = 100;
/// How long a client may keep a grown buffer for the next large message.
const GIVE_BACK_WITHIN: Duration = Duration::from_millis(1500);
const RECOVER_WITHIN: Duration = Duration::from_secs(10);

pub async fn run_load<C: Client>(job: &Job) -> Result<Sample> {
    let endpoint = &job.endpoint;
    match job.load {
        Load::Calls { in_flight, bytes, millis } => {
            calls::<C>(endpoint, in_flight, bytes, Duration::from_millis(millis)).await
        }
        Load::Start => start::<C>(endpoint).await,
        Load::Recover => recover::<C>(endpoint).await,
        Load::Idle => idle::<C>(endpoint).await,
        Load::GiveBack { bytes } => give_back::<C>(endpoint, bytes).await,
        Load::Fleet { .. } | Load::Rest { .. } => bail!("this client has no fleet"),
    }
}

async fn calls<C: Client>(
    endpoint: &Endpoint,
    in_flight: usize,
    bytes: usize,
    span: Duration,
) -> Result<Sample> {
    let client = Arc::new(C::connect(endpoint).await?.0);
    let memory_before = meters::memory_kib()?;
    keep_calling(&client, in_flight, bytes, span / 4).await?;
    let (began, cpu_before) = (Instant::now(), meters::cpu_seconds());
    let calls = keep_calling(&client, in_flight, bytes, span).await? as f64;
    let sample = Sample {
        seconds: began.elapsed().as_secs_f64() / calls,
        cpu_seconds: (meters::cpu_seconds() - cpu_before) / calls,
        memory_kib: meters::peak_memory_kib()? - memory_before,
        ..Sample::default()
    };
    Arc::into_inner(client).context("a caller is still running")?.close().await?;
    Ok(sample)
}

/// Runs one task for each call in flight, and counts the calls that they make.
async fn keep_calling<C: Client>(
    client: &Arc<C>,
    in_flight: usize,
    bytes: usize,
    span: Duration,
) -> Result<u64> {
    let messages: Vec<_> = (0..in_flight).map(|caller| Message::new(caller, bytes)).collect();
    let until = Instant::now() + span;
    let mut callers = JoinSet::new();
    for mut message in messages {
        let client = client.clone();
        callers.spawn(async move {
            while message.sent < FEWEST_CALLS || Instant::now() < until {
                message.echo(&*client).await?;
            }
            Ok(message.sent)
        });
    }
    callers.join_all().await.into_iter().sum()
}

async fn start<C: Client>(endpoint: &Endpoint) -> Result<Sample> {
    let began = Instant::now();
    let (client, tools) = C::connect(endpoint).await?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(tools > 0, "the client found no tools");
    client.close().await?;
    Ok(Sample { seconds, ..Sample::default() })
}

async fn recover<C: Client>(endpoint: &Endpoint) -> Result<Sample> {
    let (mut client, _) = C::connect(endpoint).await?;
    let victim = client.call("pid", "").await?;
    let pid = Pid::from_raw(victim.parse()?).context("the server has no process id")?;
    let began = Instant::now();
    kill_process(pid, Signal::KILL)?;
    while !client.call("pid", "").await.is_ok_and(|answerer| answerer != victim) {
        ensure!(began.elapsed() < RECOVER_WITHIN, "the server did not come back");
        client = client.revive(endpoint).await?;
    }
    let seconds = began.elapsed().as_secs_f64();
    client.close().await?;
    Ok(Sample { seconds, ..Sample::default() })
}

async fn idle<C: Client>(endpoint: &Endpoint) -> Result<Sample> {
    let mut clients = Vec::with_capacity(FIRST_SERVERS + IDLE_SERVERS);
    let mut readings = [0.0; 2];
    for (reading, servers) in readings.iter_mut().zip([FIRST_SERVERS, IDLE_SERVERS]) {
        for _ in 0..servers {
            let (client, _) = C::connect(endpoint).await?;
            Message::new(0, SMALL_BYTES).echo(&client).await?;
            clients.push(client);
        }
        *reading = meters::memory_kib()?;
    }
    let sample = Sample {
        memory_kib: (readings[1] - readings[0]) / IDLE_SERVERS as f64,
        watchdog_kib: meters::watchdogs_kib()? / clients.len() as f64,
        ..Sample::default()
    };
    for client in clients {
        client.close().await?;
    }
    Ok(sample)
}

async fn give_back<C: Client>(endpoint: &Endpoint, bytes: usize) -> Result<Sample> {
    let (client, _) = C::connect(endpoint).await?;
    Message::new(0, SMALL_BYTES).echo(&client).await?;
    let before = meters::memory_kib()?;
    Message::new(0, bytes).echo(&client).await?;
    sleep(GIVE_BACK_WITHIN).await;
    let memory_kib = meters::memory_kib()? - before;
    client.close().await?;
    Ok(Sample { memory_kib, ..Sample::default() })
}

/// A text that differs for each caller and each call, so that no other reply can pass for its own.
struct Message {
    text: String,
    sent: u64,
}

impl Message {
    fn new(caller: usize, bytes: usize) -> Self {
        let mut text = "x".repeat(bytes);
        text.replace_range(8..12, &format!("{caller:04}"));
        Self { text, sent: 0 }
    }

    async fn echo(&mut self, client: &impl Client) -> Result<()> {
        self.sent += 1;
        let stamp: [u8; 8] = std::array::from_fn(|at| b'a' + (self.sent >> (4 * at) & 15) as u8);
        self.text.replace_range(..stamp.len(), str::from_utf8(&stamp)?);
        let reply = client.call("echo", &self.text).await?;
        ensure!(reply == self.text, "the reply is not the message that was sent");
        Ok(())
    }
}
