//! Finds the servers among a host's other settings.

use std::collections::HashMap;
use std::path::Path;

use super::claude_code::{is_mcp_json, project_settings};
use super::document::{Field, Format, Node};
use super::entry::{self, RawEntry};
use super::error::{ConfigError, ConfigErrorKind, Result, Warning, closest_match, quoted};
use super::{Dialect, unread_servers};

/// Far more than a machine can run, and few enough that their settings fit in memory.
const MAX_SERVERS: usize = 10_000;

/// Where hosts list their servers, the least ambiguous first.
const ROOTS: &[&[&str]] = &[
    &["mcpServers"],
    POWERS,
    &["mcp_servers"],
    &["context_servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["servers"],
    &["mcp"],
    &["extensions"],
];

/// Kiro runs the servers of its powers beside those under `mcpServers`.
const POWERS: Root = &["powers", "mcpServers"];
/// A plugin of Claude Code, and a project of Copilot CLI, may list servers under no key at all.
const TOP_LEVEL: Root = &[];

/// Settings that Gemini CLI and opencode keep under `mcp`, where opencode also lists servers.
const MCP_SETTINGS: &[&str] =
    &["allowed", "excluded", "serverCommand", "servers", "timeout", "inputs"];

pub(super) struct ServerList<'a> {
    pub(super) dialect: Option<Dialect>,
    pub(super) servers: Vec<RawEntry<'a>>,
    pub(super) is_at_top_level: bool,
    pub(super) warnings: Vec<Warning>,
}

impl<'a> ServerList<'a> {
    pub(super) fn find(
        file: &'a Node,
        format: Format,
        path: Option<&Path>,
        workspace: &Path,
        dialect: Option<Dialect>,
    ) -> Result<Self> {
        let root = choose_root(file, path, workspace, dialect)?;
        let mut listed = listed_under(file, root)?;
        if root == ROOTS[0] {
            listed.extend(listed_under(file, POWERS)?);
        }
        let of_project = project_settings(file, workspace).map(|it| listed_under(it, ROOTS[0]));
        let of_project = of_project.transpose()?.unwrap_or_default();
        let mut warnings = unread_servers::warnings(file, root, listed.iter().chain(&of_project));
        let mut servers = deduplicate(listed, &mut warnings);
        // A project's own entry is meant to replace the user's, so that is not reported.
        servers.extend(of_project);
        let servers = deduplicate(servers, &mut Vec::new());
        if let Some(extra) = servers.get(MAX_SERVERS) {
            let message = format!("the file lists more than {MAX_SERVERS} servers");
            return Err(ConfigError::new(ConfigErrorKind::TooLarge, message).at(extra.offset));
        }
        let dialect = dialect.or_else(|| dialect_of(root, file, format, path, &servers));
        Ok(Self { dialect, servers, is_at_top_level: root == TOP_LEVEL, warnings })
    }
}

type Root = &'static [&'static str];

/// The first of `ROOTS` under which the file has a server, or else the first that it has at all.
fn choose_root(
    file: &Node,
    path: Option<&Path>,
    workspace: &Path,
    dialect: Option<Dialect>,
) -> Result<Root> {
    let mut present: Vec<(Root, &Node)> =
        ROOTS.iter().filter_map(|root| Some((*root, file.find(root)?))).collect();
    present.sort_by_key(|(root, _)| dialect.is_some_and(|dialect| !is_root_of(dialect, root)));
    let first = present.iter().find(|(root, _)| {
        listed_under(file, root).is_ok_and(|all| all.iter().any(|one| entry::is_server(one.node)))
    });
    if first.is_none() && has_servers_at_top_level(file, path, dialect) {
        return Ok(TOP_LEVEL);
    }
    // Only Goose lists servers under `extensions`. Other hosts keep unrelated settings there.
    let fallback = || present.iter().find(|(root, node)| *root != ["extensions"] || is_goose(node));
    match first.or_else(fallback) {
        Some((root, _)) => Ok(root),
        None if project_settings(file, workspace).is_some() => Ok(ROOTS[0]),
        None => Err(no_servers(file)),
    }
}

/// Not in Claude Code's other files, where a setting such as `statusLine` has a `command` too.
fn has_servers_at_top_level(file: &Node, path: Option<&Path>, dialect: Option<Dialect>) -> bool {
    let is_named_so = path.is_some_and(|it| is_mcp_json(it) || it.ends_with(".github/mcp.json"));
    dialect.map_or(is_named_so, |dialect| matches!(dialect, Dialect::ClaudeCode | Dialect::Copilot))
        && file.get("mcpServers").is_none()
        && file.fields().iter().any(|field| entry::is_server(&field.node))
}

fn is_goose(extensions: &Node) -> bool {
    extensions.fields().iter().all(|extension| extension.node.is_map())
}

fn is_root_of(dialect: Dialect, root: Root) -> bool {
    match dialect {
        Dialect::VsCode => matches!(root, ["servers" | "mcp.servers"] | ["mcp", "servers"]),
        Dialect::Zed => root == ["context_servers"],
        Dialect::Opencode => root[0] == "mcp",
        Dialect::Crush => root == ["mcp"],
        Dialect::Codex | Dialect::Hermes => root == ["mcp_servers"],
        Dialect::Goose => root == ["extensions"],
        _ => root == ["mcpServers"],
    }
}

fn dialect_of(
    root: Root,
    file: &Node,
    format: Format,
    path: Option<&Path>,
    servers: &[RawEntry<'_>],
) -> Option<Dialect> {
    let is_opencodes = |server: &RawEntry<'_>| {
        matches!(server.node.get("type").and_then(Node::scalar), Some("local" | "remote"))
            || server.node.get("command").is_some_and(Node::is_list)
    };
    let named_opencode = path.and_then(Path::file_stem).is_some_and(|stem| stem == "opencode");
    Some(match root {
        [] => path.and_then(Dialect::of_path).unwrap_or(Dialect::ClaudeCode),
        [.., "mcpServers"] => return Dialect::of_mcp_servers(path, file),
        ["mcp_servers"] if format == Format::Toml => Dialect::Codex,
        ["mcp_servers"] => Dialect::Hermes,
        ["context_servers"] => Dialect::Zed,
        ["extensions"] => Dialect::Goose,
        ["mcp"] => Dialect::of_mcp(path, file),
        // VS Code's `settings.json` has `mcp.servers` too.
        ["mcp", _] if named_opencode || servers.iter().any(is_opencodes) => Dialect::Opencode,
        _ => Dialect::VsCode,
    })
}

/// Reads every copy of the root: people paste a second block below the first.
fn listed_under(file: &Node, root: Root) -> Result<Vec<RawEntry<'_>>> {
    let mut blocks = vec![file];
    for key in root {
        let fields = blocks.iter().flat_map(|block| block.fields());
        blocks = fields.filter(|field| field.key == *key).map(|field| &field.node).collect();
    }
    let mut listed = Vec::new();
    for block in blocks {
        let wrong_shape = |offset| {
            let message =
                format!("`{}` must map each server's name to its settings", root.join("."));
            ConfigError::invalid(offset, message)
        };
        for Field { key, offset, node } in block.fields() {
            let is_setting = root == ["mcp"] && MCP_SETTINGS.contains(&key.as_str());
            let is_comment = entry::is_comment_key(key) && !node.is_map();
            if entry::is_server(node) || !(is_setting || is_comment) {
                listed.push(RawEntry { name: key.clone(), offset: *offset, node });
            }
        }
        for node in block.items() {
            let name =
                node.get("name").and_then(Node::scalar).ok_or_else(|| wrong_shape(node.offset))?;
            listed.push(RawEntry { name: name.to_owned(), offset: node.offset, node });
        }
    }
    Ok(listed)
}

/// The last definition of a name wins, as in the hosts, and takes the first one's place.
fn deduplicate<'a>(listed: Vec<RawEntry<'a>>, warnings: &mut Vec<Warning>) -> Vec<RawEntry<'a>> {
    let mut indices = HashMap::new();
    let mut servers: Vec<RawEntry<'a>> = Vec::new();
    for server in listed {
        let index = *indices.entry(server.name.clone()).or_insert(servers.len());
        if index == servers.len() {
            servers.push(server);
            continue;
        }
        let name = quoted(&server.name);
        let message =
            format!("server {name} is defined twice; this duplicate replaces the earlier one");
        warnings.push(Warning::new(server.offset, message));
        servers[index] = server;
    }
    servers
}

fn no_servers(file: &Node) -> ConfigError {
    let error = |message: String| ConfigError::new(ConfigErrorKind::NoServers, message);
    if file.is_null() {
        return error("the file is empty; list servers under `mcpServers`".to_owned());
    }
    let holds_servers =
        |node: &Node| node.fields().iter().any(|field| entry::is_server(&field.node));
    let misspelt =
        file.fields().iter().filter(|field| holds_servers(&field.node)).find_map(|field| {
            Some((
                field,
                closest_match(
                    &field.key,
                    ROOTS.iter().filter(|it| **it != POWERS).map(|root| root[0]),
                )?,
            ))
        });
    if let Some((field, root)) = misspelt {
        let message =
            format!("no servers are listed; is {} meant to be `{root}`?", quoted(&field.key));
        return error(message).at(field.offset);
    }
    let roots = "`mcpServers`, `servers`, `context_servers`, `mcp`, `mcp_servers` or `extensions`";
    error(format!("no servers are listed; put them under {roots}"))
}
