//! The three subcommands: what they ask, and how they show the reports.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    ask::Serves,
    wire::{Line, Report, Request, Row},
};
use crate::{
    background_writer::BackgroundWriter,
    exit::Exit,
    json,
    output::{self, DIM, PLAIN, Printer, SUCCESS, WARNING, escape, format_duration},
    table::{TextTable, terminal_width},
    target::join_names,
};

/// How often `logs --follow` asks. So it also finds each `serve` that starts later.
const FOLLOW_TICK: Duration = Duration::from_millis(200);
const NONE: &str = "-";

pub async fn status(printer: Printer) -> Result<(), Exit> {
    let rows = rows(Serves::default().ask(|_| Request::Status).await?);
    printer.print(&as_json(&rows), || as_table(&rows)).await
}

pub async fn restart(server: &str, now: bool, printer: Printer) -> Result<(), Exit> {
    let mut serves = Serves::default();
    let rows = rows(serves.ask(|_| Request::Restart { server: server.into(), now }).await?);
    if rows.is_empty() {
        return Err(none_named(server, serves).await);
    }
    let named = |row: &Row| match &row.host {
        Some(host) => format!("{server} ({host})"),
        None => server.into(),
    };
    let back = rows.iter().filter(|row| row.failure.is_none());
    let text = || back.map(|row| format!("{} is back\n", escape(&named(row)))).collect();
    printer.print(&as_json(&rows), text).await?;
    let mut outcome = Ok(());
    for (row, failure) in rows.iter().filter_map(|row| Some((row, row.failure.as_ref()?))) {
        output::error(&format!("{} is not back: {failure}", named(row)));
        outcome = Err(Exit::REPORTED);
    }
    // A script must not go on as if every server ran the new code.
    if !serves.unheard.is_empty() {
        return Err(Exit::failed(format!(
            "a `serve` that is left out may have another `{server}`, which may not have restarted"
        )));
    }
    outcome
}

/// If it is to `follow`, it ends when no server has the name any more.
pub async fn logs(server: &str, follow: bool, printer: Printer) -> Result<(), Exit> {
    let writer = BackgroundWriter::open(anstream::stdout())?;
    let (mut serves, mut latest, mut was_found) = (Serves::default(), HashMap::new(), false);
    loop {
        let request =
            |path: &_| Request::Logs { server: server.into(), after: latest.get(path).copied() };
        let (mut lines, mut count) = (Vec::new(), 0);
        for (path, report) in serves.ask(request).await? {
            latest.extend(report.lines.last().map(|line| (path, line.at)));
            count += report.servers.len();
            lines.extend(report.lines);
        }
        was_found |= count > 0;
        if !was_found {
            return Err(none_named(server, serves).await);
        }
        lines.sort_by_key(|line| line.at);
        lines.iter().for_each(|line| writer.send(shown(line, count > 1, printer)));
        let written = writer.flush(Duration::MAX).await;
        if !follow || written.is_err() || (count == 0 && serves.unheard.is_empty()) {
            return output::ignore_broken_pipe(written);
        }
        sleep(FOLLOW_TICK).await;
    }
}

fn shown(line: &Line, with_host: bool, printer: Printer) -> String {
    let Line { at, host, is_stderr, text } = line;
    let source = if *is_stderr { "stderr" } else { "state" };
    if printer.is_json {
        let at_ms = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        return json::line(
            &json!({ "at_ms": at_ms, "host": host, "source": source, "text": text }),
        );
    }
    let host = host.as_ref().filter(|_| with_host).map(|it| format!(" {}", escape(it)));
    let (at, host) = (humantime::format_rfc3339_seconds(*at), host.unwrap_or_default());
    format!("{DIM}{at}{host} {source:6}{DIM:#} {}\n", escape(text))
}

async fn none_named(server: &str, mut serves: Serves) -> Exit {
    let mut message = format!("no running `serve` has a server named `{server}`");
    // One that is frozen would be waited for again.
    if serves.unheard.is_empty() {
        let rows = rows(serves.ask(|_| Request::Status).await.unwrap_or_default());
        let names = BTreeSet::from_iter(rows.iter().map(|row| &*row.server));
        message += &format!("; they have {}", join_names(names));
    } else {
        message += ", unless it is one that did not answer";
    }
    Exit::failed(message)
}

fn rows(reports: Vec<(PathBuf, Report)>) -> Vec<Row> {
    let mut rows = Vec::from_iter(reports.into_iter().flat_map(|(_, report)| report.servers));
    rows.sort_by_cached_key(|row| (row.server.clone(), row.host.clone(), row.pid));
    rows
}

fn as_json(rows: &[Row]) -> Value {
    let object = |Row { server, host, state, pid, restarts, calls, reason, .. }: &Row| {
        json!({
            "server": server, "host": host, "state": state, "pid": pid,
            "restarts": restarts, "calls": calls, "reason": reason,
        })
    };
    json!({ "servers": Vec::from_iter(rows.iter().map(object)) })
}

fn as_table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No server is running behind `mcp-tether serve`.\n".into();
    }
    let titles = ["SERVER", "HOST", "STATE", "PID", "UP", "RESTARTS", "CALLS", "LAST ERROR"];
    let mut table = TextTable::with_header(&titles);
    for row in rows {
        let is_up = row.state == mcp_tether::State::Connected.as_str();
        let up = is_up.then(|| format_duration(row.since.elapsed().unwrap_or_default()));
        let is_failing = row.reason.is_some() && row.reason == row.last_error;
        let style = if is_up {
            SUCCESS
        } else if is_failing {
            WARNING
        } else {
            PLAIN
        };
        let cell = |text: Option<String>| (PLAIN, text.unwrap_or_else(|| NONE.into()));
        table.row([
            (PLAIN, row.server.clone()),
            cell(row.host.clone()),
            (style, row.state.clone()),
            cell(row.pid.map(|pid| pid.to_string())),
            cell(up),
            (PLAIN, row.restarts.to_string()),
            (PLAIN, row.calls.to_string()),
            (PLAIN, row.last_error.clone().unwrap_or_default()),
        ]);
    }
    table.render(terminal_width())
}
