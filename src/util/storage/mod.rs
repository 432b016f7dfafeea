//! Files: capped reads, atomic writes, and the place of the state directory.
//!
//! Everything here blocks, so async callers go through `unwind::blocking`.

mod location;
mod read;
mod unused;
mod write;

#[cfg(feature = "cli")]
pub use self::{location::state_dir_in_home, write::create_private_dir};
pub(crate) use self::{location::*, read::*, unused::*, write::*};
