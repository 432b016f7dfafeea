//! A host's own HTTP service. With no socket in the way, these run on virtual time.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use http::Response;
use mcp_tether::{Delivery, FailureKind, HttpBody, Policy, Server};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::sleep,
};

use crate::{assert_fails, assert_works, call, connect, host, site::Seen};

const URL: &str = "http://mcp.example/mcp";

struct Chunks(UnboundedReceiver<String>);

impl futures_core::Stream for Chunks {
    type Item = io::Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(cx).map(|chunk| chunk.map(|text| Ok(text.into())))
    }
}

type Served = io::Result<Response<HttpBody>>;

/// The event streams that have been opened.
#[derive(Clone, Default)]
struct Opened(Arc<Mutex<Vec<UnboundedSender<String>>>>);

impl Opened {
    fn open(&self, start: &str) -> Served {
        let (sender, chunks) = unbounded_channel();
        sender.send(start.into()).unwrap();
        self.0.lock().unwrap().push(sender);
        let response = Response::builder().header("content-type", "text/event-stream");
        Ok(response.body(HttpBody::stream(Chunks(chunks))).unwrap())
    }

    fn latest(&self) -> UnboundedSender<String> {
        self.0.lock().unwrap().last().unwrap().clone()
    }

    fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

/// `server`, healthy but for the requests that `exception` answers, and never probed.
fn served(
    server: Server,
    exception: impl Fn(&Seen) -> Option<Served> + Send + Sync + 'static,
) -> Server {
    let host = host().http_service(move |request| {
        let seen = Seen::of(request.method().as_str(), request.body());
        let healthy = || Ok(Response::new(HttpBody::whole(seen.reply().to_string())));
        std::future::ready(exception(&seen).unwrap_or_else(healthy))
    });
    let hour = Duration::from_secs(3600);
    server.host(host).timeout(hour).policy(Policy::new().keepalive_interval(hour))
}

#[tokio::test(start_paused = true)]
async fn only_a_refused_connection_promises_that_the_call_was_not_run() {
    for (error, delivery, kind) in [
        (io::ErrorKind::ConnectionRefused, Delivery::NotRun, FailureKind::Unreachable),
        (io::ErrorKind::ConnectionReset, Delivery::Unknown, FailureKind::Closed),
    ] {
        let server = served(Server::http(URL), move |seen| {
            (seen.name() == "act").then(|| Err(error.into()))
        });
        assert_fails(&connect(server).await, delivery, kind).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_get_stream_is_replaced_after_300_seconds_without_even_a_comment() {
    let opened = Opened::default();
    let streams = opened.clone();
    let _tether = connect(served(Server::http(URL), move |seen| {
        (seen.verb == "GET").then(|| streams.open(""))
    }))
    .await;
    sleep(Duration::from_secs(200)).await;
    let first = opened.latest();
    first.send(": still here\n".into()).unwrap();
    sleep(Duration::from_secs(299)).await;
    assert!(!first.is_closed());
    sleep(Duration::from_secs(2)).await;
    assert!(first.is_closed() && opened.count() == 2);
}

#[tokio::test(start_paused = true)]
async fn only_a_delivered_message_resets_the_backoff_of_the_get_stream() {
    for (event, expected) in
        [(": hi\n\ndata: junk\n\n", 8..=11), ("data: {\"method\":\"x\"}\n\n", 400..=600)]
    {
        let count = Arc::new(Mutex::new(0));
        let counted = count.clone();
        let _tether = connect(served(Server::http(URL), move |seen| {
            *counted.lock().unwrap() += usize::from(seen.verb == "GET");
            (seen.verb == "GET").then(|| Opened::default().open(event))
        }))
        .await;
        sleep(Duration::from_secs(120)).await;
        let count = *count.lock().unwrap();
        assert!(expected.contains(&count), "{count} streams");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_legacy_stream_stays_only_while_a_call_waits_on_it() {
    let (opened, held) = (Opened::default(), Arc::new(Mutex::new(String::new())));
    let (streams, holding) = (opened.clone(), held.clone());
    let server = served(Server::sse(URL), move |seen| {
        let event = format!("data: {}\n\n", seen.reply());
        match seen.name() {
            "GET" => return Some(streams.open("event: endpoint\ndata: /m\n\n")),
            "slow" => *holding.lock().unwrap() = event,
            _ => _ = streams.latest().send(event),
        }
        Some(Ok(Response::new(HttpBody::whole(""))))
    });
    let tether = connect(server).await;
    assert_works(&tether).await;
    let reply_late = async {
        sleep(Duration::from_secs(1000)).await;
        opened.latest().send(held.lock().unwrap().clone()).unwrap();
    };
    tokio::join!(call(&tether, "slow"), reply_late).0.unwrap();
    assert_eq!(opened.count(), 1);
    sleep(Duration::from_secs(302)).await;
    assert_eq!(opened.count(), 2);
}
