//! Decides whether an entry is a local or a remote server.

use super::context::{EntryContext, StringRole};
use super::{keys, section::Section, setting::Setting};
use crate::client::server::Server;
use crate::config::document::Node;
use crate::config::error::{ConfigError, ConfigErrorKind, Result, quoted};

const COMMAND: &[&str] = &["command", "cmd"];
/// Gemini CLI prefers `httpUrl` where an entry has `url` too.
const URL: &[&str] = &["httpUrl", "url", "serverUrl", "uri"];
const ENDPOINT_FILE: &[&str] = &["endpoint_file"];

const NEEDS_COMMAND: &str = "is ignored: it applies only to a server with a `command`";
const NEEDS_URL: &str = "is ignored: it applies only to a server with a `url`";

#[derive(Clone, Copy, PartialEq, Eq)]
enum TransportType {
    Stdio,
    Http,
    Sse,
}

/// Whether this looks like a server's entry, and not like some other setting.
pub(in crate::config) fn is_server(node: &Node) -> bool {
    let mut keys = COMMAND.iter().chain(URL).chain(ENDPOINT_FILE).chain(&["transport"]);
    keys.any(|key| node.get(key).is_some())
}

/// The maps that [`read`] flattens into one.
#[cfg(feature = "cli")]
fn maps(entry: &Node) -> impl Iterator<Item = &Node> {
    [Some(entry), entry.get("transport"), entry.get("command")].into_iter().flatten()
}

/// Whether the entry has an address, which [`read`] prefers to a command.
#[cfg(feature = "cli")]
pub(in crate::config) fn is_remote(entry: &Node) -> bool {
    let keys = || URL.iter().chain(ENDPOINT_FILE);
    maps(entry).any(|map| keys().any(|key| map.get(key).is_some_and(|it| !it.is_empty())))
}

/// The map that holds the entry's command, and its key there.
///
/// `None` if there is no command, or if another of the entry's maps has `args`.
#[cfg(feature = "cli")]
pub(in crate::config) fn command_of(entry: &Node) -> Option<(&Node, &'static str)> {
    let is_set = |node: &Node| !node.is_empty() && !node.is_map();
    let keys = if entry.get("command").is_some_and(Node::is_map) { &["path"] } else { COMMAND };
    let mut places = keys.iter().flat_map(|key| maps(entry).map(move |map| (map, *key)));
    let (holder, key) = places.find(|(map, key)| map.get(key).is_some_and(is_set))?;
    let mut others = maps(entry).filter(|map| !std::ptr::eq(*map, holder));
    others.all(|map| !map.get("args").is_some_and(is_set)).then_some((holder, key))
}

/// Whether the entry's only address is an empty `url`, which its host leaves for the user to fill in.
pub(super) fn is_placeholder(entry: &Node, context: &EntryContext<'_>) -> bool {
    let is_blank = |node: &Node| {
        let text = node.scalar().map(|text| context.expand(text, StringRole::Other, node.offset));
        text.and_then(Result::ok).is_some_and(|text| text.trim().is_empty())
    };
    let mut addresses = COMMAND.iter().chain(URL).chain(ENDPOINT_FILE);
    context.rules.empty_url_is_placeholder
        && entry.get("url").is_some()
        && addresses.all(|key| entry.get(key).is_none_or(is_blank))
}

pub(super) fn read(section: &mut Section<'_>, offset: usize) -> Result<Server> {
    // Cline can nest the transport's keys, and Zed used to nest the command's.
    section.flatten("transport");
    let command = if section.flatten("command") { &["path"] } else { COMMAND };
    let command = section.take(command);
    let (url, endpoint_file) = (section.take(URL), section.take(ENDPOINT_FILE));
    let kind = kind(section)?;

    match (url.or(endpoint_file), command) {
        (Some(address), command) => {
            if let Some(command) = command {
                command.warn(&format!("is ignored, because {} is set too", address.name()));
            } else if let Some((setting, TransportType::Stdio)) = kind {
                setting.warn("says stdio, but the entry has only a URL, which is used");
            }
            // Goose fills in a remote server's URL and headers from these.
            section.ignore(&["envs", "env_keys"]);
            section.skip(keys::STDIO, NEEDS_COMMAND);
            let legacy_sse = matches!(kind, Some((_, TransportType::Sse)));
            let server = http_server(url, endpoint_file, legacy_sse)?;
            let server = section.read(server, keys::HTTP)?;
            let server = section.read(server, keys::OAUTH);
            #[cfg(feature = "oauth")]
            let server = super::redirect::apply(server?, section.context);
            server
        }
        (None, Some(command)) => {
            if let Some((setting, TransportType::Http | TransportType::Sse)) = kind {
                setting.warn(NEEDS_URL);
            }
            section.skip(keys::HTTP, NEEDS_URL);
            section.skip(keys::OAUTH, NEEDS_URL);
            section.read(stdio_server(&command)?, keys::STDIO)
        }
        (None, None) => Err(no_transport(section, offset)),
    }
}

fn kind<'a>(section: &mut Section<'a>) -> Result<Option<(Setting<'a>, TransportType)>> {
    let mut first = None;
    for setting in section.take_all(&["transport", "type", "transportType"]) {
        let kind = match setting.keyword()?.as_str() {
            "" | "auto" => continue,
            "stdio" | "local" => TransportType::Stdio,
            "http" | "https" | "streamablehttp" | "streamable" | "remote" | "url" => {
                TransportType::Http
            }
            "sse" => TransportType::Sse,
            _ => {
                let (name, written) = (setting.name(), quoted(setting.node.scalar().unwrap_or("")));
                let message =
                    format!("{name} {written} is not supported; use `stdio`, `http` or `sse`");
                let error = ConfigError::new(ConfigErrorKind::Unsupported, message);
                return Err(error.at(setting.node.offset));
            }
        };
        first = first.or(Some((setting, kind)));
    }
    Ok(first)
}

fn no_transport(section: &Section<'_>, offset: usize) -> ConfigError {
    let hint = section.find_typo(&["command", "url"]);
    let hint = hint.map(|(typo, key)| format!("; is {} meant to be `{key}`?", quoted(typo)));
    let hint = hint.unwrap_or_else(|| "; add one of them".to_owned());
    ConfigError::invalid(offset, format!("the entry has neither a `command` nor a `url`{hint}"))
}

#[cfg(feature = "stdio")]
use super::stdio::server as stdio_server;

#[cfg(not(feature = "stdio"))]
fn stdio_server(command: &Setting) -> Result<Server> {
    Err(super::section::needs_feature("a `command`", "stdio").at(command.node.offset))
}

#[cfg(feature = "http")]
use super::http::server as http_server;

#[cfg(not(feature = "http"))]
fn http_server(url: Option<Setting>, file: Option<Setting>, _: bool) -> Result<Server> {
    let offset = url.or(file).map_or(0, |setting| setting.node.offset);
    Err(super::section::needs_feature("a `url`", "http").at(offset))
}
