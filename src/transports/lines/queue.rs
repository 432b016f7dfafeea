//! The bounded queue between those who send and the task that writes.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Waker},
};

use bytes::Bytes;
use tokio::sync::Semaphore;

use crate::{
    policy::{Failure, FailureKind},
    transports::{Outgoing, Ticket},
    util::lock::Lock,
};

/// How much may wait for a server that is not reading. A larger message waits alone.
pub(super) const CAPACITY_BYTES: usize = 4 << 20;
/// What even the smallest message counts as, which bounds their number too.
const LEAST_BYTES: usize = 1 << 10;
/// The slots that an empty queue keeps. A burst's worth beyond that is given back.
pub(super) const KEPT_SLOTS: usize = 64;

/// A message that waits to be written.
pub(super) struct Line {
    pub body: Bytes,
    pub ticket: Ticket,
}

impl From<Outgoing> for Line {
    fn from(message: Outgoing) -> Self {
        Self { body: message.body, ticket: message.ticket }
    }
}

impl Line {
    /// The room that it takes in the queue.
    pub fn weight(&self) -> u32 {
        self.body.len().clamp(LEAST_BYTES, CAPACITY_BYTES) as u32
    }
}

pub(crate) struct Queue {
    /// Fair, so that a large message is not starved by small ones.
    room: Semaphore,
    waiting: Lock<Waiting>,
}

#[derive(Default)]
struct Waiting {
    lines: VecDeque<Line>,
    writer: Option<Waker>,
}

impl Queue {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { room: Semaphore::new(CAPACITY_BYTES), waiting: Lock::default() })
    }

    /// Gives the line back if it would have to wait.
    pub(super) fn try_push(&self, line: Line) -> Result<(), Line> {
        let Ok(room) = self.room.try_acquire_many(line.weight()) else { return Err(line) };
        room.forget();
        self.wake_writer(Some(line));
        Ok(())
    }

    pub(super) async fn push(&self, line: Line) -> Result<(), Failure> {
        let closed =
            |_| Failure::new(FailureKind::Closed, "the connection to the server is closed");
        self.room.acquire_many(line.weight()).await.map_err(closed)?.forget();
        self.wake_writer(Some(line));
        Ok(())
    }

    /// Refuses further messages, and tells the writer to finish.
    pub(super) fn close(&self) {
        self.room.close();
        self.wake_writer(None);
    }

    /// Moves every line to `taken`, and asks to be woken for the next. False once it is closed.
    pub(super) fn take(&self, taken: &mut VecDeque<Line>, cx: &Context<'_>) -> bool {
        let mut waiting = self.waiting.lock();
        taken.append(&mut waiting.lines);
        waiting.lines.shrink_to(KEPT_SLOTS);
        if !waiting.writer.as_ref().is_some_and(|writer| writer.will_wake(cx.waker())) {
            waiting.writer = Some(cx.waker().clone());
        }
        !self.room.is_closed()
    }

    /// Frees the room of lines that were written or dropped.
    pub(super) fn free(&self, weight: u32) {
        self.room.add_permits(weight as usize);
    }

    fn wake_writer(&self, line: Option<Line>) {
        let mut waiting = self.waiting.lock();
        waiting.lines.extend(line);
        let writer = waiting.writer.take();
        drop(waiting);
        if let Some(writer) = writer {
            writer.wake();
        }
    }
}
