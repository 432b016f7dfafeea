//! How much of the gateway's memory, and of a shared server, one host may take.
//!
//! A host may hold no more than a part of what is still free. So the first host that stalls takes a
//! part, the next a part of the rest, and some is always left for a host that holds nothing.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;

use crate::util::buffer_pool;

/// For the messages of all hosts: open requests, and what they have yet to read.
const BUDGET: usize = 512 << 20;
/// The last part of it is only for hosts that hold little.
const RESERVE: usize = 128 << 20;
const LITTLE: usize = 256 << 10;
/// A message also takes a task or a place in a queue.
const OVERHEAD: usize = 256;
/// As many calls as one server runs at once by default.
const CALLS: usize = 1024;

/// What bytes are held for. The later in this order, the sooner it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    /// The short error that stands in for a reply. Their number is bounded by the open requests.
    Refusal,
    Reply,
    Request,
    Notification,
}

/// Whether a host that holds `own` of `all` bytes may take `more`.
fn fits(purpose: Use, more: usize, own: usize, all: usize) -> bool {
    let parts = match purpose {
        Use::Refusal => return true,
        Use::Reply => 1,
        Use::Request => 4,
        Use::Notification => 8,
    };
    let free = (BUDGET - RESERVE).saturating_sub(all);
    own + more <= free / parts || (own + more <= LITTLE && all + more <= BUDGET)
}

/// Whether a host that has `own` of `all` the open calls of a shared server may make another.
pub(super) fn has_room_for_call(own: usize, all: usize) -> bool {
    own < CALLS.saturating_sub(all)
}

/// One host's part of the budget.
#[derive(Default)]
pub(super) struct Share {
    own: AtomicUsize,
    all: Arc<AtomicUsize>,
}

/// Bytes that count against a share until this is dropped.
pub(super) struct Charge(Arc<Share>, usize);

/// A message that counts for as long as any part of it is in memory.
struct Charged {
    text: String,
    _charge: Charge,
}

impl Share {
    /// Another host's share of the same budget.
    pub fn sibling(&self) -> Arc<Self> {
        Arc::new(Self { own: 0.into(), all: self.all.clone() })
    }

    pub fn charge(self: &Arc<Self>, purpose: Use, bytes: usize) -> Option<Charge> {
        let more = bytes + OVERHEAD;
        let (own, all) = (self.own.fetch_add(more, Relaxed), self.all.fetch_add(more, Relaxed));
        Some(Charge(self.clone(), more)).filter(|_| fits(purpose, more, own, all))
    }

    pub fn hold(self: &Arc<Self>, purpose: Use, text: String) -> Option<Bytes> {
        Some(Bytes::from_owner(Charged { _charge: self.charge(purpose, text.len())?, text }))
    }

    /// Whether there is room to keep what has been sent, in case its connection was dead.
    pub fn may_keep_sent(&self) -> bool {
        self.all.load(Relaxed) <= BUDGET / 4
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.own.fetch_sub(self.1, Relaxed);
        self.0.all.fetch_sub(self.1, Relaxed);
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        buffer_pool::give(std::mem::take(&mut self.text));
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::{super::message::MAX_MESSAGE_BYTES, *};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn stalled_hosts_stay_within_the_budget_and_leave_room_for_another(
            takes in prop::collection::vec(
                (0..100usize, select(&[Use::Reply, Use::Request, Use::Notification][..]), 0..26u32),
                0..2000,
            ),
        ) {
            let first = Share::default();
            let shares = Vec::from_iter((0..100).map(|_| first.sibling()));
            let take = |(host, purpose, power): &(usize, Use, u32)| shares[*host].charge(*purpose, 1 << power);
            let held = Vec::from_iter(takes.iter().filter_map(take));
            prop_assert!(held.iter().map(|it| it.1).sum::<usize>() <= BUDGET);
            prop_assert!(first.sibling().charge(Use::Request, 100_000).is_some());
            drop(held);
            prop_assert!(shares[0].charge(Use::Request, MAX_MESSAGE_BYTES).is_some());
            prop_assert_eq!(first.all.load(Relaxed), 0);
        }
    }

    #[test]
    fn each_greedy_host_gets_half_of_the_calls_that_are_left() {
        let mut all = 0;
        let taken = [(); 4].map(|()| {
            let own = (0..).find(|own| !has_room_for_call(*own, all + own)).unwrap();
            all += own;
            own
        });
        assert_eq!(taken, [512, 256, 128, 64]);
    }
}
