//! The `tracing` span of a call, with the fields of OpenTelemetry's conventions for MCP.

use tracing::{Span, field::Empty, info_span};

use crate::{
    client::{
        error::Error,
        session::{Connection, ServerContext},
    },
    policy::FailureKind,
    protocol::Method,
    transports::TransportKind,
    util::printable::printable,
};

/// A model may have made the name up.
const SHOWN_CHARACTERS: usize = 200;

/// Without a subscriber that wants it, this costs one atomic load.
pub(super) fn open(server: &ServerContext, method: &str, subject: Option<&str>) -> Span {
    let span = info_span!(
        "mcp.client",
        otel.name = Empty,
        otel.kind = "client",
        server = server.name(),
        mcp.method.name = method,
        mcp.protocol.version = Empty,
        mcp.resource.uri = Empty,
        gen_ai.operation.name = Empty,
        gen_ai.tool.name = Empty,
        gen_ai.prompt.name = Empty,
        network.transport = Empty,
        error.type = Empty,
        rpc.status_code = Empty,
    );
    if span.is_disabled() {
        return span;
    }
    let subject = subject.map(|it| printable(server.context.secrets.excerpt(it, SHOWN_CHARACTERS)));
    let (field, target) = match Method::named(method) {
        Some(Method::CALL_TOOL) => ("gen_ai.tool.name", subject.as_deref()),
        Some(Method::GET_PROMPT) => ("gen_ai.prompt.name", subject.as_deref()),
        Some(Method::READ_RESOURCE | Method::SUBSCRIBE | Method::UNSUBSCRIBE) => {
            ("mcp.resource.uri", None)
        }
        _ => ("", None),
    };
    span.record(field, subject.as_deref());
    span.record(
        "gen_ai.operation.name",
        (method == Method::CALL_TOOL.name).then_some("execute_tool"),
    );
    span.record(
        "otel.name",
        target.map_or_else(|| method.to_owned(), |target| format!("{method} {target}")),
    );
    span
}

pub(super) fn record_session(span: &Span, session: &Connection) {
    if !span.is_disabled() {
        span.record("mcp.protocol.version", session.revision().as_str());
        span.record(
            "network.transport",
            match session.transport() {
                Some(TransportKind::Stdio) => Some("pipe"),
                Some(TransportKind::Http | TransportKind::Sse) => Some("tcp"),
                _ => None,
            },
        );
    }
}

pub(super) fn record_error(span: &Span, error: &Error) {
    if !span.is_disabled() {
        let code = error.rpc().map(|refusal| refusal.code().to_string());
        let otherwise = || match error.failure().map(|failure| failure.kind()) {
            Some(FailureKind::Status(status)) => status.to_string(),
            _ => format!("{:?}", error.kind()),
        };
        span.record("rpc.status_code", code.as_deref());
        span.record("error.type", code.unwrap_or_else(otherwise));
    }
}
