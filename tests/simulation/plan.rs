//! What a seed decides before the run: the settings, and what the host does when.

use std::time::Duration;

use mcp_tether::{Policy, ProtocolMode};
use rand::{RngExt, rngs::SmallRng};

/// Few and round, so that timers, faults and calls often fall on the same instant.
const SPANS_MS: [u64; 12] = [0, 0, 0, 1, 1, 100, 1000, 1000, 2000, 5000, 10_000, 40_000];

pub fn pick<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

pub fn span(rng: &mut SmallRng) -> Duration {
    Duration::from_millis(pick(rng, &SPANS_MS))
}

fn seconds(rng: &mut SmallRng, choices: &[u64]) -> Duration {
    Duration::from_secs(pick(rng, choices))
}

#[derive(Debug)]
pub struct Plan {
    pub policy: Policy,
    pub mode: ProtocolMode,
    pub stateless: bool,
    /// The real HTTP transport, in front of a server that answers with any status.
    pub is_http: bool,
    /// Every tool call becomes a task, but on HTTP.
    pub has_tasks: bool,
    pub timeout: Duration,
    pub connect_timeout: Duration,
    pub keepalive_timeout: Duration,
    pub max_concurrent_calls: usize,
    pub jitter_seed: u64,
    /// The chance that a host's call meets a fault.
    pub call_fault_rate: f64,
    /// The same for anything else. An attempt takes several steps, so a high rate lets no call through.
    pub fault_rate: f64,
    /// When the first session stops answering, whatever else befalls it.
    pub freezes_at: Option<Duration>,
    /// Each action, after a wait.
    pub actions: Vec<(Duration, Action)>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Call {
        kind: CallKind,
        dropped_after: Option<Duration>,
    },
    Reconnect,
    /// The clock jumps, as it does for a process that was stopped.
    Pause(Duration),
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Tool,
    ToolSafeToRepeat,
    ToolWithBrokenCallback,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The faults stop, and the tether must come back by itself.
    Recovery,
    Shutdown,
    LastHandleDropped,
}

impl Plan {
    pub fn draw(rng: &mut SmallRng) -> Self {
        let policy = Policy::new()
            .max_initial_retries(pick(rng, &[0, 1, 3]))
            .max_reconnects(pick(rng, &[0, 1, 5]))
            .wake_cooldown(seconds(rng, &[0, 1, 10]))
            .parked_probe_interval(seconds(rng, &[20, 60]))
            .keepalive_interval(seconds(rng, &[10, 40, 180]))
            .idle_timeout(seconds(rng, &[0, 0, 1, 10]))
            .max_lifetime(seconds(rng, &[0, 0, 2, 20]));
        Self {
            policy,
            mode: pick(rng, &[ProtocolMode::Auto, ProtocolMode::Stateless]),
            stateless: rng.random_bool(0.3),
            is_http: rng.random_bool(0.2),
            has_tasks: rng.random_bool(0.25),
            timeout: seconds(rng, &[1, 2, 5, 30]),
            connect_timeout: seconds(rng, &[2, 10, 60]),
            keepalive_timeout: seconds(rng, &[1, 5, 30]),
            max_concurrent_calls: pick(rng, &[1, 2, 1024, 1024]),
            jitter_seed: rng.random(),
            call_fault_rate: pick(rng, &[0.2, 0.5, 0.9]),
            fault_rate: pick(rng, &[0.0, 0.05, 0.15, 0.4]),
            freezes_at: None,
            actions: (0..rng.random_range(1..16)).map(|_| (span(rng), Action::draw(rng))).collect(),
            ending: pick(rng, &[Ending::Recovery, Ending::Shutdown, Ending::LastHandleDropped]),
        }
    }
}

impl Action {
    fn draw(rng: &mut SmallRng) -> Self {
        let kind = match rng.random_range(0..100) {
            0 => return Self::Shutdown,
            1..12 => return Self::Reconnect,
            12..22 => CallKind::Read,
            22..32 => CallKind::ToolSafeToRepeat,
            32..38 => return Self::Pause(span(rng)),
            38..43 => CallKind::ToolWithBrokenCallback,
            _ => CallKind::Tool,
        };
        Self::Call { kind, dropped_after: rng.random_bool(0.2).then(|| span(rng)) }
    }
}
