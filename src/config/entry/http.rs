//! Readers for the keys of a remote server.

use super::context::StringRole;
use super::section::Section;
use super::setting::{Setting, parse_flag};
use crate::client::server::Server;
use crate::config::Dialect;
use crate::config::error::{ConfigError, Result, quoted};
use crate::config::variables::is_name;
use crate::transports::net::Url;

pub(super) fn server(
    url: Option<Setting>,
    endpoint_file: Option<Setting>,
    legacy_sse: bool,
) -> Result<Server> {
    let url = url.as_ref().map(valid_url).transpose()?.unwrap_or_default();
    let server = if legacy_sse { Server::sse(url) } else { Server::http(url) };
    endpoint_file.iter().try_fold(server, |server, file| Ok(server.endpoint_file(file.path()?)))
}

fn valid_url(setting: &Setting) -> Result<String> {
    let url = setting.text()?;
    match Url::parse(&url) {
        Ok(_) => Ok(url),
        Err(error) => {
            let message = format!("{} is not usable: {error}", setting.name());
            Err(ConfigError::invalid(setting.node.offset, message).caused_by(error))
        }
    }
}

pub(super) fn bearer_token(server: Server, setting: &Setting) -> Result<Server> {
    Ok(server.header("authorization", format!("Bearer {}", setting.text()?)))
}

pub(super) fn headers(mut server: Server, setting: &Setting) -> Result<Server> {
    for header in Section::of(setting)?.into_settings() {
        // A `Bearer` pasted from a web page may have a no-break space after it.
        let value = header.text_as(StringRole::Header)?.replace('\u{A0}', " ");
        let name = header_name(&header)?;
        if !value.is_empty() || setting.context.dialect != Some(Dialect::Crush) {
            server = server.header(name, value.trim());
        }
    }
    Ok(server)
}

fn header_name<'a>(header: &Setting<'a>) -> Result<&'a str> {
    // The message leaves the name out: it may be a whole `Authorization: Bearer …` line.
    if http::HeaderName::from_bytes(header.key.as_bytes()).is_err() {
        let message = "a header's name may hold only letters, digits and signs such as `-`";
        return Err(ConfigError::invalid(header.node.offset, message));
    }
    Ok(header.key)
}

pub(super) fn bearer_token_env_var(server: Server, setting: &Setting) -> Result<Server> {
    let name = variable_name(setting)?;
    Ok(match setting.context.variables.in_dotenv(&name).filter(|token| !token.trim().is_empty()) {
        Some(token) => {
            server.header("authorization", format!("Bearer {}", token.trim())).secret(token)
        }
        None => server.bearer_token_env_var(name),
    })
}

/// Refuses a token given in place of the name, because later messages would quote it.
fn variable_name(setting: &Setting) -> Result<String> {
    let name = setting.text()?;
    let is_plain_name = setting.node.scalar().is_some_and(|written| is_name(written.trim()));
    if !is_plain_name && setting.context.variables.variable(&name).is_none() {
        let expected = "the bare name of a variable, such as API_TOKEN, not its value";
        return Err(setting.must_be(expected));
    }
    Ok(name)
}

/// Codex leaves the header out when its variable is unset or blank.
pub(super) fn env_headers(mut server: Server, setting: &Setting) -> Result<Server> {
    for header in Section::of(setting)?.into_settings() {
        let (name, variable) = (header_name(&header)?, variable_name(&header)?);
        match header.context.variable(&variable).filter(|value| !value.trim().is_empty()) {
            Some(value) => server = server.header(name, value.trim()),
            None => {
                header.warn(&format!("is not sent: the variable {} is not set", quoted(&variable)))
            }
        }
    }
    Ok(server)
}

pub(super) fn identity_header(server: Server, setting: &Setting) -> Result<Server> {
    let mut section = Section::of(setting)?;
    let mut text = |key| section.take(&[key]).as_ref().map(Setting::text).transpose();
    let (name, value, source) = (text("name")?, text("value")?, text("value_from")?);
    section.warn_of_unknown_keys();
    // Hermes says `value_from: static` beside a fixed value.
    match (name, value, source.filter(|source| source != "static")) {
        (Some(name), _, Some(source)) => Ok(server.identity_header_from(name, source)),
        (Some(name), Some(value), None) => Ok(server.identity_header(name, value)),
        _ => Err(setting.must_be("a map with a `name`, and a `value` or a `value_from`")),
    }
}

pub(super) fn ssl_verify(server: Server, setting: &Setting) -> Result<Server> {
    let text = setting.path()?;
    Ok(match parse_flag(&text) {
        Some(verify) => server.ssl_verify(verify),
        None if text.is_empty() => server,
        None => server.ca_bundle(text),
    })
}

pub(super) fn client_cert(server: Server, setting: &Setting) -> Result<Server> {
    Ok(match &setting.elements()?[..] {
        [cert] => server.client_cert(cert.path()?),
        [cert, key] => server.client_cert(cert.path()?).client_key(key.path()?),
        [cert, key, passphrase] => (server.client_cert(cert.path()?).client_key(key.path()?))
            .client_key_passphrase(passphrase.text_as(StringRole::Other)?),
        _ => return Err(setting.must_be("a path, `[cert, key]` or `[cert, key, passphrase]`")),
    })
}

pub(super) fn proxy(server: Server, setting: &Setting) -> Result<Server> {
    let proxy = setting.text()?;
    Ok(if proxy.is_empty() { server } else { server.proxy(proxy) })
}
