//! Text for a person: styles, durations, errors, and the result on stdout. A server's text is
//! escaped, so that it cannot act on a terminal.

use std::{
    io::{self, Write},
    time::Duration,
};

use clap::builder::styling::{AnsiColor, Style};
use mcp_tether::internal::{escape_with, printable};
use serde::Serialize;

use crate::{exit::Exit, json, progress::Stderr};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const FAILURE: Style = AnsiColor::Red.on_default();

pub fn error(message: &str) {
    print_labelled(FAILURE.bold(), "error", message);
}

pub fn warning(message: &str) {
    print_labelled(WARNING.bold(), "warning", message);
}

fn print_labelled(style: Style, label: &str, message: &str) {
    let line = format!("{style}{label}:{style:#} {}\n", escape(message));
    // A failure to write to stderr cannot be reported anywhere.
    let _ = Stderr.write_all(line.as_bytes());
}

/// A length of time in its two largest units.
pub fn format_duration(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn first_line(text: &str) -> &str {
    text.trim().lines().next().unwrap_or_default()
}

#[derive(Clone, Copy, Debug)]
pub struct Printer {
    pub is_json: bool,
}

impl Printer {
    /// Writes `value` for a program, or else `text` for a person.
    pub async fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<(), Exit> {
        if !self.is_json {
            return print_text(text()).await;
        }
        let line = json::line(value);
        print(move || io::stdout().write_all(line.as_bytes())).await
    }
}

/// Styles are dropped unless stdout is a terminal that wants them.
pub async fn print_text(text: String) -> Result<(), Exit> {
    print(move || anstream::stdout().write_all(text.as_bytes())).await
}

/// Off the runtime, so that a signal is still heard while a pager is not reading.
async fn print(write: impl FnOnce() -> io::Result<()> + Send + 'static) -> Result<(), Exit> {
    let written = tokio::task::spawn_blocking(write).await;
    ignore_broken_pipe(written.unwrap_or_else(|panic| Err(panic.into())))
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn ignore_broken_pipe(outcome: io::Result<()>) -> Result<(), Exit> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Exit::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Keeps outside text on one line, and from acting on a terminal.
pub fn escape(text: &str) -> String {
    printable(text.into())
}

/// As [`escape`], but keeps the text's lines and tabs.
pub fn escape_block(text: &str) -> String {
    escape_with(&text.replace("\r\n", "\n"), |character| match character {
        '\n' | '\t' => character.into(),
        _ => character.escape_default().collect(),
    })
}
