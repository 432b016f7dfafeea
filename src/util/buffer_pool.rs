//! Large buffers, kept for a moment so that the next large message needs no fresh pages.
//!
//! Allocators hand a large block back to the system when it is freed, and faulting it in again costs
//! more than all that is done with it.

use std::{mem, time::Duration};

use bytes::Bytes;

use crate::util::lock::Lock;

/// Allocators reuse smaller blocks well by themselves.
pub(crate) const LARGE_BYTES: usize = 128 << 10;
/// How long a large buffer waits for the next large message.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(1);
/// For the whole process: two messages of the default `max_message_bytes`.
const MAX_KEPT_BYTES: usize = 64 << 20;

static POOL: Pool = Pool::new();

/// An empty buffer with room for `capacity` bytes.
pub(crate) fn take(capacity: usize) -> Vec<u8> {
    POOL.take(capacity)
}

/// The parts as one text, in a buffer from the pool.
pub(crate) fn concat(parts: &[&str]) -> String {
    let empty = take(parts.iter().map(|part| part.len()).sum());
    let mut text = String::from_utf8(empty).unwrap_or_default();
    parts.iter().for_each(|part| text.push_str(part));
    text
}

/// Returns a buffer to the pool, if it is worth keeping.
pub(crate) fn give(buffer: impl Into<Vec<u8>>) {
    POOL.give(buffer.into());
}

/// Shares a buffer, which returns to the pool when the last clone is dropped.
pub(crate) fn share(buffer: Vec<u8>) -> Bytes {
    POOL.share(buffer)
}

/// Starts to keep buffers, unless another guard already does.
pub(crate) fn enable() -> Option<PoolGuard> {
    POOL.enable()
}

/// `None` while there is no guard that would free the buffers.
struct Pool(Lock<Option<Vec<Vec<u8>>>>);

/// Buffers are kept only while this exists, and are freed with it.
pub(crate) struct PoolGuard(&'static Pool);

struct Pooled(Vec<u8>, &'static Pool);

impl Pool {
    const fn new() -> Self {
        Self(Lock::new(None))
    }

    fn take(&self, capacity: usize) -> Vec<u8> {
        // A result that the host holds on to must not pin a far larger buffer.
        let fits = |spare: &Vec<u8>| (capacity..=capacity * 2).contains(&spare.capacity());
        if capacity < LARGE_BYTES {
            Vec::with_capacity(capacity)
        } else if let Some(kept) = &mut *self.0.lock()
            && let Some(index) = kept.iter().rposition(fits)
        {
            kept.remove(index)
        } else {
            // The margin lets it serve the next message too, which is rarely of the very same size.
            Vec::with_capacity(capacity + capacity / 2)
        }
    }

    fn give(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() >= LARGE_BYTES
            && let Some(kept) = &mut *self.0.lock()
            && kept.iter().chain([&buffer]).map(Vec::capacity).sum::<usize>() <= MAX_KEPT_BYTES
        {
            buffer.clear();
            kept.push(buffer);
        }
    }

    fn share(&'static self, buffer: Vec<u8>) -> Bytes {
        match buffer.capacity() {
            ..LARGE_BYTES => buffer.into(),
            _ => Bytes::from_owner(Pooled(buffer, self)),
        }
    }

    fn enable(&'static self) -> Option<PoolGuard> {
        let mut kept = self.0.lock();
        kept.is_none().then(|| {
            *kept = Some(Vec::new());
            PoolGuard(self)
        })
    }
}

impl Drop for PoolGuard {
    fn drop(&mut self) {
        let _freed_outside_the_lock = self.0.0.lock().take();
    }
}

impl AsRef<[u8]> for Pooled {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        self.1.give(mem::take(&mut self.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(pool: &Pool) -> usize {
        pool.0.lock().as_ref().map_or(0, Vec::len)
    }

    #[test]
    fn a_buffer_is_lent_again_empty_and_only_after_its_last_reader() {
        static POOL: Pool = Pool::new();
        let _guard = POOL.enable();
        let message = POOL.share(vec![1; 4 * LARGE_BYTES]);
        let part = message.slice(..1);
        drop(message);
        assert_eq!(kept(&POOL), 0);
        let address = part.as_ptr();
        drop(part);
        assert!(POOL.take(LARGE_BYTES).capacity() < 4 * LARGE_BYTES, "it is far too large");
        let again = POOL.take(3 * LARGE_BYTES);
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }

    #[test]
    fn the_pool_is_bounded_and_empties_with_its_guard() {
        static POOL: Pool = Pool::new();
        let give_back = || drop(POOL.share(Vec::with_capacity(MAX_KEPT_BYTES / 2)));
        let guard = POOL.enable();
        assert!(POOL.enable().is_none());
        (0..3).for_each(|_| give_back());
        assert_eq!(kept(&POOL), 2);
        drop(guard);
        give_back();
        assert_eq!(kept(&POOL), 0);
    }
}
