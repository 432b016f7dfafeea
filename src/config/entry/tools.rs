//! Readers for the keys that choose a server's tools.

use super::schema::Action::{Each, Ignore};
use super::schema::{Key, keys};
use super::section::Section;
use super::setting::{Setting, parse_flag};
use crate::client::server::Server;
use crate::config::{Dialect, error::Result};

const TOOLS: &[Key<Server>] = keys! {
    ["include"] => Each(include),
    ["exclude"] => Each(exclude),
    ["resources", "prompts"] => Ignore,
};

/// A map, or the list of tools to include.
pub(super) fn tools(server: Server, setting: &Setting) -> Result<Server> {
    if setting.node.scalar().and_then(parse_flag).is_some() {
        return Err(setting.must_be("a map with `include` or `exclude`"));
    }
    if !setting.node.is_map() {
        return include(server, setting);
    }
    let mut section = Section::of(setting)?;
    let server = section.read(server, TOOLS)?;
    codex_tools(server, &mut section).inspect(|_| section.warn_of_unknown_keys())
}

pub(super) fn include(server: Server, setting: &Setting) -> Result<Server> {
    // To Goose and Crush an empty list means "all". Everywhere else it means "none".
    let is_crushs =
        setting.key == "enabled_tools" && setting.context.dialect == Some(Dialect::Crush);
    if (setting.key == "available_tools" || is_crushs) && setting.node.is_empty() {
        return Ok(server);
    }
    if server.settings.include_tools.is_some() {
        setting.warn("is ignored, because another list of tools to include is set too");
        return Ok(server);
    }
    Ok(server.include_tools(globs(setting)?))
}

pub(super) fn exclude(server: Server, setting: &Setting) -> Result<Server> {
    Ok(server.exclude_tools(globs(setting)?))
}

/// Codex keeps a map for each tool under `tools`.
fn codex_tools(mut server: Server, tools: &mut Section<'_>) -> Result<Server> {
    for tool in tools.take_maps() {
        let mut settings = Section::of(&tool)?;
        if settings.take_flag("enabled")? == Some(false) {
            server = server.exclude_tools([glob::Pattern::escape(tool.key)]);
        }
        if settings.take(&["approval_mode"]).is_some() {
            tool.warn(
                "has an `approval_mode`, which is not applied: approving calls is up to the host",
            );
        }
    }
    Ok(server)
}

fn globs(setting: &Setting) -> Result<Vec<String>> {
    let glob = |element: &Setting| {
        let mut glob = element.text()?;
        // Gemini CLI lets `name(arguments)` stand for the tool `name`.
        if let Some(parenthesis) = glob.find('(').filter(|_| setting.key.ends_with("cludeTools")) {
            glob.truncate(parenthesis);
        }
        // A filter that matched nothing by mistake would publish the tools it was meant to hide.
        match glob::Pattern::new(&glob) {
            Ok(_) => Ok(glob),
            Err(error) => Err(element.must_be(&format!("a list of globs: {}", error.msg))),
        }
    };
    setting.elements()?.iter().map(glob).collect()
}
