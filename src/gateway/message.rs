//! Reads a host's JSON-RPC, and writes the gateway's own. Nothing here does I/O.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{json, value::RawValue};

use crate::protocol::{LazyRaw, Method, RawMessage, RpcError, json};

pub(super) const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// The replies to a batch are held until the last is there.
const MAX_BATCH: usize = 100;
const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;

/// The JSON of a request's id as the host wrote it.
pub(super) type Id = Arc<str>;
pub(super) type Outcome = Result<LazyRaw, RpcError>;

/// One line or body: a message, or a batch of them as revision 2025-03-26 allows.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a batch is rare, and a box would cost every call")]
pub(super) enum Frame {
    One(Message),
    Batch(Vec<Message>),
}

#[derive(Debug)]
pub(super) enum Message {
    Request(RawMessage),
    Notification(RawMessage),
    Response(RawMessage),
    Invalid(Option<Id>, RpcError),
}

impl Frame {
    pub fn read(bytes: &[u8]) -> Self {
        let refused = |error| Self::One(Message::Invalid(None, error));
        let unreadable = |problem: &dyn std::fmt::Display| {
            refused(RpcError::new(PARSE_ERROR, format!("the message is not JSON: {problem}")))
        };
        // This check is vectorised, where the standard one is slow after the first byte that is not ASCII.
        let checked = encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes);
        let text = match &checked {
            Some(text) => text.trim_start_matches('\u{feff}').trim_ascii(),
            None => return unreadable(&"it is not UTF-8"),
        };
        if let Some(message) = RawMessage::read(text) {
            return Self::One(Message::of(message));
        }
        let whole: &RawValue = match serde_json::from_str(text) {
            Ok(whole) => whole,
            Err(error) => return unreadable(&error),
        };
        let mut items = Vec::new();
        json::for_each_item(whole, |item| items.extend((items.len() <= MAX_BATCH).then_some(item)));
        if !(1..=MAX_BATCH).contains(&items.len()) {
            return refused(malformed(format!("send an object, or a batch of 1 to {MAX_BATCH}")));
        }
        let no_object = || Message::Invalid(None, malformed("a message is an object"));
        let read =
            |item: &RawValue| RawMessage::read(item.get()).map_or_else(no_object, Message::of);
        Self::Batch(items.into_iter().map(read).collect())
    }

    pub fn messages(&self) -> &[Message] {
        match self {
            Self::One(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }

    pub fn needs_reply(&self) -> bool {
        self.messages().iter().any(|it| matches!(it, Message::Request(_) | Message::Invalid(..)))
    }
}

impl Message {
    fn of(message: RawMessage) -> Self {
        let refused = |error| Self::Invalid(message.id().map(Id::from), error);
        match (message.has_method(), message.flaw()) {
            (false, None) if message.outcome().is_some() => Self::Response(message),
            // An error under its id would be taken for the reply to a request of the host's.
            (false, Some(flaw)) if message.outcome().is_some() => {
                Self::failed_response(message.id().unwrap_or("null"), &malformed(flaw))
            }
            (_, Some(flaw)) => refused(malformed(flaw)),
            (false, None) => refused(malformed("the message has no method, result or error")),
            _ if message.params().is_some_and(|params| !params.starts_with('{')) => {
                refused(invalid("`params` is not an object"))
            }
            _ if message.id().is_some() => Self::Request(message),
            _ => Self::Notification(message),
        }
    }

    /// Stands in for a response of the host's that cannot be passed on.
    pub fn failed_response(id: &str, error: &RpcError) -> Self {
        let mut response = error_response(error);
        response.set_id(id);
        Self::Response(response)
    }
}

/// Whether a request may have `input_required` for an answer.
pub(super) fn takes_input(method: &str) -> bool {
    [Method::CALL_TOOL, Method::GET_PROMPT, Method::READ_RESOURCE]
        .iter()
        .any(|it| it.name == method)
}

pub(super) fn malformed(message: impl Into<String>) -> RpcError {
    RpcError::new(INVALID_REQUEST, message)
}

pub(super) fn too_large() -> RpcError {
    malformed(format!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20))
}

pub(super) fn invalid(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

pub(super) fn failed(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, message)
}

pub(super) fn unknown_method(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, message)
}

/// An error to a message whose id cannot be read has none: MCP does not allow `null`.
pub(super) fn reply(id: Option<&str>, outcome: &Outcome) -> String {
    let [key, id] = id.map_or(["", ""], |id| [r#","id":"#, id]);
    let whole = |name, value: &str| [r#"{"jsonrpc":"2.0""#, key, id, name, value, "}"].concat();
    match outcome {
        Ok(result) => result.read(|result| whole(r#","result":"#, result)),
        Err(error) => whole(r#","error":"#, json::raw(error).get()),
    }
}

/// A response whose id is yet to be set.
pub(super) fn error_response(error: &RpcError) -> RawMessage {
    RawMessage::of(&json!({ "jsonrpc": "2.0", "id": 0, "error": error }))
}

/// A request if it has an `id`, else a notification.
pub(super) fn call(id: Option<u64>, method: &str, params: Option<impl Serialize>) -> String {
    #[derive(Serialize)]
    struct Call<'a, P> {
        jsonrpc: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u64>,
        method: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        params: Option<P>,
    }
    let call = serde_json::to_string(&Call { jsonrpc: "2.0", id, method, params });
    call.expect("our own values serialise")
}

pub(super) fn empty() -> LazyRaw {
    LazyRaw::copy_of("{}")
}
