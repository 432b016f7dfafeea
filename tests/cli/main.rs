//! The built command, run as a person or a program would run it.
#![cfg(all(feature = "cli", feature = "testkit"))]

mod call;
mod check;
mod pipe;
mod pipe_limits;
mod support;
mod usage;
mod watch;
