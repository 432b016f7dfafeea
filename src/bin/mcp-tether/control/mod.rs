//! `status`, `logs` and `restart`, and the side of `serve` that answers them.
//!
//! There is no daemon. Each `serve` listens on a `socket` of its own in the user's `directory`. The
//! `commands` go through `ask`, which sends one request to every socket there, and each `serve`
//! replies in `answer`. `wire` is what they say to each other. `--watch` uses `restart` too.

mod answer;
mod ask;
mod commands;
mod directory;
mod restart;
#[cfg_attr(unix, path = "socket/unix.rs")]
#[cfg_attr(windows, path = "socket/windows.rs")]
mod socket;
mod wire;

pub use self::{
    answer::keep_answering,
    commands::{logs, restart, status},
    restart::restart_at_changes,
};
