//! Text for a person: colour where it is welcome, and nothing of a server's that could act on a terminal.

use std::{
    borrow::Cow,
    io::{self, Write},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use mcp_tether::State;
use serde::Serialize;

use crate::{exit::Exit, json, progress::Stderr};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const UNSURE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Writes a subcommand's result to stdout.
#[derive(Clone, Copy, Debug)]
pub struct Printer {
    json: bool,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    pub fn is_json(self) -> bool {
        self.json
    }

    /// Styles are dropped unless stdout is a terminal that wants them.
    pub async fn text(self, text: String) -> Result<(), Exit> {
        print(move || anstream::stdout().write_all(text.as_bytes())).await
    }

    pub async fn json(self, value: &impl Serialize) -> Result<(), Exit> {
        let line = json::line(value);
        print(move || io::stdout().write_all(line.as_bytes())).await
    }
}

/// Off the runtime, so that a signal is still heard while a pager is not reading.
async fn print(write: impl FnOnce() -> io::Result<()> + Send + 'static) -> Result<(), Exit> {
    written(tokio::task::spawn_blocking(write).await.unwrap_or_else(|panic| Err(panic.into())))
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn written(outcome: io::Result<()>) -> Result<(), Exit> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Exit::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn error(message: &str) {
    remark(BAD.bold(), "error", message);
}

pub fn warning(message: &str) {
    remark(UNSURE.bold(), "warning", message);
}

fn remark(style: Style, label: &str, message: &str) {
    let line = format!("{style}{label}:{style:#} {}\n", escape(message));
    // With stderr gone there is nowhere left to say so.
    let _ = Stderr.write_all(line.as_bytes());
}

/// Keeps outside text on one line, and from acting on a terminal.
pub fn escape(text: &str) -> Cow<'_, str> {
    escape_where(text, acts_on_a_terminal)
}

/// As [`escape`], but keeps the text's lines and tabs.
pub fn escape_block(text: &str) -> String {
    let is_layout = |character| matches!(character, '\n' | '\t');
    escape_where(&text.replace("\r\n", "\n"), |c| acts_on_a_terminal(c) && !is_layout(c)).into()
}

fn escape_where(text: &str, is_harmful: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_harmful) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_harmful(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// Control characters, and the marks that break or reorder a line.
pub fn acts_on_a_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn style_of(state: State) -> Style {
    match state {
        State::Connected => GOOD,
        State::Connecting | State::Degraded => UNSURE,
        State::Parked | State::Stopped => BAD,
        _ => PLAIN,
    }
}

/// A length of time in its two largest units.
pub fn span(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
