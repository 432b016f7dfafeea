//! Finds the server that a tool's name means, and starts no more servers than that takes.

use mcp_tether::{CatalogTool, Config, Fleet, Member, config::Entry};

use crate::{exit::Exit, output, target::listed, tools};

/// The server's name, and its own name for the tool.
pub async fn find(
    fleet: &Fleet,
    mut config: Config,
    name: String,
) -> Result<(String, String), Exit> {
    let is_named = |entry: &Entry| name.starts_with(&format!("mcp__{}__", entry.name()));
    if config.entries().iter().any(is_named) {
        config.retain(is_named);
    }
    fleet.reload(config);
    fleet.settled().await;

    let catalog = fleet.tools();
    let in_catalog = catalog.iter().find(|entry| entry.name() == name);
    let offers: Vec<_> = match in_catalog {
        Some(entry) => vec![entry],
        None => catalog.iter().filter(|entry| entry.tool().name() == name).collect(),
    };
    match (offers.as_slice(), fleet.members().as_slice()) {
        ([entry], _) => Ok((entry.server().into(), entry.tool().name().into())),
        ([], [only]) => unlisted(only, &name),
        ([], _) => {
            tools::failures(fleet).iter().for_each(|failure| output::warning(failure));
            let known = listed(catalog.iter().map(CatalogTool::name));
            Err(Exit::not_run(format!("no server offers a tool `{name}`; the catalog has {known}")))
        }
        (several, _) => {
            let names = listed(several.iter().map(|entry| entry.name()));
            Err(Exit::usage(format!("several servers offer `{name}`; call one of {names}")))
        }
    }
}

/// A server may have tools that it does not list, so it gets to answer for itself.
fn unlisted(member: &Member, name: &str) -> Result<(String, String), Exit> {
    if let Some(failure) = member.status().failure() {
        return Err(Exit::not_run(format!("{}: {failure}", member.name())));
    }
    let tool = name.strip_prefix(&format!("mcp__{}__", member.name())).unwrap_or(name);
    let known = listed(member.tools().iter().map(|tool| tool.name()));
    output::warning(&format!("`{tool}` is not among the published tools: {known}"));
    Ok((member.name().into(), tool.into()))
}
