//! Every server that a file lists, with what the loader knows of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{iter, ptr, rc::Rc};

use super::command_rules::CommandRules;
use super::source::Source;
use crate::config::document::{Field, Node};
use crate::config::error::{ConfigErrorKind, Result};
use crate::config::loader::Reporter;
use crate::config::server_list::ServerList;
use crate::config::workspace::Workspace;
use crate::config::{Dialect, Loader};
use crate::util::host_env::expand_home;

pub(super) struct Listed<'a> {
    pub(super) name: String,
    pub(super) project: Option<&'a str>,
    pub(super) node: &'a Node,
    pub(super) dialect: Option<Dialect>,
    pub(super) is_enabled: bool,
    /// The command with its references expanded, and its directory. `None` if the entry is invalid
    /// here, as it is when only its host has the value of a variable.
    pub(super) expanded: Option<(String, PathBuf)>,
    pub(super) rules: Rc<CommandRules>,
}

/// The loader sees one of Claude Code's `projects` at a time, so it is asked once for each.
pub(super) fn list<'a>(
    source: &'a Source,
    path: &Path,
    loader: &Loader,
) -> Result<Vec<Listed<'a>>> {
    let projects = source.root.get("projects").into_iter().flat_map(Node::fields);
    let projects: Vec<_> = projects.filter(|project| !servers_of(project).is_empty()).collect();
    let (mut all, mut reporter) = (Vec::new(), Reporter::new(&source.text, Some(path.into())));
    for project in iter::once(None).chain(projects.iter().copied().map(Some)) {
        match list_for(project, source, path, loader, &mut reporter) {
            Err(error) if error.kind() == ConfigErrorKind::NoServers && !projects.is_empty() => {}
            listed => all.extend(listed.map_err(|error| reporter.error(error, None))?),
        }
    }
    Ok(all)
}

fn servers_of(project: &Field) -> &[Field] {
    project.node.get("mcpServers").map_or(&[], Node::fields)
}

/// The servers of one of `projects`, or else those outside them.
fn list_for<'a>(
    project: Option<&'a Field>,
    source: &'a Source,
    path: &Path,
    loader: &Loader,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<Listed<'a>>> {
    let host = loader.host.clone().unwrap_or_default();
    let host_env = &host.parts().host_env;
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let chosen = project.map(|it| Path::new(&it.key)).or(loader.workspace.as_deref());
    let workspace = Workspace::find(chosen, Some(&absolute), host_env);
    // A user's server serves every project, so the working directory must not replace it or switch
    // it off. The file's own path stands in, as a folder that no project has.
    let scope = if workspace.is_project { &workspace.path } else { &absolute };

    let scoped = loader.clone().workspace(scope);
    let entries = scoped.entries(&source.root, source.format, Some(path), reporter)?;
    let loaded: HashMap<_, _> = entries.iter().map(|it| (it.name(), it)).collect();
    let ServerList { dialect, servers, .. } =
        ServerList::find(&source.root, source.format, Some(&absolute), scope, loader.dialect)?;
    let rules = Rc::new(CommandRules::read(dialect, &workspace.path, host_env));

    let is_own =
        |node| project.is_none_or(|it| servers_of(it).iter().any(|it| ptr::eq(&it.node, node)));
    let listed = servers.into_iter().filter(|raw| is_own(raw.node)).filter_map(|raw| {
        // The loader has no entry for a host's built-in extension.
        let entry = loaded.get(&*raw.name)?;
        let expanded = entry.server().ok().map(|server| {
            let stdio = &server.settings.stdio;
            let directory = workspace.path.join(expand_home(stdio.cwd.clone().unwrap_or_default()));
            (stdio.command.to_string_lossy().into_owned(), directory)
        });
        Some(Listed {
            name: raw.name,
            project: project.map(|project| &*project.key),
            node: raw.node,
            dialect,
            is_enabled: entry.is_enabled(),
            expanded,
            rules: rules.clone(),
        })
    });
    Ok(listed.collect())
}
