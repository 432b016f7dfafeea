//! JSON-RPC and MCP messages.

mod escapes;
mod inbound;
mod input_requests;
pub(crate) mod json;
mod lazy_raw;
mod lazy_value;
mod long_strings;
pub(crate) mod meta_key;
mod method;
mod notice;
mod outbound;
mod pages;
mod param_headers;
mod repair;
mod result_text;
mod revision;
mod rpc_error;
mod salvage;
mod scanner;
mod skim;
mod task;
mod tool;
mod views;

pub(crate) use inbound::{Message, Outcome, our_id, read_frame};
pub(crate) use input_requests::input_requests;
pub(crate) use lazy_raw::LazyRaw;
pub(crate) use lazy_value::LazyValue;
#[cfg(feature = "gateway")]
pub(crate) use long_strings::Verbatim;
pub(crate) use method::Method;
pub use notice::{LogLevel, Notice, NoticeKind};
pub(crate) use outbound::{
    ObjectBuilder, RequestBuilder, members_of, notification, object_of, response,
};
pub(crate) use pages::{List, Pages};
#[cfg(feature = "gateway")]
pub(crate) use param_headers::header_text;
pub(crate) use param_headers::{ParamHeader, header_value};
pub use revision::Revision;
pub use rpc_error::RpcError;
pub(crate) use salvage::{Salvaged, Salvager};
pub(crate) use skim::{ENDLESS_FACTOR, Outline, Skimmer};
pub(crate) use task::{TASKS_EXTENSION, TaskFields, related_task, with_related_task};
pub use tool::Tool;
pub use views::{
    Completion, Content, Progress, Prompt, PromptMessage, PromptResult, Resource, ResourceResult,
    ResourceTemplate, ToolResult,
};
