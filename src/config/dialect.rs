//! Which host a file was written for.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::document::Node;
use super::error::quoted;

/// The host that a config file was written for.
///
/// Most spellings are understood in any file. The dialect settles what hosts read differently,
/// such as the unit of `timeout` and what becomes of a variable that is not set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// Claude Desktop.
    ClaudeDesktop,
    /// Claude Code.
    ClaudeCode,
    /// Cursor.
    Cursor,
    /// Windsurf.
    Windsurf,
    /// Cline.
    Cline,
    /// Gemini CLI.
    Gemini,
    /// Visual Studio Code.
    VsCode,
    /// Zed.
    Zed,
    /// opencode.
    Opencode,
    /// Codex.
    Codex,
    /// Hermes, whose keys are this crate's own.
    Hermes,
    /// Goose.
    Goose,
    /// Crush.
    Crush,
    /// Kiro.
    Kiro,
    /// GitHub Copilot CLI.
    Copilot,
}

/// Keys of an `mcpServers` entry that only one host writes.
const DISTINCTIVE_KEYS: &[(Dialect, &[&str])] = &[
    (Dialect::Gemini, &["httpUrl", "trust", "includeTools", "excludeTools", "authProviderType"]),
    (Dialect::ClaudeCode, &["headersHelper", "alwaysLoad"]),
    (Dialect::Copilot, &["oauthClientId", "oauthPublicClient", "oauthGrantType", "deferTools"]),
    (Dialect::Cline, &["autoApprove", "transportType", "oauthClient"]),
    (Dialect::Windsurf, &["serverUrl"]),
];

impl Dialect {
    /// Every dialect.
    pub const ALL: &'static [Self] = &[
        Self::ClaudeDesktop,
        Self::ClaudeCode,
        Self::Cursor,
        Self::Windsurf,
        Self::Cline,
        Self::Gemini,
        Self::VsCode,
        Self::Zed,
        Self::Opencode,
        Self::Codex,
        Self::Hermes,
        Self::Goose,
        Self::Crush,
        Self::Kiro,
        Self::Copilot,
    ];

    /// The name that [`FromStr`] reads, such as `claude-code`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "claude-desktop",
            Self::ClaudeCode => "claude-code",
            Self::Cursor => "cursor",
            Self::Windsurf => "windsurf",
            Self::Cline => "cline",
            Self::Gemini => "gemini",
            Self::VsCode => "vscode",
            Self::Zed => "zed",
            Self::Opencode => "opencode",
            Self::Codex => "codex",
            Self::Hermes => "hermes",
            Self::Goose => "goose",
            Self::Crush => "crush",
            Self::Kiro => "kiro",
            Self::Copilot => "copilot",
        }
    }

    /// Tells apart the hosts that share the root key `mcpServers`.
    pub(super) fn of_mcp_servers(path: Option<&Path>, file: &Node) -> Option<Self> {
        let is_settings = path.is_some_and(|path| folder_and_name(path).1 == "settings.json");
        (path.and_then(Self::of_path))
            .or_else(|| Self::of_keys(file))
            .or(is_settings.then_some(Self::Gemini))
    }

    /// The host that keeps `mcpServers` in a file of this name or folder.
    pub(super) fn of_path(path: &Path) -> Option<Self> {
        let (folder, name) = folder_and_name(path);
        match (folder.as_str(), name.as_str()) {
            (_, "claude_desktop_config.json") => Some(Self::ClaudeDesktop),
            (_, "cline_mcp_settings.json") => Some(Self::Cline),
            (_, ".mcp.json" | ".claude.json" | "managed-mcp.json")
            | (".claude" | ".claude-plugin", _) => Some(Self::ClaudeCode),
            (_, "mcp_config.json") | ("windsurf", _) => Some(Self::Windsurf),
            (_, "gemini-extension.json") | (".gemini", _) => Some(Self::Gemini),
            (".cursor", _) => Some(Self::Cursor),
            (_, "mcp-config.json") | (".copilot", _) | (".github", "mcp.json") => {
                Some(Self::Copilot)
            }
            _ if path.ancestors().take(3).any(|folder| folder.ends_with(".kiro")) => {
                Some(Self::Kiro)
            }
            _ => None,
        }
    }

    /// Tells apart Crush and opencode, which share the root key `mcp`.
    pub(super) fn of_mcp(path: Option<&Path>, file: &Node) -> Self {
        let name = path.map(|path| folder_and_name(path).1).unwrap_or_default();
        let schema = file.get("$schema").and_then(Node::scalar).unwrap_or_default();
        let is_named =
            |host| schema.contains(host) || name.trim_start_matches('.').starts_with(host);
        let entries = file.get("mcp").into_iter().flat_map(Node::fields);
        let mut types = entries.filter_map(|entry| entry.node.get("type")?.scalar());
        let is_crush = is_named("crush")
            || !is_named("opencode") && types.any(|name| ["stdio", "http", "sse"].contains(&name));
        if is_crush { Self::Crush } else { Self::Opencode }
    }

    fn of_keys(file: &Node) -> Option<Self> {
        if file.find(&["powers", "mcpServers"]).is_some() {
            return Some(Self::Kiro);
        }
        if file.find(&["mcp", "allowed"]).or(file.find(&["mcp", "excluded"])).is_some() {
            return Some(Self::Gemini);
        }
        let entries = || file.get("mcpServers").into_iter().flat_map(Node::fields);
        let has = |key: &&str| entries().any(|entry| entry.node.get(key).is_some());
        let marked = DISTINCTIVE_KEYS.iter().find(|(_, keys)| keys.iter().any(has));
        marked.map(|(dialect, _)| *dialect).or_else(|| {
            let mut types = entries().filter_map(|entry| entry.node.get("type")?.scalar());
            types.find_map(|name| match name {
                "streamableHttp" => Some(Self::Cline),
                "local" if entries().any(|it| it.node.get("tools").is_some_and(Node::is_list)) => {
                    Some(Self::Copilot)
                }
                _ => None,
            })
        })
    }
}

fn folder_and_name(path: &Path) -> (String, String) {
    let mut parts = path.iter().rev().map(|part| part.to_string_lossy().to_lowercase());
    let name = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), name)
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Dialect {
    type Err = UnknownDialect;

    /// Ignores case, spaces and punctuation, so `VS Code` is `vscode`.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let letters = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let wanted = letters(name);
        let wanted = wanted.strip_suffix("cli").unwrap_or(&wanted).trim_start_matches("github");
        let found = Self::ALL.iter().find(|dialect| letters(dialect.as_str()) == wanted);
        found.copied().ok_or_else(|| UnknownDialect { name: name.to_owned() })
    }
}

/// A name that is no [`Dialect`]'s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownDialect {
    name: String,
}

impl fmt::Display for UnknownDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = Dialect::ALL.iter().map(|dialect| dialect.as_str()).collect();
        write!(f, "unknown host {}; use one of {}", quoted(&self.name), names.join(", "))
    }
}

impl std::error::Error for UnknownDialect {}
