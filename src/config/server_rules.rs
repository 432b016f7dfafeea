//! Claude Code's `allowedMcpServers` and `deniedMcpServers`, which name a server by its name, its
//! command or its URL.

use glob::Pattern;

use super::{Dialect, document::Node, entry, variables::Variables};
use crate::client::server::Server;

/// The lists of all the settings files, merged. Each has the file that it came from.
#[derive(Default)]
pub(super) struct ServerRules {
    denied: Vec<(Rule, String)>,
    /// `None` if no file has the list. An empty one allows nothing.
    allowed: Option<(Vec<Rule>, String)>,
}

enum Rule {
    Name(String),
    Command(Vec<String>),
    /// Apart, so that a `*` in the host cannot match part of a path.
    Url {
        origin: Pattern,
        path: Pattern,
    },
}

impl ServerRules {
    /// Leaves out the names, which are [switches](super::switches) like any other.
    pub(super) fn deny(&mut self, list: &Node, file: &str, variables: &Variables<'_>) {
        let rules = rules(list, variables).filter(|rule| !matches!(rule, Rule::Name(_)));
        self.denied.extend(rules.map(|rule| (rule, file.to_owned())));
    }

    pub(super) fn allow(&mut self, list: &Node, file: &str, variables: &Variables<'_>) {
        let (allowed, last_file) = self.allowed.get_or_insert_default();
        allowed.extend(rules(list, variables));
        file.clone_into(last_file);
    }

    /// The file whose list keeps this server from starting, if one does.
    pub(super) fn against(&self, name: &str, server: &Server) -> Option<&str> {
        if self.denied.is_empty() && self.allowed.is_none() {
            return None;
        }
        let (command, target) = (command(server), server.target());
        let url = target.url().map(split);
        let matches = |rule: &Rule| match rule {
            Rule::Name(named) => named == name,
            Rule::Command(words) => Some(words) == command.as_ref(),
            Rule::Url { origin, path } => {
                url.as_ref().is_some_and(|url| origin.matches(&url.0) && path.matches(url.1))
            }
        };
        if let Some((_, file)) = self.denied.iter().find(|(rule, _)| matches(rule)) {
            return Some(file);
        }
        let (allowed, file) = self.allowed.as_ref()?;
        // A name counts only if no rule is about the server's transport, since anyone can choose it.
        let is_strict = |rule: &Rule| match rule {
            Rule::Name(_) => false,
            Rule::Command(_) => command.is_some(),
            Rule::Url { .. } => command.is_none(),
        };
        let has_strict = allowed.iter().any(is_strict);
        let is_allowed = allowed.iter().any(|rule| is_strict(rule) == has_strict && matches(rule));
        (!is_allowed).then_some(file)
    }
}

fn rules(list: &Node, variables: &Variables<'_>) -> impl Iterator<Item = Rule> {
    let expand = move |text: &str| entry::expand(text, Dialect::ClaudeCode, variables);
    list.items().iter().filter_map(move |rule| {
        if let Some(words) = rule.get("serverCommand") {
            let words = words.items().iter().filter_map(Node::scalar);
            return Some(Rule::Command(words.map(expand).collect()));
        }
        let Some(url) = rule.get("serverUrl").and_then(Node::scalar).map(expand) else {
            return Some(Rule::Name(rule.get("serverName")?.scalar()?.to_owned()));
        };
        let (origin, path) = split(&url);
        let path = if path.is_empty() { "*" } else { path };
        Some(Rule::Url { origin: wildcard(&origin)?, path: wildcard(path)? })
    })
}

/// The program as it is written, and its arguments.
#[cfg(feature = "stdio")]
fn command(server: &Server) -> Option<Vec<String>> {
    let stdio = &server.settings.stdio;
    let words = std::iter::once(&stdio.command).chain(&stdio.args);
    (!stdio.command.is_empty()).then(|| words.map(|it| it.to_string_lossy().into()).collect())
}

#[cfg(not(feature = "stdio"))]
fn command(_: &Server) -> Option<Vec<String>> {
    None
}

/// A URL's origin, in lower case and without the dot of a fully qualified name, and the rest.
fn split(url: &str) -> (String, &str) {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    let (origin, path) = url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at));
    (origin.to_ascii_lowercase().trim_end_matches('.').replace(".:", ":"), path)
}

/// A pattern in which only `*` is special.
fn wildcard(text: &str) -> Option<Pattern> {
    let mut characters = Vec::from_iter(text.chars());
    characters.dedup_by(|one, other| *one == '*' && *other == '*');
    Pattern::new(&Pattern::escape(&String::from_iter(characters)).replace("[*]", "*")).ok()
}
