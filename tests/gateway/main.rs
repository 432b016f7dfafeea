//! The gateway between plain hosts and scripted servers, in memory and on virtual time.

#![cfg(all(feature = "gateway", feature = "testkit"))]

mod bad_input;
mod config;
mod conversation;
mod host;
mod http;
mod isolation;
mod one_server;
mod properties;
mod questions;
mod sharing;
