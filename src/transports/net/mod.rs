//! The one HTTP client. MCP traffic, OAuth and the malware check all go through it, so that
//! proxies, TLS and limits cannot differ between them.
//!
//! The `client` takes a connection from the `pool`, or has `dial` open one through a `proxy` and
//! `tls`. `exchange` writes the `request` to it. The `response` has a `body` that is only ever read
//! with a limit, whole or as `sse` events.

mod body;
mod client;
mod cookies;
mod dial;
mod error;
mod exchange;
mod pool;
mod proxy;
mod request;
mod response;
mod revocable_body;
mod scope;
mod sse;
mod tls;
mod url;

pub use self::body::HttpBody;
pub(crate) use self::body::Service;
pub(crate) use self::client::Client;
pub(crate) use self::error::{Error, ErrorKind};
pub(crate) use self::pool::give_up_idle_after;
#[cfg(fuzzing)]
pub(crate) use self::proxy::NoProxy;
pub(crate) use self::proxy::Proxy;
pub(crate) use self::request::{Redirects, Request};
pub(crate) use self::response::Response;
pub(crate) use self::sse::{Event, EventDecoder, EventStream};
pub(crate) use self::url::Url;
#[cfg(feature = "oauth")]
pub(crate) use self::{scope::Scope, tls::provider, url::Credentials};
