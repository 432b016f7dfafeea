//! The messages of a host, and ours to it. Nothing here does I/O.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{members::Members, profile::Profile};
use crate::protocol::{LazyRaw, Method, RpcError, Verbatim, json};

pub(super) const MAX_MESSAGE_BYTES: usize = 32 << 20;
const INVALID_REQUEST: i64 = -32600;
/// The methods that may have `input_required` for an answer.
const TAKE_INPUT: [Method; 3] = [Method::CALL_TOOL, Method::GET_PROMPT, Method::READ_RESOURCE];

/// The JSON of a request's id as the host wrote it, on one line.
pub(super) type Id = Arc<str>;
pub(super) type Outcome = Result<LazyRaw, RpcError>;

/// One line or body: a message, or a batch of them as revision 2025-03-26 allows.
#[derive(Debug)]
pub(super) enum Frame<T> {
    One(T),
    Batch(Vec<T>),
}

#[derive(Debug)]
pub(super) enum Message {
    Request(Box<Request>),
    Notification {
        method: String,
        params: Members,
    },
    /// To a request of ours. `Err` holds the `error` member.
    HostReply {
        id: Option<u64>,
        outcome: Result<Box<RawValue>, Box<RawValue>>,
    },
    Invalid(Reply),
}

#[derive(Debug)]
pub(super) struct Request {
    pub id: Id,
    pub method: Cow<'static, str>,
    /// The tool, prompt or resource, if the method has a [`subject_key`] and this is a string.
    pub name: Option<String>,
    /// Of such a method.
    pub arguments: Option<Verbatim>,
    /// Without those two, and `_meta`.
    pub params: Members,
    /// Without the keys in which a stateless host describes itself.
    pub meta: Members,
    /// The revision that its `_meta` names.
    pub version: Option<String>,
    /// `Ok(None)` if it is not a stateless request.
    pub stateless: Result<Option<Profile>, RpcError>,
    /// Of a stateless request on HTTP, which repeats some arguments in headers.
    pub headers: Option<Box<http::HeaderMap>>,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub id: Id,
    pub outcome: Outcome,
}

/// The parameter that names the tool, prompt or resource of a request.
pub(super) fn subject_key(method: &str) -> Option<&'static str> {
    TAKE_INPUT.iter().find(|it| it.name == method)?.name_param
}

pub(super) fn malformed(message: impl Into<String>) -> RpcError {
    RpcError::new(INVALID_REQUEST, message)
}

pub(super) fn too_large() -> RpcError {
    malformed(format!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20))
}

pub(super) fn failed(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, message)
}

impl Reply {
    pub fn without_id(error: RpcError) -> Self {
        Self { id: "null".into(), outcome: Err(error) }
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
        bytes.extend_from_slice(self.id.as_bytes());
        match &self.outcome {
            Ok(result) => {
                bytes.extend_from_slice(br#","result":"#);
                result.read(|result| bytes.extend_from_slice(result.as_bytes()));
            }
            Err(error) => {
                bytes.extend_from_slice(br#","error":"#);
                bytes.extend_from_slice(json::raw(error).get().as_bytes());
            }
        }
        bytes.push(b'}');
    }
}

impl Frame<Reply> {
    pub fn replies(&mut self) -> &mut [Reply] {
        match self {
            Self::One(reply) => std::slice::from_mut(reply),
            Self::Batch(replies) => replies,
        }
    }

    pub fn into_bytes(mut self) -> Bytes {
        const ENVELOPE_BYTES: usize = r#"{"jsonrpc":"2.0","id":,"result":}"#.len();
        let size = |reply: &Reply| {
            let result = reply.outcome.as_ref().map_or(0, |result| result.read(str::len));
            ENVELOPE_BYTES + reply.id.len() + result
        };
        let mut bytes = Vec::with_capacity(self.replies().iter().map(size).sum());
        match self {
            Self::One(reply) => reply.write(&mut bytes),
            Self::Batch(replies) => {
                bytes.reserve_exact(bytes.capacity() + replies.len() + 1);
                for (index, reply) in replies.iter().enumerate() {
                    bytes.push(if index == 0 { b'[' } else { b',' });
                    reply.write(&mut bytes);
                }
                bytes.push(b']');
            }
        }
        bytes.into()
    }
}

/// A request if it has an `id`, else a notification.
pub(super) fn call(id: Option<u64>, method: &str, params: Option<impl Serialize>) -> Bytes {
    #[derive(Serialize)]
    struct Call<'a, P> {
        jsonrpc: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u64>,
        method: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        params: Option<P>,
    }
    let call = serde_json::to_vec(&Call { jsonrpc: "2.0", id, method, params });
    call.expect("our own values serialise").into()
}
