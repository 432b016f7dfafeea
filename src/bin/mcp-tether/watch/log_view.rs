//! A line for each change, for a file, a program, or a terminal without animation.

use std::time::SystemTime;

use mcp_tether::{Event, Fleet, FleetEvent, Status};
use serde_json::json;

use super::View;
use crate::reloader::{ReloadResult, summary};
use crate::{
    json::{self, Line},
    output::{self, escape, format_duration, pluralize},
};

pub struct LogView {
    pub fleet: Fleet,
    pub is_json: bool,
}

impl LogView {
    fn state(&self, server: &str, status: &Status) -> String {
        if self.is_json {
            return json::state(server, status);
        }
        let wait = status.next_try().map(|next| next.saturating_duration_since(status.since()));
        let retry = wait.map(|wait| format!(" (next try in {})", format_duration(wait)));
        timestamped(&format!("{server}: {status}{}", retry.unwrap_or_default()))
    }
}

impl View for LogView {
    fn event(&mut self, event: FleetEvent) -> String {
        match event {
            FleetEvent::Missed(_) => {
                let members = self.fleet.members();
                members.iter().map(|member| self.state(member.name(), &member.status())).collect()
            }
            _ if self.is_json => json::event(&event),
            FleetEvent::Server { name, event: Event::State(status), .. } => {
                self.state(&name, &status)
            }
            FleetEvent::Server { name, event: Event::Tools(tools), .. } => {
                timestamped(&format!("{name}: {}", pluralize(tools.len(), "tool")))
            }
            _ => String::new(),
        }
    }

    fn reloaded(&mut self, outcome: ReloadResult) -> String {
        let (changes, warnings) = match outcome {
            Ok(reloaded) => reloaded,
            Err(message) if self.is_json => return json::line(&Line::Error { message: &message }),
            Err(message) => return timestamped(&message),
        };
        warnings.iter().for_each(|warning| output::warning(warning));
        if !self.is_json {
            return timestamped(&summary(&changes));
        }
        json::line(&json!({
            "event": "reload",
            "added": changes.added(),
            "updated": changes.updated(),
            "replaced": changes.replaced(),
            "removed": changes.removed(),
        }))
    }
}

fn timestamped(text: &str) -> String {
    format!("{} {}\n", humantime::format_rfc3339_seconds(SystemTime::now()), escape(text))
}
