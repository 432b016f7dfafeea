//! Who may start a login, and where a login fits in the lifecycle.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use mcp_tether::{
    Delivery, FailureKind, State, Tether,
    auth::{Answer, OAuth},
};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    mock::wire::{self, Response},
    stage::*,
};

async fn twenty_calls(tether: &Tether, scope: &'static str) -> usize {
    let calls = std::iter::repeat_n(tether.clone(), 20)
        .map(|it| async move { work_needing(&it, scope).await });
    JoinSet::from_iter(calls).join_all().await.iter().filter(|outcome| outcome.is_ok()).count()
}

#[tokio::test]
async fn without_a_token_the_server_parks_and_a_login_is_picked_up_at_the_next_wake() {
    let stage = Stage::new().await;
    let tether = Tether::spawn(stage.server()).unwrap();
    assert_fails(tether.ready().await, &format!("`mcp-tether login {}`", stage.mock.url()));
    assert_eq!(tether.status().state(), State::Parked);
    assert!(stage.mock.seen("/register").is_empty() && stage.files().is_empty());
    log_in(&stage.server()).await.unwrap();
    work(&tether).await.unwrap();
}

#[tokio::test]
async fn a_refused_refresh_parks_a_proven_session_after_its_grace() {
    let stage = Stage::new().await;
    let tether = stage.connected().await;
    work(&tether).await.unwrap();
    stage.mock.revoke_all();
    assert_eq!(work(&tether).await.unwrap_err().delivery(), Delivery::NotRun);
    until(|| tether.status().state() == State::Parked).await;
    assert_eq!(tether.status().failure().unwrap().kind(), FailureKind::RefreshRefused);
    let handshakes =
        stage.mock.seen("/mcp").into_iter().filter(|it| it.json["method"] == "initialize");
    assert_eq!(handshakes.count(), 2);
}

#[tokio::test]
async fn a_retry_or_a_probe_never_runs_the_handler_but_a_reconnect_does() {
    let stage = Stage::new().await;
    stage.mock.state().overrides.insert("/mcp", Response::empty(503));
    let policy = quick().parked_probe_interval(Duration::from_millis(20));
    let tether = Tether::spawn(stage.attended().policy(policy)).unwrap();
    until(|| stage.mock.seen("/mcp").len() > 1).await;
    stage.mock.state().overrides.clear();
    until(|| stage.mock.seen("/.well-known/oauth-authorization-server").len() >= 3).await;
    assert_eq!(stage.prompts(), 0);
    tether.reconnect();
    until(|| tether.status().state() == State::Connected).await;
    assert_eq!(stage.prompts(), 1);
}

#[tokio::test]
async fn deadlines_stand_still_while_a_person_logs_in() {
    const DEADLINE: Duration = Duration::from_secs(2);
    let stage = Stage::new().await;
    let host = stage.host().login_handler(|prompt| async move {
        sleep(DEADLINE + Duration::from_millis(300)).await;
        wire::browse(prompt.url()).await;
        Ok(Answer::Shown)
    });
    let server = stage.server().host(host).connect_timeout(DEADLINE).timeout(DEADLINE);
    let tether = Tether::connect(server).await.unwrap();
    work_needing(&tether, "write").await.unwrap();
}

#[tokio::test]
async fn a_handler_runs_under_the_login_timeout() {
    let stage = Stage::new().await;
    let server = stage.server().host(stage.host().login_handler(|_| pending()));
    let options = OAuth::new().timeout(Duration::from_millis(50));
    assert_fails(Tether::connect(server.oauth(options)).await, "oauth.timeout");
}

#[tokio::test]
async fn the_servers_of_one_host_log_in_one_at_a_time() {
    let stages = [Stage::new().await, Stage::new().await, Stage::new().await];
    let desk = Arc::new(tokio::sync::Mutex::new(()));
    let host = stages[0].host().login_handler(move |prompt| {
        let seat = Arc::clone(&desk).try_lock_owned();
        async move {
            let _seat = seat?;
            sleep(Duration::from_millis(100)).await;
            Ok(Answer::Pasted(wire::approve(prompt.url()).await))
        }
    });
    let connecting = stages.iter().map(|stage| Tether::connect(stage.server().host(host.clone())));
    for outcome in JoinSet::from_iter(connecting).join_all().await {
        outcome.unwrap();
    }
}

#[tokio::test]
async fn many_calls_share_one_step_up_with_the_old_and_new_scopes() {
    let stage = Stage::new().await;
    let tether = Tether::connect(stage.attended()).await.unwrap();
    assert_eq!(twenty_calls(&tether, "write").await, 20);
    assert_eq!(stage.prompts(), 2);
    assert_eq!(stage.mock.seen("/authorize")[1].field("scope"), "read write");
}

#[tokio::test]
async fn calls_that_waited_for_a_declined_step_up_do_not_ask_again() {
    let stage = Stage::new().await;
    log_in(&stage.server()).await.unwrap();
    let (asked, mock) = (Arc::new(AtomicUsize::new(0)), stage.mock.clone());
    let counter = Arc::clone(&asked);
    let host = stage.host().login_handler(move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        let mock = mock.clone();
        async move {
            let is_call = |request: &&wire::Request| request.json["method"] == "tools/call";
            until(|| mock.seen("/mcp").iter().filter(is_call).count() == 20).await;
            sleep(Duration::from_secs(1)).await;
            Err("not now".into())
        }
    });
    let tether = Tether::connect(stage.server().host(host)).await.unwrap();
    assert_eq!(twenty_calls(&tether, "write").await, 0);
    assert_eq!(asked.load(Ordering::SeqCst), 1);
    assert!(stage.mock.seen("/.well-known/oauth-authorization-server").len() < 20);
    assert_eq!(tether.status().state(), State::Connected);
}

#[tokio::test]
async fn one_cause_gets_at_most_three_logins_and_fails_only_its_own_calls() {
    let stage = Stage::new().await;
    log_in(&stage.server()).await.unwrap();
    let tether = Tether::connect(stage.attended()).await.unwrap();
    assert_eq!(twenty_calls(&tether, "impossible").await, 0);
    for _ in 0..4 {
        assert_fails(work_needing(&tether, "impossible").await, "`impossible`");
    }
    assert_eq!(stage.prompts(), 3);
    work_needing(&tether, "write").await.unwrap();
}

#[tokio::test]
async fn logins_that_help_are_not_rationed() {
    let stage = Stage::new().await;
    let tether = Tether::connect(stage.attended()).await.unwrap();
    for _ in 0..4 {
        stage.mock.revoke_all();
        work(&tether).await.unwrap();
    }
    assert_eq!(stage.prompts(), 5);
}

#[tokio::test]
async fn a_scope_that_nobody_could_grant_is_asked_for_by_the_next_login() {
    let stage = Stage::new().await;
    let tether = stage.connected().await;
    assert_fails(work_needing(&tether, "write").await, "mcp-tether login");
    work(&tether).await.unwrap();
    log_in(&stage.server()).await.unwrap();
    work_needing(&tether, "write").await.unwrap();
}

#[tokio::test]
async fn a_plain_403_starts_nothing() {
    let stage = Stage::new().await;
    let tether = Tether::connect(stage.attended()).await.unwrap();
    stage.mock.state().overrides.insert("/mcp", Response::empty(403));
    assert_fails(work(&tether).await, "403");
    assert_eq!((stage.prompts(), stage.mock.grants("refresh_token")), (1, 0));
}

#[tokio::test]
async fn a_call_that_wakes_a_parked_server_runs_the_handler() {
    let stage = Stage::new().await;
    stage.mock.state().overrides.insert("/mcp", Response::empty(403));
    let tether = Tether::spawn(stage.attended()).unwrap();
    tether.ready().await.unwrap_err();
    stage.mock.state().overrides.clear();
    work(&tether).await.unwrap();
    assert_eq!(stage.prompts(), 1);
}

#[tokio::test]
async fn a_web_page_means_login_needed_if_oauth_is_configured() {
    let stage = Stage::new().await;
    stage
        .mock
        .state()
        .overrides
        .insert("/mcp", Response::empty(200).with("content-type", "text/html"));
    let error = Tether::connect(stage.server().oauth(OAuth::new())).await.unwrap_err();
    assert_eq!(error.failure().unwrap().kind(), FailureKind::LoginNeeded);
}

#[tokio::test]
async fn a_step_up_beyond_the_registered_scopes_registers_again() {
    let stage = Stage::new().await;
    let server = stage.attended().oauth(OAuth::new().scope("read"));
    work_needing(&Tether::connect(server).await.unwrap(), "write").await.unwrap();
    let scopes: Vec<_> =
        stage.mock.seen("/register").iter().map(|request| request.json["scope"].clone()).collect();
    assert_eq!(scopes, ["read", "read write"]);
}

#[tokio::test]
async fn a_scope_that_the_issuer_has_retired_spoils_one_login_only() {
    let stage = Stage::new().await;
    work_needing(&Tether::connect(stage.attended()).await.unwrap(), "extra").await.unwrap();
    stage.mock.state().issuer.retired_scope = Some("extra");
    assert_fails(log_in(&stage.server()).await, "invalid_scope");
    log_in(&stage.server()).await.unwrap();
}

#[tokio::test]
async fn a_private_list_of_tools_is_fetched_again_with_a_new_token() {
    let stage = Stage::new().await;
    stage.mock.state().cache_scope = Some("private");
    let tether = Tether::connect(stage.attended()).await.unwrap();
    work_needing(&tether, "write").await.unwrap();
    let is_list = |request: &&wire::Request| request.json["method"] == "tools/list";
    until(|| stage.mock.seen("/mcp").iter().filter(is_list).count() == 2).await;
}

#[tokio::test]
async fn a_refused_step_up_keeps_the_old_scopes_for_the_next() {
    let stage = Stage::new().await;
    stage.mock.state().issuer.retired_scope = Some("admin");
    let tether = Tether::connect(stage.attended()).await.unwrap();
    assert_fails(work_needing(&tether, "admin").await, "invalid_scope");
    work_needing(&tether, "write").await.unwrap();
    assert_eq!(stage.mock.seen("/authorize").pop().unwrap().field("scope"), "read write");
}
