//! `tools`: the catalog, or one tool.
//!
//! The list is a table, and `detail` shows one tool with its parameters.

mod detail;

use std::collections::BTreeMap;

use mcp_tether::{CatalogTool, Config, Fleet};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    arguments::Tools,
    exit::Exit,
    output::{self, BOLD, PLAIN, Printer},
    progress::Spinner,
    table::{TextTable, terminal_width},
    target::join_names,
};

#[derive(Serialize)]
struct ToolEntry<'a> {
    name: &'a str,
    server: &'a str,
    tool: &'a str,
    definition: &'a RawValue,
}

pub async fn run(
    fleet: &Fleet,
    Tools { target, tool }: Tools,
    printer: Printer,
) -> Result<(), Exit> {
    start(fleet, target.load()?).await;
    let catalog = fleet.tools();
    let is_named = |entry: &&CatalogTool| {
        tool.as_deref().is_none_or(|name| [entry.name(), entry.tool().name()].contains(&name))
    };
    let tools: Vec<_> = catalog.iter().filter(is_named).collect();
    if let (Some(name), []) = (&tool, tools.as_slice()) {
        return Err(Exit::failed(not_found(fleet, name)));
    }
    let list = BTreeMap::from([("tools", Vec::from_iter(tools.iter().copied().map(tool_entry)))]);
    let text = || match tool {
        Some(_) => {
            Vec::from_iter(tools.iter().map(|it| detail::render(it, terminal_width()))).join("\n")
        }
        None => render(&tools),
    };
    printer.print(&list, text).await?;
    report(&failures(fleet), tools.is_empty().then_some("tool"), printer)
}

/// Starts the servers, and waits until each has connected or failed once.
pub async fn start(fleet: &Fleet, config: Config) {
    fleet.reload(config);
    let _spinner = Spinner::start("connecting");
    fleet.settled().await;
}

/// Ends a list: with its failures, or with a warning if it has no `missing` thing in it.
pub fn report(failures: &[String], missing: Option<&str>, printer: Printer) -> Result<(), Exit> {
    failures.iter().for_each(|failure| output::error(failure));
    if !failures.is_empty() {
        return Err(Exit::REPORTED);
    }
    if let Some(noun) = missing.filter(|_| !printer.is_json) {
        output::warning(&format!("no server publishes a {noun}"));
    }
    Ok(())
}

pub fn not_found(fleet: &Fleet, name: &str) -> String {
    let known = join_names(fleet.tools().iter().map(CatalogTool::name));
    let missing = format!("no server offers a tool `{name}`; the catalog has {known}");
    [vec![missing], failures(fleet)].concat().join("; ")
}

/// A sentence for each enabled server that is not working.
pub fn failures(fleet: &Fleet) -> Vec<String> {
    let enabled = fleet.members().into_iter().filter(|member| member.is_enabled());
    enabled
        .filter_map(|member| Some(format!("{}: {}", member.name(), member.status().failure()?)))
        .collect()
}

fn tool_entry(entry: &CatalogTool) -> ToolEntry<'_> {
    let (name, server, tool) = (entry.name(), entry.server(), entry.tool());
    ToolEntry { name, server, tool: tool.name(), definition: tool.json() }
}

fn render(tools: &[&CatalogTool]) -> String {
    let mut table = TextTable::default();
    for entry in tools {
        let description = entry.tool().description().unwrap_or_default();
        table.row([(BOLD, entry.name()), (PLAIN, output::first_line(&description))]);
    }
    table.render(terminal_width())
}
