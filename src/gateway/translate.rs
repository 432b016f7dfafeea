//! What the gateway itself tells a host: its `initialize` result, failures, and outcomes in the
//! form of the host's own revision.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{json, value::RawValue};

use super::{
    members::Members,
    message::{Outcome, failed, takes_input},
    profile::{APPS_EXTENSION, Profile, revision_names},
    routing::{LIST_CAPABILITIES, list_of},
};
use crate::{
    client::{
        error::{Delivery, Error, ErrorKind},
        session::ServerInfo,
    },
    policy::FailureKind,
    protocol::{LazyRaw, Revision, RpcError, TASKS_EXTENSION, json, meta_key},
};

const DELIVERY_KEY: &str = "mcp-tether/delivery";
/// The start of the key under which a stateless host is asked for one of that error's elicitations.
const URL_KEY: &str = "required-url-";

/// The result of `initialize` or `server/discover`, from what a server or [`joined`] says.
pub(super) fn opening_result(said: &RawValue, revision: Revision) -> LazyRaw {
    let mut result = Members::of(Some(said.get()));
    let mut meta = result.take_object("_meta");
    let info = meta.take(meta_key::SERVER_INFO).or(result.take("serverInfo"));
    let info = info.unwrap_or_else(own_info);
    let capabilities = result.take("capabilities").unwrap_or_else(every_capability);
    result.set("capabilities", &through_the_gateway(&capabilities));
    let of_an_era = ["protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope"];
    result.retain(|key| !of_an_era.contains(&key));
    if revision.is_stateless() {
        result.set("supportedVersions", &revision_names(|_| true));
        meta.set(meta_key::SERVER_INFO, &info);
    } else {
        result.set("protocolVersion", &revision.as_str());
        result.set("serverInfo", &info);
    }
    result.set_object("_meta", &meta);
    json::raw(&result).into()
}

/// What several servers say together. It has every capability, since a later server may have any.
/// Of the extensions, it has the one whose requests the gateway can route.
pub(super) fn joined<'a>(
    servers: impl Iterator<Item = (&'a str, Arc<ServerInfo>)>,
    host: &Profile,
) -> Box<RawValue> {
    let section = |(name, info): (&str, Arc<ServerInfo>)| {
        let text = info.instructions().filter(|text| !text.trim().is_empty())?;
        Some(format!("# {name}\n\n{text}"))
    };
    let sections = Vec::from_iter(servers.filter_map(section));
    let (mut said, mut capabilities) =
        (Members::default(), Members::of(Some(every_capability().get())));
    if host.declares(&format!("extensions.{APPS_EXTENSION}")) {
        capabilities.set("extensions", &json!({ APPS_EXTENSION: {} }));
    }
    said.set("capabilities", &capabilities);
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

/// A server's `initialize` or `server/discover` result, saying that its lists can change.
pub(super) fn declaring_list_changes(result: &str) -> LazyRaw {
    let mut result = Members::of(Some(result));
    let capabilities = with_list_changes(result.take_object("capabilities"));
    result.set("capabilities", &capabilities);
    json::raw(&result).into()
}

/// Any list can change when its server restarts.
fn with_list_changes(mut capabilities: Members) -> Members {
    for list in LIST_CAPABILITIES {
        if let Some(offered) = capabilities.take(list).filter(|it| it.get() != "false") {
            let mut options = Members::of(Some(offered.get()));
            options.set("listChanged", &true);
            capabilities.set(list, &options);
        }
    }
    capabilities
}

/// Tasks end at the gateway.
fn through_the_gateway(capabilities: &RawValue) -> Members {
    let mut capabilities = with_list_changes(Members::of(Some(capabilities.get())));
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
        ErrorKind::UnknownServer | ErrorKind::InvalidArguments | ErrorKind::Denied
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

/// The error without the server's own words, which may be about another host. `None` if it has none.
pub(super) fn without_output(error: &Error) -> Option<Error> {
    use FailureKind::*;
    let what = match error.failure()?.kind() {
        InvalidSettings | CommandUnusable | DirectoryUnusable | Malware | LoginNeeded | Dns
        | Unreachable | CertificateRejected | CertificateFiles | MessageTooLarge => {
            return None;
        }
        Exited => "the server has exited".into(),
        Timeout => "the server does not answer".into(),
        Status(status) => format!("the server has answered with HTTP status {status}"),
        _ => "the server has failed".into(),
    };
    let message =
        format!("{what}; other hosts use it too, so the details are in the gateway's log");
    Some(Error::new(error.kind(), message).may_have_run(error.delivery() != Delivery::NotRun))
}

/// The elicitations in the `data` of an error that requires them.
pub(super) fn url_elicitations(data: &RawValue) -> Vec<&RawValue> {
    json::field(data, "elicitations").unwrap_or_default()
}

/// A handshake server's error -32042, as a stateless host gets it. The host's answer then makes the
/// call again, which the server has refused and so has not run.
pub(super) fn as_input_required(method: &str, error: &RpcError, host: &Profile) -> Option<Outcome> {
    let is_required = error.code() == RpcError::URL_ELICITATION_REQUIRED && takes_input(method);
    let required =
        Some(url_elicitations(error.raw_data()?)).filter(|it| is_required && !it.is_empty())?;
    if !host.declares("elicitation.url") {
        let data = json!({ "requiredCapabilities": { "elicitation": { "url": {} } } });
        return Some(Err(
            RpcError::new(RpcError::MISSING_CAPABILITY, error.message()).with_data(data)
        ));
    }
    let mut requests = Members::default();
    for (index, params) in required.into_iter().enumerate() {
        let mut params = Members::of(Some(params.get()));
        params.take("elicitationId");
        let request = json!({ "method": "elicitation/create", "params": params });
        requests.set(&format!("{URL_KEY}{index}"), &request);
    }
    Some(
        Ok(json::raw(&json!({ "resultType": "input_required", "inputRequests": requests })).into()),
    )
}

/// Takes a host's answers to [`as_input_required`] out of `params`, and refuses the call unless all accept.
/// `None` if the request continues a call in any other way.
pub(super) fn after_url_elicitations(params: &mut Members) -> Option<Result<(), Error>> {
    let responses = Members::read(params.take("inputResponses").as_deref().map(RawValue::get))?;
    let is_ours = responses.iter().all(|(key, _)| key.starts_with(URL_KEY));
    let is_accepted = responses.iter().all(|(_, it)| json::field(it, "action") == Some("accept"));
    let declined = || {
        Error::new(ErrorKind::Denied, "the person has not opened the page that the server requires")
    };
    (is_ours && params.take("requestState").is_none())
        .then(|| is_accepted.then_some(()).ok_or_else(declined))
}

/// Adds what the stateless revision requires and a handshake server leaves out.
pub(super) fn for_stateless_host(
    method: &str,
    outcome: Outcome,
    server: Option<&ServerInfo>,
) -> Outcome {
    let result = outcome.map_err(|error| match error.code() {
        RpcError::RESOURCE_NOT_FOUND => error.with_code(RpcError::INVALID_PARAMS),
        RpcError::URL_ELICITATION_REQUIRED => error.with_code(RpcError::INTERNAL_ERROR),
        _ => error,
    })?;
    Ok(result.read(|result| completed(method, result, server)).unwrap_or(result))
}

/// `None` if the result lacks nothing.
fn completed(method: &str, result: &str, server: Option<&ServerInfo>) -> Option<LazyRaw> {
    let [kind, ttl, scope, meta] =
        json::members_of_text(result, ["resultType", "ttlMs", "cacheScope", "_meta"]);
    let is_cacheable = (list_of(method).is_some()
        || matches!(method, "server/discover" | "resources/read"))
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
