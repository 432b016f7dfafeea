//! Servers as real child processes.

#![cfg(all(feature = "stdio", feature = "testkit"))]

#[cfg(target_os = "linux")]
mod containers;
#[cfg(target_os = "linux")]
mod detached;
mod environment;
#[cfg(unix)]
mod grace;
mod hooks;
mod host_process;
mod launch;
mod launch_hook;
#[cfg(feature = "http")]
mod malware;
mod npx_cache;
mod orphans;
#[cfg(unix)]
mod stderr;
#[cfg(unix)]
mod stopping;
#[cfg(unix)]
mod streams;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(windows)]
mod windows;
