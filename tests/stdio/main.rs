//! Servers as real child processes.

#![cfg(all(unix, feature = "stdio", feature = "testkit"))]

mod doomed_host;
mod launch;
#[cfg(feature = "http")]
mod malware;
mod npx_cache;
mod orphans;
mod stage;
mod stderr;
mod stopping;
mod streams;
