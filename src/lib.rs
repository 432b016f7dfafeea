//! Keeps a host connected to its Model Context Protocol servers.
//!
//! Servers crash, hang, expire sessions and leave processes behind. A `Tether` supervises one of
//! them: its calls wait out a restart, never run twice, and fail with a reason that a person can act
//! on. A `Fleet` does so for every server of a config file, under one catalog of tools.
//!
//! ```no_run
//! # #[cfg(feature = "stdio")]
//! # async fn run() -> Result<(), mcp_tether::Error> {
//! use mcp_tether::{Server, Tether};
//! use serde_json::json;
//!
//! let server = Server::stdio("npx").args(["-y", "@modelcontextprotocol/server-everything"]);
//! let tether = Tether::connect(server).await?;
//! let result = tether.call_tool("echo", json!({ "message": "hi" })).await?;
//! println!("{}", result.text());
//! tether.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! A host can also hold the [`states`] itself, and call through a `Connected`: see `Endpoint`. One that
//! has an MCP client already can take a fleet as one server: see `gateway`.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! | --- | --- | --- |
//! | None | | [`states`] and [`policy`], to drive around a client of your own |
//! | `runtime` | Yes | `Tether`, `Fleet` and JSON config files, on tokio |
//! | `stdio` | Yes | Servers that run as child processes |
//! | `http` | Yes | Remote servers, and the malware check for `stdio` |
//! | `oauth` | Yes | OAuth for remote servers |
//! | `toml`, `yaml` | | Config files in those formats |
//! | `tower` | | `Tether` and `Fleet` as a `tower::Service` |
//! | `gateway` | | `gateway::Gateway`, which serves a fleet as one MCP server |
//! | `cli` | | The `mcp-tether` command |
//! | `testkit` | | A scriptable server for a host's tests |

pub mod policy;
pub mod states;
mod util;

#[cfg(feature = "runtime")]
mod client;
#[cfg(feature = "runtime")]
pub mod config;
#[cfg(feature = "runtime")]
mod fleet;
#[cfg(feature = "gateway")]
pub mod gateway;
#[cfg(feature = "runtime")]
mod protocol;
#[cfg(feature = "runtime")]
mod settings;
#[cfg(feature = "testkit")]
pub mod testkit;
#[cfg(feature = "runtime")]
mod transports;

#[cfg(feature = "tower")]
pub use fleet::service::ToolCall;
pub use policy::{Failure, FailureKind, Policy};
/// The version of `rand` whose `Rng` the transitions of the [`states`] take.
pub use rand;
pub use states::{State, Status};
#[cfg(feature = "oauth")]
pub use transports::auth;
#[cfg(feature = "http")]
pub use transports::http::HttpBody;
#[cfg(feature = "stdio")]
pub use transports::stdio::Launch;
#[cfg(feature = "runtime")]
pub use {
    client::{
        endpoint::{AnyState, Due, Endpoint, Next, Reference, Session, SessionHandle, TaskStatus},
        error::{Delivery, Error, ErrorKind},
        events::{Event, Events},
        handlers::{Approval, Cancellation, Direction, PendingCall, ServerRequest},
        host::Host,
        server::{Server, Target},
        session::{CallOptions, ServerInfo},
        snapshot::{CallCounts, Snapshot},
        task::{Task, TaskHandle},
        tether::Tether,
    },
    config::{Config, ConfigError},
    fleet::{CatalogTool, Fleet, FleetEvent, Member, Reloaded},
    policy::task::TaskState,
    protocol::{
        Completion, Content, LogLevel, Notice, NoticeKind, Progress, Prompt, PromptMessage,
        PromptResult, Resource, ResourceResult, ResourceTemplate, Revision, RpcError, Tool,
        ToolResult,
    },
    settings::{Identity, ProtocolMode},
    transports::{Inbox, LogLine, LogSource, Outgoing, Transport, TransportKind},
};

/// Helpers that the command shares with the library. They are no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal {
    pub use crate::util::printable::{escape_with, printable};
    pub use crate::util::storage::{create_private_dir, state_dir_in_home};
}

/// Compiles the examples in the README and in `docs/`.
#[cfg(all(doctest, feature = "cli", feature = "testkit"))]
mod manual {
    macro_rules! pages {
        ($($page:ident)*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }

    #[doc = include_str!("../README.md")]
    mod readme {}

    pages!(architecture auth command configuration fleet gateway hosts http lifecycle performance protocol);
    pages!(install status stdio tasks transports troubleshooting typestates verification wrap);
}
