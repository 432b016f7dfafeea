//! Gives a client that was registered for another host the redirect URI of that host.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest as _, Sha256};

use super::{context::EntryContext, setting::Setting};
use crate::client::server::Server;
use crate::config::rules::{Port, Redirect};
use crate::config::{Dialect, error::Result};
use crate::settings::oauth::OAuth;

const CODEX_URI: &str = "http://127.0.0.1/callback";
/// How much of the digest of a server's URL makes Codex's callback id.
const CODEX_ID_BYTES: usize = 9;

/// It does not turn OAuth on.
pub(super) fn apply<'a>(mut server: Server, context: &'a EntryContext<'a>) -> Result<Server> {
    let options = server.settings.oauth.options.clone();
    let has = |path: &&[&str]| context.entry.find(path).is_some_and(|value| !value.is_empty());
    server.settings.oauth.options = match &context.rules.redirect {
        _ if context.dialect == Some(Dialect::Codex) => {
            codex(options, server.settings.http.url.expose(), context)?
        }
        Some(Redirect { keys, uri, default_port })
            if options.redirect_uri.is_none() && keys.iter().any(has) =>
        {
            let port = options.redirect_port.or_else(|| match default_port {
                Port::Any => None,
                Port::Fixed(port) => Some(*port),
                Port::Variable(name) => context.variables.variable(name)?.trim().parse().ok(),
            });
            options.redirect_uri(*uri).redirect_port(port.unwrap_or_default())
        }
        _ => options,
    };
    Ok(server)
}

/// Codex has one port and one URL for the whole file, and adds to that URL an id for each server.
fn codex<'a>(mut options: OAuth, url: &str, context: &'a EntryContext<'a>) -> Result<OAuth> {
    let of_file = |key| {
        let field = context.variables.file.fields().iter().find(|field| field.key == key)?;
        Some(Setting::new(context, "", field))
    };
    if let (None, Some(port)) = (options.redirect_port, of_file("mcp_oauth_callback_port")) {
        options = options.redirect_port(port.count()?);
    }
    let is_registered = options.client_id.is_some() && options.redirect_uri.is_none();
    let Some(mut url) = url::Url::parse(url).ok().filter(|_| is_registered) else {
        return Ok(options);
    };
    url.set_fragment(None);
    let id = URL_SAFE_NO_PAD.encode(&Sha256::digest(url.as_str())[..CODEX_ID_BYTES]);
    let base = of_file("mcp_oauth_callback_url").as_ref().map(Setting::text).transpose()?;
    let base = base.as_deref().unwrap_or(CODEX_URI);
    let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let path = path.trim_end_matches(&id).trim_end_matches('/');
    Ok(options.redirect_uri(format!("{path}/{id}{query}")))
}
