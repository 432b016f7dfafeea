//! The handle: its lifetime, its typed calls, and its events.

use mcp_tether::{
    Delivery, ErrorKind, Event, FailureKind, Host, Reference, Server,
    State::*,
    Tether,
    testkit::{Era, Script},
};
use serde_json::json;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use crate::{line::*, rig::*};

fn tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

#[tokio::test(start_paused = true)]
async fn settings_that_can_never_work_are_refused_before_any_task_starts() {
    let error = Tether::spawn(mock().server().max_concurrent_calls(0)).unwrap_err();
    assert_eq!((error.kind(), tasks()), (ErrorKind::InvalidSettings, 0));
}

#[tokio::test(start_paused = true)]
async fn ready_gives_the_error_that_parked_the_server_and_the_handle_stays_revivable() {
    let line = Line::down(failure(FailureKind::LoginNeeded));
    let rig = Rig::spawn(line.to(&mock()));
    let error = rig.tether.ready().await.unwrap_err();
    assert_eq!(error.failure().unwrap().kind(), FailureKind::LoginNeeded);

    line.set_outage(None);
    rig.tether.reconnect();
    eventually(rig.tether.ready()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_right_after_a_reconnect_goes_to_the_new_session() {
    let mock = mock();
    let rig = Rig::proven(mock.server()).await;
    rig.tether.reconnect();
    rig.call("echo").await.unwrap();
    assert_eq!(seen(&mock, "tools/call", 2).await.session(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_connect_that_fails_or_is_cancelled_leaves_nothing_running() {
    Tether::connect(mock().on("initialize", die).server()).await.unwrap_err();
    timeout(secs(5), Tether::connect(mock().on("initialize", hang).server())).await.unwrap_err();
    settle().await;
    assert_eq!(tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn only_dropping_the_last_handle_stops_the_server() {
    let mock = mock();
    let Rig { tether, mut events } = Rig::connect(mock.server()).await;
    let last = tether.clone();
    drop(tether);
    last.call_tool("echo", json!({})).await.unwrap();
    drop(last);
    while eventually(events.next()).await.is_some() {}
    settle().await;
    assert_eq!((mock.live_sessions(), tasks()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_factory_that_fails_keeps_its_cause() {
    let server = Server::stream(|| async {
        Err::<tokio::io::DuplexStream, _>(std::io::Error::other("no such socket"))
    });
    let error = Tether::connect(server).await.unwrap_err();
    assert!(error.to_string().contains("no such socket"), "{error}");
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    assert!(causes.any(<dyn std::error::Error>::is::<std::io::Error>));
}

#[tokio::test(start_paused = true)]
async fn a_factory_that_panics_leaves_no_caller_waiting() {
    let server =
        Server::stream::<tokio::io::DuplexStream, _>(|| async { panic!("a host's own bug") });
    let rig = Rig::spawn(server);
    assert!(timed(rig.tether.ready()).await.0.is_err());
    assert_fails(rig.call("echo").await, Delivery::NotRun);
    eventually(rig.tether.shutdown()).await;
}

#[tokio::test(start_paused = true)]
async fn the_typed_calls_are_the_same_in_both_eras() {
    for era in [Era::Handshake, Era::Stateless] {
        let mock = mock().era(era);
        let tether = Tether::connect(mock.server()).await.unwrap();
        assert_eq!(tether.server_info().unwrap().name().unwrap(), "testkit");
        assert_eq!(tether.list_tools().await.unwrap().len(), 5);
        assert_eq!(tether.list_resources().await.unwrap()[0].uri().unwrap(), "test://greeting");
        assert_eq!(tether.list_resource_templates().await.unwrap().len(), 1);
        let read = tether.read_resource("test://greeting").await.unwrap();
        assert_eq!(read.contents()[0].text().unwrap(), "hello");
        assert_eq!(tether.list_prompts().await.unwrap()[0].name().unwrap(), "greet");
        let prompt = tether.get_prompt("greet", json!({ "who": "me" })).await.unwrap();
        assert_eq!(prompt.messages()[0].content().unwrap().text().unwrap(), "hello");
        let completion = tether.complete(Reference::Prompt("greet"), "who", "m", &[]).await;
        assert_eq!(completion.unwrap().values(), ["hello"]);

        let asked = seen(&mock, "completion/complete", 1).await;
        assert_eq!(asked.params()["ref"], json!({ "type": "ref/prompt", "name": "greet" }));
        assert_eq!(asked.params()["argument"], json!({ "name": "who", "value": "m" }));
    }
}

#[tokio::test(start_paused = true)]
async fn raw_requests_and_notifications_carry_any_method() {
    let mock = mock().on("x/sum", answer(json!({ "sum": 3 })));
    let tether = Tether::connect(mock.server()).await.unwrap();
    assert_eq!(
        tether.request("x/sum", json!({ "of": [1, 2] })).await.unwrap().get(),
        r#"{"sum":3}"#
    );
    assert_eq!(seen(&mock, "x/sum", 1).await.params()["of"], json!([1, 2]));

    tether.notify("x/hello", json!({ "to": "you" })).await.unwrap();
    let notice = seen(&mock, "x/hello", 1).await;
    assert_eq!((notice.json().get("id"), &notice.params()["to"]), (None, &json!("you")));
}

#[tokio::test(start_paused = true)]
async fn the_host_and_the_server_learn_about_each_other() {
    let mock = mock().on(
        "initialize",
        answer(json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "abacus", "version": "3" },
            "instructions": "count",
        })),
    );
    let host = Host::new("editor", "2.1").capability("experimental", json!({ "x": {} }));
    let info = Rig::connect(mock.server().host(host)).await.tether.server_info().unwrap();
    assert_eq!(
        [info.name(), info.version(), info.instructions()].map(Option::unwrap),
        ["abacus", "3", "count"]
    );

    let hello = seen(&mock, "initialize", 1).await;
    assert_eq!(hello.params()["clientInfo"], json!({ "name": "editor", "version": "2.1" }));
    assert_eq!(hello.params()["capabilities"], json!({ "experimental": { "x": {} } }));
}

#[tokio::test(start_paused = true)]
async fn each_new_session_is_an_event() {
    let mock = mock();
    let mut rig = Rig::proven(mock.server()).await;
    rig.drain().await;
    crash(&mock).await;
    let events = rig.drain().await;
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Session(_))).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_slow_listener_blocks_nothing_and_learns_how_much_it_missed() {
    const NOTICES: u64 = 5000;
    let mock = mock();
    let mut rig = Rig::proven(mock.server()).await;
    rig.drain().await;
    let flood =
        (0..NOTICES).fold(Script::new(), |script, n| script.notify("x/tick", json!({ "n": n })));
    mock.play(flood).await;
    rig.call("echo").await.unwrap();

    let (mut heard, mut missed) = (0, 0);
    for event in rig.drain().await {
        match event {
            Event::Missed(count) => missed += count,
            Event::Notice(_) => heard += 1,
            other => panic!("{other:?}"),
        }
    }
    assert!(missed > 0, "the queue has no bound");
    assert_eq!(heard + missed, NOTICES);
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_slept_through_many_states_ends_on_the_present_one() {
    let mut rig = Rig::spawn(mock().on("initialize", die).server());
    sleep(secs(200_000)).await;
    rig.tether.shutdown().await;
    let events = rig.drain().await;
    assert!(events.iter().any(|event| matches!(event, Event::Missed(_))));
    let last = events.iter().rev().find_map(|event| match event {
        Event::State(status) => Some(status.state()),
        _ => None,
    });
    assert_eq!(last, Some(Stopped));
}
