//! How a healthy server answers.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Received, Script};

const HANDSHAKE_REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const STATELESS_REVISION: &str = "2026-07-28";
const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const GREETING: &str = "test://greeting";

/// Long enough that no list goes stale in a test that is not about staleness.
const TTL_MS: u64 = 3_600_000;

/// The revisions that a [`Mock`](super::Mock) speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Era {
    /// The four that open with `initialize`.
    #[default]
    Handshake,
    /// 2026-07-28, which has no handshake.
    Stateless,
    /// Whichever the client uses.
    Both,
}

impl Era {
    pub(super) fn is_stateless_for(self, request: &Received) -> bool {
        match self {
            Self::Handshake => false,
            Self::Stateless => true,
            Self::Both => !request.params()["_meta"][REVISION_KEY].is_null(),
        }
    }
}

pub(super) fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

pub(super) fn answer(request: &Received, era: Era, tools: &[Value]) -> Script {
    if !request.is_request() {
        Script::new()
    } else if era.is_stateless_for(request) {
        answer_stateless(request, tools)
    } else {
        answer_handshake(request, tools)
    }
}

fn answer_handshake(request: &Received, tools: &[Value]) -> Script {
    match request.method() {
        "initialize" => {
            let offered = &request.params()["protocolVersion"];
            let known = HANDSHAKE_REVISIONS.into_iter().find(|revision| offered == revision);
            Script::new().result(json!({
                "protocolVersion": known.unwrap_or(HANDSHAKE_REVISIONS[0]),
                "capabilities": capabilities(),
                "serverInfo": server_info(),
            }))
        }
        "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
            Script::new().result(json!({}))
        }
        _ => answer_either(request, tools, |result| result),
    }
}

fn answer_stateless(request: &Received, tools: &[Value]) -> Script {
    let params = request.params();
    let revision = params["_meta"].get(REVISION_KEY).unwrap_or(&params["protocolVersion"]);
    if revision != STATELESS_REVISION {
        let data = json!({ "supported": [STATELESS_REVISION], "requested": revision });
        return Script::new().error_with(-32022, "unsupported protocol version", data);
    }
    if !params["_meta"][CAPABILITIES_KEY].is_object() {
        return Script::new().error(-32602, "_meta lacks the client's capabilities");
    }
    match request.method() {
        "server/discover" => Script::new().result(cacheable(json!({
            "supportedVersions": [STATELESS_REVISION],
            "capabilities": capabilities(),
            "_meta": { "io.modelcontextprotocol/serverInfo": server_info() },
        }))),
        "subscriptions/listen" => Script::new().notify(
            "notifications/subscriptions/acknowledged",
            json!({ "notifications": params["notifications"] }),
        ),
        _ => answer_either(request, tools, cacheable),
    }
}

fn answer_either(request: &Received, tools: &[Value], finish: fn(Value) -> Value) -> Script {
    let params = request.params();
    let hello = json!({ "type": "text", "text": "hello" });
    let result = match request.method() {
        "tools/call" => return call_tool(request),
        "tools/list" => json!({ "tools": tools }),
        "resources/list" => json!({ "resources": [{ "uri": GREETING, "name": "greeting" }] }),
        "resources/templates/list" => {
            json!({ "resourceTemplates": [{ "uriTemplate": "test://{name}", "name": "any" }] })
        }
        "resources/read" => json!({ "contents": [{ "uri": params["uri"], "text": "hello" }] }),
        "prompts/list" => json!({ "prompts": [{ "name": "greet" }] }),
        "prompts/get" => json!({ "messages": [{ "role": "user", "content": hello }] }),
        "completion/complete" => json!({ "completion": { "values": ["hello"] } }),
        _ => return Script::new().error(-32601, "method not found"),
    };
    Script::new().result(finish(result))
}

fn call_tool(request: &Received) -> Script {
    let arguments = request.arguments();
    match request.params()["name"].as_str() {
        Some("echo") => match arguments["message"].as_str() {
            Some(message) => Script::new().text(message),
            None => Script::new().text(arguments.to_string()),
        },
        Some("sleep") => {
            let time = Duration::from_millis(arguments["ms"].as_u64().unwrap_or_default());
            Script::new().delay(time).text("slept")
        }
        _ => Script::new().error(-32602, "unknown tool"),
    }
}

fn cacheable(mut result: Value) -> Value {
    result["resultType"] = "complete".into();
    result["ttlMs"] = TTL_MS.into();
    result["cacheScope"] = "public".into();
    result
}

fn capabilities() -> Value {
    json!({
        "tools": { "listChanged": true },
        "resources": { "subscribe": true },
        "prompts": {},
        "completions": {},
        "logging": {},
    })
}

fn server_info() -> Value {
    json!({ "name": "testkit", "version": "1.0.0" })
}
