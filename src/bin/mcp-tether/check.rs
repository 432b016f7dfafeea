//! `check`: one attempt at each server, and how it went.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use mcp_tether::{Config, Event, Fleet, FleetEvent, Member, State, Status};
use serde::Serialize;

use crate::{
    arguments::Target,
    exit::Exit,
    output::{BOLD, DIM, FAILURE, PLAIN, Printer, SUCCESS, escape, pluralize},
    progress::Spinner,
    table::TextTable,
};

/// Enough to fill the spinner's line.
const NAMES_SHOWN: usize = 20;

#[derive(Serialize)]
struct Report {
    ok: bool,
    servers: Vec<ServerReport>,
}

#[derive(Serialize)]
struct ServerReport {
    server: String,
    /// A disabled server is not a failure.
    ok: bool,
    state: &'static str,
    #[serde(flatten)]
    session: Option<Found>,
    time_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Found {
    transport: String,
    revision: String,
    tools: usize,
}

pub async fn run(fleet: &Fleet, target: Target, printer: Printer) -> Result<(), Exit> {
    let servers = check_all(fleet, target.load()?).await;
    let report = Report { ok: servers.iter().all(|report| report.ok), servers };
    printer.print(&report, || render(&report.servers)).await?;
    if report.ok { Ok(()) } else { Err(Exit::REPORTED) }
}

/// The outcome of each server's first attempt, in the file's order.
async fn check_all(fleet: &Fleet, config: Config) -> Vec<ServerReport> {
    let names: Vec<String> = config.entries().iter().map(|entry| entry.name().into()).collect();
    let mut reports = HashMap::new();
    let mut waiting: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    let mut events = fleet.events_without_notices();
    let spinner = Spinner::start("connecting");
    let started = Instant::now();
    fleet.reload(config);
    while !waiting.is_empty()
        && let Some(event) = events.next().await
    {
        let news = match event {
            FleetEvent::Server { name, event: Event::State(status), .. } => {
                fleet.member(&name).map(|member| (member, status)).into_iter().collect()
            }
            FleetEvent::Missed(_) => {
                fleet.members().iter().map(|member| (member.clone(), member.status())).collect()
            }
            _ => Vec::new(),
        };
        for (member, status) in news {
            if waiting.contains(member.name())
                && let Some(report) = report_of(&member, &status, started)
            {
                waiting.remove(member.name());
                reports.insert(member.name().to_owned(), report);
            }
        }
        let shown: Vec<&str> = waiting.iter().copied().take(NAMES_SHOWN).collect();
        spinner.set_message(&format!("waiting for {}", shown.join(", ")));
    }
    names.iter().filter_map(|name| reports.remove(name)).collect()
}

fn report_of(member: &Member, status: &Status, started: Instant) -> Option<ServerReport> {
    let session = match status.state() {
        State::Connecting => return None,
        // A cache says nothing about whether a lazy server works today.
        State::Recycled => {
            member.tether()?.reconnect();
            return None;
        }
        State::Connected => member.server_info().map(|info| Found {
            transport: info.transport().to_string(),
            revision: info.revision().to_string(),
            tools: member.tools().len(),
        }),
        _ => None,
    };
    Some(ServerReport {
        server: member.name().into(),
        ok: status.state() == State::Connected || !member.is_enabled(),
        state: status.state().as_str(),
        session,
        time_ms: status.since().saturating_duration_since(started).as_millis(),
        reason: status.reason().map(Into::into),
    })
}

fn render(reports: &[ServerReport]) -> String {
    if reports.is_empty() {
        return "The config lists no servers.\n".into();
    }
    let mut table =
        TextTable::with_header(&["SERVER", "STATE", "TRANSPORT", "REVISION", "TOOLS", "TIME"]);
    for report in reports {
        let name = (BOLD, report.server.clone());
        let (style, state) = if report.ok { (SUCCESS, report.state) } else { (FAILURE, "failed") };
        let time = (PLAIN, format!("{} ms", report.time_ms));
        let details = match &report.session {
            Some(Found { transport, revision, tools }) => {
                [transport.clone(), revision.clone(), tools.to_string()].map(|cell| (PLAIN, cell))
            }
            None if report.ok => {
                table.row([name, (DIM, "disabled".into()), (PLAIN, String::new())]);
                continue;
            }
            None => ["-"; 3].map(|cell| (DIM, cell.into())),
        };
        table.row([name, (style, state.into())].into_iter().chain(details).chain([time]));
    }
    format!("{}\n{}", table.render(None), conclusion(reports))
}

fn conclusion(reports: &[ServerReport]) -> String {
    let failed: Vec<_> = reports.iter().filter(|report| !report.ok).collect();
    let connected = reports.iter().filter(|report| report.session.is_some()).count();
    if failed.is_empty() {
        return format!("{SUCCESS}{} connected{SUCCESS:#}\n", pluralize(connected, "server"));
    }
    let cause = |report: &&ServerReport| {
        let reason = report.reason.as_deref().unwrap_or_default();
        format!("{BOLD}{}:{BOLD:#} {}\n", escape(&report.server), escape(reason))
    };
    let causes: String = failed.iter().map(cause).collect();
    let tried = pluralize(connected + failed.len(), "server");
    format!("{causes}\n{FAILURE}{} of {tried} failed{FAILURE:#}\n", failed.len())
}
