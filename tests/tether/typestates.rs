//! The states with real I/O, held by the host.

use std::time::Instant;

use mcp_tether::{
    Delivery, Due, Endpoint, Event, FailureKind, Next, Policy, Server, Session,
    states::{Connected, Connecting, RecycleReason, Setback},
    testkit::Script,
};
use serde_json::json;
use tokio::time::timeout;

use crate::{line::*, rig::*};

async fn connect(server: Server) -> (Endpoint, Connected<Session>) {
    let endpoint = Endpoint::new(server).unwrap();
    let connected = endpoint.connecting().connect(&endpoint).await.unwrap();
    (endpoint, connected)
}

async fn reconnect(connected: Connected<Session>, endpoint: &Endpoint) -> Connected<Session> {
    let due = eventually(connected.supervise()).await;
    let Next::Setback(setback) = connected.leave(due).await else { panic!("it was recycled") };
    setback.wait().await.connect(endpoint).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_proof_and_a_crash_then_costs_no_budget() {
    let mock = mock();
    let (endpoint, connected) = connect(mock.server()).await;
    assert!(!connected.status().is_proven() && connected.tools().len() == 5);
    assert_eq!(connected.call_tool("echo", json!({ "message": "hi" })).await.unwrap().text(), "hi");
    assert!(connected.status().is_proven());
    assert_fails(connected.call_tool("crash", ()).await, Delivery::Unknown);
    assert_fails(connected.call_tool("echo", ()).await, Delivery::NotRun);
    let connected = reconnect(connected, &endpoint).await;
    assert_eq!((connected.number(), connected.status().retries_left()), (2, 5));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_connects_is_parked_by_the_same_budget() {
    let endpoint = Endpoint::new(Line::down(failure(FailureKind::Exited)).to(&mock())).unwrap();
    let (mut connecting, mut waits) = (endpoint.connecting(), Vec::new());
    while let Setback::Degraded(degraded) = connecting.connect(&endpoint).await.unwrap_err() {
        let waited;
        (connecting, waited) = timed(degraded.wait()).await;
        waits.push(waited);
    }
    assert_ladder(&waits, &[1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_sent_once_even_where_a_tether_would_send_it_again() {
    let (line, mock) = (Line::default(), mock());
    let (_endpoint, connected) = connect(line.to(&mock)).await;
    line.arrange([Mishap::Refused(failure(FailureKind::Status(429)).with_retry_after(secs(1)))]);
    assert_fails(connected.call_tool("echo", ()).await, Delivery::NotRun);
    assert_eq!(count(&mock, "tools/call"), 0);
}

#[tokio::test(start_paused = true)]
async fn supervision_probes_an_idle_server_and_survives_being_dropped() {
    let mock = mock();
    let (_endpoint, connected) = connect(mock.server()).await;
    mock.play(Script::new().mute()).await;
    let (due, took) = timed(async {
        loop {
            if let Ok(due) = timeout(secs(1), connected.supervise()).await {
                break due;
            }
        }
    })
    .await;
    assert!(
        matches!(&due, Due::Loss(failure) if failure.kind() == FailureKind::Timeout),
        "{due:?}"
    );
    assert_took(took, 90);
}

#[tokio::test(start_paused = true)]
async fn a_call_after_a_timeout_gets_its_verdict_although_nobody_supervises() {
    let mock = mock();
    let (_endpoint, connected) = connect(mock.server()).await;
    assert_fails(connected.call_tool("hang", ()).await, Delivery::Unknown);
    connected.call_tool("slow", ()).await.unwrap();
    mock.play(Script::new().mute()).await;
    assert_fails(connected.call_tool("echo", ()).await, Delivery::Unknown);
    let (outcome, took) = timed(connected.call_tool("echo", ())).await;
    assert_fails(outcome, Delivery::NotRun);
    assert_took(took, 60);
}

#[tokio::test(start_paused = true)]
async fn recycling_waits_for_a_call_that_is_joined_with_supervision() {
    let mock = mock();
    let (_endpoint, connected) =
        connect(mock.server().policy(Policy::new().idle_timeout(secs(10)))).await;
    let ((result, due), took) =
        timed(async { tokio::join!(connected.call_tool("slow", ()), connected.supervise()) }).await;
    assert_eq!(result.unwrap().text(), "done");
    assert_took(took, 110);
    assert_fails(connected.call_tool("echo", ()).await, Delivery::NotRun);
    let Next::Recycled(recycled) = connected.leave(due).await else { panic!("it was lost") };
    settle().await;
    assert_eq!((recycled.reason(), mock.live_sessions()), (RecycleReason::Idle, 0));
}

#[tokio::test(start_paused = true)]
async fn a_session_that_has_left_its_state_takes_no_call_in_another() {
    let mock = mock();
    let (_endpoint, connected) = connect(mock.server()).await;
    let (_, session) = connected.stop(Instant::now());
    let forged =
        Connecting::new(Policy::new(), Instant::now()).established(session, Instant::now());
    assert_fails(forged.call_tool("echo", ()).await, Delivery::NotRun);
    assert!(matches!(forged.supervise().await, Due::Loss(_)));
    assert_eq!(count(&mock, "tools/call"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_state_or_attempt_ends_its_session_and_so_does_the_next_attempt() {
    let mock = mock();
    let (endpoint, first) = connect(mock.server()).await;
    let second = endpoint.connecting().connect(&endpoint).await.unwrap();
    assert_fails(first.call_tool("echo", ()).await, Delivery::NotRun);
    drop(second);
    settle().await;
    assert_eq!(mock.live_sessions(), 0);
    mock.on("initialize", hang);
    timeout(secs(2), endpoint.connecting().connect(&endpoint)).await.unwrap_err();
    settle().await;
    assert_eq!((mock.sessions(), mock.live_sessions()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn subscriptions_and_listeners_outlive_a_session() {
    let mock = mock();
    let (endpoint, connected) = connect(mock.server()).await;
    connected.subscribe("test://greeting").await.unwrap();
    let mut events = endpoint.events();
    crash(&mock).await;
    let _connected = reconnect(connected, &endpoint).await;
    assert_eq!(seen(&mock, "resources/subscribe", 2).await.session(), 2);
    mock.play(Script::new().notify("notifications/resources/updated", json!({}))).await;
    assert!(matches!(events.next().await, Some(Event::Tools(_))));
    assert!(matches!(events.next().await, Some(Event::Notice(_))));
}
