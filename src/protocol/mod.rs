//! JSON-RPC and MCP messages, with no I/O.
//!
//! `outbound` writes a request for a `method` straight into the buffer that is sent. `inbound`
//! reads what comes back, and `salvage` makes what it can of a text that is not clean JSON. Neither
//! builds a tree: `json` finds the parts of a message in place. The host gets results as `views`,
//! which keep the server's JSON whole and read from it on request. A gateway passes on a
//! `raw_message`.

mod inbound;
mod input_requests;
pub(crate) mod json;
pub(crate) mod meta_key;
mod method;
mod notice;
mod outbound;
mod pages;
mod param_headers;
#[cfg_attr(not(feature = "gateway"), allow(dead_code))]
mod raw_message;
mod result_text;
mod revision;
mod rpc_error;
mod salvage;
mod task;
mod tool;
pub(crate) mod uri_template;
mod views;

pub(crate) use inbound::{Message, Outcome, Source, number_in, our_id, read_frame};
pub(crate) use input_requests::input_requests;
pub(crate) use json::lazy::{LazyRaw, LazyValue};
pub(crate) use json::skim::{ENDLESS_FACTOR, Outline, Skimmer};
pub(crate) use method::Method;
pub use notice::{LogLevel, Notice, NoticeKind};
pub(crate) use outbound::{
    ObjectBuilder, RequestBuilder, members_of, notification, object_of, response, with_member,
};
pub(crate) use pages::{List, Pages};
#[cfg(feature = "gateway")]
pub(crate) use param_headers::header_text;
pub(crate) use param_headers::{ParamHeader, header_value};
pub(crate) use raw_message::{RawMessage, is_spelling_of, span_in};
pub use revision::Revision;
pub use rpc_error::RpcError;
pub(crate) use rpc_error::scrubbed;
pub(crate) use salvage::{Salvaged, Salvager};
pub(crate) use task::{TASKS_EXTENSION, TaskFields, related_task, with_related_task};
pub use tool::Tool;
pub use views::{
    Completion, Content, Progress, Prompt, PromptMessage, PromptResult, Resource, ResourceResult,
    ResourceTemplate, ToolResult,
};
