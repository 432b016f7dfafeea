//! The properties of the decisions. Each check drives the real value through a script of bytes, and
//! panics when a promise is broken. Property tests, exhaustive searches and fuzzing share them.

pub(crate) mod admission;
pub(crate) mod countdown;
pub(crate) mod delivery;
pub(crate) mod liveness;
pub(crate) mod task;
#[cfg(test)]
mod tests;

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

/// Any instant serves, as long as there is room before it.
fn at(seconds: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(seconds)
}

fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

fn bit(byte: u8, index: u8) -> bool {
    byte >> index & 1 == 1
}
