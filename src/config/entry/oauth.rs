//! Readers for the `auth` and `oauth` keys.

use super::cline::LOGIN_STATE;
use super::schema::Action::{First, Ignore, Unapplied};
use super::schema::{Key, keys, set};
use super::section::Section;
use super::setting::{Setting, parse_flag};
use crate::client::server::Server;
use crate::config::error::Result;
use crate::settings::oauth::{Flow, OAuth, OAuthMode, auth_method};

const OPTIONS: &[Key<OAuth>] = keys! {
    ["client_id", "clientId", "CLIENT_ID"] => set!(Setting::text, OAuth::client_id),
    ["client_secret", "clientSecret", "CLIENT_SECRET"] => set!(Setting::text, OAuth::client_secret),
    ["issuer", "authorization_server_issuer"] => set!(Setting::text, OAuth::issuer),
    ["published_issuer"] => set!(Setting::text, OAuth::published_issuer),
    ["assume_pkce"] => set!(Setting::flag, OAuth::assume_pkce),
    ["token_auth_method", "token_endpoint_auth_method"] => First(token_auth_method),
    ["client_name", "clientName"] => set!(Setting::text, OAuth::client_name),
    ["client_metadata_url", "clientMetadataUrl"] => set!(Setting::text, OAuth::client_metadata_url),
    ["resource"] => First(resource),
    ["params"] => First(params),
    ["redirect_uri", "redirectUri", "callback_url"] => set!(Setting::text, OAuth::redirect_uri),
    ["account"] => set!(Setting::text, OAuth::account),
    ["redirect_port", "redirectPort", "callback_port", "callbackPort"] =>
        set!(Setting::count, OAuth::redirect_port),
    ["private_key", "privateKey"] => set!(Setting::path, OAuth::private_key),
    ["key_id", "kid"] => set!(Setting::text, OAuth::key_id),
    ["certificate"] => set!(Setting::path, OAuth::certificate),
    ["token_endpoint_audience"] => set!(Setting::flag, OAuth::token_endpoint_audience),
    ["assertion"] => set!(Setting::path, OAuth::assertion),
    ["idp_issuer"] => set!(Setting::text, OAuth::idp_issuer),
    ["idp_client_id"] => set!(Setting::text, OAuth::idp_client_id),
    ["idp_client_secret"] => set!(Setting::text, OAuth::idp_client_secret),
    ["dpop"] => set!(Setting::flag, OAuth::dpop),
    ["scope", "scopes", "oauthScopes"] => set!(scope, OAuth::scope),
    ["flow"] => set!(flow, OAuth::flow),
    ["timeout"] => set!(Setting::seconds, OAuth::timeout),
    // Other hosts let these replace discovery, which is always used here.
    [
        "authorizationUrl", "tokenUrl", "registrationUrl", "authServerMetadataUrl", "audiences",
        "tokenParamName", "redirect_host", "xaa",
    ] => Unapplied("the server's own metadata decides how to log in"),
    ["user_agent", "cimd"] => Ignore,
};

/// The name of a method or, in Cursor's files, the map of options.
pub(super) fn auth(server: Server, setting: &Setting) -> Result<Server> {
    if setting.node.is_map() || setting.node.is_empty() {
        return oauth(server, setting);
    }
    Ok(match setting.keyword()?.as_str() {
        "oauth" | "oauth2" | "true" => turn_on(server),
        "none" | "false" => server.no_oauth(),
        "" | "header" | "bearer" => server,
        _ => {
            setting.warn("is not applied: it must be `oauth` or `none`; a token goes in `headers`");
            server
        }
    })
}

/// A boolean, or the map of options.
pub(super) fn oauth(server: Server, setting: &Setting) -> Result<Server> {
    if !setting.node.is_map() {
        return Ok(match setting.node.is_empty() {
            true => server,
            false if setting.flag()? => turn_on(server),
            false => server.no_oauth(),
        });
    }
    let mut section = Section::of(setting)?;
    if section.take_flag("enabled")? == Some(false) {
        return Ok(server.no_oauth());
    }
    section.ignore(LOGIN_STATE);
    let options = section.read_all(server.settings.oauth.options.clone(), OPTIONS)?;
    Ok(with_options(server, options))
}

/// Turns a method of [`OAuth`] into one of the server that holds it.
pub(super) fn option<V>(method: fn(OAuth, V) -> OAuth) -> impl Fn(Server, V) -> Server {
    move |server, value| {
        let options = method(server.settings.oauth.options.clone(), value);
        with_options(server, options)
    }
}

fn turn_on(server: Server) -> Server {
    let options = server.settings.oauth.options.clone();
    with_options(server, options)
}

/// A key that turns OAuth off wins over any that turns it on.
fn with_options(server: Server, options: OAuth) -> Server {
    if server.settings.oauth.mode == OAuthMode::Off { server } else { server.oauth(options) }
}

pub(super) fn scope(setting: &Setting) -> Result<String> {
    Ok(setting.texts()?.join(" "))
}

/// Other hosts know further methods, and their files must still load.
fn token_auth_method(options: OAuth, setting: &Setting) -> Result<OAuth> {
    let keyword = setting.keyword()?;
    let method = auth_method::ALL.into_iter().find(|method| method.replace('_', "") == keyword);
    if method.is_none() {
        setting.warn(&format!("is not applied: it must be {}", auth_method::EXPECTED));
    }
    Ok(options.token_auth_method(method.unwrap_or_default()))
}

/// A URI, or a boolean that says whether to send the server's own.
fn resource(options: OAuth, setting: &Setting) -> Result<OAuth> {
    let text = setting.text()?;
    Ok(match parse_flag(&text) {
        Some(true) => options,
        Some(false) => options.no_resource(),
        None => options.resource(text),
    })
}

/// Only `false` removes a parameter: `0` and `no` are values, as in `max_age: 0`.
fn params(mut options: OAuth, setting: &Setting) -> Result<OAuth> {
    for param in Section::of(setting)?.into_settings() {
        options = match param.text()? {
            value if value.eq_ignore_ascii_case("false") => options.no_param(param.key),
            value => options.param(param.key, value),
        };
    }
    Ok(options)
}

pub(super) fn flow(setting: &Setting) -> Result<Flow> {
    let expected = "`browser`, `paste`, `device_code`, `client_credentials` or `jwt_bearer`";
    setting.text()?.parse().map_err(|_| setting.must_be(expected))
}
