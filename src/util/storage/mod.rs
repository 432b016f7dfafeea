//! Files: capped reads, atomic writes, and the place of the state directory.
//!
//! Everything here blocks, so async callers go through `unwind::blocking`.

mod location;
mod read;
mod unused;
mod write;

pub(crate) use location::state_dir;
#[cfg_attr(not(feature = "stdio"), allow(unused_imports))]
pub(crate) use read::{read_capped, read_text, read_to_limit};
pub(crate) use unused::{remove_unused, touch};
#[cfg(any(feature = "stdio", feature = "oauth", feature = "gateway"))]
pub(crate) use write::create_private_dir;
#[cfg(any(feature = "stdio", feature = "oauth"))]
pub(crate) use write::private_file;
#[cfg(feature = "cli")]
pub(crate) use write::replace_if;
pub(crate) use write::{Durability, replace};
