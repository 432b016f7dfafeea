use std::{sync::Arc, time::Duration};

use crate::client::host::Host;

/// How a [`Gateway`](super::Gateway) differs from the defaults.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GatewayOptions {
    pub(super) host: Host,
    pub(super) expects_restarts: bool,
    pub(super) isolate: bool,
    pub(super) only: Option<Arc<str>>,
    pub(super) timeout: Option<Duration>,
    pub(super) lazy: bool,
    pub(super) idle_timeout: Option<Duration>,
}

impl GatewayOptions {
    /// All servers of the config, shared among all hosts.
    pub fn new() -> Self {
        Self::default()
    }

    /// The hooks for the servers, such as approval and logins. The gateway adds its own handlers
    /// for their requests. A server that comes with a `Host` keeps it, and its handlers.
    pub fn host(self, host: Host) -> Self {
        Self { host, ..self }
    }

    /// Gives each host's session servers of its own, as [`Server::isolate`](crate::Server::isolate)
    /// does for one. They start with the session, see that host's capabilities, and end with it.
    pub fn isolate(self, isolate: bool) -> Self {
        Self { isolate, ..self }
    }

    /// The [timeout](crate::Server::timeout) of the servers that set none. Default: none, so a call
    /// lasts until its host cancels it.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Makes the servers [lazy](crate::Server::lazy) that do not say whether they are. A host's
    /// opening and its lists are then answered from the last run.
    pub fn lazy(self, lazy: bool) -> Self {
        Self { lazy, ..self }
    }

    /// The [idle timeout](crate::Policy::idle_timeout) of the servers that set none.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        Self { idle_timeout: Some(limit), ..self }
    }

    /// Declares `listChanged` for each list of a server, as is done for one that is lazy or may idle.
    #[doc(hidden)]
    pub fn expect_restarts(self, expects_restarts: bool) -> Self {
        Self { expects_restarts, ..self }
    }

    /// Serves this server alone and as itself: its own names, info and methods.
    pub fn only(self, server: &str) -> Self {
        Self { only: Some(server.into()), ..self }
    }
}
