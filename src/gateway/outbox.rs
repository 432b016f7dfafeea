//! The messages that wait for a host to read them. Whoever sends never waits.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::util::lock::Lock;

/// What a host may fall behind by before it loses notifications.
const MAX_NOTICE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Outbox {
    queue: Lock<Queue>,
    taken: Notify,
}

#[derive(Default)]
struct Queue {
    /// Each with whether it is a notification.
    messages: VecDeque<(Bytes, bool)>,
    bytes: usize,
    notice_bytes: usize,
    is_closed: bool,
    /// The number of the newest reader, which alone gets messages, and whether it still exists.
    reader: (u64, bool),
    waker: Option<Waker>,
}

pub(super) struct Reader {
    outbox: Arc<Outbox>,
    number: u64,
}

impl Outbox {
    /// Queues a reply or a request. False if nobody will read it.
    pub fn send(&self, message: Bytes) -> bool {
        self.push(message, false)
    }

    /// Queues a notification, unless the host is too far behind.
    pub fn notify(&self, message: Bytes) -> bool {
        self.push(message, true)
    }

    /// Takes back a request. False if the reader already has it.
    pub fn withdraw(&self, request: &Bytes) -> bool {
        let queue = &mut *self.queue.lock();
        let index = queue.messages.iter().rposition(|(it, _)| it.as_ptr() == request.as_ptr());
        let withdrawn = index.and_then(|index| queue.messages.remove(index));
        withdrawn.inspect(|(request, _)| queue.bytes -= request.len()).is_some()
    }

    fn push(&self, message: Bytes, is_notice: bool) -> bool {
        self.change(|queue| {
            if queue.is_closed || (is_notice && queue.notice_bytes >= MAX_NOTICE_BYTES) {
                return false;
            }
            queue.bytes += message.len();
            queue.notice_bytes += if is_notice { message.len() } else { 0 };
            queue.messages.push_back((message, is_notice));
            true
        })
    }

    /// The reader gets what is queued, and then the end.
    pub fn close(&self) {
        self.change(|queue| queue.is_closed = true);
    }

    /// Ends any earlier reader, whose connection may be dead without our knowing.
    pub fn reader(self: &Arc<Self>) -> Reader {
        let number = self.change(|queue| {
            queue.reader = (queue.reader.0 + 1, true);
            queue.reader.0
        });
        Reader { outbox: self.clone(), number }
    }

    pub fn is_closed(&self) -> bool {
        self.queue.lock().is_closed
    }

    pub fn has_reader(&self) -> bool {
        self.queue.lock().reader.1
    }

    pub fn bytes(&self) -> usize {
        self.queue.lock().bytes
    }

    /// Waits until fewer than `limit` bytes are queued.
    pub async fn below(&self, limit: usize) {
        while self.bytes() >= limit {
            self.taken.notified().await;
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let (outcome, waker) = (change(&mut queue), queue.waker.take());
        drop(queue);
        waker.into_iter().for_each(Waker::wake);
        outcome
    }
}

impl Reader {
    pub fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let queue = &mut *self.outbox.queue.lock();
        if queue.reader.0 != self.number {
            return Poll::Ready(None);
        }
        let Some((message, is_notice)) = queue.messages.pop_front() else {
            queue.waker = Some(cx.waker().clone());
            return if queue.is_closed { Poll::Ready(None) } else { Poll::Pending };
        };
        queue.bytes -= message.len();
        queue.notice_bytes -= if is_notice { message.len() } else { 0 };
        self.outbox.taken.notify_one();
        Poll::Ready(Some(message))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let queue = &mut *self.outbox.queue.lock();
        if queue.reader.0 == self.number {
            (queue.reader.1, queue.waker) = (false, None);
        }
    }
}
