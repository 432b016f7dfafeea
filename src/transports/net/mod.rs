//! The one HTTP client. MCP traffic, OAuth and the malware check all go through it, so that
//! proxies, TLS and limits cannot differ between them.

mod body;
mod client;
mod cookies;
mod descriptors;
mod dial;
mod error;
mod exchange;
mod pool;
mod proxy;
mod redirect;
mod request;
mod response;
mod revocable_body;
mod service;
mod sse;
mod stream;
mod tls;
mod url;

pub(crate) use self::client::Client;
pub(crate) use self::descriptors::give_up_idle_after;
pub(crate) use self::error::{Error, ErrorKind};
#[cfg(fuzzing)]
pub(crate) use self::proxy::NoProxy;
pub(crate) use self::proxy::Proxy;
pub(crate) use self::request::{DeliveryTracker, Redirects, Request};
pub(crate) use self::response::Response;
pub use self::service::HttpBody;
pub(crate) use self::service::Service;
pub(crate) use self::sse::{Event, EventDecoder, EventStream};
pub(crate) use self::url::Url;
#[cfg(feature = "oauth")]
pub(crate) use self::{tls::provider, url::Credentials};
