//! The library's log, on stderr.

use std::{io, time::Duration};

use mcp_tether::{Direction, Host};
use tracing::{Level, Metadata};
use tracing_subscriber::{filter::filter_fn, fmt, prelude::*};

use crate::{
    arguments::{Action, Cli},
    background_writer::BackgroundWriter,
    output::{escape, escape_block},
    progress::Stderr,
    watch,
};

/// How long the exit waits for a reader of stderr that takes nothing.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);
/// The module that logs each change of health.
const LIFECYCLE: &str = "mcp_tether::client::tether";

/// Drops lines while nobody reads them: a parent that ignores stderr must not stall the servers.
#[derive(Clone)]
pub struct Logger(Option<BackgroundWriter>);

impl Logger {
    pub fn install(cli: &Cli) -> Self {
        let level = match cli.verbose {
            // Log lines would garble the live table.
            0 if !cli.trace
                && matches!(cli.action, Action::Watch(_))
                && watch::is_live(cli.json) =>
            {
                return Self(None);
            }
            0 => Level::WARN,
            1 => Level::DEBUG,
            _ => Level::TRACE,
        };
        // The other subcommands report a server's health in their own words.
        let with_health =
            cli.verbose > 0 || matches!(cli.action, Action::Pipe(_) | Action::Serve(_));
        let is_wanted = move |line: &Metadata<'_>| {
            let is_health = line.target().starts_with(LIFECYCLE);
            line.target().starts_with("mcp_tether")
                && *line.level() <= level
                && (line.is_span() || with_health || !is_health)
        };
        let logger = Self(BackgroundWriter::open(Stderr).ok());
        let sink = logger.clone();
        let lines = fmt::layer().with_target(false).without_time();
        // A filter on the layer alone would be looked up each time that a span is entered.
        tracing_subscriber::registry()
            .with(filter_fn(is_wanted))
            .with(lines.with_writer(move || sink.clone()))
            .init();
        logger
    }

    /// `host`, which also shows each message.
    pub fn tracing(&self, host: Host) -> Host {
        let logger = self.clone();
        host.on_message(move |server, direction, message| {
            let arrow = if direction == Direction::Sent { "<-" } else { "->" };
            let line = escape(&format!("{server} {arrow} {}", message.trim_end())) + "\n";
            _ = io::Write::write(&mut logger.clone(), line.as_bytes());
        })
    }

    /// `host`, whose servers' stderr goes on to ours. Several servers' lines start `with_name`.
    pub fn passing_stderr(&self, host: Host, with_name: bool) -> Host {
        let logger = self.clone();
        host.on_stderr(move |server, line| {
            let line = if with_name { format!("[{server}] {line}\n") } else { format!("{line}\n") };
            _ = io::Write::write(&mut logger.clone(), line.as_bytes());
        })
    }

    pub async fn flush(&self) {
        if let Some(writer) = &self.0 {
            // A failure to write to stderr cannot be reported anywhere.
            let _ = writer.flush(FLUSH_TIMEOUT).await;
        }
    }
}

impl io::Write for Logger {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(writer) = self.0.as_ref().filter(|writer| writer.has_room()) {
            writer.send(escape_block(&String::from_utf8_lossy(line)));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
