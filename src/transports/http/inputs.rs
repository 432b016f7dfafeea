//! What an attempt connects with: the settings, with all that they refer to resolved.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, USER_AGENT},
};
use percent_encoding::percent_decode_str;

use super::{Hooks, endpoint_file::Published};
use crate::{
    policy::{Failure, FailureKind},
    settings::{
        Identity, Settings,
        http::{HttpSettings, IdentityHeader, IdentityValue, Trust},
    },
    transports::{
        Context,
        net::{Proxy, Url},
    },
    util::redaction::Secrets,
};

pub(super) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

pub(super) struct ResolvedSettings {
    pub url: Url,
    /// Those that must stay within the origin are marked sensitive.
    pub headers: HeaderMap,
}

/// Refuses settings that can never work.
pub(super) fn check(http: &HttpSettings) -> Result<(), Failure> {
    if http.endpoint_file.is_none() {
        configured_url(http)?;
    }
    for (name, value) in &http.headers {
        header(name, value.expose())?;
    }
    match &http.identity_header {
        Some(IdentityHeader { name, value: IdentityValue::Fixed(value) }) => {
            header(name, value.expose())?;
        }
        Some(IdentityHeader { name, .. }) => drop(header(name, "")?),
        None => {}
    }
    let network = &http.network;
    if let Some(proxy) = &network.proxy {
        Proxy::parse(proxy.expose())
            .map_err(|why| invalid(format!("`proxy` is not the URL of a proxy: {why}")))?;
    }
    if network.client_key.is_some() && network.client_cert.is_none() {
        return Err(invalid("`client_key` is set without `client_cert`".into()));
    }
    Ok(())
}

impl ResolvedSettings {
    /// Later sources replace earlier ones. Every secret among them becomes known to `context`.
    pub fn resolve(
        context: &Context,
        hooks: &Hooks,
        endpoint: Option<Published>,
    ) -> Result<Self, Failure> {
        let http = &context.settings.http;
        let (url, live_token) = match endpoint {
            Some(Published { url, token }) => (url, token),
            None => (configured_url(http)?, None),
        };
        let mut headers = HeaderMap::new();
        let mut set = |(name, value): (HeaderName, HeaderValue)| {
            let too_many = |_| invalid("there are too many headers".into());
            headers.try_insert(name, value).map(drop).map_err(too_many)
        };
        if let Some(credentials) = url.credentials() {
            set((AUTHORIZATION, credentials.basic()))?;
        }
        let has_own = |name: &str| http.headers.iter().any(|own| own.0.eq_ignore_ascii_case(name));
        if let Some(variable) = &http.bearer_token_env_var
            && live_token.is_none()
            && !has_own(AUTHORIZATION.as_str())
        {
            set(bearer(&token_in(variable, context)?)?)?;
        }
        if let Some(identity) = http.identity_header.as_ref().filter(|it| !has_own(&it.name)) {
            set(header(&identity.name, &identity_value(identity, context, hooks)?)?)?;
        }
        for (name, value) in &http.headers {
            set(header(name, value.expose())?)?;
        }
        if let Some(token) = live_token {
            set(bearer(token.expose())?)?;
        }
        let inputs = Self { url, headers };
        inputs.share_secrets(&context.secrets);
        Ok(inputs)
    }

    /// `supplied` are the headers from the host's callback: they too say who is connecting.
    pub fn identity(&self, settings: &Settings, supplied: &HeaderMap) -> Identity {
        let mut headers: Vec<_> = self.headers.iter().chain(supplied).collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let whole = self.digest(settings, &headers);
        headers.retain(|(name, value)| {
            let scheme = value.as_bytes().get(.."Bearer ".len()).unwrap_or_default();
            *name != AUTHORIZATION || !scheme.eq_ignore_ascii_case(b"Bearer ")
        });
        whole.lasting_as(self.digest(settings, &headers))
    }

    fn digest(&self, settings: &Settings, headers: &[(&HeaderName, &HeaderValue)]) -> Identity {
        let network = &settings.http.network;
        let url = self.url.v1_spelling().to_string();
        let mut parts: Vec<(&str, &[u8])> = vec![("url", url.as_bytes())];
        for (name, value) in headers {
            parts.extend([("header", name.as_ref()), ("value", value.as_bytes())]);
        }
        match &network.trust {
            Trust::System => {}
            Trust::Anyone => parts.push(("trust", b"anyone")),
            Trust::Bundle(path) => parts.push(("bundle", path.as_os_str().as_encoded_bytes())),
        }
        for (label, path) in [("cert", &network.client_cert), ("key", &network.client_key)] {
            parts.extend(path.iter().map(|path| (label, path.as_os_str().as_encoded_bytes())));
        }
        #[cfg(feature = "oauth")]
        let asserted = settings.oauth.options.assertion_owner();
        #[cfg(feature = "oauth")]
        {
            let oauth = &settings.oauth.options;
            parts.extend(asserted.iter().map(|owner| ("assertion", owner.as_bytes())));
            parts.extend(oauth.account.iter().map(|account| ("account", account.as_bytes())));
            parts.extend(oauth.client_id.iter().map(|id| ("client_id", id.as_bytes())));
        }
        Identity::of(parts)
    }

    fn share_secrets(&self, secrets: &Secrets) {
        for (name, value) in &self.headers {
            if value.is_sensitive() && ![ACCEPT, CONTENT_TYPE, USER_AGENT].contains(name) {
                secrets.keep_named(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            }
        }
        if let Some(credentials) = self.url.credentials() {
            let is_token = credentials.password.is_empty();
            secrets.keep(if is_token { &credentials.user } else { &credentials.password });
        }
        // Some services put the key in the path, as in `/s/KEY/mcp`.
        secrets.keep_keys_in(self.url.path());
        for pair in self.url.query().into_iter().flat_map(|query| query.split('&')) {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            // As in `?transport=http`, which would garble the URL in every error.
            if self.url.origin().contains(value) {
                continue;
            }
            secrets.keep_named(name, value);
            secrets.keep_named(name, &percent_decode_str(value).decode_utf8_lossy());
        }
    }
}

fn configured_url(http: &HttpSettings) -> Result<Url, Failure> {
    Url::parse(http.url.expose())
        .map_err(|why| invalid(format!("`url` is not a valid URL: {why}")).with_source(why))
}

fn token_in(variable: &str, context: &Context) -> Result<String, Failure> {
    context.host_env.variable(variable).filter(|token| !token.trim().is_empty()).ok_or_else(|| {
        invalid(format!("the variable {variable}, named by `bearer_token_env_var`, is not set"))
    })
}

fn identity_value(
    identity: &IdentityHeader,
    context: &Context,
    hooks: &Hooks,
) -> Result<String, Failure> {
    let source = match &identity.value {
        IdentityValue::Fixed(value) => return Ok(value.expose().to_owned()),
        IdentityValue::From(source) => source,
    };
    hooks.identity.as_ref().and_then(|value| value(&context.settings.name, source)).ok_or_else(
        || {
            invalid(format!(
                "the host has no `{source}` for `identity_header`; give the header a fixed `value`"
            ))
        },
    )
}

fn bearer(token: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    header(AUTHORIZATION.as_str(), &format!("Bearer {}", token.trim()))
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let name = HeaderName::try_from(name).map_err(|_| {
        // A whole `Name: value` line in place of the name would show its value.
        let start = name.split([':', '=']).next().unwrap_or_default();
        invalid(format!("the header name that starts with `{start}` is not valid"))
    })?;
    if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
        return Err(invalid(format!("the header `{name}` cannot be configured; remove it")));
    }
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
        invalid(format!("the value of the header `{name}` holds a line break or control character"))
    })?;
    value.set_sensitive(name != PROTOCOL_VERSION);
    Ok((name, value))
}

fn invalid(message: String) -> Failure {
    Failure::new(FailureKind::InvalidSettings, message)
}
