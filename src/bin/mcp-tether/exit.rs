//! Exit statuses other than 0, and their messages.

use std::io::{self, Write};
use std::{fmt::Display, process::ExitCode};

use serde_json::json;

use crate::{
    json,
    output::{self, escape},
};

/// An exit status, and the error to print, unless it has been printed.
#[derive(Debug)]
pub struct Exit {
    status: u8,
    message: Option<String>,
    delivery: Option<&'static str>,
    /// Lines to show below the message.
    hints: Vec<String>,
}

impl Exit {
    /// A failure that the output has already explained.
    pub const REPORTED: Self = Self { status: 1, message: None, delivery: None, hints: Vec::new() };

    pub fn failed(message: impl Display) -> Self {
        Self { message: Some(message.to_string()), ..Self::REPORTED }
    }

    pub fn not_run(message: impl Display) -> Self {
        Self { delivery: Some(mcp_tether::Delivery::NotRun.as_str()), ..Self::failed(message) }
    }

    /// Wrong usage, or a config that cannot be read.
    pub fn usage(message: impl Display) -> Self {
        Self { status: 2, ..Self::failed(message) }
    }

    pub fn with_hints(self, hints: Vec<String>) -> Self {
        Self { hints, ..self }
    }

    /// The status that a shell gives a process which this signal ended.
    pub fn signal(number: u8) -> Self {
        Self { status: 128 + number, ..Self::REPORTED }
    }

    pub fn report(self, as_json: bool) -> ExitCode {
        match (self.message, self.delivery) {
            (None, _) => {}
            (Some(message), Some(delivery)) if as_json => {
                let report = json!({ "error": { "delivery": delivery, "message": message } });
                // The status already tells of a failure, so a second one changes nothing.
                let _ = io::stdout().write_all(json::line(&report).as_bytes());
            }
            (Some(message), Some(delivery)) => {
                output::error(&format!("{message} (delivery: {delivery})"));
            }
            (Some(message), None) => output::error(&message),
        }
        self.hints.iter().for_each(|hint| _ = writeln!(io::stderr(), "{}", escape(hint)));
        ExitCode::from(self.status)
    }
}

impl From<mcp_tether::Error> for Exit {
    fn from(error: mcp_tether::Error) -> Self {
        Self { delivery: Some(error.delivery().as_str()), ..Self::failed(error) }
    }
}
