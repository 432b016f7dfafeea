//! OAuth, against an authorization server of our own on loopback.

#![cfg(feature = "oauth")]

mod assertions;
mod bad_input;
mod dpop;
mod flows;
mod guarded_tools;
mod handler;
mod mock;
mod one_prompt;
mod panics;
#[cfg(all(feature = "cli", unix))]
mod processes;
mod providers;
mod refresh;
mod remote;
mod running;
mod store;
mod support;
