//! Sends one request of a host's to its server, and brings back what belongs to it.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{
    members::Members,
    message::{Outcome, Request, subject_key},
    origin::{Origin, Waiter},
    pool::Lease,
    results::failure,
    suspended::{Running, Subject, Suspended, not_held},
    view::Target,
};
use crate::{
    client::{error::Error, session::CallOptions, tether::Tether},
    fleet::Member,
    protocol::{LazyRaw, ParamHeader, RpcError, ToolResult, json},
};

/// Keeps a call's servers running, and ends its questions with it.
struct OpenCall {
    backend: Arc<Lease>,
    member: Member,
    origin: Arc<Origin>,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.origin.end();
    }
}

/// `request` holds the server's own name for its subject by now. The call of a stateless host has a
/// `suspension`: where it is kept while that host answers a question.
pub(super) async fn forward(
    Target { backend, member }: Target,
    mut request: Box<Request>,
    waiter: Waiter,
    suspension: Option<(&Arc<Suspended>, Subject)>,
) -> Outcome {
    let (peer, profile) = (waiter.peer.clone(), waiter.profile.clone());
    let is_stateless = profile.revision.is_stateless();
    let tether = match member.running() {
        Ok(tether) => tether,
        Err(error) => return failure(&request.method, Some(member.name()), &error),
    };
    check_param_headers(&request, tether)?;
    if !is_stateless {
        request.params.retain(|key| !matches!(key, "requestState" | "inputResponses"));
    } else if continues_a_call(&request.params) {
        if let Err(error) = Box::pin(tether.ready()).await {
            return failure(&request.method, Some(member.name()), &error);
        }
        check_it_can_continue(tether)?;
    }
    if let Some(level) = profile.log_level {
        Box::pin(backend.lower_log_level(level)).await;
    }

    let wants_progress = waiter.progress_token.is_some();
    let origin = Arc::new(Origin::new(waiter, subject_key(&request.method).is_some()));
    let mut options = reporting_to(&origin, wants_progress).relay_input(is_stateless);
    if tether.server_info().is_none_or(|info| info.revision().is_stateless()) {
        options = options.capabilities(profile.capabilities.clone());
    }
    match &backend.owner {
        Some(owner) => owner.add_call(&origin),
        None => backend.note_call(member.name(), &peer),
    }
    let call = OpenCall { backend, member, origin };
    match suspension {
        Some((suspended, subject)) => {
            let (origin, outcome) = (call.origin.clone(), Box::pin(call.send(request, options)));
            Box::pin(suspended.run(Running { subject, origin, outcome }, &peer)).await
        }
        None => call.send(request, options).await,
    }
}

impl OpenCall {
    async fn send(self, mut request: Box<Request>, mut options: CallOptions) -> Outcome {
        let Request { method, name, arguments, params, meta, .. } = &mut *request;
        params.set_object("_meta", meta);
        let outcome = match name {
            // Through the fleet, which passes a waiting call on if a reload replaces the server.
            Some(name) if method == "tools/call" => {
                for (key, value) in params.iter() {
                    options = options.param(key, value);
                }
                let (fleet, server) = (&self.backend.fleet, self.member.name());
                let result = fleet.call_server_tool_with(server, name, arguments.take(), options);
                result.await.map(ToolResult::into_json)
            }
            _ => Box::pin(self.request(&mut request, options)).await,
        };
        outcome.or_else(|error| {
            if let Some((pages, waiter)) = pages_to_open(&error).zip(self.origin.waiter()) {
                json::for_each_item(pages, |page| waiter.peer.note_shown(page));
            }
            failure(&request.method, Some(self.member.name()), &error)
        })
    }

    async fn request(&self, request: &mut Request, options: CallOptions) -> Result<LazyRaw, Error> {
        let Request { method, name, arguments, params, .. } = request;
        if let Some((key, name)) = subject_key(method).zip(name.take()) {
            params.set(key, &name);
        }
        if let Some(arguments) = arguments.take() {
            params.insert("arguments", LazyRaw::of_line(arguments.0.into()).into_raw());
        }
        self.member.running()?.request_with(method, params, options).await.map(LazyRaw::from)
    }
}

fn reporting_to(origin: &Arc<Origin>, wants_progress: bool) -> CallOptions {
    let (noticed, progressed) = (origin.clone(), origin.clone());
    let options =
        CallOptions::new().context(origin.clone()).on_notice(move |notice| noticed.notice(&notice));
    match wants_progress {
        true => options.on_progress(move |progress| progressed.progress(&progress)),
        false => options,
    }
}

/// A server of 2025-11-25 may refuse a call until a person has visited these.
fn pages_to_open(error: &Error) -> Option<&RawValue> {
    json::member(error.rpc()?.raw_data()?, "elicitations")
}

fn continues_a_call(params: &Members) -> bool {
    let responses = Members::read(params.get("inputResponses"));
    params.get("requestState").is_some() || responses.is_none_or(|it| !it.is_empty())
}

/// A handshake server would take the rest of a call for a new one, and run it again.
fn check_it_can_continue(tether: &Tether) -> Result<(), RpcError> {
    match tether.server_info().is_some_and(|info| info.revision().is_stateless()) {
        true => Ok(()),
        false => Err(not_held()),
    }
}

/// A load balancer may have routed by these headers, so they must say what the body says.
fn check_param_headers(request: &Request, tether: &Tether) -> Result<(), RpcError> {
    let Some(headers) = request.headers.as_ref().filter(|_| request.method == "tools/call") else {
        return Ok(());
    };
    let tools = tether.tools();
    let Some(tool) = tools.iter().find(|tool| Some(tool.name()) == request.name.as_deref()) else {
        return Ok(());
    };
    let mirrored = ParamHeader::in_schema(tool.input_schema()).unwrap_or_default();
    let arguments = request.arguments.as_ref().filter(|_| !mirrored.is_empty());
    let arguments = arguments
        .and_then(|it| serde_json::from_str(&it.0).ok())
        .filter(|it: &&RawValue| json::is_object(it));
    for mirrored in mirrored {
        let given = headers.get(mirrored.name()).map(|value| value.as_bytes());
        if !mirrored.agrees_with(given, arguments.unwrap_or(RawValue::NULL)) {
            return Err(header_mismatch(mirrored.name()));
        }
    }
    Ok(())
}

pub(super) fn header_mismatch(header: &str) -> RpcError {
    let message = format!("the header {header} is missing, or does not say what the body says");
    RpcError::new(RpcError::HEADER_MISMATCH, message)
}
