//! Stopping a healthy server to free its resources, and waking it again.

use mcp_tether::{Policy, Server, State::*, testkit::Mock};
use tokio::time::{Instant, sleep};

use crate::rig::*;

fn idling(mock: &Mock, seconds: u64) -> Server {
    mock.server().policy(Policy::new().idle_timeout(secs(seconds)))
}

fn ageing(mock: &Mock, seconds: u64) -> Server {
    mock.server().policy(Policy::new().max_lifetime(secs(seconds)))
}

#[tokio::test(start_paused = true)]
async fn both_limits_are_off_by_default() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    sleep(secs(2 * 24 * 3600)).await;
    assert_eq!((rig.state(), mock.sessions()), (Connected, 1));
}

#[tokio::test(start_paused = true)]
async fn row_12_an_idle_server_is_stopped_and_keeps_its_tools() {
    let mock = mock();
    let mut rig = Rig::proven(idling(&mock, 20)).await;
    assert_took(timed(rig.enters(Recycled)).await.1, 20);
    sleep(secs(5000)).await;
    assert_eq!((rig.state(), mock.sessions(), mock.live_sessions()), (Recycled, 1, 0));
    assert_eq!(rig.tool_names().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_server_with_a_subscription_is_not_idle_and_comes_back_after_its_lifetime() {
    let mock = mock();
    let policy = Policy::new().idle_timeout(secs(20)).max_lifetime(secs(400));
    let rig = Rig::proven(mock.server().policy(policy)).await;
    rig.tether.subscribe("test://greeting").await.unwrap();
    sleep(secs(390)).await;
    assert_eq!((rig.state(), mock.sessions()), (Connected, 1));
    sleep(secs(100)).await;
    assert_eq!((rig.state(), mock.sessions()), (Connected, 2));
    assert_eq!(mock.received("resources/subscribe").len(), 2);

    rig.tether.unsubscribe("test://greeting").await.unwrap();
    sleep(secs(5000)).await;
    assert_eq!((rig.state(), mock.sessions(), mock.live_sessions()), (Recycled, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn row_15_a_call_a_reconnect_and_ready_each_wake_it_for_free() {
    let policy = Policy::new().idle_timeout(secs(20)).max_reconnects(0);
    let mut rig = Rig::connect(mock().server().policy(policy)).await;
    for round in 0..9 {
        rig.enters(Recycled).await;
        match round % 3 {
            0 => rig.tether.reconnect(),
            1 => rig.tether.ready().await.unwrap(),
            _ => drop(rig.call("echo").await.unwrap()),
        }
        assert_took(timed(rig.enters(Connecting)).await.1, 0);
        rig.enters(Connected).await;
    }
}

#[tokio::test(start_paused = true)]
async fn idleness_runs_from_the_end_of_the_last_call() {
    let mut rig = Rig::connect(idling(&mock(), 20)).await;
    rig.call("slow").await.unwrap();
    assert_took(timed(rig.enters(Recycled)).await.1, 20);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_ends_its_use() {
    let mut rig = Rig::connect(idling(&mock(), 20)).await;
    let call = rig.start("hang").await;
    sleep(secs(50)).await;
    call.abort();
    assert_took(timed(rig.enters(Recycled)).await.1, 20);
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_not_use() {
    let mock = mock();
    let mut rig = Rig::connect(idling(&mock, 1000)).await;
    assert_took(timed(rig.enters(Recycled)).await.1, 1000);
    assert!(count(&mock, "ping") >= 5);
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_probe_does_not_put_recycling_off() {
    let mut rig = Rig::connect(idling(&mock().on("ping", hang), 40)).await;
    assert_took(timed(rig.enters(Recycled)).await.1, 40);
}

#[tokio::test(start_paused = true)]
async fn the_lifetime_runs_from_the_start_of_the_session() {
    let mut rig = Rig::connect(ageing(&mock(), 50)).await;
    sleep(secs(45)).await;
    rig.call("echo").await.unwrap();
    assert_took(timed(rig.enters(Recycled)).await.1, 5);
}

#[tokio::test(start_paused = true)]
async fn the_lifetime_never_interrupts_a_call() {
    let mut rig = Rig::connect(ageing(&mock(), 10)).await;
    assert_eq!(rig.call("slow").await.unwrap(), "done");
    assert_took(timed(rig.enters(Recycled)).await.1, 0);
}

#[tokio::test(start_paused = true)]
async fn calls_that_overlap_until_twice_the_lifetime_make_new_ones_wait() {
    let mock = mock();
    let rig = Rig::connect(ageing(&mock, 30)).await;
    let start = Instant::now();
    let running = rig.start("slow").await;
    sleep(secs(59)).await;
    assert_took(timed(rig.call("echo")).await.1, 0);

    sleep(secs(2)).await;
    rig.call("echo").await.unwrap();
    assert_took(start.elapsed(), 100);
    assert_eq!(running.await.unwrap().unwrap(), "done");
    assert_eq!(seen(&mock, "tools/call", 3).await.session(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_at_the_very_moment_of_recycling_runs_once() {
    let mock = mock();
    let rig = Rig::proven(idling(&mock, 20)).await;
    for _ in 0..20 {
        sleep(secs(20)).await;
        rig.call("echo").await.unwrap();
    }
    assert_eq!(count(&mock, "tools/call"), 21);
}
