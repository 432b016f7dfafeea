//! Files that outlive the host: where they go, and how they are written.
//!
//! Everything here blocks, so async callers go through `spawn_blocking`.

mod files;
mod location;

pub(crate) use files::{Durability, create_private_dir, private_file, read_capped, replace};
pub(crate) use location::{home_dir, state_dir};
