//! Lazy start, and the tool cache.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use mcp_tether::{Fleet, Host, Server, State};

use crate::support::*;

/// Starts one lazy server, and stops it again. True if it started from the cache.
async fn starts_from_the_cache(server: Server) -> bool {
    let fleet = settled([("a", server.lazy(true))]).await;
    let state = state(&fleet, "a");
    assert!(
        matches!(state, State::Recycled | State::Connected),
        "{:?}",
        fleet.members()[0].status()
    );
    fleet.shutdown().await;
    state == State::Recycled
}

#[tokio::test]
async fn a_warm_fleet_of_200_publishes_its_whole_catalog_without_starting_a_process() {
    let (scratch, launches) = (Scratch::new(), Arc::new(AtomicUsize::new(0)));
    let counted = launches.clone();
    let host = scratch.host().adjust_command(move |_, _| {
        counted.fetch_add(1, SeqCst);
    });
    let server =
        |n: usize| Server::stdio(SERVER).env("N", n.to_string()).lazy(true).host(host.clone());
    let servers = || (0..200).map(|n| (format!("s{n}"), server(n)));
    let cold = settled(servers()).await;
    let catalog = cold.tools();
    cold.shutdown().await;
    assert_eq!((launches.swap(0, SeqCst), scratch.cache_files().len()), (200, 200));

    let warm = Fleet::start(config(servers()));
    assert!(catalog.len() >= 200 && warm.tools() == catalog);
    assert_eq!(call(&warm, "mcp__s7__echo").await.unwrap(), "hi");
    assert_eq!((state(&warm, "s7"), state(&warm, "s8")), (State::Connected, State::Recycled));
    warm.shutdown().await;
    assert_eq!(launches.load(SeqCst), 1);
}

#[tokio::test]
async fn a_damaged_cache_is_ignored_and_rebuilt() {
    let scratch = Scratch::new();
    assert!(!starts_from_the_cache(scratch.child()).await);
    let path = scratch.cache_files().remove(0);
    let good = fs::read_to_string(&path).unwrap();
    assert!(good.starts_with(r#"{"version":1,"#));
    let damages = [
        String::new(),
        good[..good.len() / 2].into(),
        "[".repeat(100_000),
        good.replacen(r#""version":1"#, r#""version":2"#, 1),
        good.replacen(r#""identity":""#, r#""identity":"0"#, 1),
        good.replacen(r#""name":"echo""#, r#""name":7"#, 1),
        good.replacen(r#""name":"echo""#, r#""name":"sleep""#, 1),
    ];
    for damaged in damages {
        fs::write(&path, &damaged).unwrap();
        assert!(!starts_from_the_cache(scratch.child()).await, "{damaged:.200}");
        assert_eq!(fs::read_to_string(&path).unwrap(), good);
    }
    assert!(starts_from_the_cache(scratch.child()).await);
}

#[tokio::test]
async fn a_cache_that_is_read_counts_as_used_however_long_ago_it_was_written() {
    let scratch = Scratch::new();
    assert!(!starts_from_the_cache(scratch.child()).await);
    let file = fs::File::options().write(true).open(scratch.cache_files().remove(0)).unwrap();
    let day = std::time::Duration::from_secs(24 * 3600);
    file.set_modified(std::time::SystemTime::now() - 100 * day).unwrap();
    assert!(starts_from_the_cache(scratch.child()).await);
    assert!(file.metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default() < day);
}

#[tokio::test]
async fn the_cache_goes_by_identity_and_holds_no_secret() {
    let scratch = Scratch::new();
    let with_key = |key| scratch.child().env("KEY", key);
    assert!(!starts_from_the_cache(with_key("first-secret")).await);
    assert!(!starts_from_the_cache(with_key("second-secret")).await);
    let renamed = with_key("first-secret").lazy(true).include_tools(["echo"]);
    let fleet = Fleet::start(config([("b", renamed)]));
    assert_eq!(heard(&mut fleet.events()), ["b [echo]", "b recycled"]);
    for file in scratch.cache_files() {
        assert!(!fs::read_to_string(file).unwrap().contains("-secret"));
    }
}

#[tokio::test]
async fn with_nowhere_to_keep_a_cache_a_lazy_server_connects_at_once() {
    let scratch = Scratch::new();
    fs::write(scratch.path("state"), "a file, not a directory").unwrap();
    for host in [scratch.host(), scratch.host(), Host::default().without_state_dir()] {
        assert!(!starts_from_the_cache(scratch.child().host(host)).await);
    }
}

#[cfg(feature = "oauth")]
mod remote {
    use mcp_tether::testkit::{Era, Mock, Script};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn the_cache_has_the_instructions_and_the_latest_list() {
        let greeting = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": { "listChanged": true } },
            "serverInfo": { "name": "notes", "version": "3" },
            "instructions": "Read before you write.",
        });
        let mock =
            offering(&["old"]).on("initialize", move |_| Script::new().result(greeting.clone()));
        let (http, scratch) = (mock.serve_http(0).await.unwrap(), Scratch::new());
        let servers = || [("a", Server::http(http.url()).lazy(true).host(scratch.host()))];
        let cold = settled(servers()).await;
        mock.tools([tool("new")]);
        cold.member("a").unwrap().tether().unwrap().list_tools().await.unwrap();
        cold.shutdown().await;

        let warm = settled(servers()).await;
        let info = warm.member("a").unwrap().server_info().unwrap();
        assert_eq!(info.instructions().unwrap(), "Read before you write.");
        assert_eq!(
            (info.name().unwrap(), names(&warm)),
            ("notes".into(), vec!["mcp__a__new".into()])
        );
        assert_eq!(mock.sessions(), 1);

        mock.tools([tool("new"), tool("newer")]);
        assert_eq!(call(&warm, "mcp__a__new").await.unwrap(), "new");
        assert_eq!(names(&warm), ["mcp__a__new", "mcp__a__newer"]);
    }

    #[tokio::test]
    async fn a_private_list_is_never_shared_across_tokens() {
        let list = json!({ "tools": [tool("mine")], "ttlMs": 60_000, "cacheScope": "private" });
        let mock = Mock::new().era(Era::Stateless);
        mock.on("tools/list", move |_| Script::new().result(list.clone()));
        let (http, scratch) = (mock.serve_http(0).await.unwrap(), Scratch::new());
        let server = || Server::http(http.url()).host(scratch.host());

        assert!(!starts_from_the_cache(server()).await);
        assert!(scratch.cache_files().is_empty(), "a login could change the token");

        let bearing = |token| server().header("Authorization", token);
        assert!(!starts_from_the_cache(bearing("Bearer first")).await);
        assert!(!starts_from_the_cache(bearing("Bearer second")).await);
        assert!(starts_from_the_cache(bearing("Bearer first")).await);
    }

    #[tokio::test]
    async fn a_list_that_turns_private_is_not_cached() {
        let mock = offering(&["public"]).era(Era::Stateless);
        let (http, scratch) = (mock.serve_http(0).await.unwrap(), Scratch::new());
        let servers = || [("a", Server::http(http.url()).lazy(true).host(scratch.host()))];
        let cold = settled(servers()).await;
        let list = json!({ "tools": [tool("mine")], "ttlMs": 60_000, "cacheScope": "private" });
        mock.on("tools/list", move |_| Script::new().result(list.clone()));
        cold.member("a").unwrap().tether().unwrap().list_tools().await.unwrap();
        assert_eq!(names(&cold), ["mcp__a__mine"]);
        cold.shutdown().await;
        assert_eq!(names(&Fleet::start(config(servers()))), ["mcp__a__public"]);
    }
}

#[tokio::test]
async fn a_lookup_that_stalls_holds_up_the_start_for_a_moment_and_the_server_starts_at_once() {
    let (scratch, (release, stalled)) = (Scratch::new(), std::sync::mpsc::channel::<()>());
    let (stalled, caller) = (std::sync::Mutex::new(stalled), std::thread::current().id());
    let host = scratch.host().variables(move |_| {
        assert_ne!(std::thread::current().id(), caller);
        stalled.lock().unwrap().recv().ok().map(|()| String::new())
    });
    let fleet =
        Fleet::start(config([("a", scratch.child().host(host).env_vars(["SLOW"]).lazy(true))]));
    drop(release);
    fleet.settled().await;
    assert_eq!(state(&fleet, "a"), State::Connected);
}
