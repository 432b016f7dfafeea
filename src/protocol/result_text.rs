//! A tool's whole result as text, for a model that takes nothing else.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use serde_json::{Value, value::RawValue};

use super::{Content, ToolResult, json};

impl ToolResult {
    /// Everything in the result, one part a line. Unlike [`text`](Self::text), it leaves nothing out.
    ///
    /// An embedded resource comes under its URI, and `structuredContent` as JSON unless the blocks
    /// already carry it. Bytes cannot be text, so a note gives their type and size.
    pub fn to_text(&self) -> String {
        let blocks = self.content();
        let mut parts: Vec<_> = blocks.iter().map(describe).collect();
        if let Some(structured) = self.structured_content()
            && !is_carried(structured, &carried_by(&blocks, &parts))
        {
            parts.push(structured.get().to_owned());
        }
        parts.join("\n")
    }
}

/// The digests of the blocks, and of their texts both as strings and as JSON.
fn carried_by(blocks: &[Content], texts: &[String]) -> HashSet<u64> {
    let as_json = texts.iter().filter_map(|text| serde_json::from_str::<&RawValue>(text).ok());
    let values =
        blocks.iter().map(Content::json).chain(as_json.filter(|it| !json::is_too_deep(it)));
    values.map(digest).chain(texts.iter().map(|text| digest(&json::raw(text)))).collect()
}

/// `structuredContent` must be an object, so servers wrap any other value in one with one member.
/// They send each item of a list as a block of its own.
fn is_carried(value: &RawValue, carried: &HashSet<u64>) -> bool {
    if carried.contains(&digest(value)) {
        return true;
    }
    let (mut parts, mut all_are_carried) = (0, true);
    let mut visit = |part: &RawValue| {
        parts += 1;
        all_are_carried &= carried.contains(&digest(part));
    };
    let mut members = 0;
    json::for_each_member(value.get(), |_, member| {
        members += 1;
        if carried.contains(&digest(member)) || !json::for_each_item(member, &mut visit) {
            visit(member);
        }
    });
    members == 1 && parts > 0 && all_are_carried
}

/// The same for every spelling of one value, whatever its spacing and the order of its members.
fn digest(value: &RawValue) -> u64 {
    let keys = BuildHasherDefault::<DefaultHasher>::new();
    let (text, mut sum) = (value.get(), 0_u64);
    match text.as_bytes().first() {
        Some(b'{') => json::for_each_member(text, |key, member| {
            sum = sum.wrapping_add(keys.hash_one((key, digest(member))));
        }),
        Some(b'[') => json::for_each_item(value, |item| sum = keys.hash_one((sum, digest(item)))),
        _ => return keys.hash_one(json::parse::<Value>(value).map(|it| it.to_string())),
    };
    keys.hash_one((&text[..1], sum))
}

fn describe(block: &Content) -> String {
    let kind = block.kind().unwrap_or_default();
    let body = block.resource().unwrap_or_else(|| block.clone());
    let [name, description] =
        ["name", "description"].map(|key| json::field::<String>(body.json(), key));
    let size =
        body.base64().map(|data| format!("{} bytes", data.trim_end_matches('=').len() * 3 / 4));
    match (kind.as_str(), body.text()) {
        ("text" | "", Some(text)) => text,
        ("image" | "audio" | "resource" | "resource_link", text) => {
            let facts = [Some(kind), name, body.uri(), body.mime_type(), size];
            let note = format!("[{}]", Vec::from_iter(facts.into_iter().flatten()).join(", "));
            text.or(description).into_iter().fold(note, |note, text| note + "\n" + &text)
        }
        _ => block.json().get().to_owned(),
    }
}
