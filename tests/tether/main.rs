//! The `Tether` through its public API, on virtual time, against a scripted server.
#![cfg(feature = "testkit")]

mod approval;
mod calls;
mod delivery;
mod discovery;
mod filters;
mod handle;
mod handlers;
#[cfg(feature = "http")]
mod headers;
mod hostile;
mod keepalive;
mod line;
mod logging;
mod misuse;
mod negotiation;
mod notifications;
mod observing;
mod panics;
mod pauses;
mod quirks;
mod recycling;
mod results;
mod retries;
mod rig;
mod server_requests;
mod stateless;
mod tasks;
mod threads;
mod transitions;
mod typestates;
