//! Opens the channels of one remote server, and holds what they share.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::HeaderMap;

use super::{
    endpoint_file,
    inputs::{self, ResolvedSettings},
    legacy::{Choice, Legacy},
    link::Link,
    streamable::Streamable,
};
use crate::{
    policy::{Failure, FailureKind},
    settings::{Identity, http::Trust},
    transports::{
        Attempt, BoxFuture, Channel, Connector, Context, Opening,
        net::{Client, Service},
    },
    util::{
        redaction::names::is_plain,
        unwind::{CatchPanic, blocking},
    },
};

/// Refuses settings that can never work. It does no I/O, and needs no runtime.
pub(crate) fn connector(context: Context, hooks: &Hooks) -> Result<Box<dyn Connector>, Failure> {
    Ok(Box::new(Arc::new(HttpShared::new(context, hooks)?)))
}

impl Connector for Arc<HttpShared> {
    fn open(&self, attempt: Attempt) -> Opening {
        Box::pin(open(self.clone(), attempt))
    }

    fn identity(&self) -> Option<Identity> {
        if self.hooks.headers.is_some() {
            return None;
        }
        let file = self.context.settings.http.endpoint_file.as_deref();
        let endpoint = file.map(endpoint_file::read).transpose().ok()?;
        let inputs = ResolvedSettings::resolve(&self.context, &self.hooks, endpoint).ok()?;
        Some(inputs.identity(&self.context.settings, &HeaderMap::new()))
    }

    #[cfg(feature = "oauth")]
    fn has_new_credentials(&self) -> crate::transports::BoxFuture<'_, bool> {
        Box::pin(async {
            let Some(authorizer) = self.authorizer.get() else { return false };
            authorizer.manager.has_new_token().await
        })
    }

    /// Lets a token refresh that is under way finish, before the process can exit.
    #[cfg(feature = "oauth")]
    fn close(&self) -> crate::transports::BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(authorizer) = self.authorizer.get() {
                authorizer.manager.wait_for_refresh().await;
            }
        })
    }
}

async fn open(shared: Arc<HttpShared>, attempt: Attempt) -> Result<Arc<dyn Channel>, Failure> {
    shared.warn_of_trust();
    let inputs = shared.inputs().await?;
    let client = shared.client.reloaded().await.map_err(|error| shared.scrubbed(error))?;
    // Cookies end with their session, so that none outlives the credentials that earned it.
    let client = client.with_cookies(shared.context.secrets.clone());
    for secret in client.proxy_secrets() {
        shared.context.secrets.keep(&secret);
    }
    let supplied = shared.supplied_headers(&inputs.headers).await?;
    let identity = inputs.identity(&shared.context.settings, &supplied);
    let is_legacy = shared.context.settings.http.legacy_sse || shared.speaks_legacy.load(Relaxed);
    let link = Link::new(shared, client, inputs, identity, attempt);
    if is_legacy {
        Legacy::open(link, Choice::Settled).await
    } else {
        Ok(Arc::new(Streamable::new(link)))
    }
}

pub(super) struct HttpShared {
    pub context: Context,
    pub hooks: Hooks,
    /// Each attempt renews it, so that no connection outlives its session.
    pub client: Client,
    /// The fallback has worked once.
    pub speaks_legacy: AtomicBool,
    has_warned_of_trust: AtomicBool,
    #[cfg(feature = "oauth")]
    pub authorizer: std::sync::OnceLock<crate::transports::auth::Authorizer>,
}

impl HttpShared {
    pub fn new(context: Context, hooks: &Hooks) -> Result<Self, Failure> {
        let http = &context.settings.http;
        inputs::check(http)?;
        #[cfg(feature = "oauth")]
        crate::transports::auth::validate(&context.settings.oauth.options)?;
        Ok(Self {
            client: Client::new(&http.network)
                .with_service(hooks.service.clone())
                .with_pings_after(context.settings.keepalive_timeout),
            hooks: hooks.clone(),
            context,
            speaks_legacy: AtomicBool::new(false),
            has_warned_of_trust: AtomicBool::new(false),
            #[cfg(feature = "oauth")]
            authorizer: std::sync::OnceLock::new(),
        })
    }

    pub async fn inputs(&self) -> Result<ResolvedSettings, Failure> {
        let endpoint = match self.context.settings.http.endpoint_file.clone() {
            Some(path) => {
                Some(blocking(move || endpoint_file::read(&path)).await.map_err(|error| {
                    Failure::new(
                        FailureKind::EndpointFile,
                        format!("cannot read the endpoint file: {error}"),
                    )
                })??)
            }
            None => None,
        };
        ResolvedSettings::resolve(&self.context, &self.hooks, endpoint)
    }

    /// The headers from the host's callback, but for those that are `configured`.
    pub async fn supplied_headers(&self, configured: &HeaderMap) -> Result<HeaderMap, Failure> {
        let Some(supply) = &self.hooks.headers else { return Ok(HeaderMap::new()) };
        let supplied = CatchPanic(async { supply(&self.context.settings.name).await }).await;
        let supplied = supplied
            .map_err(|panic| self.context.panicked("asking the host for headers", &panic))?;
        let mut headers = supplied.map_err(|error| {
            let message = format!("the host could not supply headers: {error}");
            self.failure(FailureKind::Other, &message).with_source(error)
        })?;
        for name in configured.keys() {
            headers.remove(name);
        }
        for (name, value) in &mut headers {
            value.set_sensitive(true);
            let value = String::from_utf8_lossy(value.as_bytes());
            if !is_plain(name.as_str(), &value) {
                self.context.secrets.learn(&value);
            }
        }
        Ok(headers)
    }

    /// A failure whose message shows no secret.
    pub fn failure(&self, kind: FailureKind, message: &str) -> Failure {
        Failure::new(kind, self.context.secrets.scrub(message))
    }

    pub fn scrubbed(&self, failure: impl Into<Failure>) -> Failure {
        let failure = failure.into();
        failure.reworded(self.context.secrets.scrub(&failure.to_string()))
    }

    pub fn warn_of_trust(&self) {
        let trusts_anyone = self.context.settings.http.network.trust == Trust::Anyone;
        if trusts_anyone && !self.has_warned_of_trust.swap(true, Relaxed) {
            tracing::warn!("ssl_verify is false: anyone on the path can pose as this server");
        }
    }
}

type HeaderSource = Arc<dyn Fn(&str) -> BoxFuture<'static, io::Result<HeaderMap>> + Send + Sync>;
type IdentitySource = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub headers: Option<HeaderSource>,
    pub identity: Option<IdentitySource>,
    pub service: Option<Service>,
    #[cfg(feature = "oauth")]
    pub oauth: crate::transports::auth::Hooks,
}
