//! What a host says of itself: once in `initialize`, or in every request of the stateless revision.

use serde_json::{Map, Value, json, value::RawValue};

use super::members::Members;
use crate::protocol::{LogLevel, Revision, RpcError, TASKS_EXTENSION, json, meta_key};

/// The experimental capability in which a gateway lists itself and the gateways before it.
const VIA: &str = "mcp-tether/via";
/// Capabilities become a tree. Real ones are under a kilobyte.
const MAX_CAPABILITY_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Profile {
    pub revision: Revision,
    /// Without those for tasks, which the gateway follows itself.
    pub capabilities: Map<String, Value>,
    /// Of a stateless request.
    pub log_level: Option<LogLevel>,
}

impl Profile {
    /// A revision that we do not know gets our newest, and the host decides whether to go on.
    pub fn of_handshake(params: &Members) -> Result<Self, RpcError> {
        let asked: String = params
            .field("protocolVersion")
            .ok_or_else(|| invalid("`initialize` needs a `protocolVersion`"))?;
        let known = Revision::named(&asked).filter(|revision| !revision.is_stateless());
        Ok(Self {
            revision: known.unwrap_or(Revision::NEWEST_HANDSHAKE),
            capabilities: params.get("capabilities").map_or(Ok(Map::new()), read_capabilities)?,
            log_level: None,
        })
    }

    /// Takes the host's own keys out of `meta`. `None` if the request is not a stateless one.
    pub fn of_request(meta: &mut Members) -> Result<Option<Self>, RpcError> {
        let Some(version) = meta.take(meta_key::VERSION) else { return Ok(None) };
        let version: String = json::parse(&version)
            .ok_or_else(|| invalid(format!("`{}` is no string", meta_key::VERSION)))?;
        let revision = Revision::named(&version).ok_or_else(|| {
            unsupported_revision("the gateway does not know this revision", &version, |_| true)
        })?;
        let [capabilities, level, _] =
            [meta_key::CAPABILITIES, meta_key::LOG_LEVEL, meta_key::CLIENT_INFO]
                .map(|key| meta.take(key));
        if !revision.is_stateless() {
            return Ok(None);
        }
        let capabilities = capabilities
            .ok_or_else(|| invalid(format!("`_meta` lacks `{}`", meta_key::CAPABILITIES)))?;
        Ok(Some(Self {
            revision,
            capabilities: read_capabilities(&capabilities)?,
            log_level: level.as_deref().map(read_log_level).transpose()?,
        }))
    }

    /// The capability that the host would need for a server's request, if it lacks it.
    pub fn lacks(&self, method: &str, params: &RawValue) -> Option<&'static str> {
        let [mode, tools, choice] = json::members(params, ["mode", "tools", "toolChoice"]);
        let needed = match method {
            "roots/list" => "roots",
            "sampling/createMessage" if tools.or(choice).is_some() => "sampling.tools",
            "sampling/createMessage" => "sampling",
            "elicitation/create" if mode.and_then(json::parse) == Some("url") => "elicitation.url",
            "elicitation/create" => "elicitation.form",
            _ => return self.revision.is_stateless().then_some("requests from a server"),
        };
        (!self.declares(needed)).then_some(needed)
    }

    /// Whether it has a capability, or with `name.part` a part of one.
    pub fn declares(&self, capability: &str) -> bool {
        let (name, part) = capability.split_once('.').unwrap_or((capability, ""));
        self.capabilities.get(name).and_then(Value::as_object).is_some_and(|parts| match part {
            "" => true,
            // Before there were modes, `{}` meant forms.
            "form" => parts.contains_key("form") || !parts.contains_key("url"),
            part => parts.contains_key(part),
        })
    }

    /// The marks of the gateways that stand between the real host and this one.
    pub fn via(&self) -> impl Iterator<Item = &str> {
        let marks =
            self.capabilities.get("experimental").and_then(|all| all[VIA]["marks"].as_array());
        marks.into_iter().flatten().filter_map(Value::as_str)
    }
}

/// The `experimental` capability for a gateway's servers: that of its `host`, with its own `marks`.
pub(super) fn experimental_with_marks(host: Option<&Profile>, marks: &[String]) -> Value {
    let given = host.and_then(|host| host.capabilities.get("experimental")?.as_object());
    let mut experimental = given.cloned().unwrap_or_default();
    let earlier = host.into_iter().flat_map(Profile::via);
    let marks: Vec<_> = earlier.chain(marks.iter().map(String::as_str)).collect();
    experimental.insert(VIA.into(), json!({ "marks": marks }));
    experimental.into()
}

fn read_capabilities(raw: &RawValue) -> Result<Map<String, Value>, RpcError> {
    let capabilities = Some(raw).filter(|raw| raw.get().len() <= MAX_CAPABILITY_BYTES);
    let mut capabilities: Map<String, Value> = capabilities
        .and_then(json::parse)
        .ok_or_else(|| invalid("the capabilities are not an object of at most 64 KiB"))?;
    capabilities.remove("tasks");
    if let Some(Value::Object(extensions)) = capabilities.get_mut("extensions") {
        extensions.remove(TASKS_EXTENSION);
    }
    Ok(capabilities)
}

pub(super) fn read_log_level(level: &RawValue) -> Result<LogLevel, RpcError> {
    json::parse(level).ok_or_else(|| invalid("the log level is none of those that MCP has"))
}

/// Whether a log message is at least as severe as `least`. One without a known level is.
pub(super) fn is_severe_enough(params: Option<&RawValue>, least: LogLevel) -> bool {
    params.and_then(|it| json::field::<LogLevel>(it, "level")).is_none_or(|level| level >= least)
}

/// The names of the revisions, newest first.
pub(super) fn revision_names(keep: impl Fn(Revision) -> bool) -> Vec<&'static str> {
    Revision::ALL.into_iter().rev().filter(|it| keep(*it)).map(Revision::as_str).collect()
}

pub(super) fn unsupported_revision(
    message: &str,
    requested: &str,
    is_supported: impl Fn(Revision) -> bool,
) -> RpcError {
    RpcError::new(RpcError::UNSUPPORTED_REVISION, message)
        .with_data(json!({ "supported": revision_names(is_supported), "requested": requested }))
}

pub(super) fn invalid(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}
