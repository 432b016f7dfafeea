//! The built command, run as a person or a program would run it.
#![cfg(all(feature = "cli", feature = "testkit"))]

mod call;
mod check;
#[cfg(unix)]
mod control;
#[cfg(target_os = "linux")]
mod descriptors;
mod dialog;
mod lists;
#[cfg(target_os = "linux")]
mod memory;
mod pipe;
mod pipe_limits;
mod serve;
mod support;
mod usage;
mod watch;
mod wrap;
