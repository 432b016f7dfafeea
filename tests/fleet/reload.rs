//! Reloading, adding and removing.

use std::{fs, time::Duration};

use mcp_tether::{
    Delivery, ErrorKind, Fleet, Policy, ProtocolMode, State, config::Loader, testkit::Mock,
};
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

    let other = other.protocol(ProtocolMode::Legacy);
    let changes = fleet.reload(config([("kept", same), ("changed", other), ("new", new.server())]));
    let lists = [changes.kept(), changes.replaced(), changes.added(), changes.removed()];
    assert_eq!(lists, [["kept"], ["changed"], ["new"], ["gone"]]);
    assert_eq!(names(&fleet), ["mcp__changed__x", "mcp__kept__x"]);

    sleep(Duration::from_secs(5)).await;
    let heard = heard(&mut events);
    let of = |name| Vec::from_iter(heard.iter().filter_map(|it| it.strip_prefix(name)));
    assert_eq!(of("kept "), [""; 0]);
    assert_eq!(of("gone "), ["[]", "stopped", "removed"]);
    assert_eq!(of("new "), ["connecting", "[x]", "connected"]);
    assert_eq!(of("changed ").last(), Some(&"connected"));
    assert!(!of("changed ").contains(&"[]"), "its tools stay meanwhile");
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

    let slow = fleet.call_server_tool("a", "sleep", json!({ "ms": 20_000 }));
    let (outcome, was_there) = tokio::join!(slow, async {
        mock.wait_for("tools/call", 2).await;
        fleet.remove("a")
    });
    assert_eq!((outcome.unwrap().text().as_str(), was_there), ("slept", true));
    sleep(Duration::from_secs(1)).await;
    assert_eq!((member.status().state(), fleet.remove("a")), (State::Stopped, false));
    assert_eq!(call(&fleet, "mcp__a__echo").await.unwrap_err().kind(), ErrorKind::UnknownServer);
    assert!(fleet.tools().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_filter_a_timeout_and_a_policy_apply_to_the_running_server() {
    let mock = Mock::new();
    let server = mock.server();
    let fleet = settled([("a", server.clone())]).await;
    let policy = Policy::new().idle_timeout(Duration::from_secs(100));
    let edited = server.exclude_tools(["echo"]).timeout(Duration::from_secs(2)).policy(policy);
    let (in_flight, changes) = tokio::join!(nap(&fleet, 1000), async {
        mock.wait_for("tools/call", 1).await;
        fleet.reload(config([("a", edited)]))
    });
    assert_eq!((in_flight.unwrap().as_str(), changes.updated()), ("slept", &["a".into()][..]));
    assert_eq!(names(&fleet), ["mcp__a__sleep"]);
    assert_eq!(call(&fleet, "mcp__a__echo").await.unwrap_err().delivery(), Delivery::NotRun);
    assert_eq!(nap(&fleet, 3000).await.unwrap_err().kind(), ErrorKind::Timeout);
    sleep(Duration::from_secs(200)).await;
    assert_eq!((state(&fleet, "a"), mock.sessions()), (State::Recycled, 1));
}

async fn nap(fleet: &Fleet, ms: u64) -> Result<String, mcp_tether::Error> {
    Ok(fleet.call_tool("mcp__a__sleep", json!({ "ms": ms })).await?.text())
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_finishes_and_a_new_one_waits_for_the_next_session() {
    for is_reload in [true, false] {
        let mock = Mock::new();
        let server = mock.server();
        let fleet = settled([("a", server.clone())]).await;
        let (in_flight, later) = tokio::join!(nap(&fleet, 3000), async {
            mock.wait_for("tools/call", 1).await;
            if is_reload {
                fleet.reload(config([("a", server.protocol(ProtocolMode::Legacy))]));
            } else {
                fleet.reconnect_gracefully("a").unwrap();
            }
            let (answer, ()) = tokio::join!(call(&fleet, "mcp__a__echo"), async {
                sleep(Duration::from_secs(2)).await;
                assert_eq!((mock.sessions(), mock.received("tools/call").len()), (1, 1));
            });
            answer
        });
        assert_eq!([in_flight.unwrap(), later.unwrap()], ["slept", "hi"]);
        assert_eq!((mock.sessions(), mock.live_sessions()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_holds_up_a_removal_for_the_timeout_of_its_server_at_most() {
    let mock = Mock::new();
    let fleet = settled([("a", mock.server().timeout(Duration::from_secs(3)))]).await;
    let patient = mcp_tether::CallOptions::new().timeout(Duration::from_secs(1000));
    let slow = fleet.call_tool_with("mcp__a__sleep", json!({ "ms": 500_000 }), patient);
    let (outcome, removed_at) = tokio::join!(slow, async {
        mock.wait_for("tools/call", 1).await;
        fleet.remove("a");
        tokio::time::Instant::now()
    });
    assert_eq!(outcome.unwrap_err().delivery(), Delivery::Unknown);
    assert_eq!(removed_at.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn random_reloads_fail_no_call_and_never_run_two_of_a_server() {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    for seed in 0..20 {
        let (mock, mut rng) = (Mock::new(), SmallRng::seed_from_u64(seed));
        let server = mock.server();
        let fleet = Fleet::start(config([("a", server.clone())]));
        let mut callers = JoinSet::new();
        for _ in 0..8 {
            let (fleet, naps) = (fleet.clone(), [(); 50].map(|()| rng.random_range(0..4000)));
            callers.spawn(async move {
                for ms in naps {
                    nap(&fleet, ms).await.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                }
            });
        }
        while !callers.is_empty() {
            let mut edited = server.clone().timeout(Duration::from_secs(rng.random_range(60..63)));
            if rng.random_bool(0.3) {
                edited = edited.protocol(ProtocolMode::Legacy);
            }
            if rng.random_bool(0.3) {
                edited = edited.exclude_tools(["echo"]);
            }
            fleet.reload(config([("a", edited)]));
            if rng.random_bool(0.2) {
                fleet.reconnect_gracefully("a").unwrap();
            }
            for _ in 0..rng.random_range(0..60) {
                sleep(Duration::from_millis(100)).await;
                assert!(mock.live_sessions() <= 1, "seed {seed}");
            }
            callers.try_join_next().transpose().unwrap();
        }
        assert_eq!(mock.received("tools/call").len(), 400, "seed {seed}");
        assert!(mock.sessions() > 5, "seed {seed}");
        fleet.shutdown().await;
    }
}
