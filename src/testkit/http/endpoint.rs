//! Sessions and routing of the HTTP mock.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use super::response::{Exchange, Response, empty};
use crate::testkit::connection::Connection;
use crate::testkit::script::{Output, Step};
use crate::testkit::{Era, Mock, Received};
use crate::util::lock::Lock;

const SESSION_HEADER: &str = "mcp-session-id";

#[derive(Debug)]
pub(super) struct Service {
    mock: Mock,
    pub(super) sessions: Lock<BTreeSet<String>>,
    pub(super) always_stream: AtomicBool,
}

impl Service {
    pub(super) fn new(mock: Mock) -> Self {
        Self { mock, sessions: Lock::default(), always_stream: AtomicBool::new(false) }
    }

    pub(super) async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let received = match head.method {
            Method::POST => Received::message(0, &body),
            _ => Received::new(0, head.method.as_str(), Value::Null),
        };
        let opens = received.method() == "initialize" && self.mock.state().era != Era::Stateless;
        let id = match head.headers.get(SESSION_HEADER).and_then(|id| id.to_str().ok()) {
            Some(id) if self.sessions.lock().contains(id) => Some(id.to_owned()),
            Some(_) => return Ok(empty(StatusCode::NOT_FOUND)),
            None => opens.then(|| self.open_session()),
        };
        let number = id.as_ref().and_then(|id| id.rsplit('-').next()?.parse().ok());
        let received = received.over_http(number.unwrap_or_default(), &head.headers);
        let mut response = self.run(received).await?;
        if let Some(id) = id {
            if head.method == Method::DELETE {
                self.sessions.lock().remove(&id);
            } else if opens && response.status().is_success() {
                let id = id.try_into().map_err(io::Error::other)?;
                response.headers_mut().insert(SESSION_HEADER, id);
            }
        }
        Ok(response)
    }

    /// The pid keeps a restarted process from honouring the sessions of the one before.
    fn open_session(&self) -> String {
        let id = format!("{}-{}", std::process::id(), self.mock.next_session());
        self.sessions.lock().insert(id.clone());
        id
    }

    async fn run(&self, mut received: Received) -> io::Result<Response> {
        self.mock.record(&mut received);
        let script = self.mock.script_for(&received);
        let is_http = |step: &Step| matches!(step, Step::Emit(Output::Http(_)));
        let scripted_response = script.steps.iter().any(is_http);
        if !scripted_response && let Some(status) = bare_status(&received) {
            return Ok(empty(status));
        }

        let (connection, outputs) = Connection::new();
        let is_get = received.method() == "GET";
        if is_get || received.method() == "subscriptions/listen" {
            connection.track_subscription(&received);
            self.mock.add_connection(&connection);
        }
        let stateless = self.mock.state().era.is_stateless_for(&received);
        let exchange = Exchange::new(self.mock.clone(), &received, outputs);
        tokio::spawn(self.mock.clone().run(connection, script, received));
        if !scripted_response && (is_get || self.always_stream.load(Ordering::Relaxed)) {
            Ok(exchange.into_event_stream())
        } else {
            exchange.respond(stateless).await
        }
    }
}

/// The status for a request whose response carries no messages.
fn bare_status(received: &Received) -> Option<StatusCode> {
    match received.method() {
        _ if received.is_request() => None,
        "GET" if received.session() > 0 => None,
        "DELETE" if received.session() > 0 => Some(StatusCode::OK),
        "JUNK" => Some(StatusCode::BAD_REQUEST),
        _ if received.json().is_null() => Some(StatusCode::METHOD_NOT_ALLOWED),
        _ => Some(StatusCode::ACCEPTED),
    }
}
