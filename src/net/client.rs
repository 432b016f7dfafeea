//! Sends a request: on a pooled connection or a new one, and on through its redirects.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use http_body_util::Full;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::body::Body;
use super::dial::Dialer;
use super::error::causes;
use super::pool::{Form, Pool, Sender};
use super::proxy::Proxies;
use super::redirect::{self, MAX_REDIRECTS};
use super::tls::Tls;
use super::{Error, ErrorKind, Request, Response, Service, Url};
use crate::settings::{Secret, http::Network};

pub(super) const OUR_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("mcp-tether/", env!("CARGO_PKG_VERSION")));

/// How often a request that no server has seen moves on to another connection. A server that
/// closes a connection every thousand requests causes one move; more is a server that takes none.
const MAX_MOVES: usize = 3;

/// Clones share their connections, which close with the last clone.
#[derive(Clone)]
pub(crate) struct Client {
    dialer: Dialer,
    pool: Arc<Pool>,
    service: Option<Service>,
    /// Where connections live. A caller's own runtime may stand still while others need them.
    home: Option<Handle>,
}

type Head = http::Response<Body>;

/// An exchange that brought no response.
struct Miss {
    error: Error,
    /// The server is known not to have seen the request.
    is_unseen: bool,
}

impl Client {
    /// Reads the proxy settings of the environment and the system. Nothing else is loaded yet.
    pub(crate) fn new(network: &Network) -> Self {
        let own_proxy = network.proxy.as_ref().map(Secret::expose);
        // Lossy, so that a variable which is not UTF-8 is malformed and not unset.
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let dialer = Dialer {
            tls: Arc::new(Tls::new(network.clone())),
            proxies: Arc::new(Proxies::new(own_proxy, variable)),
            guard: None,
        };
        Self { dialer, pool: Arc::default(), service: None, home: None }
    }

    /// Leaves each exchange to the host's service, if there is one.
    pub(crate) fn with_service(self, service: Option<Service>) -> Self {
        Self { service, ..self }
    }

    /// A client that connects only to addresses that `allows`, on every hop of a redirect.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    pub(crate) fn guarded(&self, allows: fn(IpAddr) -> bool) -> Self {
        let dialer = Dialer { guard: Some(allows), ..self.dialer.clone() };
        Self { dialer, pool: Arc::default(), ..self.clone() }
    }

    /// A client with connections of its own and the proxy settings of this moment. The certificate
    /// files are read again, for this client too: they are replaced as they near their expiry.
    pub(crate) async fn renewed(&self) -> Result<Self, Error> {
        let tls = self.dialer.tls.clone();
        tls.read_files().await?;
        let renewed = Self::new(tls.network()).with_service(self.service.clone());
        Ok(Self {
            dialer: Dialer { tls, ..renewed.dialer },
            home: Some(Handle::current()),
            ..renewed
        })
    }

    /// What a proxy's error page might repeat.
    pub(crate) fn proxy_secrets(&self) -> Vec<String> {
        self.dialer.proxies.secrets()
    }

    /// Resolves at the head of the final response. It has no deadline of its own.
    ///
    /// Dropping the future closes an HTTP/1 connection, or resets an HTTP/2 stream.
    pub(crate) async fn send(&self, mut request: Request<'_>) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let (head, body) = match &self.service {
                Some(service) => Box::pin(self.ask_host(service, &mut request)).await?,
                None => self.ask_network(&mut request).await?,
            }
            .into_parts();
            let Some(location) = redirect::location(&request, head.status, &head.headers) else {
                if head.status.is_client_error() {
                    request.release();
                }
                return Ok(Response {
                    status: head.status,
                    headers: head.headers,
                    is_indirect: request.is_indirect,
                    url: request.url.into_owned(),
                    body,
                });
            };
            body.discard();
            redirect::follow(&mut request, head.status, location)?;
        }
        let message = format!("gave up at {} after {MAX_REDIRECTS} redirects", request.url);
        Err(Error::new(ErrorKind::Redirect, message))
    }

    async fn ask_network(&self, request: &mut Request<'_>) -> Result<Head, Error> {
        let mut wants_fresh = false;
        let mut moves = 0;
        loop {
            let pooled = if wants_fresh { None } else { self.pool.take(&request.url).await };
            let (sender, is_reused) = match pooled {
                Some(sender) => (sender, true),
                // Boxed, or the state of a TLS handshake would swell the future of every call.
                None => Box::pin(self.open(&request.url)).await?,
            };
            request.claim()?;
            let Miss { error, is_unseen } = match self.exchange(sender, request).await {
                Ok(head) => return Ok(head),
                Err(miss) => miss,
            };
            // A server that rejects our certificate has read nothing, though TLS 1.3 let us write.
            if is_unseen || error.kind() == ErrorKind::Certificate {
                request.release();
            } else {
                request.keep_claim();
            }
            let goes_again = is_unseen || (is_reused && request.repeatable && !wants_fresh);
            if !goes_again || moves == MAX_MOVES || error.kind() != ErrorKind::Cut {
                return Err(error);
            }
            // The other connections in the pool are as old as this one, and may be as dead.
            wants_fresh = true;
            moves += 1;
        }
    }

    /// A new connection, or the HTTP/2 one that another request has just made. True for the latter.
    async fn open(&self, url: &Url) -> Result<(Sender, bool), Error> {
        let turn = self.pool.turn_to_dial().await;
        if turn.is_some()
            && let Some(sender) = self.pool.take(url).await
        {
            return Ok((sender, true));
        }
        let dialled = self.dial(url).await;
        self.pool.share(url, dialled.as_ref().ok());
        Ok((dialled?, false))
    }

    async fn dial(&self, url: &Url) -> Result<Sender, Error> {
        let Some(home) = &self.home else { return self.dialer.dial(url).await };
        let (dialer, url) = (self.dialer.clone(), url.clone());
        // A set, because it aborts its task when the request is dropped.
        let mut dialling = JoinSet::new();
        dialling.spawn_on(async move { dialer.dial(&url).await }, home);
        let stopped = || Err(Error::new(ErrorKind::Withdrawn, "the runtime is shutting down"));
        dialling.join_next().await.and_then(Result::ok).unwrap_or_else(stopped)
    }

    async fn exchange(&self, mut sender: Sender, request: &Request<'_>) -> Result<Head, Miss> {
        let message = on_the_wire(request, &sender);
        let outcome = match &mut sender {
            Sender::Http1(sender, _) => sender.try_send_request(message).await,
            Sender::Http2(sender, _) => sender.try_send_request(message).await,
        };
        match outcome {
            Ok(response) => {
                let lease = self.pool.lease(&request.url, sender, response.headers());
                Ok(response.map(|incoming| Body::from_network(incoming, lease)))
            }
            Err(error) => {
                self.pool.withdraw(&sender);
                let is_unseen = error.message().is_some() || was_turned_away(error.error());
                let what = format_args!("no response from {}", request.url);
                let error = Error::caused(ErrorKind::Cut, what, error.into_error());
                Err(Miss { error, is_unseen })
            }
        }
    }

    async fn ask_host(&self, service: &Service, request: &mut Request<'_>) -> Result<Head, Error> {
        self.dialer.admit_unresolved(&request.url)?;
        let message = absolute(request, request.body.to_vec());
        request.claim()?;
        let error = match service(message).await {
            Ok(response) => return Ok(response.map(Body::from_host)),
            Err(error) => error,
        };
        let mut kind = ErrorKind::Cut;
        if error.kind() == io::ErrorKind::ConnectionRefused {
            request.release();
            kind = ErrorKind::Unreachable;
        }
        Err(Error::caused(kind, format_args!("no response from {}", request.url), error))
    }
}

fn absolute<B>(request: &Request<'_>, body: B) -> http::Request<B> {
    let mut message = http::Request::new(body);
    *message.method_mut() = request.method.clone();
    *message.uri_mut() = request.url.absolute_form();
    *message.headers_mut() = HeaderMap::clone(&request.headers);
    message.headers_mut().entry(USER_AGENT).or_insert(OUR_USER_AGENT);
    message
}

fn on_the_wire(request: &Request<'_>, sender: &Sender) -> http::Request<Full<Bytes>> {
    let mut message = absolute(request, Full::new(request.body.clone()));
    let Sender::Http1(_, form) = sender else {
        // HTTP/2 names the host in the target, and servers refuse a header that disagrees.
        if let Some(host) = message.headers_mut().remove(HOST) {
            let mut target = message.uri().clone().into_parts();
            target.authority = host.as_bytes().try_into().ok().or(target.authority);
            *message.uri_mut() = target.try_into().unwrap_or_else(|_| request.url.absolute_form());
        }
        return message;
    };
    message.headers_mut().entry(HOST).or_insert_with(|| request.url.host_header());
    match form {
        Form::Direct => *message.uri_mut() = request.url.origin_form(),
        Form::Forwarded { authorization: None } => {}
        Form::Forwarded { authorization: Some(credentials) } => {
            message.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
    }
    message
}

/// Whether an HTTP/2 server has promised that it did not process the stream (RFC 9113, 8.7).
fn was_turned_away(error: &hyper::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| {
        let beyond_the_last = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        let refused = error.is_reset() && error.reason() == Some(h2::Reason::REFUSED_STREAM);
        error.is_remote() && (beyond_the_last || refused)
    })
}
