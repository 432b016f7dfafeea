//! Claude Code's `allowedMcpServers` and `deniedMcpServers`, which name a server by its name, its
//! command or its URL.

use glob::Pattern;

use super::{Dialect, document::Node, entry, switches::names, variables::Variables};
use crate::{client::server::Server, settings::wildcards};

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
    /// As it is written, and in [parts](split), so that a `*` in the host cannot match into a path.
    Url(String, [Pattern; 3]),
}

impl ServerRules {
    /// Leaves out the names, which are [switches](super::switches) like any other.
    pub(super) fn deny(&mut self, list: &Node, file: &str, variables: &Variables<'_>) {
        let rules = rules(list, variables).filter(|rule| !matches!(rule, Rule::Name(_)));
        self.denied.extend(rules.map(|rule| (rule, file.to_owned())));
    }

    /// A value that is no list has no rules, so it counts as an empty list.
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
        let is_local = !command.is_empty();
        let matches = |rule: &Rule| match rule {
            Rule::Name(named) => named == name,
            Rule::Command(words) => is_local && *words == command,
            Rule::Url(text, parts) => {
                target.url().is_some_and(|url| text == written_url(server) || fits(parts, url))
            }
        };
        let is_denied = |rule: &Rule| match rule {
            Rule::Command(words) if behind_serve(&command) == Some(words) => true,
            // An endpoint file could name any URL.
            Rule::Url(..) if !is_local && target.url().is_none() => true,
            _ => matches(rule),
        };
        if let Some((_, file)) = self.denied.iter().find(|(rule, _)| is_denied(rule)) {
            return Some(file);
        }
        let (allowed, file) = self.allowed.as_ref()?;
        // A name counts only if no rule is about the server's transport, since anyone can choose it.
        let is_strict = |rule: &Rule| match rule {
            Rule::Name(_) => false,
            Rule::Command(_) => is_local,
            Rule::Url(..) => !is_local,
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
            return Some(Rule::Command(names(Some(words)).map(expand).collect()));
        }
        let Some(url) = rule.get("serverUrl").and_then(Node::scalar).map(expand) else {
            return Some(Rule::Name(rule.get("serverName")?.scalar()?.to_owned()));
        };
        let (site, port, path) = split(&url);
        // A wildcard in the host covers every port, and a pattern without a path every path.
        let is_any_port = port.is_empty() && site.rsplit("://").next()?.contains('*');
        let port = if is_any_port { "*" } else { port };
        let path = if path.is_empty() { "*" } else { path };
        let parts = [wildcard(&site)?, wildcard(port)?, wildcard(path)?];
        Some(Rule::Url(url, parts))
    })
}

/// `url` is normalised, so it lacks the default port, which a pattern may spell out.
fn fits([site, port, path]: &[Pattern; 3], url: &str) -> bool {
    let parts = split(url);
    let default = if url.starts_with("https:") { "443" } else { "80" };
    let has_port = port.matches(parts.1) || (parts.1.is_empty() && port.matches(default));
    site.matches(&parts.0) && has_port && path.matches(parts.2)
}

/// A pattern's scheme and host, in lower case and without a final dot; its port; and the rest.
fn split(url: &str) -> (String, &str, &str) {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    let (origin, path) = url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at));
    let with_port = origin.rsplit_once(':').filter(|(_, port)| !port.contains(['/', ']']));
    let (site, port) = with_port.unwrap_or((origin, ""));
    (site.trim_end_matches('.').to_ascii_lowercase(), port, path)
}

/// A pattern in which only `*` is special.
fn wildcard(text: &str) -> Option<Pattern> {
    wildcards(&Pattern::escape(text).replace("[*]", "*"))
}

/// The server's own command, in an entry that `wrap` has edited.
fn behind_serve(command: &[String]) -> Option<&[String]> {
    let dashes = command.iter().position(|word| word == "--")?;
    (command.get(1)? == "serve").then(|| &command[dashes + 1..])
}

/// The program as it is written, and its arguments. It is empty for a remote server.
fn command(_server: &Server) -> Vec<String> {
    #[cfg(feature = "stdio")]
    if !_server.settings.stdio.command.is_empty() {
        let stdio = &_server.settings.stdio;
        let words = std::iter::once(&stdio.command).chain(&stdio.args);
        return words.map(|word| word.to_string_lossy().into()).collect();
    }
    Vec::new()
}

fn written_url(_server: &Server) -> &str {
    #[cfg(feature = "http")]
    return _server.settings.http.url.expose();
    #[cfg(not(feature = "http"))]
    ""
}
