//! What a host says of itself: once in `initialize`, or in every request of the stateless revision.

use serde_json::{Map, Value, json};

use super::{
    members::Members,
    message::{invalid, unknown_method},
};
use crate::{
    protocol::{LogLevel, RawMessage, Revision, RpcError, TASKS_EXTENSION, json, meta_key},
    settings::Identity,
};

/// The experimental capability in which a gateway lists itself and the gateways before it.
const VIA: &str = "mcp-tether/via";
pub(super) const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
/// Capabilities become a tree. Real ones are under a kilobyte.
const MAX_CAPABILITY_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Profile {
    /// For one that we do not know, the newest of its era.
    pub revision: Revision,
    /// Of a stateless request.
    pub log_level: Option<LogLevel>,
    /// The name of a stateless revision that we do not know, which only the server can refuse.
    unknown_revision: Option<String>,
    capabilities: Map<String, Value>,
    /// Its `clientInfo`.
    client: Option<Value>,
}

impl Profile {
    pub fn of_handshake(request: &RawMessage) -> Result<Self, RpcError> {
        let asked = request.string_param(&["protocolVersion"]);
        let asked = asked.ok_or_else(|| invalid("`initialize` needs a `protocolVersion`"))?;
        let known = Revision::named(&asked).filter(|revision| !revision.is_stateless());
        Ok(Self {
            revision: known.unwrap_or(Revision::NEWEST_HANDSHAKE),
            log_level: None,
            unknown_revision: None,
            capabilities: read_capabilities(request.param(&["capabilities"]).unwrap_or("{}"))?,
            client: request.param(&["clientInfo"]).and_then(small),
        })
    }

    /// `None` if the request is not a stateless one.
    pub fn of_request(request: &RawMessage) -> Result<Option<Self>, RpcError> {
        let keys =
            [meta_key::VERSION, meta_key::CAPABILITIES, meta_key::LOG_LEVEL, meta_key::CLIENT_INFO];
        let meta = request.param(&["_meta"]).unwrap_or_default();
        let [Some(version), capabilities, level, client] = json::members_of_text(meta, keys) else {
            return Ok(None);
        };
        let version = json::string_in(version)
            .ok_or_else(|| invalid(format!("`{}` is no string", meta_key::VERSION)))?;
        let known = Revision::named(&version);
        let capabilities = match (known, capabilities) {
            (Some(revision), _) if !revision.is_stateless() => return Ok(None),
            (_, Some(capabilities)) => read_capabilities(capabilities)?,
            (None, None) => return Err(unknown_revision(&version)),
            (Some(_), None) => return Err(invalid(format!("`_meta` lacks `{}`", keys[1]))),
        };
        Ok(Some(Self {
            revision: known.unwrap_or(Revision::NEWEST_STATELESS),
            log_level: level.map(read_log_level).transpose()?,
            unknown_revision: known.is_none().then(|| version.into()),
            capabilities,
            client: client.and_then(small),
        }))
    }

    /// Refuses a revision that the gateway would have to speak itself, and cannot.
    pub fn check_revision(&self) -> Result<(), RpcError> {
        self.unknown_revision.as_deref().map_or(Ok(()), |name| Err(unknown_revision(name)))
    }

    /// Whether a key of `_meta` is one in which this host describes itself.
    pub fn is_own_key(&self, key: &str) -> bool {
        use meta_key::*;
        self.revision.is_stateless()
            && [VERSION, CAPABILITIES, LOG_LEVEL, CLIENT_INFO].contains(&key)
    }

    pub fn name_and_version(&self) -> Option<(String, String)> {
        let text = |key| Some(self.client.as_ref()?.get(key)?.as_str()?.to_owned());
        Some((text("name")?, text("version").unwrap_or_default()))
    }

    /// Of what a server's answers may depend on. The host's version would change it with each upgrade.
    pub fn digest(&self) -> String {
        let revision = self.unknown_revision.as_deref().unwrap_or(self.revision.as_str());
        let name = self.name_and_version().map(|(name, _)| name);
        let host = json!([revision, name, self.capabilities]).to_string();
        Identity::of([("host", host)]).to_string()
    }

    /// Without those for tasks unless it `keeps_tasks`: the gateway then follows them itself.
    pub fn capabilities(&self, keeps_tasks: bool) -> Map<String, Value> {
        let mut capabilities = self.capabilities.clone();
        if !keeps_tasks {
            capabilities.remove("tasks");
            if let Some(Value::Object(extensions)) = capabilities.get_mut("extensions") {
                extensions.remove(TASKS_EXTENSION);
            }
        }
        capabilities
    }

    /// The `server/discover` that this host would send.
    pub fn discovery(&self) -> RawMessage {
        let version = self.unknown_revision.as_deref().unwrap_or(self.revision.as_str());
        let mut meta =
            json!({ meta_key::VERSION: version, meta_key::CAPABILITIES: self.capabilities });
        self.client.iter().for_each(|client| meta[meta_key::CLIENT_INFO] = client.clone());
        let params = json!({ "_meta": meta });
        RawMessage::of(
            &json!({ "jsonrpc": "2.0", "id": 0, "method": "server/discover", "params": params }),
        )
    }

    /// Refuses a server's request for which the host has not declared the capability.
    pub fn check_capability(&self, request: &RawMessage) -> Result<(), RpcError> {
        let has_tools = || request.param(&["tools"]).or(request.param(&["toolChoice"])).is_some();
        let is_url = || request.string_param(&["mode"]).is_some_and(|mode| mode == "url");
        let needed = match request.method() {
            "roots/list" => "roots",
            "sampling/createMessage" if has_tools() => "sampling.tools",
            "sampling/createMessage" => "sampling",
            "elicitation/create" if is_url() => "elicitation.url",
            "elicitation/create" => "elicitation.form",
            _ if self.revision.is_stateless() => "requests from a server",
            _ => return Ok(()),
        };
        let lacking = || unknown_method(format!("the host has not declared support for {needed}"));
        self.declares(needed).then_some(()).ok_or_else(lacking)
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

    /// Adds a gateway's `marks` to the capabilities in this host's opening.
    pub fn add_marks(&self, opening: &mut RawMessage, marks: &[String]) {
        let marked = with_marks(self.capabilities.clone(), Some(self), marks);
        if self.revision.is_stateless() {
            return opening.set_param(&["_meta", meta_key::CAPABILITIES], json::raw(&marked).get());
        }
        let mut params = Members::of(opening.params());
        params.set("capabilities", &marked);
        opening.set_param(&[], json::raw(&params).get());
    }
}

/// The capabilities with which the gateway opens a server: those of its `owner`, or else all that a
/// host might have.
pub(super) fn declared_to_servers(owner: Option<&Profile>, marks: &[String]) -> Map<String, Value> {
    let of_any_host = || {
        let apps = json!({ APPS_EXTENSION: { "mimeTypes": ["text/html;profile=mcp-app"] } });
        Map::from_iter([
            ("sampling".into(), json!({ "tools": {} })),
            ("elicitation".into(), json!({ "form": {}, "url": {} })),
            ("roots".into(), json!({})),
            ("extensions".into(), apps),
        ])
    };
    with_marks(owner.map_or_else(of_any_host, |it| it.capabilities(false)), owner, marks)
}

fn with_marks(
    mut capabilities: Map<String, Value>,
    host: Option<&Profile>,
    marks: &[String],
) -> Map<String, Value> {
    let earlier = host.into_iter().flat_map(Profile::via);
    let marks = Vec::from_iter(earlier.chain(marks.iter().map(String::as_str)));
    let given = capabilities.get("experimental").and_then(Value::as_object);
    let mut experimental = given.cloned().unwrap_or_default();
    experimental.insert(VIA.into(), json!({ "marks": marks }));
    capabilities.insert("experimental".into(), experimental.into());
    capabilities
}

fn small<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(Some(json).filter(|json| json.len() <= MAX_CAPABILITY_BYTES)?).ok()
}

fn read_capabilities(json: &str) -> Result<Map<String, Value>, RpcError> {
    small(json).ok_or_else(|| invalid("the capabilities are not an object of at most 64 KiB"))
}

pub(super) fn read_log_level(level: &str) -> Result<LogLevel, RpcError> {
    small(level).ok_or_else(|| invalid("the log level is none of those that MCP has"))
}

/// False for a log message below the `least` level, or for any if the host wants none. One without a
/// known level counts as severe.
pub(super) fn is_severe_enough(notification: &RawMessage, least: Option<LogLevel>) -> bool {
    let level = || notification.param(&["level"]).and_then(small::<LogLevel>);
    notification.method() != "notifications/message"
        || least.is_some_and(|least| level().is_none_or(|level| level >= least))
}

/// The names of the revisions, newest first.
pub(super) fn revision_names(keep: impl Fn(Revision) -> bool) -> Vec<&'static str> {
    Revision::ALL.into_iter().rev().filter(|it| keep(*it)).map(Revision::as_str).collect()
}

pub(super) fn unknown_revision(name: &str) -> RpcError {
    unsupported_revision("the gateway does not know this revision", name, |_| true)
}

pub(super) fn unsupported_revision(
    message: &str,
    requested: &str,
    is_supported: impl Fn(Revision) -> bool,
) -> RpcError {
    RpcError::new(RpcError::UNSUPPORTED_REVISION, message)
        .with_data(json!({ "supported": revision_names(is_supported), "requested": requested }))
}
