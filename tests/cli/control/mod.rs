//! `status`, `logs` and `restart`, and the flags of `serve` that start and stop its servers.

mod host;
mod lazy;
mod restart;
mod sockets;
mod status;
mod watch;
