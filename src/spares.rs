//! Large buffers, kept for a moment so that the next large message needs no fresh pages.
//!
//! Allocators hand a large block back to the system when it is freed, and faulting it in again costs
//! more than all that is done with it.

use std::{mem, time::Duration};

use bytes::Bytes;

use crate::lock::Lock;

/// Allocators reuse smaller blocks well by themselves.
pub(crate) const LARGE_BYTES: usize = 128 << 10;
/// How long a large buffer waits for the next large message.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(1);
/// For the whole process: a few messages of the default `max_message_bytes`.
const MAX_KEPT_BYTES: usize = 64 << 20;

static SPARES: Spares = Spares::new();

/// An empty buffer with room for `capacity` bytes.
pub(crate) fn take(capacity: usize) -> Vec<u8> {
    SPARES.take(capacity)
}

/// Shares a buffer, which becomes a spare when the last clone is dropped.
pub(crate) fn share(buffer: Vec<u8>) -> Bytes {
    SPARES.share(buffer)
}

/// Starts to keep spares, unless someone else has.
pub(crate) fn keep() -> Option<Keeping> {
    SPARES.keep()
}

/// `None` while nobody has undertaken to free them.
struct Spares(Lock<Option<Vec<Vec<u8>>>>);

/// Spares are kept only while this exists, and are freed with it.
pub(crate) struct Keeping(&'static Spares);

struct Loan(Vec<u8>, &'static Spares);

impl Spares {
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

    fn share(&'static self, buffer: Vec<u8>) -> Bytes {
        match buffer.capacity() {
            ..LARGE_BYTES => buffer.into(),
            _ => Bytes::from_owner(Loan(buffer, self)),
        }
    }

    fn keep(&'static self) -> Option<Keeping> {
        let mut kept = self.0.lock();
        kept.is_none().then(|| {
            *kept = Some(Vec::new());
            Keeping(self)
        })
    }
}

impl Drop for Keeping {
    fn drop(&mut self) {
        let _freed_outside_the_lock = self.0.0.lock().take();
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Self(buffer, spares) = self;
        if let Some(kept) = &mut *spares.0.lock()
            && kept.iter().chain([&*buffer]).map(Vec::capacity).sum::<usize>() <= MAX_KEPT_BYTES
        {
            buffer.clear();
            kept.push(mem::take(buffer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(spares: &Spares) -> usize {
        spares.0.lock().as_ref().map_or(0, Vec::len)
    }

    #[test]
    fn a_buffer_is_lent_again_empty_and_only_after_its_last_reader() {
        static SPARES: Spares = Spares::new();
        let _keeping = SPARES.keep();
        let message = SPARES.share(vec![1; 4 * LARGE_BYTES]);
        let part = message.slice(..1);
        drop(message);
        assert_eq!(kept(&SPARES), 0);
        let address = part.as_ptr();
        drop(part);
        assert!(SPARES.take(LARGE_BYTES).capacity() < 4 * LARGE_BYTES, "it is far too large");
        let again = SPARES.take(3 * LARGE_BYTES);
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }

    #[test]
    fn spares_are_bounded_and_go_with_their_keeper() {
        static SPARES: Spares = Spares::new();
        let give_back = || drop(SPARES.share(Vec::with_capacity(MAX_KEPT_BYTES / 2)));
        let keeping = SPARES.keep();
        assert!(SPARES.keep().is_none());
        (0..3).for_each(|_| give_back());
        assert_eq!(kept(&SPARES), 2);
        drop(keeping);
        give_back();
        assert_eq!(kept(&SPARES), 0);
    }
}
