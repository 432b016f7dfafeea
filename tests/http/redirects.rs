//! Redirects, and what goes along.

use http::HeaderMap;
use mcp_tether::{Delivery, FailureKind, Server};

use crate::{
    assert_fails, assert_says, assert_works, connect, host,
    legacy::Streams,
    quick, refusal, server,
    site::{Answer, Site},
};

const KEYS: [&str; 5] = ["authorization", "cookie", "x-key", "x-user", "x-supplied"];

fn with_keys(server: Server) -> Server {
    let supplied = HeaderMap::from_iter([("x-supplied".parse().unwrap(), "k".parse().unwrap())]);
    server
        .headers([("Authorization", "Bearer k"), ("Cookie", "k"), ("X-Key", "k")])
        .identity_header("X-User", "k")
        .host(host().http_headers(move |_| std::future::ready(Ok(supplied.clone()))))
}

/// The keys that came with any request.
fn keys_at(site: &Site) -> Vec<&'static str> {
    let journal = site.journal();
    KEYS.into_iter().filter(|key| journal.iter().any(|seen| seen.header(key).is_some())).collect()
}

async fn moved_to(target: &Site) -> Site {
    let url = target.url();
    Site::start(move |_| Answer::redirect(308, &url)).await
}

#[tokio::test]
async fn ten_redirects_keep_the_method_the_body_and_the_keys_and_eleven_are_refused() {
    let site = Site::start(|seen| match seen.target[1..].parse::<u16>().unwrap() {
        0 => seen.standard(),
        left => Answer::redirect(307 + left % 2, &(left - 1).to_string()),
    })
    .await;
    assert_works(&connect(with_keys(server(site.origin() + "/10"))).await).await;
    let last = site.seen("echo").pop().unwrap();
    assert!(last.target == "/0" && KEYS.iter().all(|key| last.header(key).is_some()));

    let failure = refusal(server(site.origin() + "/11")).await;
    assert_says(&failure, FailureKind::RedirectRefused, "10 redirects");
}

#[tokio::test]
async fn another_origin_gets_the_protocols_headers_and_no_others() {
    let target = Site::healthy().await;
    let moved = moved_to(&target).await;
    let tether = connect(with_keys(server(moved.url()))).await;
    assert_works(&tether).await;
    tether.shutdown().await;
    assert_eq!((keys_at(&moved), keys_at(&target)), (KEYS.to_vec(), vec![]));
    let call = &target.seen("echo")[0];
    assert_eq!(call.header("mcp-session-id"), Some("session-0"));
    assert_eq!(call.header("host"), Some(&*target.address().to_string()));
}

#[tokio::test]
async fn lenient_redirects_still_hold_back_authorization_and_cookies() {
    let target = Site::healthy().await;
    let moved = moved_to(&target).await;
    connect(with_keys(server(moved.url())).strict_redirect_headers(false)).await;
    assert_eq!(keys_at(&target), KEYS[2..]);
}

#[tokio::test]
async fn the_endpoint_of_a_redirected_legacy_stream_gets_no_key_either() {
    let streams = Streams::default();
    let target = Site::start(move |seen| streams.answer(seen)).await;
    let moved = moved_to(&target).await;
    assert_works(&connect(with_keys(quick(Server::sse(moved.url())))).await).await;
    assert!(keys_at(&target).is_empty());
}

#[tokio::test]
async fn after_a_303_a_refusal_does_not_mean_that_the_call_never_ran() {
    let site = Site::start(|seen| match seen.name() {
        "act" => Answer::redirect(303, "/result"),
        _ if seen.target == "/result" => Answer::status(404),
        _ => seen.standard(),
    })
    .await;
    assert_fails(&connect(server(site.url())).await, Delivery::Unknown, FailureKind::Status(404))
        .await;
    let followed = site.journal().into_iter().find(|seen| seen.target == "/result").unwrap();
    assert_eq!((&*followed.verb, followed.body.len(), site.count("act")), ("GET", 0, 1));
}

#[tokio::test]
async fn a_call_that_is_redirected_to_nowhere_was_not_run() {
    let site = Site::except("act", |_| Answer::redirect(307, "gopher://x")).await;
    assert_fails(
        &connect(server(site.url())).await,
        Delivery::NotRun,
        FailureKind::RedirectRefused,
    )
    .await;
}
