//! The gate that every call passes, and the record of use that the lifecycle decides on.

use std::sync::Arc;

use tokio::{sync::Notify, time::Instant};

use super::Session;
use crate::{lock::Lock, policy::Failure};

#[derive(Default)]
pub(crate) struct Gate {
    record: Lock<Record>,
    /// Wakes the lifecycle task. Steady calls never do.
    changed: Notify,
}

#[derive(Default)]
struct Record {
    activity: Activity,
    closed: bool,
    report_quiet: bool,
}

/// What has happened in a session, at one moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Activity {
    pub in_flight: usize,
    /// How many calls have been let in.
    pub admitted: u64,
    pub last_call_end: Option<Instant>,
    /// When a call or a probe was last answered, or a probe was put off.
    pub last_answer: Option<Instant>,
    pub proven: bool,
    /// A call has timed out since the last probe that counted.
    pub suspect: bool,
    pub loss: Option<Failure>,
}

/// A call's right to use a session. While one exists, the session is not probed or recycled.
pub(crate) struct Permit(Arc<Session>);

impl Permit {
    pub fn take(session: &Arc<Session>) -> Option<Self> {
        let mut record = session.gate.record.lock();
        (!record.closed).then(|| {
            record.activity.in_flight += 1;
            record.activity.admitted += 1;
            Self(session.clone())
        })
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.0
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let gate = &self.0.gate;
        let mut record = gate.record.lock();
        record.activity.in_flight -= 1;
        record.activity.last_call_end = Some(Instant::now());
        if record.activity.in_flight == 0 && std::mem::take(&mut record.report_quiet) {
            gate.changed.notify_one();
        }
    }
}

impl Gate {
    pub fn activity(&self) -> Activity {
        self.record.lock().activity.clone()
    }

    pub fn is_open(&self) -> bool {
        !self.record.lock().closed
    }

    /// Resolves after a proof, a timeout, a loss, or the quiet that was asked for.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Asks to be woken when no call is in flight.
    pub fn report_quiet(&self) {
        let mut record = self.record.lock();
        record.report_quiet = record.activity.in_flight > 0;
        if !record.report_quiet {
            self.changed.notify_one();
        }
    }

    /// Lets no more calls in.
    pub fn close(&self) {
        self.record.lock().closed = true;
    }

    /// Closes the gate, unless a call was in flight at `seen` or has come since.
    pub fn close_if_unused(&self, seen: &Activity) -> bool {
        let mut record = self.record.lock();
        let unused = seen.in_flight == 0 && record.activity.admitted == seen.admitted;
        record.closed |= unused;
        unused
    }

    pub(super) fn report_answer(&self) {
        let activity = &mut self.record.lock().activity;
        activity.last_answer = Some(Instant::now());
        if activity.loss.is_none() && !std::mem::replace(&mut activity.proven, true) {
            self.changed.notify_one();
        }
    }

    pub(super) fn report_timeout(&self) {
        self.record.lock().activity.suspect = true;
        self.changed.notify_one();
    }

    /// No probe is needed for another interval.
    pub(super) fn report_probed(&self) {
        let activity = &mut self.record.lock().activity;
        activity.last_answer = Some(Instant::now());
        activity.suspect = false;
    }

    pub(super) fn report_loss(&self, failure: &Failure) {
        let mut record = self.record.lock();
        record.closed = true;
        record.activity.loss.get_or_insert_with(|| failure.clone());
        self.changed.notify_one();
    }
}
