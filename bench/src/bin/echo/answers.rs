//! The reply to each message.

use std::io::Write;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

const GREETING: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}"#;
const TOOL: &str = r#""description":"Answers.","inputSchema":{"type":"object","properties":{"message":{"type":"string"}}}"#;

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    /// As bytes, which serde_json finds several times faster. Only a string without escapes fits.
    #[serde(default)]
    message: &'a [u8],
}

pub struct Answers {
    tools: String,
}

impl Answers {
    /// Lists `echo` and `pid`, and further names for `echo` until there are `tools` in all.
    pub fn new(tools: usize) -> Self {
        let further = (2..tools).map(|number| format!("echo_{number}"));
        let names = ["echo".to_owned(), "pid".to_owned()].into_iter().chain(further);
        let tools: Vec<_> = names.map(|name| format!(r#"{{"name":"{name}",{TOOL}}}"#)).collect();
        Self { tools: format!(r#"{{"tools":[{}]}}"#, tools.join(",")) }
    }

    /// Appends the reply to `out`. False if the message needs none.
    pub fn write(&self, message: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let Request { id: Some(id), method, params } = serde_json::from_slice(message)? else {
            return Ok(false);
        };
        write!(out, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
        match (method, params.name, params.arguments) {
            ("tools/call", Some("pid"), _) => text(out, std::process::id().to_string().as_bytes()),
            ("tools/call", _, Some(arguments)) => text(out, arguments.message),
            ("initialize", ..) => write!(out, r#""result":{GREETING}"#)?,
            ("tools/list", ..) => write!(out, r#""result":{}"#, self.tools)?,
            ("ping", ..) => write!(out, r#""result":{{}}"#)?,
            _ => write!(out, r#""error":{{"code":-32601,"message":"no such method"}}"#)?,
        }
        out.push(b'}');
        Ok(true)
    }
}

fn text(out: &mut Vec<u8>, string: &[u8]) {
    out.extend_from_slice(br#""result":{"content":[{"type":"text","text":""#);
    out.extend_from_slice(string);
    out.extend_from_slice(br#""}]}"#);
}
