//! Asking a proxy for a tunnel to a server.

use std::{future::ready, io};

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::TokioIo;
use tower::{Service as _, service_fn};

use super::Proxy;
use crate::transports::net::dial::Io;
use crate::transports::net::exchange::DEFAULT_USER_AGENT;
use crate::transports::net::{Error, ErrorKind, Url};

/// Opens a tunnel with HTTP's `CONNECT`.
pub(in crate::transports::net) async fn connect(
    io: Io,
    proxy: &Proxy,
    url: &Url,
) -> Result<Io, Error> {
    let mut request = Request::connect(url.address())
        .header(HOST, url.address())
        .header(USER_AGENT, DEFAULT_USER_AGENT);
    if let Some(credentials) = proxy.url.credentials() {
        request = request.header(PROXY_AUTHORIZATION, credentials.basic());
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(|error| failed(proxy, url, error))?;

    let broken = |error| failed(proxy, url, error);
    let (mut sender, connection) = http1::handshake(TokioIo::new(io)).await.map_err(broken)?;
    tokio::spawn(connection.with_upgrades());
    sender.ready().await.map_err(broken)?;
    let response = sender.send_request(request).await.map_err(broken)?;

    let status = response.status();
    if !status.is_success() {
        let remedy = match status {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => "; check the user and password in its URL",
            _ => "",
        };
        let message = format!("{}: HTTP {status}{remedy}", no_tunnel(proxy, url));
        return Err(Error::new(ErrorKind::Proxy, message));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(broken)?)))
}

/// Opens a tunnel with SOCKS5. The proxy resolves the name: it may know names that we do not.
pub(in crate::transports::net) async fn socks(
    io: Io,
    proxy: &Proxy,
    url: &Url,
) -> Result<Io, Error> {
    // Its connector hands out the connection that is already open.
    let mut open = Some(TokioIo::new(io));
    let connect = move |_| ready(open.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)));
    let mut socks = SocksV5::new(proxy.url.absolute_form(), service_fn(connect));
    if let Some(credentials) = proxy.url.credentials() {
        socks = socks.with_auth(credentials.user.clone(), credentials.password.clone());
    }
    let tunnel = socks.call(url.absolute_form()).await;
    Ok(tunnel.map_err(|error| failed(proxy, url, error))?.into_inner())
}

fn failed(proxy: &Proxy, url: &Url, why: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::with_cause(ErrorKind::Proxy, no_tunnel(proxy, url), why)
}

fn no_tunnel(proxy: &Proxy, url: &Url) -> String {
    format!("the proxy {} gave no tunnel to {}", proxy.url.address(), url.address())
}
