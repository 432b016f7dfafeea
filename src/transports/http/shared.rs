//! What all the sessions with one remote server share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::HeaderMap;

use super::{
    Hooks, endpoint_file,
    inputs::{self, ResolvedSettings},
};
use crate::{
    policy::{Failure, FailureKind},
    settings::http::Trust,
    transports::{Context, net::Client},
    util::{
        redaction::names::is_plain,
        unwind::{CatchPanic, blocking},
    },
};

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
