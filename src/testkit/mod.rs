//! A scriptable MCP server, for testing a host.
//!
//! A [`Mock`] is a healthy server until a [`Script`] tells it to be something else, and it keeps a
//! journal of what it [`Received`]. It shares no protocol code with the client, so a mistake in one
//! is not hidden by the same mistake in the other. In memory it runs on tokio's paused clock.
//!
//! ```
//! use mcp_tether::Tether;
//! use mcp_tether::testkit::{Mock, Script};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), mcp_tether::Error> {
//! let mock = Mock::new().tool("pay", |_| Script::new().crash());
//! let tether = Tether::connect(mock.server()).await?;
//!
//! assert!(tether.call_tool("pay", json!({})).await.is_err());
//! assert_eq!(mock.received("tools/call").len(), 1, "a payment is never sent twice");
//! # Ok(())
//! # }
//! ```
//!
//! It trusts its client: its queues and its journal have no bound. Do not serve others with it.

mod connection;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "http")]
mod http;
mod journal;
mod mock;
mod script;
mod standard;
mod stream;

#[cfg(feature = "http")]
pub use self::http::HttpMock;
pub use journal::Received;
pub use mock::Mock;
pub use script::Script;
pub use standard::Era;
