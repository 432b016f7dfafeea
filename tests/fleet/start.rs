//! Starting side by side, one stream of events, and shutdown.

use std::time::Duration;

use mcp_tether::{
    Config, Delivery, ErrorKind, Fleet, State,
    config::Format,
    testkit::{Mock, Script},
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn of_200_servers_the_180_good_ones_do_not_wait_for_the_20_bad() {
    let broken = Mock::new().on("initialize", |_| Script::new().crash());
    let server = |number| match number {
        0..10 => broken.server(),
        10..20 => hanging().server(),
        _ => Mock::new().server(),
    };
    let start = Instant::now();
    let fleet = Fleet::start(config((0..200).map(|n| (format!("s{n}"), server(n)))));
    for number in 20..200 {
        assert_eq!(call(&fleet, &format!("mcp__s{number}__echo")).await.unwrap(), "hi");
    }
    assert!(start.elapsed() < Duration::from_millis(500), "{:?}", start.elapsed());
    assert_eq!(fleet.tools().len(), 180 * 2);
    assert_eq!(state(&fleet, "s15"), State::Connecting);
}

#[tokio::test(start_paused = true)]
async fn launches_are_paced_and_none_holds_its_slot_beyond_a_second() {
    let slow = hanging();
    let servers = (0..40).map(|n| (format!("slow{n}"), slow.server()));
    let fleet = Fleet::start(config(servers).with_server("good", Mock::new().server()));
    sleep(Duration::from_millis(900)).await;
    assert_eq!(slow.sessions(), 32);
    sleep(Duration::from_millis(200)).await;
    assert_eq!((slow.sessions(), state(&fleet, "good")), (40, State::Connected));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_servers_publish_ten_thousand_tools_and_no_event_is_missed() {
    let mock = offering(&["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]);
    let fleet = Fleet::new();
    let mut events = fleet.events();
    fleet.reload(config((0..1000).map(|n| (format!("s{n}"), mock.server()))));
    fleet.settled().await;
    assert_eq!((fleet.tools().len(), heard(&mut events).len()), (10_000, 3000));
}

#[tokio::test(start_paused = true)]
async fn settling_waits_for_each_first_attempt_and_for_no_retry() {
    let start = Instant::now();
    let slow = hanging().server().connect_timeout(Duration::from_secs(5));
    let fleet = settled([("good", Mock::new().server()), ("slow", slow)]).await;
    assert_eq!((start.elapsed().as_secs(), state(&fleet, "slow")), (5, State::Degraded));
}

#[tokio::test(start_paused = true)]
async fn invalid_and_disabled_entries_are_stopped_with_their_reason_and_the_rest_start() {
    let off = Mock::new();
    let text = r#"{ "mcpServers": { "unset": { "command": "${NO_SUCH_VARIABLE_HERE}" } } }"#;
    let config = Config::parse(text, Format::Json)
        .unwrap()
        .with_server("zero", off.server().timeout(Duration::ZERO))
        .with_server("glob", off.server().exclude_tools(["[a"]))
        .with_server("off", off.server().enabled(false))
        .with_server("good", Mock::new().server());
    let fleet = Fleet::start(config);
    fleet.settled().await;
    let causes = [
        ("unset", "NO_SUCH_VARIABLE"),
        ("zero", "`timeout`"),
        ("glob", "`[a`"),
        ("off", "disabled"),
    ];
    for (server, cause) in causes {
        let status = fleet.member(server).unwrap().status();
        assert_eq!(status.state(), State::Stopped);
        assert!(status.reason().unwrap().contains(cause), "{status}");
        let error = call(&fleet, &format!("mcp__{server}__echo")).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.delivery()),
            (ErrorKind::InvalidSettings, Delivery::NotRun)
        );
        assert!(error.to_string().contains(cause), "{error}");
        assert!(fleet.reconnect(server).is_err());
    }
    assert_eq!(names(&fleet), ["mcp__good__echo", "mcp__good__sleep"]);
    assert_eq!(off.sessions(), 0);
}

#[test]
fn without_a_runtime_each_server_is_stopped_and_says_why() {
    let fleet = Fleet::start(config([("a", Mock::new().server())]));
    assert!(fleet.member("a").unwrap().status().reason().unwrap().contains("tokio runtime"));
    assert!(fleet.remove("a"));
}

#[tokio::test(start_paused = true)]
async fn a_late_listener_hears_the_present_and_then_each_change_until_the_end() {
    let fleet = settled([("a", offering(&["x"]).server())]).await;
    let mut events = fleet.events();
    assert_eq!(heard(&mut events), ["a [x]", "a connected"]);
    fleet.reconnect("a").unwrap();
    sleep(Duration::from_secs(5)).await;
    fleet.shutdown().await;
    assert_eq!(heard(&mut events), ["a connecting", "a connected", "a []", "a stopped"]);
    assert!(events.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_notices_hides_no_change() {
    let mock = offering(&["x"]);
    let fleet = settled([("a", mock.server())]).await;
    let (mut everything, mut changes) = (fleet.events(), fleet.events_without_notices());
    let log = |script: Script, _| script.notify("notifications/message", json!({ "data": 1 }));
    mock.play((0..3000).fold(Script::new(), log)).await;
    sleep(Duration::from_secs(1)).await;
    fleet.shutdown().await;
    assert!(heard(&mut everything).join("; ").ends_with("a notice; missed; a []; a stopped"));
    assert_eq!(heard(&mut changes), ["a [x]", "a connected", "a []", "a stopped"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_stops_the_servers() {
    let mock = Mock::new();
    let fleet = settled([("a", mock.server())]).await;
    let mut events = fleet.events();
    drop(fleet);
    while events.next().await.is_some() {}
    sleep(Duration::from_secs(1)).await;
    assert_eq!(mock.live_sessions(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_fleet_that_was_shut_down_starts_nothing() {
    let mock = Mock::new();
    let fleet = settled([("a", mock.server())]).await;
    fleet.shutdown().await;
    assert!(fleet.reload(config([("b", mock.server())])).added().is_empty());
    assert_eq!(fleet.add(mock.server()).unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(call(&fleet, "mcp__a__echo").await.unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!((mock.sessions(), fleet.tools().len()), (1, 0));
}

/// One after another they would take 4 s each.
#[cfg(unix)]
#[tokio::test]
async fn stubborn_servers_are_stopped_side_by_side_and_removed_ones_are_waited_for() {
    let scratch = Scratch::new();
    let stubborn = || scratch.child().args(["--ignore-term", "--ignore-eof"]);
    let fleet = settled((0..8).map(|n| (format!("s{n}"), stubborn()))).await;
    let mut pids = Vec::new();
    for number in 0..8 {
        pids.push(call(&fleet, &format!("mcp__s{number}__pid")).await.unwrap().parse().unwrap());
    }
    fleet.remove("s0");
    timeout(Duration::from_secs(15), fleet.shutdown()).await.unwrap();
    for pid in pids {
        let pid = rustix::process::Pid::from_raw(pid).unwrap();
        assert!(rustix::process::test_kill_process(pid).is_err(), "{pid:?} is still there");
    }
}
