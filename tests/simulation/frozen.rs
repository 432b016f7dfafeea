//! What a server that freezes costs a host with the usual timeout of 60 s.

use std::time::Duration;

use mcp_tether::{Policy, Tether};
use rand::{RngExt, rngs::SmallRng};
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::{
    plan::{Plan, pick},
    seeds,
    server::server,
    world::World,
};

const HOST_TIMEOUT: Duration = Duration::from_secs(60);
const LATEST_FREEZE: Duration = Duration::from_secs(400);
/// Each seed is a long run of calls, so a thousandth of the others' number is plenty.
const MOST_SEEDS: usize = 1000;

/// The default settings, and no other fault. The timeout is the host's own, or ours.
fn plan(rng: &mut SmallRng) -> Plan {
    Plan {
        policy: Policy::new(),
        is_http: false,
        has_tasks: false,
        timeout: pick(rng, &[HOST_TIMEOUT, Duration::from_secs(300)]),
        keepalive_timeout: Duration::from_secs(30),
        call_fault_rate: 0.0,
        fault_rate: 0.0,
        freezes_at: Some(rng.random_range(Duration::from_millis(1)..LATEST_FREEZE)),
        ..Plan::draw(rng)
    }
}

async fn failed_calls(seed: u64) -> usize {
    let world = World::planned(seed, plan);
    let tether = Tether::connect(server(&world)).await.unwrap();
    let (end, mut failed) = (Instant::now() + 2 * LATEST_FREEZE, 0);
    while Instant::now() < end {
        let call = timeout(HOST_TIMEOUT, tether.call_tool("work", json!({ "call": "0" })));
        if matches!(call.await, Ok(Ok(_))) {
            world.pause(world.span() * world.pick(&[1, 10])).await;
        } else {
            // The worst case is a host that tries again at once.
            failed += 1;
        }
    }
    failed
}

#[tokio::test(start_paused = true)]
async fn a_frozen_server_costs_one_failed_call_at_most() {
    let mut costs = [0; 2];
    for seed in seeds().take(MOST_SEEDS) {
        let failed = failed_calls(seed).await;
        assert!(failed <= 1, "seed {seed} lost {failed} calls");
        costs[failed] += 1;
    }
    println!("frozen servers that cost no call, and one: {costs:?}");
    assert!(seeds().count() < MOST_SEEDS || costs[1] > 0, "no call met a frozen server");
}
