//! Numbered calls to one server, and their audit against that server's journal.

use std::time::Duration;

use mcp_tether::{Delivery, Tether};
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// So far past its timeout that no load on the machine explains it.
const HUNG: Duration = Duration::from_secs(20);
const LONGEST_GAP: Duration = Duration::from_millis(800);
/// Half of the calls take up to this long, so that faults find some in flight.
const LONGEST_WORK_MS: u64 = 600;

#[derive(Debug, Default)]
pub struct Tally {
    pub succeeded: usize,
    pub not_run: usize,
    pub unknown: usize,
}

pub struct Calls {
    rng: StdRng,
    /// By the call's number.
    outcomes: Vec<Result<(), Delivery>>,
}

impl Calls {
    pub fn new(rng: StdRng) -> Self {
        Self { rng, outcomes: Vec::new() }
    }

    /// Calls start whether or not earlier ones have ended.
    pub async fn make_until(&mut self, tether: &Tether, end: Instant) {
        let mut running = JoinSet::new();
        loop {
            if Instant::now() < end {
                sleep(LONGEST_GAP.mul_f64(self.rng.random())).await;
                let work =
                    self.rng.random_bool(0.5).then(|| self.rng.random_range(0..LONGEST_WORK_MS));
                running.spawn(call(tether.clone(), self.outcomes.len(), work));
                self.outcomes.push(Err(Delivery::Unknown));
            } else if running.is_empty() {
                return;
            } else {
                sleep(LONGEST_GAP / 10).await;
            }
            while let Some(ended) = running.try_join_next() {
                let (number, outcome) = ended.unwrap();
                self.outcomes[number] = outcome;
            }
        }
    }

    pub fn audit(&self, journal: &str, tally: &mut Tally) {
        let mut runs = vec![0; self.outcomes.len()];
        // A server that is killed in the middle of a write had not yet acted on that message.
        for entry in journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            if let Some(number) = entry["message"]["params"]["arguments"]["number"].as_u64() {
                runs[usize::try_from(number).unwrap()] += 1;
            }
        }
        for (number, (outcome, runs)) in self.outcomes.iter().zip(runs).enumerate() {
            match (outcome, runs) {
                (Ok(()), 1) => tally.succeeded += 1,
                (Err(Delivery::NotRun), 0) => tally.not_run += 1,
                (Err(Delivery::Unknown), 0 | 1) => tally.unknown += 1,
                _ => panic!("call {number} ended as {outcome:?}, and ran {runs} times"),
            }
        }
    }
}

async fn call(tether: Tether, number: usize, work: Option<u64>) -> (usize, Result<(), Delivery>) {
    let (tool, expected) = match work {
        Some(_) => ("sleep", "slept".to_owned()),
        None => ("echo", format!("call {number}")),
    };
    let arguments = json!({ "number": number, "message": expected, "ms": work });
    let outcome = timeout(HUNG, tether.call_tool(tool, arguments)).await;
    let outcome = outcome.unwrap_or_else(|_| panic!("call {number} hung: {:?}", tether.status()));
    let checked = outcome.map(|result| assert_eq!(result.text(), expected));
    (number, checked.map_err(|error| error.delivery()))
}
