//! One host's numbered messages, on the streams that it reads. Whoever sends never waits.
//!
//! A host on a byte stream has [`SESSION_STREAM`] alone. On HTTP each request has a stream too, which
//! outlives its connection once the host has been given an id to resume it by.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use tokio::{sync::Notify, time::Instant};

use super::budget::{Share, Use};
use crate::util::lock::Lock;

pub(super) type StreamId = u64;
/// For what belongs to no request.
pub(super) const SESSION_STREAM: StreamId = 0;

/// Of notifications, on a stream that has no reader.
const MAX_UNHEARD_BYTES: usize = 256 << 10;
/// Of what has been sent, besides the newest message. It is far more than a socket's buffers hold.
const MAX_KEPT_BYTES: usize = 8 << 20;
const MAX_KEPT_MESSAGES: usize = 1024;
/// For a host to resume a stream.
const KEPT_FOR: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The last message of a request's stream, with the code if it is an error.
    Reply(Option<i64>),
    /// With its id.
    Request(u64),
    Notification,
    /// One that is still unread says all that a second would.
    ListChanged,
}

#[derive(Clone)]
pub(super) struct Event {
    pub stream: StreamId,
    pub number: u64,
    pub kind: Kind,
    pub bytes: Bytes,
}

pub(super) struct Outbox {
    pub share: Arc<Share>,
    state: Lock<State>,
    taken: Notify,
}

#[derive(Default)]
struct State {
    streams: BTreeMap<StreamId, Stream>,
    /// Streams, readers and events all draw their numbers here.
    last_number: u64,
    /// What has been written to a connection that may have been dead.
    kept: VecDeque<(Event, Instant)>,
}

#[derive(Default)]
struct Stream {
    queue: VecDeque<Event>,
    bytes: usize,
    changes: Vec<Bytes>,
    /// Its host has not asked for events, so it takes only the reply.
    is_for_reply_alone: bool,
    is_resumable: bool,
    closed_at: Option<Instant>,
    /// The newest reader, which alone gets messages.
    reader: Option<u64>,
    waker: Option<Waker>,
}

pub(super) struct Reader {
    outbox: Arc<Outbox>,
    pub stream: StreamId,
    number: u64,
}

impl Outbox {
    pub fn new(share: Arc<Share>) -> Arc<Self> {
        Arc::new(Self { share, state: Lock::default(), taken: Notify::new() })
    }

    /// Opens the stream of one request.
    pub fn open(self: &Arc<Self>, takes_events: bool) -> Reader {
        let state = &mut *self.state.lock();
        let stream = state.next_number();
        state.streams.entry(stream).or_default().is_for_reply_alone = !takes_events;
        self.reader_of(state, stream)
    }

    /// Reads the session's stream. It ends any earlier reader, whose connection may be dead.
    pub fn listen(self: &Arc<Self>) -> Reader {
        self.reader_of(&mut self.state.lock(), SESSION_STREAM)
    }

    /// Reads a stream again from after an event. `None` if nothing of it is left.
    pub fn resume(self: &Arc<Self>, id: StreamId, after: u64) -> Option<Reader> {
        let state = &mut *self.state.lock();
        let kept = std::mem::take(&mut state.kept).into_iter();
        let (again, others): (VecDeque<_>, _) = kept.partition(|(it, _)| it.stream == id);
        state.kept = others;
        for (event, _) in again.into_iter().filter(|(it, _)| it.number > after).rev() {
            let closed_at = (id != SESSION_STREAM).then(Instant::now);
            let ended = || Stream { closed_at, is_resumable: true, ..Stream::default() };
            let stream = state.streams.entry(id).or_insert_with(ended);
            stream.bytes += event.bytes.len();
            stream.queue.push_front(event);
        }
        let is_there = id == SESSION_STREAM || state.streams.get(&id)?.is_resumable;
        is_there.then(|| self.reader_of(state, id))
    }

    fn reader_of(self: &Arc<Self>, state: &mut State, id: StreamId) -> Reader {
        let number = state.next_number();
        let stream = state.streams.entry(id).or_default();
        stream.reader = Some(number);
        stream.wake();
        Reader { outbox: self.clone(), stream: id, number }
    }

    /// Queues a request or a notification on `stream` or, if that takes none, on the session's.
    /// False if the host is too far behind.
    pub fn send(&self, stream: StreamId, kind: Kind, text: String) -> bool {
        let purpose = match kind {
            Kind::ListChanged => Use::Refusal,
            Kind::Notification => Use::Notification,
            Kind::Request(_) | Kind::Reply(_) => Use::Reply,
        };
        let stream = if self.takes_events(stream) { stream } else { SESSION_STREAM };
        self.share.hold(purpose, text).is_some_and(|bytes| self.push(stream, kind, bytes))
    }

    pub fn push(&self, id: StreamId, kind: Kind, bytes: Bytes) -> bool {
        let state = &mut *self.state.lock();
        let number = state.next_number();
        if id == SESSION_STREAM {
            state.streams.entry(id).or_default();
        }
        let Some(stream) = state.streams.get_mut(&id).filter(|it| it.closed_at.is_none()) else {
            return false;
        };
        match kind {
            Kind::ListChanged if stream.changes.contains(&bytes) => return true,
            Kind::ListChanged => stream.changes.push(bytes.clone()),
            Kind::Notification
                if stream.reader.is_none() && stream.bytes + bytes.len() > MAX_UNHEARD_BYTES =>
            {
                return false;
            }
            _ => {}
        }
        stream.bytes += bytes.len();
        stream.queue.push_back(Event { stream: id, number, kind, bytes });
        stream.wake();
        true
    }

    /// Takes back a request. False if the host may have it.
    pub fn withdraw(&self, id: u64) -> bool {
        self.state.lock().streams.values_mut().any(|stream| {
            let index = stream.queue.iter().rposition(|it| it.kind == Kind::Request(id));
            let request = index.and_then(|index| stream.queue.remove(index));
            request.inspect(|request| stream.bytes -= request.bytes.len()).is_some()
        })
    }

    /// Its reader gets what is queued, and then the end.
    pub fn close(&self, id: StreamId) {
        if let Some(stream) = self.state.lock().streams.get_mut(&id) {
            stream.closed_at.get_or_insert_with(Instant::now);
            stream.wake();
        }
    }

    /// Forgets what no host has come back for.
    pub fn expire(&self) {
        let State { streams, kept, .. } = &mut *self.state.lock();
        let is_fresh = |at: &Instant| at.elapsed() < KEPT_FOR;
        streams.retain(|_, it| it.reader.is_some() || it.closed_at.as_ref().is_none_or(is_fresh));
        kept.retain(|(_, at)| is_fresh(at));
    }

    pub fn takes_events(&self, id: StreamId) -> bool {
        let state = self.state.lock();
        state.streams.get(&id).is_some_and(|it| it.closed_at.is_none() && !it.is_for_reply_alone)
    }

    /// Whether the host is reading this stream or, with `None`, any.
    pub fn has_reader(&self, id: Option<StreamId>) -> bool {
        let state = self.state.lock();
        let mut streams = state.streams.range(id.unwrap_or(0)..=id.unwrap_or(StreamId::MAX));
        streams.any(|(_, stream)| stream.reader.is_some())
    }

    /// Whether fewer than `limit` bytes are queued on the session's stream.
    pub fn is_below(&self, limit: usize) -> bool {
        self.state.lock().streams.get(&SESSION_STREAM).is_none_or(|it| it.bytes < limit)
    }

    pub async fn below(&self, limit: usize) {
        while !self.is_below(limit) {
            self.taken.notified().await;
        }
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Stream {
    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Reader {
    /// Its stream, unless a newer reader has taken that over.
    fn own<'a>(&self, streams: &'a mut BTreeMap<StreamId, Stream>) -> Option<&'a mut Stream> {
        streams.get_mut(&self.stream).filter(|it| it.reader == Some(self.number))
    }

    pub fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let streams = &mut self.outbox.state.lock().streams;
        let Some(stream) = self.own(streams) else {
            return Poll::Ready(None);
        };
        let Some(event) = stream.queue.pop_front() else {
            stream.waker = Some(cx.waker().clone());
            return if stream.closed_at.is_some() { Poll::Ready(None) } else { Poll::Pending };
        };
        stream.bytes -= event.bytes.len();
        stream.changes.retain(|change| event.kind != Kind::ListChanged || *change != event.bytes);
        if stream.queue.is_empty() {
            stream.queue.shrink_to(16);
        }
        self.outbox.taken.notify_one();
        Poll::Ready(Some(event))
    }

    /// The host is about to be given an id in this stream, and this event with it.
    pub fn make_resumable(&self, sent: Option<&Event>) {
        let State { streams, kept, .. } = &mut *self.outbox.state.lock();
        streams.get_mut(&self.stream).into_iter().for_each(|it| it.is_resumable = true);
        let Some(event) = sent.filter(|_| self.outbox.share.may_keep_sent()) else { return };
        let mut bytes: usize = kept.iter().map(|(it, _)| it.bytes.len()).sum();
        while bytes > MAX_KEPT_BYTES || kept.len() >= MAX_KEPT_MESSAGES {
            bytes -= kept.pop_front().map_or(bytes, |(oldest, _)| oldest.bytes.len());
        }
        kept.push_back((event.clone(), Instant::now()));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let streams = &mut self.outbox.state.lock().streams;
        let Some(stream) = self.own(streams) else {
            return;
        };
        (stream.reader, stream.waker) = (None, None);
        let is_over = stream.closed_at.is_some() && stream.queue.is_empty();
        if self.stream != SESSION_STREAM && (is_over || !stream.is_resumable) {
            streams.remove(&self.stream);
        }
    }
}
