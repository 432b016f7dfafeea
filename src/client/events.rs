//! Ordered events for any number of listeners, none of which can hold up the sender.

use std::{
    collections::VecDeque,
    fmt,
    future::poll_fn,
    mem::{Discriminant, discriminant},
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use futures_core::Stream;

use crate::{
    client::session::ServerInfo,
    protocol::{Notice, Tool},
    states::Status,
    util::lock::Lock,
};

/// Changes of one server that a listener may fall behind by, beyond the room for notifications.
pub(crate) const QUEUED_CHANGES: usize = 1024;
/// What a listener may fall behind by before it loses a server's notifications.
const MAX_NOTICES: usize = 1024;
const MAX_NOTICE_BYTES: usize = 16 << 20;
/// Beyond this much of unread tools and sessions, a server's new ones replace its old ones.
const MAX_SNAPSHOT_BYTES: usize = 16 << 20;

/// Something that happened to one server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// It entered a state.
    State(Status),
    /// Its published tools changed. The list is empty when they are withdrawn.
    Tools(Arc<[Tool]>),
    /// A new session began, so whatever the server held in memory is gone.
    Session(Arc<ServerInfo>),
    /// It sent a notification.
    Notice(Notice),
    /// This listener fell behind, and lost that many events.
    Missed(u64),
}

/// What a broadcast needs to know of its events.
pub(crate) trait BroadcastEvent: Clone {
    fn missed(count: u64) -> Self;

    /// What happened, and to which of the broadcast's servers.
    fn of_server(&self) -> Option<(&str, &Event)>;
}

/// How much of an event a server has written.
#[derive(Clone, Copy)]
enum Size {
    Small,
    /// These are lost first, so that a flood hides no change of state.
    Notice(usize),
    /// The server's next event of the same kind outdates it.
    Snapshot(usize),
}

impl Size {
    fn of(event: &impl BroadcastEvent) -> Self {
        match event.of_server() {
            Some((_, Event::Notice(notice))) => Self::Notice(notice.bytes()),
            Some((_, Event::Session(info))) => Self::Snapshot(info.json.get().len()),
            Some((_, Event::Tools(tools))) => Self::Snapshot(tools.iter().map(Tool::bytes).sum()),
            _ => Self::Small,
        }
    }
}

fn subject(event: &impl BroadcastEvent) -> Option<(Discriminant<Event>, &str)> {
    event.of_server().map(|(server, event)| (discriminant(event), server))
}

impl BroadcastEvent for Event {
    fn missed(count: u64) -> Self {
        Self::Missed(count)
    }

    fn of_server(&self) -> Option<(&str, &Event)> {
        Some(("", self))
    }
}

struct Queue<T> {
    /// Each event, with how many were lost just before it.
    entries: VecDeque<(u64, T, Size)>,
    lost_since: u64,
    notifications: usize,
    notice_bytes: usize,
    snapshot_bytes: usize,
    closed: bool,
    waker: Option<Waker>,
}

impl<T: BroadcastEvent> Queue<T> {
    fn push(&mut self, event: T, size: Size, capacity: usize) {
        match size {
            Size::Small => {}
            Size::Notice(bytes) => {
                if self.notifications >= MAX_NOTICES || self.notice_bytes >= MAX_NOTICE_BYTES {
                    self.lost_since += 1;
                    return;
                }
                self.notifications += 1;
                self.notice_bytes += bytes;
            }
            Size::Snapshot(bytes) => {
                self.snapshot_bytes += bytes;
                while self.snapshot_bytes > MAX_SNAPSHOT_BYTES
                    && let Some(outdated) =
                        self.entries.iter().position(|(_, old, _)| subject(old) == subject(&event))
                {
                    self.lose(outdated);
                }
            }
        }
        self.entries.push_back((std::mem::take(&mut self.lost_since), event, size));
        if self.entries.len() > MAX_NOTICES + capacity {
            self.lose(0);
        }
    }

    fn lose(&mut self, index: usize) {
        let Some((lost, _)) = self.remove(index) else { return };
        *self.lost_before(index) += lost + 1;
    }
}

impl<T> Queue<T> {
    fn lost_before(&mut self, index: usize) -> &mut u64 {
        self.entries.get_mut(index).map_or(&mut self.lost_since, |(lost, ..)| lost)
    }

    fn remove(&mut self, index: usize) -> Option<(u64, T)> {
        let (lost, event, size) = self.entries.remove(index)?;
        match size {
            Size::Small => {}
            Size::Notice(bytes) => {
                self.notifications -= 1;
                self.notice_bytes -= bytes;
            }
            Size::Snapshot(bytes) => self.snapshot_bytes -= bytes,
        }
        Some((lost, event))
    }
}

/// The sending side. Dropping it ends each listener's stream, after what is queued.
pub(crate) struct Broadcast<T> {
    listeners: Vec<Weak<Lock<Queue<T>>>>,
    capacity: usize,
    closed: bool,
}

impl<T: BroadcastEvent> Broadcast<T> {
    /// `capacity` is the room for each listener beyond that for notifications.
    pub fn new(capacity: usize) -> Self {
        Self { listeners: Vec::new(), capacity, closed: false }
    }

    /// A new listener, which first hears `present`.
    pub fn listen(&mut self, present: impl IntoIterator<Item = T>) -> Events<T> {
        let queue = Arc::new(Lock::new(Queue {
            entries: present.into_iter().map(|event| (0, event, Size::Small)).collect(),
            lost_since: 0,
            notifications: 0,
            notice_bytes: 0,
            snapshot_bytes: 0,
            closed: self.closed,
            waker: None,
        }));
        self.listeners.retain(|listener| listener.strong_count() > 0);
        self.listeners.push(Arc::downgrade(&queue));
        Events { queue, missed: T::missed }
    }

    pub fn send(&mut self, event: &T) {
        let capacity = self.capacity;
        self.update(|queue| queue.push(event.clone(), Size::of(event), capacity));
    }
}

impl<T> Broadcast<T> {
    pub fn close(&mut self) {
        self.update(|queue| queue.closed = true);
        self.closed = true;
    }

    fn update(&mut self, change: impl Fn(&mut Queue<T>)) {
        if self.closed {
            return;
        }
        for listener in self.listeners.iter().filter_map(Weak::upgrade) {
            let mut queue = listener.lock();
            change(&mut queue);
            let waker = queue.waker.take();
            drop(queue);
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl<T> Drop for Broadcast<T> {
    fn drop(&mut self) {
        self.close();
    }
}

/// A stream of events, in order. It ends after shutdown, and does not keep a server running.
///
/// A listener that falls behind holds up nothing. It loses events, notifications first, and is told so.
pub struct Events<T = Event> {
    queue: Arc<Lock<Queue<T>>>,
    missed: fn(u64) -> T,
}

impl<T> Events<T> {
    /// The next event, or `None` when there will be no more. Cancel safe.
    pub async fn next(&mut self) -> Option<T> {
        poll_fn(|cx| self.poll(Some(cx.waker()))).await
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<T> {
        let Poll::Ready(event) = self.poll(None) else { return None };
        event
    }

    fn poll(&self, waker: Option<&Waker>) -> Poll<Option<T>> {
        let queue = &mut *self.queue.lock();
        let lost = queue.lost_before(0);
        if *lost > 0 {
            return Poll::Ready(Some((self.missed)(std::mem::take(lost))));
        }
        match queue.remove(0) {
            None if !queue.closed => {
                queue.waker = waker.cloned().or(queue.waker.take());
                Poll::Pending
            }
            next => Poll::Ready(next.map(|(_, event)| event)),
        }
    }
}

impl<T> Stream for Events<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.poll(Some(cx.waker()))
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("queued", &self.queue.lock().entries.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(events: &mut Events) -> String {
        let letter = |event| match event {
            Event::Missed(count) => format!("({count})"),
            Event::Notice(_) => "n".to_owned(),
            _ => "t".to_owned(),
        };
        std::iter::from_fn(|| events.try_next()).map(letter).collect()
    }

    #[test]
    fn a_flood_of_notices_hides_no_other_event_and_each_gap_is_reported() {
        let mut broadcast = Broadcast::new(2);
        let mut events = broadcast.listen([]);
        let (notice, tools) = (Event::Notice(Notice::new("n", None)), Event::Tools(Arc::default()));
        (0..MAX_NOTICES + 5).for_each(|_| broadcast.send(&notice));
        [&tools, &notice].into_iter().for_each(|event| broadcast.send(event));
        assert_eq!(drain(&mut events), format!("{}(5)t(1)", "n".repeat(MAX_NOTICES)));

        (0..MAX_NOTICES + 5).for_each(|_| broadcast.send(&tools));
        assert_eq!(drain(&mut events), format!("(3){}", "t".repeat(MAX_NOTICES + 2)));
    }

    #[test]
    fn unread_tools_are_bounded_by_bytes_and_each_servers_newest_list_is_kept() {
        #[derive(Clone)]
        struct Named(&'static str, Event);
        impl BroadcastEvent for Named {
            fn missed(count: u64) -> Self {
                Self("", Event::Missed(count))
            }
            fn of_server(&self) -> Option<(&str, &Event)> {
                Some((self.0, &self.1))
            }
        }
        let tool = format!(r#"{{"name":"t","description":"{}"}}"#, "x".repeat(5 << 20));
        let tools = Event::Tools([serde_json::from_str(&tool).unwrap()].into());
        let mut broadcast = Broadcast::new(100);
        let mut events = broadcast.listen([]);
        let mut unread_after = |servers: &'static str| {
            servers.split(' ').for_each(|name| broadcast.send(&Named(name, tools.clone())));
            let describe = |named| match named {
                Named(_, Event::Missed(count)) => format!("({count})"),
                Named(name, _) => name.into(),
            };
            std::iter::from_fn(|| events.try_next()).map(describe).collect::<String>()
        };
        assert_eq!(unread_after("a b b b b b b"), "a(4)bb");
        assert_eq!(unread_after("a a a"), "aaa");
        assert_eq!(unread_after("a b c d e e"), "abcd(1)e");
    }
}
