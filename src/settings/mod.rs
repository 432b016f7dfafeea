//! A server's settings: each key's field, its default, and the method of `Server` that sets it.
//!
//! `Server` lies above the transports, which read these fields. So that a key still stands in one
//! file, each file gives its methods as a macro, `setters`, which `client::server` expands. To add a
//! key, edit the file of its transport here, its reader in `config/entry`, and `docs/configuration.md`.

pub(crate) mod common;
#[cfg(feature = "http")]
pub(crate) mod http;
mod identity;
#[cfg(feature = "oauth")]
pub(crate) mod oauth;
#[cfg(feature = "stdio")]
pub(crate) mod stdio;
mod tool_rules;

pub use common::ProtocolMode;
pub(crate) use common::Settings;
pub use identity::Identity;
pub(crate) use tool_rules::{ToolRule, ToolRules, sanitised, wildcards};

/// The variables in which Claude Code tells a server its project, and its plugin's root and data.
/// They are neither secret nor part of the identity.
pub(crate) const CLAUDE_DIRECTORIES: [&str; 3] =
    ["CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"];
