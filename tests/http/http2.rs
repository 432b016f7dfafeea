//! HTTP/2: one connection for all calls, and no call lost when a server turns it away.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use bytes::Bytes;
use h2::{Reason, RecvStream, server::SendResponse};
use mcp_tether::{Delivery, Server, testkit::Mock};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    assert_works, connect, eventually, server,
    site::{Listener, Seen},
    tls::{Authority, Front, acceptor},
};

async fn crowd(server: Server, calls: usize) {
    let tether = connect(server).await;
    let mut running = JoinSet::new();
    for _ in 0..calls {
        let tether = tether.clone();
        running.spawn(async move { assert_works(&tether).await });
    }
    running.join_all().await;
}

#[tokio::test]
async fn http2_carries_a_crowd_of_calls_on_one_connection() {
    let (ca, mock) = (Authority::new("ca"), Mock::new());
    let http = mock.serve_http(0).await.unwrap();
    http.event_streams(true);
    let behind = http.url().split('/').nth(2).unwrap().parse().unwrap();
    let front = Front::with(acceptor(&ca.issue("localhost"), None, "h2"), behind).await;
    crowd(ca.trusted_by(server(front.url())), 300).await;
    assert_eq!((mock.received("tools/call").len(), front.connections.load(SeqCst)), (300, 1));
}

/// Serves a crowd with few streams at a time, refuses every `refusal_period`th request, and says
/// goodbye after `per_connection` of them. Gives the number of calls that were run.
async fn run_by_a_choosy_server(
    calls: usize,
    refusal_period: usize,
    per_connection: usize,
) -> usize {
    let ca = Authority::new("ca");
    let acceptor = acceptor(&ca.issue("localhost"), None, "h2");
    let run = Arc::new(AtomicUsize::new(0));
    let counted = run.clone();
    let listener = Listener::start(move |stream, _| {
        let (accepting, run) = (acceptor.accept(stream), counted.clone());
        async move {
            let handshake =
                h2::server::Builder::new().max_concurrent_streams(8).handshake(accepting.await?);
            let mut connection = handshake.await.map_err(io::Error::other)?;
            for number in 1.. {
                let Some(Ok((request, mut respond))) = connection.accept().await else { break };
                if number == per_connection {
                    connection.graceful_shutdown();
                }
                if number % refusal_period == 0 {
                    respond.send_reset(Reason::REFUSED_STREAM);
                } else {
                    tokio::spawn(answer(request.into_body(), respond, run.clone()));
                }
            }
            Ok(())
        }
    })
    .await;
    let url = format!("https://localhost:{}", listener.address.port());
    crowd(ca.trusted_by(server(url)), calls).await;
    run.load(SeqCst)
}

async fn answer(
    mut body: RecvStream,
    mut respond: SendResponse<Bytes>,
    run: Arc<AtomicUsize>,
) -> Result<(), h2::Error> {
    let seen = Seen::of("POST", &body.data().await.transpose()?.unwrap_or_default());
    run.fetch_add(usize::from(seen.name() == "echo"), SeqCst);
    let mut response = respond.send_response(http::Response::new(()), false)?;
    response.send_data(seen.reply().to_string().into(), true)
}

#[tokio::test]
async fn a_call_whose_stream_is_refused_goes_again_and_runs_once() {
    assert_eq!(run_by_a_choosy_server(6, 5, usize::MAX).await, 6);
}

#[tokio::test]
async fn calls_that_wait_for_a_stream_survive_the_end_of_their_connection() {
    assert_eq!(run_by_a_choosy_server(200, usize::MAX, 30).await, 200);
}

#[tokio::test]
async fn a_call_that_the_server_took_before_its_goodbye_is_not_repeated() {
    let ca = Authority::new("ca");
    let acceptor = acceptor(&ca.issue("localhost"), None, "h2");
    let taken = Arc::new(AtomicUsize::new(0));
    let counted = taken.clone();
    let listener = Listener::start(move |stream, _| {
        let (accepting, taken) = (acceptor.accept(stream), counted.clone());
        async move {
            let mut connection =
                h2::server::handshake(accepting.await?).await.map_err(io::Error::other)?;
            let mut unanswered = Vec::new();
            while let Some(Ok((request, respond))) = connection.accept().await {
                if !is_long(&request) {
                    tokio::spawn(answer(request.into_body(), respond, Arc::default()));
                    continue;
                }
                taken.fetch_add(1, SeqCst);
                unanswered.push((request, respond));
                connection.abrupt_shutdown(Reason::NO_ERROR);
            }
            Ok(())
        }
    })
    .await;
    let url = format!("https://localhost:{}", listener.address.port());
    let tether = connect(ca.trusted_by(server(url))).await;
    let error = tether.call_tool("act", json!({ "text": "x".repeat(10_000) })).await.unwrap_err();
    assert_eq!((error.delivery(), taken.load(SeqCst)), (Delivery::Unknown, 1), "{error}");
    assert_works(&tether).await;
}

#[tokio::test]
async fn a_notification_overtakes_calls_that_hold_every_stream() {
    let ca = Authority::new("ca");
    let acceptor = acceptor(&ca.issue("localhost"), None, "h2");
    let taken = Arc::new(AtomicUsize::new(0));
    let counted = taken.clone();
    let listener = Listener::start(move |stream, _| {
        let (accepting, taken) = (acceptor.accept(stream), counted.clone());
        async move {
            let handshake =
                h2::server::Builder::new().max_concurrent_streams(2).handshake(accepting.await?);
            let mut connection = handshake.await.map_err(io::Error::other)?;
            let mut unanswered = Vec::new();
            while let Some(Ok((request, respond))) = connection.accept().await {
                if is_long(&request) {
                    taken.fetch_add(1, SeqCst);
                    unanswered.push((request, respond));
                } else {
                    tokio::spawn(answer(request.into_body(), respond, Arc::default()));
                }
            }
            Ok(())
        }
    })
    .await;
    let url = format!("https://localhost:{}", listener.address.port());
    let tether = connect(ca.trusted_by(server(url))).await;
    let long_call = || tether.call_tool("act", json!({ "text": "x".repeat(10_000) }));
    let notify = async {
        eventually("both calls", || taken.load(SeqCst) == 2).await;
        tether.notify("notifications/roots/list_changed", ()).await
    };
    tokio::select! {
        biased;
        _ = async { tokio::join!(long_call(), long_call()) } => panic!("the calls ended first"),
        sent = notify => sent.unwrap(),
    }
}

/// The servers above know a call by the five digits of its length.
fn is_long(request: &http::Request<RecvStream>) -> bool {
    request.headers().get("content-length").is_some_and(|digits| digits.len() >= 5)
}
