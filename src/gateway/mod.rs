//! Serves a config's servers as one MCP server that does not crash, hang or expire.
//!
//! ```no_run
//! use mcp_tether::{Config, gateway::Gateway};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let gateway = Gateway::start(Config::load("mcp.json")?)?;
//! let (for_any_client, ours) = tokio::io::duplex(64 << 10);
//! let (input, output) = tokio::io::split(ours);
//! gateway.serve(input, output).await?;
//! # Ok(()) }
//! ```

// A host's bytes come in through `stream` or `http`, and `message` reads them. Its `peer` gives each
// message to its `session`, and obeys. A request is then a `waiter`, which `dispatch` takes along the
// route that `routing` gives: through the `catalog` if servers are joined, and by `forward` to an
// `upstream` in the registry of `upstreams`. What a server sends comes to its `upstream` as it is
// read. `routing` says who may hear it, and it goes through the call's `origin` or a `listener` into
// that host's `outbox`, within the `budget`. `session`, `routing`, `message`, `profile`, `schema` and
// `translate` are pure. While a server is lazy or idle, `resting` answers for it from its `last_run`.
mod budget;
mod catalog;
mod dispatch;
mod forward;
mod http;
mod last_run;
mod listener;
mod lists;
mod members;
mod message;
mod options;
mod origin;
mod outbox;
mod peer;
mod profile;
mod resting;
mod routing;
mod schema;
mod session;
mod stream;
mod suspended;
mod translate;
mod upstream;
mod upstreams;
mod waiter;
mod weak;

use std::{fmt, io, sync::Arc};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    runtime::Handle,
};

use self::upstreams::Upstreams;
pub use self::{
    http::{Access, GatewayBody, GatewayService},
    options::GatewayOptions,
};
use crate::{
    client::error::{Error, ErrorKind},
    config::Config,
    fleet::Member,
};

/// A [`Fleet`](crate::Fleet) that any MCP client can use, whatever its revision.
///
/// Clones are cheap and share the servers. They stop in the background when the last clone, service
/// and session is gone; [`shutdown`](Self::shutdown) stops them now, and waits for that.
#[derive(Clone)]
pub struct Gateway(Arc<Upstreams>);

impl Gateway {
    /// Starts the servers, and waits for none. Tools and prompts are named `SERVER__NAME`.
    ///
    /// # Errors
    ///
    /// If there is no tokio runtime. A server that is broken or misconfigured fails alone.
    pub fn start(config: Config) -> Result<Self, Error> {
        Self::start_with(config, GatewayOptions::new())
    }

    /// [`start`](Self::start) with hooks, isolated servers, or one server alone.
    ///
    /// # Errors
    ///
    /// As `start`, and if the config lacks the [only](GatewayOptions::only) server.
    pub fn start_with(config: Config, options: GatewayOptions) -> Result<Self, Error> {
        let no_runtime =
            |_| Error::new(ErrorKind::InvalidSettings, "a gateway needs a tokio runtime");
        let runtime = Handle::try_current().map_err(no_runtime)?;
        if let Some(name) = options.only.as_deref().filter(|name| config.entry(name).is_none()) {
            return Err(Error::new(
                ErrorKind::UnknownServer,
                format!("there is no server named `{name}`"),
            ));
        }
        Ok(Self(Upstreams::start(config, options, runtime)))
    }

    /// As [`Fleet::reload`](crate::Fleet::reload), for shared and isolated servers alike. The hosts
    /// are told of the lists that change.
    pub fn reload(&self, config: Config) {
        self.0.reload(config);
    }

    /// Each server as it is now, to show or to restart. An isolated one is there once for each host
    /// that has it, with the name that this host has given for itself.
    #[doc(hidden)]
    pub fn members(&self) -> Vec<(Member, Option<String>)> {
        self.0.members()
    }

    /// Serves one host, one message a line, until its input ends or the gateway shuts down.
    ///
    /// The host's calls are then cancelled, and its own servers are gone when this returns. If the
    /// future is dropped, they stop in the background.
    ///
    /// # Errors
    ///
    /// If the stream fails, or holds a line that does not end. A host that hangs up is no error.
    pub async fn serve(&self, input: impl AsyncRead, output: impl AsyncWrite) -> io::Result<()> {
        stream::serve(&self.0, input, output).await
    }

    /// Streamable HTTP for many hosts, as a service to mount in hyper or axum.
    ///
    /// It answers at `/mcp`, and for each server alone at `/servers/NAME/mcp`.
    pub fn service(&self, access: Access) -> GatewayService {
        GatewayService::new(self.0.clone(), access)
    }

    /// Ends every session and stops all servers, and waits until nothing is left of them: 12 s at most.
    ///
    /// Open requests get 2 s to finish, and the rest are answered as failed.
    ///
    /// Once polled, the shutdown goes on even if the future is dropped.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("shared", &self.0.shared.fleet).finish_non_exhaustive()
    }
}
