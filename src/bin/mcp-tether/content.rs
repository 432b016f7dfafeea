//! A tool's result, and other content, for a person to read.

use mcp_tether::{Content, ToolResult};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Deserializer, Serializer, value::RawValue};

use crate::{
    json,
    output::{DIM, escape, escape_block},
};

/// Text as it is, a note for each part that is not text, and JSON if there is nothing else.
pub fn render(result: &ToolResult) -> String {
    #[derive(Deserialize)]
    struct WithContent {
        #[serde(rename = "content")]
        _parts: Vec<IgnoredAny>,
    }
    match (result.content(), result.structured_content()) {
        (parts, _) if !parts.is_empty() => parts.iter().map(part).collect(),
        (_, Some(structured)) => indented(structured),
        _ if serde_json::from_str::<WithContent>(result.json().get()).is_ok() => String::new(),
        _ => indented(result.json()),
    }
}

fn indented(raw: &RawValue) -> String {
    let mut text = Vec::new();
    let mut reader = Deserializer::from_str(raw.get());
    match serde_transcode::transcode(&mut reader, &mut Serializer::pretty(&mut text)) {
        Ok(()) => block(&String::from_utf8_lossy(&text)),
        Err(_) => json::line(&raw),
    }
}

pub fn part(part: &Content) -> String {
    let resource = part.resource();
    let body = resource.as_ref().unwrap_or(part);
    if let Some(text) = body.text() {
        return block(&text);
    }
    let mut facts =
        Vec::from_iter([part.kind(), body.uri(), body.mime_type()].into_iter().flatten());
    if let Some(base64) = body.base64() {
        facts.push(format!("{} bytes", base64.trim_end_matches('=').len() * 3 / 4));
    }
    format!("{DIM}[{}; --json shows it whole]{DIM:#}\n", escape(&facts.join(", ")))
}

fn block(text: &str) -> String {
    let mut shown = escape_block(text);
    if !shown.ends_with('\n') {
        shown.push('\n');
    }
    shown
}
