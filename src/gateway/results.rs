//! What a host is told: the greeting, and outcomes in the form of its own revision.

use std::collections::BTreeMap;

use serde_json::{json, value::RawValue};

use super::{
    listener::LISTS,
    members::Members,
    message::{Outcome, failed},
    profile::revision_names,
};
use crate::{
    client::{
        error::{Delivery, Error, ErrorKind},
        session::ServerInfo,
    },
    fleet::Member,
    protocol::{LazyRaw, Revision, RpcError, TASKS_EXTENSION, json, meta_key},
};

const DELIVERY_KEY: &str = "mcp-tether/delivery";
/// A code of the handshake revisions.
const URL_ELICITATION_REQUIRED: i64 = -32042;
const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

/// The result of `initialize` or `server/discover`, from what a server or [`joined`] says.
pub(super) fn greeting(said: &RawValue, revision: Revision) -> LazyRaw {
    let mut greeting = Members::read(Some(said)).unwrap_or_default();
    let mut meta = greeting.take_object("_meta");
    let info = meta.take(meta_key::SERVER_INFO).or(greeting.take("serverInfo"));
    let info = info.unwrap_or_else(own_info);
    let capabilities = greeting.take("capabilities").unwrap_or_else(every_capability);
    greeting.set("capabilities", &through_the_gateway(&capabilities));
    let of_an_era = ["protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope"];
    greeting.retain(|key| !of_an_era.contains(&key));
    if revision.is_stateless() {
        greeting.set("supportedVersions", &revision_names(|_| true));
        meta.set(meta_key::SERVER_INFO, &info);
    } else {
        greeting.set("protocolVersion", &revision.as_str());
        greeting.set("serverInfo", &info);
    }
    greeting.set_object("_meta", &meta);
    json::raw(&greeting).into()
}

/// What several servers say together. It has every capability, since a later server may have any.
pub(super) fn joined<'a>(members: impl Iterator<Item = &'a Member>) -> Box<RawValue> {
    let section = |member: &Member| {
        let text = member.server_info()?.instructions().filter(|text| !text.trim().is_empty())?;
        Some(format!("# {}\n\n{text}", member.name()))
    };
    let sections: Vec<_> = members.filter_map(section).collect();
    let mut said = Members::default();
    if !sections.is_empty() {
        said.set("instructions", &sections.join("\n\n"));
    }
    json::raw(&said)
}

fn own_info() -> Box<RawValue> {
    json::raw(&json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") }))
}

fn every_capability() -> Box<RawValue> {
    json::raw(&json!({
        "tools": {}, "prompts": {}, "resources": { "subscribe": true }, "logging": {}, "completions": {},
    }))
}

/// Any list can change when its server restarts or parks, and tasks end at the gateway.
fn through_the_gateway(capabilities: &RawValue) -> Members {
    let mut capabilities = Members::read(Some(capabilities)).unwrap_or_default();
    for list in LISTS {
        if let Some(offered) = capabilities.take(list).filter(|it| it.get() != "false") {
            let mut options = Members::read(Some(&offered)).unwrap_or_default();
            options.set("listChanged", &true);
            capabilities.set(list, &options);
        }
    }
    capabilities.take("tasks");
    let mut extensions = capabilities.take_object("extensions");
    extensions.take(TASKS_EXTENSION);
    capabilities.set_object("extensions", &extensions);
    capabilities
}

/// A server's own error passes through. Any other failure of a tool is a result, which a model reads.
#[cold]
pub(super) fn failure(method: &str, server: Option<&str>, error: &Error) -> Outcome {
    let refusal = refusal(server, error);
    if method != "tools/call" || own_error(error).is_some() {
        return Err(refusal);
    }
    let is_lasting = matches!(
        error.kind(),
        ErrorKind::UnknownTool
            | ErrorKind::UnknownServer
            | ErrorKind::InvalidArguments
            | ErrorKind::Denied
    );
    let advice = match error.delivery() {
        Delivery::NotRun if is_lasting => "The call did not run.",
        Delivery::NotRun => "The call did not run, so it is safe to call again.",
        _ => "The call may have run. Check its effect before you call again.",
    };
    let content = json!([{ "type": "text", "text": format!("{}\n{advice}", refusal.message()) }]);
    Ok(json::raw(&json!({ "content": content, "isError": true, "_meta": refusal.data() })).into())
}

pub(super) fn refusal(server: Option<&str>, error: &Error) -> RpcError {
    own_error(error).cloned().unwrap_or_else(|| {
        let cause = server.map_or_else(|| error.to_string(), |server| format!("{server}: {error}"));
        let delivery =
            if error.delivery() == Delivery::NotRun { Delivery::NotRun } else { Delivery::Unknown };
        failed(cause).with_data(json!({ DELIVERY_KEY: delivery }))
    })
}

/// The server's error for this request, and not for a step before it.
fn own_error(error: &Error) -> Option<&RpcError> {
    error.rpc().filter(|_| error.delivery() != Delivery::NotRun)
}

pub(super) fn resource_not_found(uri: &str) -> RpcError {
    RpcError::new(
        RpcError::RESOURCE_NOT_FOUND,
        "no server lists this resource, or a template for it",
    )
    .with_data(json!({ "uri": uri }))
}

/// Adds what the stateless revision requires and a handshake server leaves out.
pub(super) fn for_stateless_host(
    method: &str,
    outcome: Outcome,
    server: Option<&ServerInfo>,
) -> Outcome {
    let result = outcome.map_err(|error| match error.code() {
        RpcError::RESOURCE_NOT_FOUND => error.with_code(RpcError::INVALID_PARAMS),
        URL_ELICITATION_REQUIRED => error.with_code(RpcError::INTERNAL_ERROR),
        _ => error,
    })?;
    Ok(result.read(|result| completed(method, result, server)).unwrap_or(result))
}

/// `None` if the result lacks nothing.
fn completed(method: &str, result: &str, server: Option<&ServerInfo>) -> Option<LazyRaw> {
    let [kind, ttl, scope, meta] =
        json::members_of_text(result, ["resultType", "ttlMs", "cacheScope", "_meta"]);
    let is_cacheable = CACHEABLE.contains(&method)
        && kind.is_none_or(|kind| json::string_in(kind).is_some_and(|kind| kind == "complete"));
    let mut missing = Members::default();
    if kind.is_none() {
        missing.set("resultType", &"complete");
    }
    if is_cacheable && ttl.is_none() {
        missing.set("ttlMs", &0);
    }
    if is_cacheable && scope.is_none() {
        missing.set("cacheScope", &"private");
    }
    if meta.is_none() {
        let info = server.and_then(ServerInfo::implementation);
        let info = info.map_or_else(own_info, ToOwned::to_owned);
        missing.set("_meta", &BTreeMap::from([(meta_key::SERVER_INFO, info)]));
    }
    (!missing.is_empty()).then(|| {
        let missing = json::raw(&missing);
        match result.strip_suffix('}').filter(|unclosed| unclosed.trim_ascii() != "{") {
            Some(unclosed) => LazyRaw::of_line([unclosed, ",", &missing.get()[1..]].concat()),
            None => missing.into(),
        }
    })
}
