//! Opening a connection: names, TCP, a proxy, TLS, and the HTTP version.

use std::{
    convert::Infallible,
    future::ready,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper::client::conn::{http1, http2};
use hyper_util::{
    client::legacy::connect::HttpConnector,
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{Service, service_fn};

use super::{
    Error, ErrorKind, Url,
    pool::{Route, Sender},
    proxy::{Proxies, Proxy, tunnel},
    scope::Scope,
    tls::Tls,
    url::Credentials,
};
use crate::util::lock::Lock;

/// Shared among a name's addresses, so that a dead one does not hide the others.
const TCP_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps a quiet stream in the tables of NATs and firewalls, and finds out when it has dropped out.
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);
/// The most that an idle HTTP/1 connection keeps of its read buffer, and the largest response head.
const READ_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) tls: Arc<Tls>,
    pub(super) proxies: Arc<Proxies>,
    /// An address that is nearer than this is refused.
    pub(super) nearest: Scope,
    /// Of all the addresses that it has been asked to connect to.
    pub(super) farthest: Arc<Lock<Option<Scope>>>,
    pub(super) ping_after: Option<Duration>,
}

impl Dialer {
    pub(super) async fn dial(&self, url: &Url) -> Result<Sender, Error> {
        let (io, route) = match self.proxies.route(url)? {
            Some(proxy) => self.dial_through_proxy(&proxy, url).await?,
            None => {
                let addresses = resolve(url).await?;
                self.check_addresses(url, &addresses)?;
                (connect(url, addresses).await?, Route::Direct)
            }
        };
        let (io, is_http2) = match url.is_https() {
            true => self.tls.connect_to_server(url, io).await?,
            false => (io, false),
        };
        start_http(io, is_http2, route, self.ping_after).await.map_err(|error| {
            Error::with_cause(
                ErrorKind::Unreachable,
                format!("{} hung up at once", url.address()),
                error,
            )
        })
    }

    /// Checks a host that is an address or `localhost`. Any other name counts as public, since a
    /// proxy or the host's service resolves it.
    pub(super) fn check_without_resolving(&self, url: &Url) -> Result<(), Error> {
        self.check_addresses(url, &known_addresses(url).unwrap_or_default())
    }

    fn check_addresses(&self, url: &Url, addresses: &[SocketAddr]) -> Result<(), Error> {
        let scopes = addresses.iter().map(|address| Scope::of(address.ip()));
        let mut farthest = self.farthest.lock();
        *farthest = farthest.max(scopes.clone().max().or(Some(Scope::Public)));
        let (kind, what) = match scopes.min().filter(|scope| *scope < self.nearest) {
            None => return Ok(()),
            Some(Scope::Private) => (ErrorKind::PrivateAddress, "on a private network"),
            Some(_) => (ErrorKind::LocalAddress, "loopback or link-local"),
        };
        Err(Error::new(kind, format!("refused to connect to {url}: its address is {what}")))
    }

    async fn dial_through_proxy(&self, proxy: &Proxy, url: &Url) -> Result<(Io, Route), Error> {
        self.check_without_resolving(url)?;
        let reach_proxy = async {
            let io = connect(&proxy.url, resolve(&proxy.url).await?).await?;
            if proxy.url.is_https() {
                self.tls.connect_to_proxy(&proxy.url, io).await
            } else {
                Ok(io)
            }
        };
        let io = reach_proxy.await.map_err(|error| error.context("the proxy cannot be used"))?;
        if proxy.is_socks {
            Ok((tunnel::socks(io, proxy, url).await?, Route::Direct))
        } else if url.is_https() {
            Ok((tunnel::connect(io, proxy, url).await?, Route::Direct))
        } else {
            let authorization = proxy.url.credentials().map(Credentials::basic);
            Ok((io, Route::Forwarded { authorization }))
        }
    }
}

fn known_addresses(url: &Url) -> Option<Vec<SocketAddr>> {
    let ips = match url.ip() {
        Some(ip) => vec![ip],
        // These names bypass the proxy and are trusted as loopback, so they never go to DNS.
        None if url.is_loopback() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        None => return None,
    };
    Some(ips.into_iter().map(|ip| SocketAddr::new(ip, url.port())).collect())
}

async fn resolve(url: &Url) -> Result<Vec<SocketAddr>, Error> {
    if let Some(addresses) = known_addresses(url) {
        return Ok(addresses);
    }
    let found = tokio::net::lookup_host((url.host(), url.port())).await.map_err(|error| {
        Error::with_cause(ErrorKind::Unresolved, format!("cannot resolve {}", url.host()), error)
    })?;
    Ok(found.collect())
}

async fn connect(url: &Url, addresses: Vec<SocketAddr>) -> Result<Io, Error> {
    // Only the addresses that were checked are tried: the connector looks up nothing itself.
    let resolver = service_fn(move |_| ready(Ok::<_, Infallible>(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEPALIVE));
    connector.set_connect_timeout(Some(TCP_TIMEOUT));
    let stream = connector.call(url.absolute_form()).await.map_err(|error| {
        Error::with_cause(
            ErrorKind::Unreachable,
            format!("cannot connect to {}", url.address()),
            error,
        )
    })?;
    Ok(Box::new(stream.into_inner()))
}

/// The task of a connection ends when the peer hangs up, or its sender and responses are dropped.
/// Its errors reach the requests that they concern.
async fn start_http(
    io: Io,
    is_http2: bool,
    route: Route,
    ping_after: Option<Duration>,
) -> hyper::Result<Sender> {
    let io = TokioIo::new(io);
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        if let Some(silence) = ping_after {
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(silence)
                .keep_alive_timeout(silence);
        }
        let (sender, connection) = builder.handshake(io).await?;
        tokio::spawn(connection);
        Ok(Sender::Http2(sender, Arc::default()))
    } else {
        let (mut sender, connection) =
            http1::Builder::new().max_buf_size(READ_BYTES).handshake(io).await?;
        tokio::spawn(connection);
        sender.ready().await?;
        Ok(Sender::Http1(sender, route))
    }
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}
pub(super) type Io = Box<dyn Stream>;
