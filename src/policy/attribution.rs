//! Which call has caused a server request? We name one only if nothing else can have.

use std::collections::BTreeSet;

/// A server that honours cancellation never replies, so the list would grow for ever.
const MAX_REMEMBERED: usize = 1024;

/// The work in one session that the host no longer awaits, and that may still be running.
#[derive(Clone, Debug, Default)]
pub(crate) struct Abandoned {
    calls: BTreeSet<u64>,
    /// Some of it will never be known to have ended.
    is_lasting: bool,
}

impl Abandoned {
    pub fn add_call(&mut self, id: u64) {
        if self.calls.len() < MAX_REMEMBERED {
            self.calls.insert(id);
        } else {
            self.is_lasting = true;
        }
    }

    /// A task that nobody polls any more.
    pub fn add_task(&mut self) {
        self.is_lasting = true;
    }

    /// True if that was an abandoned call, which has now ended.
    pub fn replied(&mut self, id: u64) -> bool {
        self.calls.remove(&id)
    }

    /// The one call in flight, if nothing else can have asked.
    pub fn sole<T>(&self, mut in_flight: impl Iterator<Item = T>, open_tasks: usize) -> Option<T> {
        let is_alone = self.calls.is_empty() && !self.is_lasting && open_tasks == 0;
        in_flight.next().filter(|_| is_alone && in_flight.next().is_none())
    }
}
