//! Reloading, adding and removing.

use std::{fs, time::Duration};

use mcp_tether::{Delivery, ErrorKind, Fleet, State, config::Loader, testkit::Mock};
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_replaces_adds_and_stops() {
    let [kept, changed, gone, new] = [(); 4].map(|()| offering(&["x"]));
    let (same, other) = (kept.server(), changed.server());
    let fleet =
        settled([("kept", same.clone()), ("changed", other.clone()), ("gone", gone.server())])
            .await;
    let mut events = fleet.events();
    heard(&mut events);

    let other = other.timeout(Duration::from_secs(7));
    let changes = fleet.reload(config([("kept", same), ("changed", other), ("new", new.server())]));
    let lists = [changes.kept(), changes.replaced(), changes.added(), changes.removed()];
    assert_eq!(lists, [["kept"], ["changed"], ["new"], ["gone"]]);
    let gone_goes = ["gone []", "gone stopped", "gone removed"];
    let others = ["changed []", "changed stopped", "changed connecting", "new connecting"];
    assert_eq!(heard(&mut events), [&gone_goes[..], &others].concat());

    sleep(Duration::from_secs(5)).await;
    assert_eq!(heard(&mut events).len(), 4, "the old servers have no more to say");
    assert_eq!(names(&fleet), ["mcp__changed__x", "mcp__kept__x", "mcp__new__x"]);
    let sessions = [kept, changed, gone].map(|mock| (mock.sessions(), mock.live_sessions()));
    assert_eq!(sessions, [(1, 1), (2, 1), (1, 0)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn reloads_under_load_fail_no_call_to_an_unchanged_server() {
    let (steady, churning) = (Mock::new(), Mock::new());
    let server = steady.server();
    let fleet = Fleet::start(config([("steady", server.clone())]));
    let mut callers = JoinSet::new();
    for fleet in vec![fleet.clone(); 16] {
        callers.spawn(async move {
            for _ in 0..100 {
                fleet.call_tool("mcp__steady__sleep", json!({ "ms": 1 })).await.unwrap();
            }
        });
    }
    let mut round = 0;
    while !callers.is_empty() {
        round += 1;
        let others =
            ["changed".into(), format!("new{round}")].map(|name| (name, churning.server()));
        let changes = fleet.reload(config(others).with_server("steady", server.clone()));
        assert_eq!(changes.kept(), ["steady"]);
        call(&fleet, "mcp__changed__echo").await.unwrap();
        callers.try_join_next().transpose().unwrap();
    }
    assert_eq!((steady.sessions(), steady.received("tools/call").len()), (1, 1600));
    fleet.shutdown().await;
}

#[tokio::test]
async fn a_file_is_compared_by_what_it_resolves_to_and_a_broken_one_changes_nothing() {
    let scratch = Scratch::new();
    let (loader, path) = (Loader::new().host(scratch.host()), scratch.path("mcp.json"));
    let load = |text: String| {
        fs::write(&path, text).unwrap();
        loader.load(&path)
    };
    let file = |value: &str| json!({ "mcpServers": { "a": { "command": SERVER, "env": { "V": value } } } });
    let fleet = Fleet::start(load(file("1").to_string()).unwrap());
    let pid = call(&fleet, "mcp__a__pid").await.unwrap();

    let reformatted = format!("// a comment\n{:#}", file("1"));
    assert_eq!(fleet.reload(load(reformatted).unwrap()).kept(), ["a"]);
    for broken in ["{ \"mcpServers\": {", ""] {
        assert!(load(broken.into()).map(|config| fleet.reload(config)).is_err(), "{broken:?}");
    }
    assert_eq!(call(&fleet, "mcp__a__pid").await.unwrap(), pid);

    assert_eq!(fleet.reload(load(file("2").to_string()).unwrap()).replaced(), ["a"]);
    assert_eq!(fleet.call_tool("mcp__a__env", json!({ "name": "V" })).await.unwrap().text(), "2");
    fleet.shutdown().await;
}

#[cfg(feature = "http")]
#[tokio::test]
async fn an_entry_whose_token_variable_changed_is_replaced() {
    let http = Mock::new().serve_http(0).await.unwrap();
    let with_token = |token: &'static str| {
        let host =
            mcp_tether::Host::default().without_state_dir().variables(|_| Some(token.into()));
        [("a", mcp_tether::Server::http(http.url()).bearer_token_env_var("TOKEN").host(host))]
    };
    let fleet = settled(with_token("first-token")).await;
    assert_eq!(fleet.reload(config(with_token("first-token"))).kept(), ["a"]);
    assert_eq!(fleet.reload(config(with_token("second-token"))).replaced(), ["a"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_replacement_launches_only_when_every_server_before_it_is_gone() {
    let scratch = Scratch::new();
    let fleet = Fleet::start(config([("a", scratch.child().arg("--ignore-eof"))]));
    let old = call(&fleet, "mcp__a__pid").await.unwrap().parse().unwrap();
    for version in ["2", "3"] {
        fleet.reload(config([("a", scratch.child().env("VERSION", version))]));
    }
    call(&fleet, "mcp__a__pid").await.unwrap();
    assert!(
        rustix::process::test_kill_process(rustix::process::Pid::from_raw(old).unwrap()).is_err()
    );
    assert_eq!(scratch.handshakes(), 2);
    fleet.shutdown().await;
}

#[tokio::test(start_paused = true)]
async fn a_server_can_be_added_and_removed_while_the_fleet_runs() {
    let (fleet, mock) = (Fleet::new(), Mock::new());
    let member = fleet.add(mock.server().named("a")).unwrap();
    assert_eq!(call(&fleet, "mcp__a__echo").await.unwrap(), "hi");

    let refused = fleet.add(mock.server().named("a").timeout(Duration::ZERO)).unwrap_err();
    assert_eq!(
        (refused.kind(), state(&fleet, "a")),
        (ErrorKind::InvalidSettings, State::Connected)
    );

    let slow = fleet.call_server_tool("a", "sleep", json!({ "ms": 60_000 }));
    let (outcome, was_there) = tokio::join!(slow, async {
        mock.wait_for("tools/call", 2).await;
        fleet.remove("a")
    });
    assert_eq!((outcome.unwrap_err().delivery(), was_there), (Delivery::Unknown, true));
    assert_eq!((member.status().state(), fleet.remove("a")), (State::Stopped, false));
    assert_eq!(call(&fleet, "mcp__a__echo").await.unwrap_err().kind(), ErrorKind::UnknownServer);
    assert!(fleet.tools().is_empty());
}
