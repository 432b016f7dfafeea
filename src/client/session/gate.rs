//! The lock around one session's pure decisions. Every call passes it, and reports to it.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;

use crate::{
    policy::{
        RecycleReason,
        admission::{Caller, Entry, Occupancy},
        liveness::{CallEnd, Liveness},
    },
    states::{
        Connected, Health,
        supervision::{self, Awaited, Review},
    },
    util::{clock::now, lock::Lock},
};

pub(crate) struct Gate {
    record: Lock<Record>,
    pub health: Health,
    /// Wakes the supervisor and the waiting calls. Steady calls never do.
    changed: Arc<Notify>,
}

struct Record {
    occupancy: Occupancy,
    liveness: Liveness,
    keepalive_waits: bool,
    recycling_waits: bool,
    silence_waits: bool,
}

impl Record {
    fn entry(&self, caller: Caller) -> Entry {
        self.occupancy.entry(self.liveness.holds_calls(), caller == Caller::Task)
    }
}

impl Gate {
    pub(super) fn new(keepalive_timeout: Duration, changed: Arc<Notify>) -> Self {
        let (occupancy, liveness) = (Occupancy::default(), Liveness::new(keepalive_timeout));
        let record = Record {
            occupancy,
            liveness,
            keepalive_waits: false,
            recycling_waits: false,
            silence_waits: false,
        };
        Self { record: Lock::new(record), health: Health::default(), changed }
    }

    pub fn entry(&self, caller: Caller) -> Entry {
        self.record.lock().entry(caller)
    }

    /// Lets a call in, if the gate is open. It must then [`leave`](Self::leave).
    pub fn enter(&self, caller: Caller) -> bool {
        let mut record = self.record.lock();
        (record.entry(caller) == Entry::Open).then(|| record.occupancy.enter()).is_some()
    }

    pub fn leave(&self) {
        let mut record = self.record.lock();
        if record.occupancy.leave(now()) && std::mem::take(&mut record.recycling_waits) {
            drop(record);
            self.changed.notify_waiters();
        }
    }

    pub(super) fn close(&self) {
        self.record.lock().occupancy.close();
    }

    pub(super) fn end_for(&self, reason: RecycleReason) {
        self.record.lock().occupancy.end_for(reason);
        self.changed.notify_waiters();
    }

    pub(super) fn review<S>(
        &self,
        state: &Connected<S>,
        awaited: impl FnOnce() -> Awaited,
    ) -> Review {
        let Record { occupancy, liveness, keepalive_waits, recycling_waits, silence_waits } =
            &mut *self.record.lock();
        // A call opens its task before it leaves, so the count is read under the lock.
        let review = supervision::review(state, liveness, occupancy, awaited(), now());
        (*keepalive_waits, *recycling_waits) = (review.keepalive_waits, review.recycling_waits);
        *silence_waits = review.silence_waits;
        review
    }

    pub fn call_sent(&self) {
        let mut record = self.record.lock();
        record.liveness.call_sent(now());
        if std::mem::take(&mut record.silence_waits) {
            drop(record);
            self.changed.notify_waiters();
        }
    }

    /// Says whether the server is now under suspicion, and whether the session is lost.
    pub fn call_ended(&self, end: CallEnd) -> (bool, bool) {
        self.report_end(|liveness| (liveness.call_ended(end, now()), liveness.is_lost()))
    }

    /// Reports the end of a call or a probe, which an overdue keepalive may be waiting for.
    pub(super) fn report_end<T>(&self, event: impl FnOnce(&mut Liveness) -> T) -> T {
        self.update(event, true)
    }

    pub fn report<T>(&self, event: impl FnOnce(&mut Liveness) -> T) -> T {
        self.update(event, false)
    }

    fn update<T>(&self, event: impl FnOnce(&mut Liveness) -> T, is_end: bool) -> T {
        let mut record = self.record.lock();
        let was_holding = record.liveness.holds_calls();
        let outcome = event(&mut record.liveness);
        // An answer that comes after the loss proves nothing.
        let is_first_proof = record.liveness.is_proven()
            && !self.health.is_proven()
            && record.entry(Caller::Call) != Entry::Closed;
        if is_first_proof {
            self.health.prove();
        }
        let is_released = was_holding && !record.liveness.holds_calls();
        if (is_end && std::mem::take(&mut record.keepalive_waits)) || is_first_proof || is_released
        {
            drop(record);
            self.changed.notify_waiters();
        }
        outcome
    }
}
