//! Calls to real servers that are killed, frozen and restarted at random.
//!
//! `SOAK_SECONDS` sets the length, and `SOAK_SEED` the choice of faults.
#![cfg(all(target_os = "linux", feature = "testkit", feature = "stdio", feature = "http"))]

mod calls;
mod usage;
mod victim;

use std::{env, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    calls::{Calls, Tally},
    usage::Usage,
    victim::Victim,
};

const SERVERS_OF_EACH_KIND: usize = 50;
const DEFAULT_SECONDS: u64 = 8;
/// Usage is read after each round. The first warms up, and is the baseline for the others.
const ROUNDS: u32 = 4;
/// The longest wait between two faults of one server. The mean is half of it.
const LONGEST_PEACE: Duration = Duration::from_secs(20);

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
    })
}

struct Subject {
    victim: Victim,
    calls: Calls,
    rng: StdRng,
    faults: usize,
}

impl Subject {
    async fn endure(mut self, end: Instant) -> Self {
        let tether = self.victim.tether().clone();
        let faults = async {
            loop {
                let peace = LONGEST_PEACE.mul_f64(self.rng.random());
                if Instant::now() + peace >= end {
                    break;
                }
                sleep(peace).await;
                self.faults += usize::from(self.victim.strike(&mut self.rng).await);
            }
        };
        tokio::join!(faults, self.calls.make_until(&tether, end));
        self.victim.recover().await;
        self
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_call_hangs_or_runs_twice_and_usage_stays_flat() {
    let length = Duration::from_secs(setting("SOAK_SECONDS", DEFAULT_SECONDS));
    let mut seeds = StdRng::seed_from_u64(setting("SOAK_SEED", 1));
    let directory = tempfile::tempdir().unwrap();
    let at_start = Usage::now();

    let mut subjects = Vec::new();
    for number in 0..2 * SERVERS_OF_EACH_KIND {
        let victim = match number % 2 {
            0 => Victim::on_stdio(directory.path(), number),
            _ => Victim::on_http(directory.path(), number).await,
        };
        victim.recover().await;
        let calls = Calls::new(StdRng::from_rng(&mut seeds));
        subjects.push(Subject { victim, calls, rng: StdRng::from_rng(&mut seeds), faults: 0 });
    }

    let mut readings = Vec::new();
    for round in 1..=ROUNDS {
        let end = Instant::now() + length / ROUNDS;
        let running: JoinSet<_> = subjects.drain(..).map(|subject| subject.endure(end)).collect();
        subjects = running.join_all().await;
        let usage = Usage::now();
        println!("after round {round}: {usage:?}");
        readings.push(usage);
    }

    let (mut tally, mut faults) = (Tally::default(), 0);
    for subject in subjects {
        let journal = subject.victim.finish().await;
        subject.calls.audit(&journal, &mut tally);
        faults += subject.faults;
    }
    println!("{length:?}, {faults} faults: {tally:?}");
    assert!(faults > 0 && tally.unknown > 0, "no fault met a call, so nothing was shown");
    assert!(tally.succeeded > tally.unknown + tally.not_run, "most calls must get through");
    for later in &readings[1..] {
        later.assert_level_with(&readings[0]);
    }
    at_start.assert_regained().await;
}
