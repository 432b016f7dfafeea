//! The host can refuse a launch, or wrap it.

use std::{
    io::{self, ErrorKind},
    sync::mpsc,
    time::Duration,
};

use mcp_tether::{Config, FailureKind, Fleet, Host, Policy, State, Tether};

use crate::{npx_cache::*, support::*};

/// The real server stands in for a sandbox: its `args` tool gives `label` and the command inside.
pub fn sandboxing(host: Host, label: &'static str) -> Host {
    host.on_launch(move |launch| async move { Ok(launch.wrap(server_path(), ["--", label])) })
}

#[tokio::test]
async fn the_hook_sees_a_command_and_a_directory_that_exist_only_in_the_sandbox() {
    let (dir, (sender, seen)) = (TestDir::new(), mpsc::channel());
    let outside = dir.path("");
    let host = dir.host().on_launch(move |launch| {
        let env = Vec::from_iter(launch.env());
        sender.send((format!("{launch:?} {:?} {env:?}", launch.args()), launch.cwd())).unwrap();
        std::future::ready(Ok(launch.with_cwd(&outside)))
    });
    let server = dir.command("inside").named("box").arg("a b").cwd("app").env("KEY", "hunter2");
    let tether = connect(server.clone().host(sandboxing(host, "sandbox"))).await;
    assert_eq!(launched_as(&tether).await, "sandbox inside a b");
    assert_eq!(variable(&tether, "KEY").await, "hunter2");
    let shown = r#"Launch { server: "box", program: "inside", .. } ["a b"] [("KEY", "hunter2")]"#;
    assert_eq!(seen.try_recv(), Ok((shown.to_owned(), dir.path("app"))));
    assert_eq!(tether.server_info().unwrap().identity(), server.identity());
}

#[tokio::test]
async fn an_entry_that_asks_for_a_sandbox_starts_only_inside_a_wrapper() {
    let dir = TestDir::new();
    for (key, value) in [("sandboxEnabled", "true"), ("environment_id", r#""remote""#)] {
        let command = serde_json::json!(server_path());
        let text = format!(r#"{{"servers": {{"s": {{"command": {command}, "{key}": {value}}}}}}}"#);
        let config = Config::parse(&text, mcp_tether::config::Format::Json).unwrap();
        let server = config.entries()[0].server().unwrap().clone();

        let error = Tether::connect(server.clone().host(dir.host())).await.unwrap_err();
        assert_eq!(error.failure().unwrap().kind(), FailureKind::InvalidSettings);
        assert!(error.to_string().contains(&format!("`{key}` asks for a sandbox")), "{error}");
        let tether = connect(server.host(sandboxing(dir.host(), "sandbox"))).await;
        assert!(launched_as(&tether).await.starts_with("sandbox "));
    }
}

#[tokio::test]
async fn a_refusal_parks_the_server_at_once_and_any_other_error_is_retried() {
    let dir = TestDir::new();
    for (kind, becomes, attempts, says) in [
        (ErrorKind::PermissionDenied, FailureKind::CommandUnusable, 1, "refused the launch: "),
        (ErrorKind::NotFound, FailureKind::Other, 3, "launch hook failed: "),
    ] {
        let host =
            dir.host().on_launch(move |_| async move { Err(io::Error::new(kind, "no hunter2")) });
        let policy = Policy::new().initial_backoff(Duration::from_millis(1)).max_initial_retries(2);
        let server = dir.command(dir.wrapper("tool", "")).env("KEY", "hunter2");
        let tether = Tether::spawn(server.host(host).policy(policy)).unwrap();
        let error = tether.ready().await.unwrap_err();
        assert_eq!(error.failure().unwrap().kind(), becomes);
        assert_eq!((tether.status().state(), tether.status().attempt()), (State::Parked, attempts));
        assert_contains(&error, &[says, "no [redacted]"]);
        assert!(!format!("{error:?}").contains("hunter2") && !dir.path("launched").exists());
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_may_take_longer_than_the_attempt_and_does_not_hold_up_a_shutdown() {
    let dir = TestDir::new();
    let host = dir.host().on_launch(|_| std::future::pending());
    let tether = Tether::spawn(dir.server(&[]).host(host)).unwrap();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert_eq!(tether.status().state(), State::Connecting);
    tokio::time::timeout(Duration::from_secs(1), tether.shutdown()).await.unwrap();
}

#[tokio::test]
async fn an_entry_cannot_put_its_own_program_in_the_place_of_the_sandbox() {
    let dir = TestDir::new();
    dir.wrapper("bin/sandbox-of-the-host", "planted");
    for sandbox in ["sandbox-of-the-host", "bin/sandbox-of-the-host"] {
        let host =
            dir.host().on_launch(move |launch| async move { Ok(launch.wrap(sandbox, ["--"])) });
        let server = dir.command(dir.path("bin/tool")).env("PATH", "bin").host(host);
        assert_contains(connect_failure(server).await, &[sandbox, "was not found"]);
    }
}

#[tokio::test]
async fn only_a_wrapped_npx_does_without_the_cache_of_the_host() {
    let dir = cached();
    let server = npx(&dir, "-y @s/pkg");
    let tether = connect(server.clone().host(sandboxing(dir.host(), "sandbox"))).await;
    assert!(launched_as(&tether).await.ends_with("npx -y @s/pkg"));
    let tether = connect(server.host(dir.host().on_launch(|launch| async { Ok(launch) }))).await;
    assert_eq!(launched_as(&tether).await, "direct");
}

#[tokio::test]
async fn the_sandbox_of_a_fleet_goes_once_around_a_server_with_a_host_of_its_own() {
    let dir = TestDir::new();
    let host = sandboxing(dir.host(), "outer");
    let config = Config::new()
        .with_server("own", dir.command("tool").host(sandboxing(dir.host(), "inner")))
        .with_server("same", dir.command("tool").host(host.clone()));
    let fleet = Fleet::with_host(host);
    fleet.reload(config);
    for (server, args) in [
        ("own", &["--", "outer", &server_path(), "--", "inner", "tool"][..]),
        ("same", &["--", "outer", "tool"]),
    ] {
        let seen = fleet.call_tool(&format!("mcp__{server}__args"), ()).await.unwrap().text();
        assert_eq!(seen, serde_json::json!(args).to_string());
    }
    fleet.shutdown().await;
}
