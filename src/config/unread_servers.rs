//! Warns of the servers that a file lists where they are not read, so that none is lost in silence.

use std::{collections::HashSet, ptr};

use super::document::Node;
use super::entry::{RawEntry, is_server};
use super::error::{MAX_WARNINGS, Warning, quoted};

/// `read` are the entries under `root`, and those that are added to them.
pub(super) fn warnings<'a>(
    file: &'a Node,
    root: &[&str],
    read: impl Iterator<Item = &'a RawEntry<'a>>,
) -> Vec<Warning> {
    let read = read.map(|entry| ptr::from_ref(entry.node)).collect();
    let advice = match root {
        [] => "the top level".to_owned(),
        _ => format!("`{}`", root.join(".")),
    };
    let mut search =
        Search { read, advice, path: Vec::new(), warnings: Vec::new(), saw_project: false };
    search.visit(file);
    // A brace in the wrong place puts an entry beside its list. A hook has a `command` too.
    let is_hook = |node: &Node| node.get("type").and_then(Node::scalar) == Some("command");
    let has_address = |node: &Node| ["command", "url"].iter().any(|key| node.get(key).is_some());
    for field in file.fields().iter().filter(|_| matches!(root, ["mcpServers" | "servers"])) {
        if has_address(&field.node) && !is_hook(&field.node) && field.key != root[0] {
            let (name, advice) = (quoted(&field.key), &search.advice);
            let message =
                format!("{name} looks like a server, and is ignored; move it to {advice}");
            search.warnings.push(Warning::new(field.offset, message));
        }
    }
    if let Some(command) = file.find(&["mcp", "serverCommand"]).filter(|it| !it.is_empty()) {
        let message =
            format!("`mcp.serverCommand` is ignored; give it an entry in {}", search.advice);
        search.warnings.push(Warning::new(command.offset, message));
    }
    search.warnings
}

struct Search<'a> {
    read: HashSet<*const Node>,
    advice: String,
    path: Vec<&'a str>,
    warnings: Vec<Warning>,
    saw_project: bool,
}

impl<'a> Search<'a> {
    fn visit(&mut self, node: &'a Node) {
        if self.is_read(node) || self.warnings.len() > MAX_WARNINGS {
            return;
        }
        let items = node.items().iter().filter(|item| item.is_map());
        let mut entries = node.fields().iter().map(|field| &field.node).chain(items.clone());
        if is_list_key(&self.path) && entries.any(|it| is_server(it) && !self.is_read(it)) {
            self.warn(node);
        }
        items.for_each(|item| self.visit(item));
        for field in node.fields() {
            self.path.push(&field.key);
            self.visit(&field.node);
            self.path.pop();
        }
    }

    fn is_read(&self, node: &Node) -> bool {
        self.read.contains(&ptr::from_ref(node))
    }

    fn warn(&mut self, list: &Node) {
        let message = match self.path[..] {
            // Claude Code's file has every project that its user ever opened.
            ["projects", _, _] if std::mem::replace(&mut self.saw_project, true) => return,
            ["projects", _, _] => {
                "the servers of other `projects` are read only in their folders".into()
            }
            _ => {
                let (path, advice) = (quoted(&self.path.join(".")), &self.advice);
                format!("the servers under {path} are ignored; move them to {advice}")
            }
        };
        self.warnings.push(Warning::new(list.offset, message));
    }
}

/// Whether this key is one for MCP servers, and not for language servers or other commands.
fn is_list_key(path: &[&str]) -> bool {
    let names_mcp = |key: &str| key.to_ascii_lowercase().contains("mcp");
    match path {
        ["servers" | "context_servers" | "extensions"] => true,
        [.., parent, "servers"] => names_mcp(parent),
        [.., key] => {
            names_mcp(key)
                && ["mcp", "servers"].iter().any(|end| key.to_ascii_lowercase().ends_with(end))
        }
        [] => false,
    }
}
