//! Sends a request: picks a pooled connection or opens one, and follows redirects.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::body::Body;
use super::cookies::CookieJar;
use super::dial::Dialer;
use super::exchange::{self, SendError};
use super::pool::{Pool, Sender};
use super::proxy::Proxies;
use super::request::{self, MAX_REDIRECTS};
use super::scope::Scope;
use super::tls::Tls;
use super::{Error, ErrorKind, Request, Response, Service, Url, pool};
use crate::{
    policy::delivery::{Cut, Written},
    settings::http::Network,
    util::redaction::{Secret, Secrets},
};

/// Clones share their connections, which close with the last clone.
#[derive(Clone)]
pub(crate) struct Client {
    dialer: Dialer,
    pool: Arc<Pool>,
    service: Option<Service>,
    cookies: Option<Arc<CookieJar>>,
    /// Runs the connections' tasks. The runtime of one caller may stop while others need them.
    runtime: Option<Handle>,
}

type RawResponse = http::Response<Body>;

impl Client {
    /// Reads the proxy settings of the environment and the system. Nothing else is loaded yet.
    pub(crate) fn new(network: &Network) -> Self {
        let configured_proxy = network.proxy.as_ref().map(Secret::expose);
        // Lossy, so that a variable which is not UTF-8 counts as malformed rather than unset.
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let dialer = Dialer {
            tls: Arc::new(Tls::new(network.clone())),
            proxies: Arc::new(Proxies::new(configured_proxy, variable)),
            nearest: Scope::Local,
            farthest: Arc::default(),
            ping_after: None,
        };
        Self { dialer, pool: Arc::default(), service: None, cookies: None, runtime: None }
    }

    /// Sends through the host's own HTTP client, if there is one.
    pub(crate) fn with_service(self, service: Option<Service>) -> Self {
        Self { service, ..self }
    }

    /// Returns the cookies that servers set, and tells `secrets` of them. Clones share them.
    pub(crate) fn with_cookies(self, secrets: Secrets) -> Self {
        Self { cookies: Some(Arc::new(CookieJar::new(secrets))), ..self }
    }

    /// Pings an HTTP/2 connection whose open streams have been silent this long, and closes it if
    /// no answer comes for as long again.
    pub(crate) fn with_pings_after(mut self, silence: Duration) -> Self {
        self.dialer.ping_after = Some(silence);
        self
    }

    /// Makes the next request open a new connection. Requests that are open carry on.
    pub(crate) fn close_idle(&self) {
        self.pool.clear();
    }

    /// The same client, with connections of its own.
    pub(crate) fn with_own_pool(&self) -> Self {
        Self { pool: Arc::default(), ..self.clone() }
    }

    /// A client for other sites, which refuses any address that is nearer than `nearest`.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    pub(crate) fn for_other_sites(&self, nearest: Scope) -> Self {
        let dialer = Dialer { nearest, farthest: Arc::default(), ..self.dialer.clone() };
        Self { dialer, ..self.with_own_pool() }
    }

    /// How far this client and its clones have gone, if they have tried to connect. It goes by the
    /// connections that were made, because a new DNS lookup could be given another answer.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    pub(crate) fn farthest(&self) -> Option<Scope> {
        *self.dialer.farthest.lock()
    }

    /// A client with its own pool and the current proxy settings. It reads the certificate files
    /// again, since they may have been renewed, and `self` uses the new ones too.
    pub(crate) async fn reloaded(&self) -> Result<Self, Error> {
        let tls = &self.dialer.tls;
        tls.read_files().await?;
        let reloaded = Self::new(tls.network()).with_service(self.service.clone());
        Ok(Self {
            dialer: Dialer { proxies: reloaded.dialer.proxies, ..self.dialer.clone() },
            runtime: Some(Handle::current()),
            ..reloaded
        })
    }

    /// The proxies' credentials, to redact: a proxy's error page might repeat them.
    pub(crate) fn proxy_secrets(&self) -> Vec<String> {
        self.dialer.proxies.secrets()
    }

    /// Resolves at the head of the final response. It has no deadline of its own.
    ///
    /// Dropping the future closes an HTTP/1 connection, or resets an HTTP/2 stream.
    pub(crate) async fn send(&self, mut request: Request<'_>) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let jar = self.cookies.as_deref();
            request.cookies = jar.and_then(|jar| jar.header(&request.url, &request.headers));
            let (head, body) = match &self.service {
                Some(service) => Box::pin(self.send_to_service(service, &mut request)).await?,
                None => self.send_to_network(&mut request).await?,
            }
            .into_parts();
            jar.inspect(|jar| jar.store(&request.url, &head.headers));
            let Some(location) = request::location(&request, head.status, &head.headers) else {
                request.settle_claim(Written::Status(head.status.as_u16()));
                return Ok(Response {
                    status: head.status,
                    headers: head.headers,
                    became_get: request.became_get,
                    url: request.url.into_owned(),
                    body,
                });
            };
            body.discard();
            request::follow(&mut request, head.status, location)?;
        }
        let message = format!("gave up at {} after {MAX_REDIRECTS} redirects", request.url);
        Err(Error::new(ErrorKind::Redirect, message))
    }

    async fn send_to_network(&self, request: &mut Request<'_>) -> Result<RawResponse, Error> {
        let mut moves = 0;
        loop {
            let pooled = if moves > 0 { None } else { self.pool.take(&request.url).await };
            let (sender, is_reused) = match pooled {
                Some(sender) => (sender, true),
                // Boxed, or the state of a TLS handshake would swell the future of every call.
                None => Box::pin(self.open(&request.url)).await?,
            };
            let is_http2 = matches!(sender, Sender::Http2(..));
            request.claim()?;
            let SendError { error, is_unprocessed } = match self.exchange(sender, request).await {
                Ok(head) => return Ok(head),
                Err(error) => error,
            };
            request.settle_claim(match error.kind() {
                _ if is_unprocessed => Written::Unprocessed,
                ErrorKind::Certificate => Written::CertificateRejected,
                _ => Written::Cut,
            });
            if error.kind() != ErrorKind::ConnectionLost {
                return Err(error);
            }
            let cut = Cut {
                is_unseen: is_unprocessed,
                is_repeatable: request.repeatable,
                was_reused: is_reused,
                is_http2,
                moves,
            };
            if cut.clears_pool() {
                self.close_idle();
            }
            if !cut.moves_on() {
                return Err(error);
            }
            moves += 1;
        }
    }

    /// Opens a connection, or reuses the HTTP/2 one that another request has just opened.
    /// The flag says whether it is reused.
    async fn open(&self, url: &Url) -> Result<(Sender, bool), Error> {
        let dial_lock = self.pool.lock_dialing().await;
        if dial_lock.is_some()
            && let Some(sender) = self.pool.take(url).await
        {
            return Ok((sender, true));
        }
        let mut dialled = self.dial(url).await;
        if dialled.as_ref().is_err_and(|error| pool::give_up_idle_after(error)) {
            tokio::time::sleep(pool::CLOSING_TIME).await;
            dialled = self.dial(url).await;
        }
        self.pool.record_dial(url, dialled.as_ref().ok());
        Ok((dialled?, false))
    }

    async fn dial(&self, url: &Url) -> Result<Sender, Error> {
        let Some(runtime) = &self.runtime else { return self.dialer.dial(url).await };
        let (dialer, url) = (self.dialer.clone(), url.clone());
        // A set, because it aborts its task when the request is dropped.
        let mut dialling = JoinSet::new();
        dialling.spawn_on(async move { dialer.dial(&url).await }, runtime);
        match dialling.join_next().await {
            Some(Ok(dialled)) => dialled,
            // As when there is no thread for the DNS lookup.
            Some(Err(error)) if error.is_panic() => {
                Err(Error::with_cause(ErrorKind::Unreachable, "cannot start to connect", error))
            }
            _ => Err(Error::new(ErrorKind::Cancelled, "the runtime is shutting down")),
        }
    }

    async fn exchange(
        &self,
        mut sender: Sender,
        request: &Request<'_>,
    ) -> Result<RawResponse, SendError> {
        let outcome = exchange::send(&mut sender, request).await;
        let response = outcome.inspect_err(|_| self.pool.evict(&sender))?;
        let lease = self.pool.lease(&request.url, sender, response.headers());
        let (head, incoming) = response.into_parts();
        let body = Body::from_network(incoming, &head.headers, lease);
        Ok(RawResponse::from_parts(head, body))
    }

    async fn send_to_service(
        &self,
        service: &Service,
        request: &mut Request<'_>,
    ) -> Result<RawResponse, Error> {
        self.dialer.check_without_resolving(&request.url)?;
        let message = exchange::absolute(request, request.body.to_vec());
        request.claim()?;
        let error = match service(message).await {
            Ok(response) => return Ok(response.map(Body::from_host)),
            Err(error) => error,
        };
        let (written, kind) = match error.kind() {
            io::ErrorKind::ConnectionRefused => (Written::Unprocessed, ErrorKind::Unreachable),
            _ => (Written::Cut, ErrorKind::ConnectionLost),
        };
        request.settle_claim(written);
        Err(Error::with_cause(kind, format_args!("no response from {}", request.url), error))
    }
}
