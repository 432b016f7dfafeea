//! Output for a program: one JSON value a line.

use mcp_tether::{Event, FleetEvent, Status, Tool, internal::escape_with};
use serde::Serialize;
use serde_json::value::RawValue;

/// What `pipe` and `watch --json` write.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Line<'a> {
    State {
        server: &'a str,
        state: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_try_ms: Option<u128>,
    },
    Tools {
        server: &'a str,
        tools: Vec<&'a str>,
    },
    #[serde(rename = "reply")]
    Result {
        id: &'a RawValue,
        result: &'a RawValue,
    },
    #[serde(rename = "reply")]
    Failure {
        id: &'a RawValue,
        error: CallError<'a>,
    },
    Error {
        message: &'a str,
    },
}

#[derive(Serialize)]
pub struct CallError<'a> {
    pub delivery: &'static str,
    pub message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<&'a RawValue>,
}

/// Empty for an event that has no line.
pub fn event(event: &FleetEvent) -> String {
    match event {
        FleetEvent::Server { name, event: Event::State(status), .. } => state(name, status),
        FleetEvent::Server { name, event: Event::Tools(listed), .. } => tools(name, listed),
        _ => String::new(),
    }
}

pub fn state(server: &str, status: &Status) -> String {
    let wait = status.next_try().map(|next| next.saturating_duration_since(status.since()));
    line(&Line::State {
        server,
        state: status.state().as_str(),
        reason: status.reason(),
        next_try_ms: wait.map(|wait| wait.as_millis()),
    })
}

pub fn tools(server: &str, tools: &[Tool]) -> String {
    line(&Line::Tools { server, tools: tools.iter().map(Tool::name).collect() })
}

/// The value on one line, with its newline. Raw JSON inside it keeps its meaning.
pub fn line(value: &impl Serialize) -> String {
    let mut json = serde_json::to_string(value).expect("our own types always serialise");
    // Every character that needs escaping starts with one of these bytes. Most lines have none.
    let suspect = |byte: u8| byte < b' ' || matches!(byte, 0x7f | 0xc2 | 0xe2);
    if json.bytes().fold(false, |found, byte| found | suspect(byte)) {
        json = escape_with(&json, escape_control);
    }
    json.push('\n');
    json
}

/// In valid JSON a control below U+0020 is white space, and is dropped. Any other is in a string.
fn escape_control(character: char) -> String {
    if character < ' ' { String::new() } else { format!("\\u{:04x}", u32::from(character)) }
}
