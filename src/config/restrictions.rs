//! Settings outside the entries that deny tools. Each host names a server's tools in its own way.

use std::{collections::HashSet, sync::Arc};

use super::claude_code::ClaudeCode;
use super::document::{Field, Node};
use super::error::Warning;
use super::switches::names;
use crate::settings::{ToolRule, ToolRules, sanitised};

/// opencode's own permissions whose names could pass for `server_tool`.
const BUILT_IN: [&str; 2] = ["external_directory", "doom_loop"];

#[derive(Default)]
pub(super) struct Restrictions {
    lists: Vec<(Naming, Arc<[ToolRule]>)>,
    /// The prefixes of servers that are denied whole. As a pattern, `git_*` would take `git_hub` too.
    whole_servers: HashSet<String>,
}

#[derive(Clone, Copy)]
enum Naming {
    ClaudeCode,
    Gemini,
    Opencode,
}

impl Restrictions {
    /// Adds the rules of a config, or of one of its host's other files.
    pub(super) fn read(&mut self, file: &Node) {
        // A rule with arguments, such as `Bash(rm *)`, is about a built-in tool.
        let denied = |path: &[&str]| names(file.find(path)).filter(|name| !name.contains('('));
        let claudes = || denied(&["permissions", "deny"]);
        let whole = claudes().filter(|name| name.starts_with("mcp__") && !name.contains('*'));
        self.whole_servers.extend(whole.map(|name| sanitised(&format!("{name}__"))));
        self.add(Naming::ClaudeCode, claudes().map(deny));

        let geminis = || denied(&["tools", "exclude"]).chain(denied(&["excludeTools"]));
        let whole = geminis().filter_map(|name| name.strip_suffix('*'));
        self.whole_servers.extend(whole.map(sanitised));
        let is_pattern = |name: &&str| !name.contains('*') || ["*", "mcp_*"].contains(name);
        self.add(Naming::Gemini, geminis().filter(is_pattern).map(deny));
    }

    /// For opencode's own files alone: other hosts keep their built-in tools under `tools`.
    pub(super) fn read_opencode(&mut self, file: &Node) {
        let rules = opencode_permissions(file).map(|(pattern, effect)| {
            ToolRule::new(pattern, matches!(effect.scalar(), Some("false" | "deny")))
        });
        self.add(Naming::Opencode, rules);
    }

    fn add(&mut self, naming: Naming, rules: impl Iterator<Item = Option<ToolRule>>) {
        let rules: Arc<[ToolRule]> = rules.flatten().collect();
        if rules.iter().any(|rule| rule.denies) {
            self.lists.push((naming, rules));
        }
    }

    pub(super) fn for_server(&self, server: &str, claude: Option<&ClaudeCode>) -> Vec<ToolRules> {
        let plugin = claude.and_then(|it| it.plugin.as_ref());
        let in_plugin = plugin.map(|plugin| format!("mcp__plugin_{}_{server}__", plugin.name));
        let plain = claude.is_none_or(|it| !it.is_only_a_plugin());
        let claudes =
            Vec::from_iter(in_plugin.into_iter().chain(plain.then(|| format!("mcp__{server}__"))));
        let geminis = vec![format!("mcp_{server}_"), format!("{server}__"), String::new()];
        if claudes.iter().chain(&geminis[..1]).any(|it| self.whole_servers.contains(&sanitised(it)))
        {
            return vec![ToolRules::new(geminis, deny("*").into_iter().collect())];
        }
        let prefixes = |naming| match naming {
            Naming::ClaudeCode => claudes.clone(),
            Naming::Gemini => geminis.clone(),
            Naming::Opencode => vec![format!("{server}_")],
        };
        self.lists.iter().map(|(it, rules)| ToolRules::new(prefixes(*it), rules.clone())).collect()
    }
}

fn deny(name: &str) -> Option<ToolRule> {
    ToolRule::new(name, true)
}

/// Each of opencode's patterns of tool names with its effect, in all the forms that it has had.
/// A later one overrides an earlier. An MCP tool has only the input `*`.
fn opencode_permissions(file: &Node) -> impl Iterator<Item = (&str, &Node)> {
    let maps = ["tools", "permission"].into_iter().filter_map(|key| file.get(key));
    let mapped = maps.flat_map(Node::fields).filter_map(|Field { key, node, .. }| {
        Some((key.as_str(), if node.is_map() { node.get("*")? } else { node }))
    });
    let for_all = file.get("permission").filter(|it| it.scalar().is_some()).map(|it| ("*", it));
    let listed = file.get("permissions").into_iter().flat_map(Node::items).filter_map(|rule| {
        rule.get("resource")?.scalar().filter(|resource| *resource == "*")?;
        Some((rule.get("action")?.scalar()?, rule.get("effect")?))
    });
    mapped.chain(for_all).chain(listed)
}

/// Warnings for the limits that depend on a person at the file's own host.
pub(super) fn unapplied(file: &Node) -> Vec<Warning> {
    let is_of_a_server = |key: &str| key.contains(['*', '?', '_']) && !BUILT_IN.contains(&key);
    let asks = opencode_permissions(file)
        .find(|(pattern, effect)| effect.scalar() == Some("ask") && is_of_a_server(pattern))
        .map(|(_, it)| (it.offset, "`ask` is not applied: approving calls is up to the host"));
    let profiles = file.find(&["agent", "profiles"]).into_iter().flat_map(Node::fields);
    let chosen = profiles.filter_map(|it| it.node.get("context_servers")).find(|it| !it.is_empty());
    let chosen = chosen.map(|it| {
        (it.offset, "`agent.profiles` is not applied; use `tools.exclude` in the server's entry")
    });
    asks.into_iter().chain(chosen).map(|(at, message)| Warning::new(at, message.into())).collect()
}
