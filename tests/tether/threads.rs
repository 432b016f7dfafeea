//! Races between threads, which one thread on virtual time cannot have.

use std::{collections::BTreeMap, time::Duration};

use mcp_tether::{
    Delivery, Policy, Tether,
    testkit::{Mock, Script},
};
use serde_json::json;
use tokio::{task::JoinSet, time::timeout};

use crate::rig::*;

const CALLERS: u64 = 8;
const CALLS_EACH: u64 = 250;

async fn keep_calling(tether: Tether, caller: u64) -> Vec<(u64, Result<(), Delivery>)> {
    let mut outcomes = Vec::new();
    for number in caller * CALLS_EACH..(caller + 1) * CALLS_EACH {
        if number % 61 == 0 {
            tether.reconnect();
        }
        let outcome = tether.call_tool("work", json!({ "number": number })).await;
        let outcome = outcome.map(|result| assert_eq!(result.text(), number.to_string()));
        outcomes.push((number, outcome.map_err(|error| error.delivery())));
    }
    outcomes
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn crashes_and_reconnects_from_many_threads_lose_no_wakeup_and_repeat_no_call() {
    let mock = Mock::new().tool("work", |call| match call.nth() % 37 {
        0 => Script::new().crash(),
        _ => Script::new().text(call.arguments()["number"].to_string()),
    });
    let policy = Policy::new().max_backoff(Duration::from_millis(1)).max_reconnects(u32::MAX);
    let tether = Tether::connect(mock.server().policy(policy)).await.unwrap();
    let callers: JoinSet<_> =
        (0..CALLERS).map(|caller| keep_calling(tether.clone(), caller)).collect();
    let outcomes = timeout(secs(120), callers.join_all()).await.expect("a call hung");

    let mut runs = BTreeMap::new();
    for call in mock.received("tools/call") {
        *runs.entry(call.arguments()["number"].as_u64().unwrap()).or_insert(0) += 1;
    }
    for (number, outcome) in outcomes.into_iter().flatten() {
        match (outcome, runs.get(&number).unwrap_or(&0)) {
            (Ok(()), 1) | (Err(Delivery::NotRun), 0) | (Err(Delivery::Unknown), 0 | 1) => {}
            (_, runs) => panic!("call {number} ended as {outcome:?}, and ran {runs} times"),
        }
    }
    assert!(mock.sessions() > 20, "too few sessions to have raced");
}
