//! Streamable HTTP and legacy HTTP+SSE.
//!
//! The `connector` resolves an attempt's `inputs` into a `link`, which adds credentials to each
//! request. The `streamable` and `legacy` channels both send through it, and both hand a response
//! that is not a success to `refusal`.

#[cfg(feature = "oauth")]
mod authorized;
mod connector;
mod denial;
mod endpoint_file;
mod inputs;
mod legacy;
mod link;
mod listener;
mod refusal;
mod reply;
mod streamable;
mod web_page;

#[cfg(feature = "oauth")]
pub(crate) use self::authorized::auth_inputs;
pub(crate) use self::connector::{Hooks, connector};
pub use crate::transports::net::HttpBody;
