//! The gate that every call passes, and the probes that find out whether the server is alive.
//!
//! The gate is the lock around one session's pure decisions. Calls report to it, and this file
//! sends the probes that it asks for.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, time::sleep};

use super::{Connection, exchange::failure_of, pending::Role};
use crate::{
    client::error::Delivery,
    policy::{
        Failure, FailureKind, RecycleReason,
        admission::{Caller, Entry, Occupancy},
        delivery::is_throttle,
        liveness::{AfterProbe, CallEnd, Liveness, Probe, ProbeEnd},
    },
    protocol::{List, Method, RequestBuilder},
    states::{
        Connected, Health,
        supervision::{self, Awaited, Review},
    },
    util::{clock::now, lock::Lock},
};

/// Keeps a list that fails at once from being sent in a busy loop.
const PAUSE_BETWEEN_LISTS: Duration = Duration::from_secs(1);

impl Connection {
    /// Does what is due in `state`, which holds this session.
    pub fn review<S>(&self, state: &Connected<S>) -> Review {
        let host = !self.serving.lock().is_empty() || self.server.context.clock.stands_still();
        let updates = self.server.has_subscribers();
        let review = {
            let Record { occupancy, liveness, review } = &mut *self.gate.record.lock();
            // A call opens its task before it leaves, so the count is read under the lock.
            let awaited = Awaited {
                open_tasks: self.server.tasks.count(Some(self.task_form())),
                host,
                updates,
            };
            *review = supervision::review(state, liveness, occupancy, awaited, now());
            *review
        };
        self.start_probe(review.probe);
        review
    }

    /// Holds new calls back at once. The future resolves when no call and no task is left, or the
    /// session has ended.
    pub fn drain(self: Arc<Self>) -> impl Future<Output = ()> {
        self.gate.record.lock().occupancy.drain();
        async move {
            // A call opens its task before it leaves, so the count is read under the lock.
            let is_drained =
                || self.gate.record.lock().occupancy.is_drained(self.server.tasks.count(None));
            self.server.until(|| (self.has_ended() || is_drained()).then_some(())).await;
        }
    }

    /// A suspicion starts a probe whether or not anyone supervises, since new calls wait for it.
    pub(super) fn call_ended(&self, end: CallEnd) {
        let (is_suspect, is_lost) = self.gate.call_ended(end);
        if is_lost {
            self.lose();
        } else if is_suspect {
            self.close_idle_connections();
            self.start_probe(self.gate.report(|liveness| liveness.start_probe(false)));
        }
    }

    pub(super) fn heard(&self) {
        self.gate.report(|liveness| liveness.heard(now()));
    }

    fn start_probe(&self, probe: Option<Probe>) {
        if let Some(probe) = probe {
            self.spawn(|session| async move { session.probe(probe).await });
        }
    }

    async fn probe(&self, mut probe: Probe) {
        loop {
            let (end, failure) = self.send_probe(probe).await;
            if end == ProbeEnd::Unanswered {
                self.close_idle_connections();
            }
            *self.failed_probe.lock() = failure;
            probe = match self.gate.report_end(|liveness| liveness.probe_ended(end, now())) {
                AfterProbe::Send(probe) => probe,
                AfterProbe::Pause => {
                    sleep(PAUSE_BETWEEN_LISTS).await;
                    self.gate.report(Liveness::resend)
                }
                AfterProbe::Lost => return self.lose(),
                AfterProbe::Done => return,
            };
        }
    }

    fn lose(&self) {
        let failure = self.failed_probe.lock().clone();
        failure.filter(|_| !self.has_ended()).into_iter().for_each(|it| self.abort(it));
    }

    async fn send_probe(&self, probe: Probe) -> (ProbeEnd, Option<Failure>) {
        let method = self.probe_method(probe);
        let limit = self.server.settings().keepalive_timeout;
        let mut builder = RequestBuilder::new(method);
        let reply = self.ask(self.sending(&mut builder, Role::Probe));
        let error = match self.server.context.clock.within(limit, reply).await {
            Some(Ok(_)) => return (ProbeEnd::Result, None),
            Some(Err(error)) => error,
            None => {
                let message =
                    format!("the server hangs: it answered no keepalive probe within {limit:?}");
                let failure = self.explained(Failure::new(FailureKind::Timeout, message));
                return (ProbeEnd::Unanswered, Some(failure));
            }
        };
        let failure = failure_of(method.name, &error);
        let end = match error.delivery() {
            Delivery::Answered => ProbeEnd::Refused,
            _ if is_throttle(&failure) => ProbeEnd::Throttled,
            _ => ProbeEnd::Unanswered,
        };
        (end, Some(failure))
    }

    fn probe_method(&self, probe: Probe) -> Method {
        let lists = [List::TOOLS, List::PROMPTS, List::RESOURCES];
        match probe {
            Probe::Ping if self.is_stateless() => Method::DISCOVER,
            Probe::Ping => Method::PING,
            Probe::List => {
                lists.into_iter().find(|list| self.offers(*list)).unwrap_or(List::TOOLS).method
            }
        }
    }

    fn close_idle_connections(&self) {
        self.channel.get().inspect(|channel| channel.close_idle_connections());
    }
}

pub(crate) struct Gate {
    record: Lock<Record>,
    pub health: Health,
    /// Wakes the supervisor and the waiting calls. Steady calls never do.
    changed: Arc<Notify>,
}

struct Record {
    occupancy: Occupancy,
    liveness: Liveness,
    /// The latest, which says what the supervisor wants to be woken for.
    review: Review,
}

impl Record {
    fn entry(&self, caller: Caller) -> Entry {
        self.occupancy.entry(self.liveness.holds_calls(), caller == Caller::Task)
    }
}

impl Gate {
    pub(super) fn new(keepalive_timeout: Duration, changed: Arc<Notify>) -> Self {
        let (occupancy, liveness) = (Occupancy::default(), Liveness::new(keepalive_timeout));
        let record = Record { occupancy, liveness, review: Review::default() };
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
        let was_last = record.occupancy.leave(now());
        if was_last
            && (std::mem::take(&mut record.review.recycling_waits)
                || record.occupancy.is_drained(0))
        {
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

    pub fn call_sent(&self) {
        let mut record = self.record.lock();
        record.liveness.call_sent(now());
        if std::mem::take(&mut record.review.silence_waits) {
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
        if (is_end && std::mem::take(&mut record.review.keepalive_waits))
            || is_first_proof
            || is_released
        {
            drop(record);
            self.changed.notify_waiters();
        }
        outcome
    }
}
