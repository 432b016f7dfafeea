//! The rules by which an administrator allows or denies a server by its command.
//!
//! A changed command would lose the permission that such a rule gives, or slip past its ban.

use std::path::{Path, PathBuf};

use crate::config::Dialect;
use crate::config::document::{Format, Node};
use crate::config::switches::{by_system, claude_managed_settings, claude_settings, read_settings};
use crate::util::{host_env::HostEnv, printable::printable};

const CODEX_REQUIREMENTS: &str = by_system(
    "/etc/codex/requirements.toml",
    "/etc/codex/requirements.toml",
    r"C:\ProgramData\OpenAI\Codex\requirements.toml",
);
const COPILOT_SETTINGS: &str = by_system(
    "/etc/github-copilot/managed-settings.json",
    "/Library/Application Support/GitHubCopilot/managed-settings.json",
    r"C:\Program Files\GitHubCopilot\managed-settings.json",
);

/// Each file that exists, with its settings or the reason why they cannot be read.
pub(super) struct CommandRules(Vec<(PathBuf, Result<Node, String>)>);

impl CommandRules {
    pub(super) fn read(dialect: Option<Dialect>, project: &Path, host: &HostEnv) -> Self {
        let paths = match dialect {
            Some(Dialect::Codex) => vec![CODEX_REQUIREMENTS.into()],
            Some(Dialect::Copilot | Dialect::VsCode) => vec![COPILOT_SETTINGS.into()],
            Some(Dialect::ClaudeCode) => {
                [claude_settings(project, host), claude_managed_settings(host)].concat()
            }
            _ => Vec::new(),
        };
        let files = paths.into_iter().filter_map(|path| {
            let settings = read_settings(&path, Format::of(Some(&path), "")).transpose()?;
            Some((path, settings))
        });
        Self(files.collect())
    }

    /// Why this server's command must stay as it is, if it must.
    ///
    /// With `in_doubt`, a file that cannot be read is a reason too.
    pub(super) fn objection(&self, server: &str, words: &[&str], in_doubt: bool) -> Option<String> {
        self.0.iter().find_map(|(path, settings)| {
            let shown = || printable(path.display().to_string());
            match settings {
                Ok(settings) => (in_lists(settings, words) || in_codex(settings, server, words))
                    .then(|| format!("a rule in {} names it by its command", shown())),
                Err(why) => in_doubt
                    .then(|| format!("cannot tell whether a rule in {} names it: {why}", shown())),
            }
        })
    }
}

/// Claude Code and Copilot compare every word. A reference may have any value in the host.
fn in_lists(settings: &Node, words: &[&str]) -> bool {
    let may_equal = |(rule, word): (&Node, &&str)| {
        rule.scalar()
            .is_some_and(|rule| rule == *word || rule.contains("${") || word.contains("${"))
    };
    let lists = ["allowedMcpServers", "deniedMcpServers"].map(|key| settings.get(key));
    let rules = lists.into_iter().flatten().flat_map(Node::items);
    let mut commands = rules.filter_map(|rule| rule.get("serverCommand")).map(Node::items);
    commands.any(|rule| rule.len() == words.len() && rule.iter().zip(words).all(may_equal))
}

/// Codex ties a server's name to its program.
fn in_codex(requirements: &Node, server: &str, words: &[&str]) -> bool {
    let command = requirements.find(&["mcp_servers", server, "identity", "command"]);
    command.is_some_and(|it| it.get("executable").unwrap_or(it).scalar() == words.first().copied())
}
