//! From one entry to a [`Server`].
//!
//! `transport` decides whether the server is local or remote. `keys` lists every other key with its
//! reader, and the readers are in `common`, `stdio`, `http`, `oauth` and `tools`. Each gets one
//! `setting` from the entry's `section`, and uses the `context` to expand variables and to warn.
//! What no reader takes is reported as unknown.

// Some shared readers serve only a transport that may not be compiled in.
#![cfg_attr(not(all(feature = "stdio", feature = "oauth")), allow(dead_code))]

mod cline;
mod common;
mod context;
#[cfg(feature = "http")]
mod http;
mod keys;
#[cfg(feature = "oauth")]
mod oauth;
#[cfg(feature = "oauth")]
mod redirect;
mod schema;
mod section;
mod setting;
#[cfg(feature = "stdio")]
mod stdio;
mod tools;
mod transport;

use std::io;

use tokio::io::DuplexStream;

pub(super) use section::is_comment_key;
pub(super) use transport::is_server;
#[cfg(feature = "cli")]
pub(super) use transport::{command_of, is_remote};

use super::Dialect;
use super::document::Node;
use super::error::{ConfigError, Result, Warning};
use super::switches::Switches;
use super::variables::Variables;
use crate::client::server::Server;
use context::{EntryContext, StringRole};
use section::Section;

/// A server's name, and its settings as the file has them.
pub(super) struct RawEntry<'a> {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) node: &'a Node,
}

/// The server, or `None` for a host's built-in extension; and the warnings either way.
pub(super) fn read(
    entry: &RawEntry<'_>,
    switches: &Switches,
    dialect: Option<Dialect>,
    variables: &Variables<'_>,
) -> (Result<Option<Server>>, Vec<Warning>) {
    let context = EntryContext::new(entry.node, dialect, variables);
    let server = read_entry(entry, switches, &context).map_err(|error| context.root_cause(error));
    let server = server.map(|server| Some(context.with_secrets(server?).named(&entry.name)));
    (server, context.into_warnings())
}

/// Expands the references in a text from outside any entry. If that fails, it stays as written.
pub(super) fn expand(text: &str, dialect: Dialect, variables: &Variables<'_>) -> String {
    let context = EntryContext::new(variables.file, Some(dialect), variables);
    context.expand(text, StringRole::Other, 0).unwrap_or_else(|_| text.to_owned())
}

fn read_entry<'a>(
    entry: &RawEntry<'a>,
    switches: &Switches,
    context: &'a EntryContext<'a>,
) -> Result<Option<Server>> {
    if !entry.node.is_map() {
        let message = "an entry must be a map with `command` or `url`";
        return Err(ConfigError::invalid(entry.offset, message));
    }
    if entry.name.trim().is_empty() {
        return Err(ConfigError::invalid(entry.offset, "a server needs a name"));
    }
    if is_host_extension(entry, context) {
        return Ok(None);
    }
    let mut section = Section::new(context, "", entry.node);
    let (enabled, disabled) = (section.take_flag("enabled")?, section.take_flag("disabled")?);
    let server = read_server(section, entry.offset).map(|mut server| {
        let claude = context.variables.claude_code;
        server.settings.tool_rules = switches.restrictions.for_server(&entry.name, claude);
        server
    });
    let switch = switches.against(&entry.name);
    let by_rule = || switches.server_rules.against(&entry.name, server.as_ref().ok()?);
    let source = switch.and_then(|switch| switch.source.as_deref()).or_else(by_rule);
    if let Some(source) = source {
        context.warn(entry.offset, format!("disabled: {source} switches it off"));
    }
    let is_switched_off = switch.is_some() || source.is_some();
    let enabled = !is_switched_off && enabled != Some(false) && disabled != Some(true);
    match server {
        Ok(server) if enabled => {
            context.warn_of_unset_variables();
            Ok(Some(server))
        }
        Ok(server) => Ok(Some(server.enabled(false))),
        // People switch a server off because it is broken, or because they lack its API key.
        Err(error) if !enabled || transport::is_placeholder(entry.node, context) => {
            Ok(Some(failing_server(context.root_cause(error)).enabled(false)))
        }
        Err(error) => Err(error),
    }
}

fn read_server(mut section: Section<'_>, offset: usize) -> Result<Server> {
    section.flatten("lifecycle");
    cline::ignore_login_state(&mut section);
    let server = transport::read(&mut section, offset)?;
    let server = section.read(server, keys::COMMON)?;
    section.read_all(server, keys::OTHER_HOSTS)
}

/// Whether this is part of Goose or Zed, which nothing else can start.
fn is_host_extension(entry: &RawEntry<'_>, context: &EntryContext<'_>) -> bool {
    let kind = entry.node.get("type").and_then(Node::scalar);
    let host = match (context.dialect, kind) {
        (Some(Dialect::Goose), Some("builtin" | "platform" | "frontend" | "inline_python")) => {
            "Goose"
        }
        (Some(Dialect::Zed), _)
            if !is_server(entry.node) && entry.node.get("settings").is_some() =>
        {
            "Zed"
        }
        _ => return false,
    };
    if entry.node.get("enabled").and_then(Node::scalar) != Some("false") {
        context.warn(entry.offset, format!("skipped: only {host} can start this extension"));
    }
    true
}

/// Stands in for a disabled entry that is invalid, and gives the cause to whoever starts it anyway.
fn failing_server(error: ConfigError) -> Server {
    Server::stream(move || {
        std::future::ready(Err::<DuplexStream, _>(io::Error::other(error.clone())))
    })
}
