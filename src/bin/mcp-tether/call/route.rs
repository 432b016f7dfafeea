//! Finds the server that a tool's name means, and starts no more servers than that takes.

use mcp_tether::{Config, Fleet, config::Entry};

use crate::{exit::Exit, output, target::join_names, tools::not_found};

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
    // A server may have tools that it does not list, so it gets to answer for itself.
    if let [only] = fleet.members().as_slice()
        && !name.starts_with("mcp__")
    {
        return Ok((only.name().into(), name));
    }
    tokio::select! {
        () = fleet.settled() => {}
        () = published(fleet, &name) => {}
    }

    let catalog = fleet.tools();
    let offers: Vec<_> = match fleet.tool(&name) {
        Some(entry) => vec![entry],
        None => catalog.iter().filter(|entry| entry.tool().name() == name).cloned().collect(),
    };
    match offers.as_slice() {
        [entry] => Ok((entry.server().into(), entry.tool().name().into())),
        [] => Err(Exit::not_run(not_found(fleet, &name))),
        several => {
            let names = join_names(several.iter().map(|entry| entry.name()));
            Err(Exit::usage(format!("several servers offer `{name}`; call one of {names}")))
        }
    }
}

/// A catalog name cannot be ambiguous, so there is no need to wait for the other servers.
async fn published(fleet: &Fleet, name: &str) {
    let mut events = fleet.events_without_notices();
    while fleet.tool(name).is_none() && events.next().await.is_some() {
        while events.try_next().is_some() {}
    }
}

/// Helps with a misspelt name, after its call has failed.
pub fn hint(fleet: &Fleet, server: &str, tool: &str) {
    let tools = fleet.member(server).map(|member| member.tools()).unwrap_or_default();
    if !tools.is_empty() && tools.iter().all(|known| known.name() != tool) {
        let known = join_names(tools.iter().map(|known| known.name()));
        output::warning(&format!("`{tool}` is not among the tools of `{server}`: {known}"));
    }
}
