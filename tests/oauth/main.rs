//! OAuth, against an authorization server of our own on loopback.

#![cfg(feature = "oauth")]

mod bad_input;
mod flows;
mod handler;
mod mock;
mod refresh;
mod stage;
mod store;
