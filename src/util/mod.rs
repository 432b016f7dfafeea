//! What knows nothing of MCP: time, files, secrets, and small helpers.
//!
//! Each part is used on its own. `clock` drives the pure `countdown`, `storage` finds its directory
//! through `host_env`, and `redaction` splits scripts with `shell`.

pub(crate) mod printable;

#[cfg(feature = "runtime")]
pub(crate) mod buffer_pool;
#[cfg(feature = "runtime")]
pub(crate) mod clock;
#[cfg(any(test, feature = "runtime"))]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) mod countdown;
#[cfg(feature = "runtime")]
pub(crate) mod host_env;
#[cfg(feature = "runtime")]
pub(crate) mod lock;
#[cfg(any(feature = "oauth", feature = "gateway"))]
pub(crate) mod random;
#[cfg(feature = "runtime")]
pub(crate) mod redaction;
#[cfg(feature = "stdio")]
pub(crate) mod shell;
#[cfg(feature = "runtime")]
pub(crate) mod spawn;
#[cfg(feature = "runtime")]
pub(crate) mod storage;
#[cfg(feature = "runtime")]
pub(crate) mod unwind;
