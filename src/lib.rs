//! Keeps a host connected to its Model Context Protocol servers.

pub mod policy;
mod printable;
pub mod states;

#[cfg(feature = "oauth")]
pub mod auth;
#[cfg(feature = "runtime")]
mod clock;
#[cfg(feature = "runtime")]
pub mod config;
#[cfg(feature = "runtime")]
mod error;
#[cfg(feature = "runtime")]
pub mod fleet;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "runtime")]
mod host;
#[cfg(feature = "runtime")]
mod lock;
#[cfg(feature = "http")]
mod net;
#[cfg(feature = "runtime")]
mod protocol;
#[cfg(feature = "runtime")]
mod server;
#[cfg(feature = "runtime")]
mod session;
#[cfg(feature = "runtime")]
mod settings;
#[cfg(feature = "runtime")]
mod storage;
#[cfg(feature = "testkit")]
pub mod testkit;
#[cfg(feature = "runtime")]
mod tether;
#[cfg(feature = "runtime")]
mod transports;

pub use policy::{Failure, FailureKind, Policy};
pub use states::{State, Status};
#[cfg(feature = "runtime")]
pub use {
    config::{Config, ConfigError},
    error::{Delivery, Error, ErrorKind},
    fleet::*,
    host::Host,
    protocol::*,
    server::Server,
    session::{CallOptions, Cancellation, ServerInfo, ServerRequest},
    settings::{Identity, ProtocolMode},
    tether::{Event, Events, Reference, Tether},
    transports::{Inbox, Outgoing, Transport, TransportKind},
};
#[cfg(feature = "http")]
pub use {settings::http::*, transports::http::*};
