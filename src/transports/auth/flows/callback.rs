//! The OAuth callback: the loopback listener to which the browser comes back (RFC 8252 §7.3).

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures_util::{StreamExt as _, future::select_all, stream::FuturesUnordered};
use sha2::{Digest as _, Sha256};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tracing::warn;

use crate::transports::net::Url;

/// Cookies for `localhost` pile up, since they ignore the port.
const MAX_REQUEST_BYTES: u64 = 256 * 1024;
/// Browsers open spare connections and leave them silent, so connections are served concurrently.
const MAX_CONNECTIONS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A failed `accept` usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Callback {
    listeners: Vec<TcpListener>,
    state: String,
    /// `None` for an https redirect URI, whose forwarder may use any path.
    path: Option<String>,
    saw_wrong_state: AtomicBool,
}

impl Callback {
    pub fn new(listeners: Vec<TcpListener>, uri: &str, state: String) -> Option<Self> {
        let path = Url::parse(uri).ok().filter(Url::is_loopback).map(|url| url.path().to_owned());
        (!listeners.is_empty()).then(|| Self {
            listeners,
            state,
            path,
            saw_wrong_state: false.into(),
        })
    }

    /// Waits for a request with this login's `state`. Any program or web page can reach the port,
    /// so no other request may end the login.
    pub async fn response(&self) -> AuthResponse {
        let mut connections = FuturesUnordered::new();
        loop {
            let accept = select_all(self.listeners.iter().map(|it| Box::pin(it.accept())));
            tokio::select! {
                (accepted, ..) = accept, if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => connections.push(timeout(REQUEST_TIMEOUT, serve(stream, self))),
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
                Some(served) = connections.next() => {
                    if let Ok(Some(response)) = served {
                        return response;
                    }
                }
            }
        }
    }

    pub fn saw_wrong_state(&self) -> bool {
        self.saw_wrong_state.load(Ordering::Relaxed)
    }
}

async fn serve(mut stream: TcpStream, expected: &Callback) -> Option<AuthResponse> {
    let line = request_line(&mut stream).await?;
    let target = line.strip_prefix("GET ").and_then(|rest| rest.split(' ').next());
    let is_callback = |target: &&str| {
        let path = target.split_once('?').map(|(path, _)| path);
        path.is_some_and(|path| expected.path.as_ref().is_none_or(|expected| expected == path))
    };
    let Some(response) = target.filter(is_callback).map(AuthResponse::parse) else {
        respond(stream, "404 Not Found", "This port only waits for the end of a login.").await;
        return None;
    };
    if !response.has_state(&expected.state) {
        if !expected.saw_wrong_state.swap(true, Ordering::Relaxed) {
            warn!("refused a redirect whose `state` is not this login's; still waiting");
        }
        let text = "Refused: the `state` is not that of the login under way.";
        respond(stream, "400 Bad Request", text).await;
        return None;
    }
    let text = if response.is_error() {
        "The login was refused. The program that asked for it shows why."
    } else {
        "You can close this page, and go back to the program that asked you to log in."
    };
    respond(stream, "200 OK", text).await;
    Some(response)
}

/// Reads the whole head: closing with some of it unread would reset the connection.
async fn request_line(stream: &mut TcpStream) -> Option<String> {
    let mut lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).split(b'\n');
    let first = lines.next_segment().await.ok()??;
    while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
    String::from_utf8(first).ok()
}

async fn respond(mut stream: TcpStream, status: &str, text: &str) {
    let page = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
        text.len()
    );
    // A browser that has gone away has still delivered its code.
    let _ = stream.write_all(page.as_bytes()).await;
}

pub(crate) struct AuthResponse(Vec<(String, String)>);

impl AuthResponse {
    /// Reads a whole address, a request's target, or a bare query.
    pub fn parse(address: &str) -> Self {
        let address = address.trim().trim_matches(['"', '\'']);
        let query = address.split_once('?').map_or(address, |(_, query)| query);
        let query = query.split_once('#').map_or(query, |(query, _)| query);
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn has_state(&self, state: &str) -> bool {
        // Digests are compared, so that timing says nothing about the value.
        self.all("state").any(|given| Sha256::digest(given) == Sha256::digest(state))
    }

    pub fn is_error(&self) -> bool {
        self.first("error").is_some()
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn first(&self, name: &'static str) -> Option<&str> {
        self.all(name).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_address_may_be_quoted_padded_or_only_its_query() {
        for pasted in [" 'http://127.0.0.1:1/cb?code=a%2Bb&state=s#_=_'\n", "code=a%2Bb&state=s"] {
            let response = AuthResponse::parse(pasted);
            assert!(response.has_state("s") && !response.has_state(""));
            assert_eq!(response.first("code"), Some("a+b"));
        }
    }
}
