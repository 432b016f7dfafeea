//! Staying logged in.

use std::time::Duration;

use mcp_tether::{Delivery, FailureKind, Tether};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    mock::{Mock, wire::Response},
    stage::*,
};

const NEARLY_AN_HOUR: Duration = Duration::from_secs(3570);

#[tokio::test]
async fn a_token_is_refreshed_before_the_server_has_to_refuse_it() {
    let stage = Stage::new().await;
    log_in(&stage.server()).await.unwrap();
    stage.age_token(NEARLY_AN_HOUR);
    work(&Tether::connect(stage.server()).await.unwrap()).await.unwrap();
    assert_eq!(stage.mock.grants("refresh_token"), 1);
    let renewed = format!("Bearer {}", stage.record()["tokens"]["access_token"].as_str().unwrap());
    assert!(
        stage.mock.seen("/mcp")[1..]
            .iter()
            .all(|request| request.header("authorization") == renewed)
    );
}

#[tokio::test]
async fn a_token_that_still_works_is_used_while_the_token_endpoint_is_down() {
    let stage = Stage::new().await;
    log_in(&stage.server()).await.unwrap();
    stage.age_token(NEARLY_AN_HOUR);
    stage.mock.state().overrides.insert("/token", Response::empty(503));
    work(&Tether::connect(stage.server()).await.unwrap()).await.unwrap();
    assert_eq!(stage.mock.grants("refresh_token"), 1, "each request must not ask again");
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_calls_on_two_tethers_that_meet_a_401_share_one_refresh() {
    let stage = Stage::new().await;
    let tethers = [stage.connected().await, Tether::connect(stage.server()).await.unwrap()];
    stage.mock.revoke_access();
    let calls =
        tethers.iter().cycle().take(50).cloned().map(|tether| async move { work(&tether).await });
    for outcome in JoinSet::from_iter(calls).join_all().await {
        outcome.unwrap();
    }
    assert_eq!(stage.mock.grants("refresh_token"), 1);
}

#[tokio::test]
async fn a_cancelled_call_does_not_abandon_its_refresh() {
    let stage = Stage::new().await;
    let tether = stage.connected().await;
    let before = stage.record();
    stage.mock.revoke_access();
    let gate = stage.mock.token_gate.write().await;
    tokio::select! {
        outcome = work(&tether) => panic!("{outcome:?}"),
        () = until(|| stage.mock.grants("refresh_token") == 1) => {}
    }
    drop(gate);
    until(|| stage.record() != before).await;
    work(&tether).await.unwrap();
    assert_eq!(stage.mock.grants("refresh_token"), 1);
}

#[tokio::test]
async fn shutdown_waits_for_a_refresh_under_way() {
    let stage = Stage::new().await;
    log_in(&stage.server()).await.unwrap();
    stage.age_token(NEARLY_AN_HOUR);
    let before = stage.record();
    let gate = stage.mock.token_gate.write().await;
    let tether = Tether::spawn(stage.server()).unwrap();
    until(|| stage.mock.grants("refresh_token") == 1).await;
    let stopped = async {
        tether.shutdown().await;
        stage.record()
    };
    let released = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        drop(gate);
    };
    assert_ne!(tokio::join!(stopped, released).0, before);
}

#[tokio::test]
async fn a_reply_without_a_refresh_token_keeps_the_old_one() {
    let stage = Stage::new().await;
    stage.mock.state().issuer.rotates = false;
    let tether = stage.connected().await;
    for _ in 0..2 {
        stage.mock.revoke_access();
        work(&tether).await.unwrap();
    }
    assert_eq!(stage.mock.grants("refresh_token"), 2);
}

#[tokio::test]
async fn an_outage_fails_the_call_keeps_everything_and_opens_no_browser() {
    let disguised = Response { status: 500, ..Response::error("invalid_grant") };
    for outage in [Response::empty(0), Response::empty(429), disguised] {
        let stage = Stage::new().await;
        let tether = Tether::connect(stage.attended()).await.unwrap();
        let before = stage.record();
        stage.mock.revoke_access();
        stage.mock.state().overrides.insert("/token", outage);
        let error = work(&tether).await.unwrap_err();
        assert_eq!(error.delivery(), Delivery::NotRun);
        assert_eq!(error.failure().unwrap().kind(), FailureKind::Other);
        assert_fails(Err::<(), _>(error), "token endpoint");
        assert_eq!((stage.record(), stage.prompts()), (before, 1));
        stage.mock.state().overrides.clear();
        work(&tether).await.unwrap();
    }
}

#[tokio::test]
async fn only_invalid_grant_discards_tokens_and_only_invalid_client_a_registration() {
    let cases = [
        ("invalid_grant", false, true),
        ("invalid_client", true, false),
        ("invalid_request", true, true),
    ];
    for (code, keeps_tokens, keeps_client) in cases {
        let stage = Stage::new().await;
        let tether = stage.connected().await;
        let echo = stage.record()["tokens"]["refresh_token"].clone();
        stage.mock.revoke_access();
        let refusal = Response::json(400, json!({ "error": code, "error_description": echo }));
        stage.mock.state().overrides.insert("/token", refusal);
        assert_fails(work(&tether).await, code);
        let kept = |field: &str| stage.record()[field] != Value::Null;
        assert_eq!((kept("tokens"), kept("client")), (keeps_tokens, keeps_client), "{code}");
    }
}

#[tokio::test]
async fn a_token_endpoint_that_has_moved_is_found_again() {
    let stage = Stage::new().await;
    let tether = stage.connected().await;
    stage.mock.revoke_access();
    stage.mock.state().overrides.insert("/token", Response::empty(404));
    stage.mock.state().issuer.metadata["token_endpoint"] =
        json!(format!("{}/moved-token", stage.mock.origin));
    work(&tether).await.unwrap();
}

#[tokio::test]
async fn a_new_issuer_gets_a_new_registration_even_if_the_old_one_is_dead() {
    for old_is_dead in [false, true] {
        let (stage, other) = (Stage::new().await, Mock::start().await);
        let tether = Tether::connect(stage.attended()).await.unwrap();
        stage.mock.move_to(&other);
        if old_is_dead {
            stage.mock.state().overrides.insert("/token", Response::empty(0));
        }
        work(&tether).await.unwrap();
        assert_eq!((other.seen("/register").len(), other.grants("refresh_token")), (1, 0));
    }
}

#[tokio::test]
async fn a_server_that_refuses_every_token_costs_a_call_one_refresh_and_one_login() {
    let stage = Stage::new().await;
    log_in(&stage.server()).await.unwrap();
    let stranger = Mock::start().await;
    stage.mock.state().trusted = Some(stranger);
    assert_fails(Tether::connect(stage.attended()).await, "has not helped");
    assert_eq!((stage.mock.grants("refresh_token"), stage.prompts()), (1, 1));
}
