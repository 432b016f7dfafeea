//! The fleet, against scripted servers in memory, on sockets and in child processes.
#![cfg(all(feature = "testkit", feature = "stdio"))]

mod catalog;
mod hosts;
mod lazy;
mod reload;
mod routing;
mod snapshot;
mod start;
mod support;
