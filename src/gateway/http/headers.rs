//! What a request's headers must say.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{ACCEPT, CONTENT_TYPE},
};

use crate::{
    gateway::{
        forward::header_mismatch,
        message::{invalid, takes_input},
        profile::{Profile, unknown_revision},
    },
    protocol::{RawMessage, Revision, RpcError, header_text, json, meta_key},
};

pub(super) static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub(super) static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A web page cannot send this type to another origin without asking first.
pub(super) fn is_json(headers: &HeaderMap) -> bool {
    let first = headers.get(CONTENT_TYPE).and_then(|value| parts(value, b";").next());
    first.is_some_and(|it| it.eq_ignore_ascii_case(b"application/json"))
}

pub(super) fn takes_events(headers: &HeaderMap) -> bool {
    let mut types = headers.get_all(ACCEPT).iter().flat_map(|it| parts(it, b",;")).peekable();
    types.peek().is_none()
        || types.any(|it| matches!(it, b"text/event-stream" | b"text/*" | b"*/*"))
}

fn parts<'a>(value: &'a HeaderValue, separators: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    value.as_bytes().split(|byte| separators.contains(byte)).map(<[u8]>::trim_ascii)
}

/// Whether a request has no session, by its own word or, if it is malformed, by its header's.
pub(super) fn is_stateless(headers: &HeaderMap, request: &RawMessage) -> bool {
    let names_stateless =
        || text(headers, &VERSION).and_then(Revision::named).is_some_and(Revision::is_stateless);
    let in_body = request
        .param(&["_meta", meta_key::VERSION])
        .map(|it| json::string_in(it).and_then(|it| Revision::named(&it)));
    in_body.is_some_and(|revision| revision.is_none_or(Revision::is_stateless))
        || (!headers.contains_key(&SESSION_ID)
            && request.method() != "initialize"
            && names_stateless())
}

/// A load balancer may have routed by these headers, so they must say what the body says.
pub(super) fn check_stateless(headers: &HeaderMap, request: &RawMessage) -> Result<(), RpcError> {
    let version = request
        .string_param(&["_meta", meta_key::VERSION])
        .ok_or_else(|| invalid(format!("`_meta` lacks `{}`", meta_key::VERSION)))?;
    let check = |name, in_body: &str| {
        let mut values = headers.get_all(name).iter();
        let in_header = values.next().filter(|_| values.next().is_none());
        let agrees =
            in_header.and_then(|it| header_text(it.as_bytes())).is_some_and(|it| it == in_body);
        if agrees { Ok(()) } else { Err(header_mismatch(name)) }
    };
    check(VERSION.as_str(), &version)?;
    Profile::of_request(request)?.map_or(Ok(()), |profile| profile.check_revision())?;
    check("mcp-method", request.method())?;
    let subject = request.subject().filter(|_| takes_input(request.method()));
    subject.map_or(Ok(()), |name| check("mcp-name", &name))
}

/// Within a session the header may be missing, as it is before revision 2025-06-18.
pub(super) fn check_revision(headers: &HeaderMap) -> Result<(), RpcError> {
    match text(headers, &VERSION).filter(|name| Revision::named(name).is_none()) {
        Some(name) => Err(unknown_revision(name)),
        None => Ok(()),
    }
}
