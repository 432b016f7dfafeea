//! The whole `Tether` against a hostile server, on virtual time.
//!
//! One seed fixes the settings, what the host does and every fault. `SIMULATION_SEEDS` is a range
//! such as `0..1000000`, or one seed, which is replayed with its trace.
#![cfg(feature = "http")]

mod audit;
mod frozen;

mod host;
mod http;
mod plan;
mod request;
mod server;
mod tasks;
mod world;

use std::{cell::Cell, collections::BTreeMap, env, ops::Range, panic, sync::Once};

use crate::world::{Trace, World};

const DEFAULT_SEEDS: Range<u64> = 0..2000;
/// In this many seeds, every situation that the audit counts is all but certain to come up.
const ENOUGH_TO_COVER: u64 = 2000;
const REPLAYED_SEEDS: usize = 200;

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("SIMULATION_SEEDS") else { return DEFAULT_SEEDS };
    let number = |part: &str| {
        part.parse().unwrap_or_else(|_| panic!("SIMULATION_SEEDS is N or N..M, not {text:?}"))
    };
    let seeds = match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    };
    assert!(!seeds.is_empty(), "SIMULATION_SEEDS={text} holds no seed");
    seeds
}

thread_local! {
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// tokio swallows the panic of a background task, and the run must fail all the same.
fn notice_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICKED.set(true);
            report(panic);
        }));
    });
}

/// Runs and audits one seed. On any failure it prints the trace and how to replay it.
fn simulate(seed: u64) -> Trace {
    notice_panics();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let world = runtime.block_on(async { World::new(seed) });
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        runtime.block_on(host::run(&world));
        audit::check(&world.plan, &world.trace());
    }));
    assert!(
        outcome.is_ok() && !PANICKED.take(),
        "{:?}\n{}seed {seed} failed. Replay it with:\n\
         SIMULATION_SEEDS={seed} cargo test --all-features --test simulation -- --nocapture every_seed",
        world.plan,
        world.trace(),
    );
    world.trace()
}

#[test]
fn every_seed_keeps_every_guarantee() {
    let seeds = seeds();
    let count = seeds.end - seeds.start;
    let mut situations = BTreeMap::new();
    for seed in seeds.clone() {
        let trace = simulate(seed);
        if count == 1 {
            println!("{trace}");
        }
        audit::count_situations(&trace, &mut situations);
    }
    println!("seeds {seeds:?}: {situations:?}");
    if count >= ENOUGH_TO_COVER {
        for situation in audit::expected_situations() {
            assert!(situations.contains_key(&situation), "no seed reached {situation:?}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in seeds().take(REPLAYED_SEEDS) {
        assert_eq!(simulate(seed).to_string(), simulate(seed).to_string(), "seed {seed}");
    }
}
