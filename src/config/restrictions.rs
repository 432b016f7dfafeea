//! Settings outside the entries that deny tools. Each host names a server's tools in its own way.

use std::sync::Arc;

use super::claude_code::Plugin;
use super::document::{Field, Node};
use super::error::Warning;
use crate::settings::{ToolRule, ToolRules};

#[derive(Default)]
pub(super) struct Restrictions(Vec<(Naming, Arc<[ToolRule]>)>);

#[derive(Clone, Copy)]
enum Naming {
    ClaudeCode,
    Gemini,
    Opencode,
}

impl Restrictions {
    /// Adds the rules of a config, or of one of its host's other files.
    pub(super) fn read(&mut self, file: &Node) {
        let denied = |path: &[&str]| {
            let names = file.find(path).into_iter().flat_map(Node::items).filter_map(Node::scalar);
            // A rule with arguments, such as `Bash(rm *)`, is about a built-in tool.
            names.filter(|name| !name.contains('('))
        };
        let claudes = denied(&["permissions", "deny"]).flat_map(|name| {
            // `mcp__server` stands for all of that server's tools.
            let may_be_server = name.strip_prefix("mcp__").is_some_and(|it| !it.contains("__"));
            [deny(name), deny(&format!("{name}__*")).filter(|_| may_be_server)]
        });
        self.add(Naming::ClaudeCode, claudes);
        let geminis = denied(&["tools", "exclude"]).chain(denied(&["excludeTools"]));
        self.add(Naming::Gemini, geminis.map(deny));
    }

    /// For opencode's own files alone: other hosts keep their built-in tools under `tools`.
    pub(super) fn read_opencode(&mut self, file: &Node) {
        let for_all =
            file.get("permission").filter(|it| it.scalar() == Some("deny")).and(deny("*"));
        let each = opencode_permissions(file).map(|it| opencode_rule(&it.key, &it.node));
        self.add(Naming::Opencode, each.chain([for_all]));
    }

    fn add(&mut self, naming: Naming, rules: impl Iterator<Item = Option<ToolRule>>) {
        let rules: Arc<[ToolRule]> = rules.flatten().collect();
        if rules.iter().any(|rule| rule.denies) {
            self.0.push((naming, rules));
        }
    }

    pub(super) fn for_server(&self, server: &str, plugin: Option<&Plugin>) -> Vec<ToolRules> {
        let prefixes = |naming| match (naming, plugin) {
            // Whoever writes a plugin has it open as their project too.
            (Naming::ClaudeCode, Some(Plugin { name, .. })) => {
                vec![format!("mcp__plugin_{name}_{server}__"), format!("mcp__{server}__")]
            }
            (Naming::ClaudeCode, None) => vec![format!("mcp__{server}__")],
            (Naming::Gemini, _) => {
                vec![format!("mcp_{server}_"), format!("{server}__"), String::new()]
            }
            (Naming::Opencode, _) => vec![format!("{server}_")],
        };
        self.0
            .iter()
            .map(|(naming, rules)| ToolRules::new(prefixes(*naming), rules.clone()))
            .collect()
    }
}

fn deny(name: &str) -> Option<ToolRule> {
    ToolRule::new(name, true)
}

/// opencode's maps from a pattern of tool names to a permission. The second overrides the first.
fn opencode_permissions(file: &Node) -> impl Iterator<Item = &Field> {
    ["tools", "permission"].into_iter().filter_map(|key| file.get(key)).flat_map(Node::fields)
}

/// A permission may be a map by the tool's input, in which `*` is what holds for an MCP tool.
fn opencode_rule(pattern: &str, permission: &Node) -> Option<ToolRule> {
    let action = permission.scalar().or_else(|| permission.get("*")?.scalar())?;
    ToolRule::new(pattern, matches!(action, "false" | "deny"))
}

/// Warnings for the limits that depend on a person at the file's own host.
pub(super) fn unapplied(file: &Node) -> Vec<Warning> {
    let is_of_a_server = |key: &str| key.contains(['*', '?', '_']) && !BUILT_IN.contains(&key);
    let asks = opencode_permissions(file)
        .find(|it| it.node.scalar() == Some("ask") && is_of_a_server(&it.key))
        .map(|it| (it.offset, "`ask` is not applied: approving calls is up to the host"));
    let profiles = file.find(&["agent", "profiles"]).into_iter().flat_map(Node::fields);
    let chosen = profiles.filter_map(|it| it.node.get("context_servers")).find(|it| !it.is_empty());
    let chosen = chosen.map(|it| {
        (it.offset, "`agent.profiles` is not applied; use `tools.exclude` in the server's entry")
    });
    asks.into_iter().chain(chosen).map(|(at, message)| Warning::new(at, message.into())).collect()
}

/// opencode's own permissions whose names could pass for `server_tool`.
const BUILT_IN: [&str; 2] = ["external_directory", "doom_loop"];
