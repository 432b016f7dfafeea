//! Refuses OAuth settings that can never work.

use super::failures::invalid;
use crate::{
    policy::Failure,
    settings::oauth::{Flow, OAuth, auth_method},
    transports::net::Url,
};

/// What `params` cannot touch. A `request` or `request_uri` would replace all of the others.
const RESERVED_PARAMS: [&str; 16] = [
    "state",
    "code_challenge",
    "code_challenge_method",
    "code_verifier",
    "client_id",
    "client_secret",
    "client_assertion",
    "client_assertion_type",
    "redirect_uri",
    "response_type",
    "response_mode",
    "request",
    "request_uri",
    "grant_type",
    "assertion",
    "dpop_jkt",
];

pub(crate) fn validate(options: &OAuth) -> Result<(), Failure> {
    let url = |text: &Option<String>| text.as_deref().map(Url::parse);
    let has_id = options.client_id.is_some();
    let method = options.token_auth_method.as_deref();
    let faults = [
        (
            options.client_secret.is_some() && !has_id,
            "`oauth.client_secret` needs `oauth.client_id`",
        ),
        (
            options.private_key.is_some() && !has_id && options.client_metadata_url.is_none(),
            "`oauth.private_key` needs `oauth.client_id` or `oauth.client_metadata_url`",
        ),
        (
            options.flow == Some(Flow::ClientCredentials)
                && !(has_id && options.has_secret_or_key()),
            "the client credentials flow needs `oauth.client_id`, and `oauth.client_secret` or `oauth.private_key`",
        ),
        (
            method == Some(auth_method::JWT) && options.private_key.is_none(),
            "the `oauth.token_auth_method` `private_key_jwt` needs `oauth.private_key`",
        ),
        (
            options.private_key.is_none()
                && (options.key_id.is_some()
                    || options.certificate.is_some()
                    || options.token_endpoint_audience),
            "`oauth.key_id`, `oauth.certificate` and `oauth.token_endpoint_audience` need `oauth.private_key`",
        ),
        (
            options.token_endpoint_audience && options.issuer.is_none(),
            "`oauth.token_endpoint_audience` needs `oauth.issuer`, so that no other issuer can replay the JWT",
        ),
        (
            (options.flow == Some(Flow::JwtBearer) || options.idp_issuer.is_some())
                && options.assertion.is_none(),
            "the JWT bearer flow and `oauth.idp_issuer` need `oauth.assertion`",
        ),
        (
            options.idp_client_id.is_some() && options.idp_issuer.is_none(),
            "`oauth.idp_client_id` needs `oauth.idp_issuer`",
        ),
        (
            options.idp_client_secret.is_some() && options.idp_client_id.is_none(),
            "`oauth.idp_client_secret` needs `oauth.idp_client_id`",
        ),
        (
            url(&options.idp_issuer).is_some_and(|url| url.is_err()),
            "`oauth.idp_issuer` must be a URL",
        ),
        (url(&options.issuer).is_some_and(|url| url.is_err()), "`oauth.issuer` must be a URL"),
        (
            url(&options.client_metadata_url)
                .is_some_and(|url| !url.is_ok_and(|url| url.is_https() && url.path() != "/")),
            "`oauth.client_metadata_url` must be an https URL with a path",
        ),
        (options.timeout.is_zero(), "`oauth.timeout` must be more than zero"),
    ];
    if let Some((_, fault)) = faults.iter().find(|(is_found, _)| *is_found) {
        return Err(invalid(fault));
    }
    if method.is_some_and(|method| !auth_method::ALL.contains(&method)) {
        return Err(invalid(format!(
            "`oauth.token_auth_method` must be {}",
            auth_method::EXPECTED
        )));
    }
    // Some issuers ignore the case of a name.
    let is_set = |name: &&str| options.params.keys().any(|key| key.eq_ignore_ascii_case(name));
    if let Some(name) = RESERVED_PARAMS.into_iter().find(is_set) {
        return Err(invalid(format!(
            "`oauth.params` cannot change `{name}`, which protects the login"
        )));
    }
    options.redirect_uri.as_deref().map_or(Ok(()), |uri| redirect_uri(uri).map(drop))
}

pub(super) fn redirect_uri(uri: &str) -> Result<Url, Failure> {
    match Url::parse(uri) {
        Ok(url) if (url.is_https() || url.is_loopback()) && !uri.contains('#') => Ok(url),
        _ => {
            Err(invalid("`oauth.redirect_uri` must be an https or loopback URL without a fragment"))
        }
    }
}
