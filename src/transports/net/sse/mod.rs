//! A body read as server-sent events.
//!
//! This file reads the body's chunks, and the `decoder` turns them into events.

mod decoder;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt as _;
use tokio::time::Instant;

use self::decoder::Skipper;
pub(crate) use self::decoder::{Event, EventDecoder};
use super::body::Body;
use super::{Error, HttpBody};

/// The events of one stream, which may be resumed over several responses.
pub(crate) struct EventStream {
    body: Body,
    unread: Bytes,
    decoder: EventDecoder,
    skipper: Option<Box<Skipper>>,
    last_heard: Instant,
}

impl EventStream {
    pub(crate) fn new(body: Body, limit: usize) -> Self {
        Self {
            body,
            unread: Bytes::new(),
            decoder: EventDecoder::new(limit),
            skipper: None,
            last_heard: Instant::now(),
        }
    }

    /// A stream that many calls share, so that it must outlast an oversized event.
    pub(crate) fn shared(body: Body, limit: usize) -> Self {
        Self { skipper: Some(Box::default()), ..Self::new(body, limit) }
    }

    /// The next event, or `None` at the end of the response. Cancel safe.
    pub(crate) async fn next(&mut self) -> Option<Result<Event, Error>> {
        loop {
            let event = match &mut self.skipper {
                Some(skipper) => skipper.next(&mut self.decoder, &mut self.unread),
                None => self.decoder.next(&mut self.unread),
            };
            if event.is_some() {
                return event;
            }
            // An emptied chunk would still pin the connection's read buffer.
            self.unread = Bytes::new();
            match self.body.next().await? {
                Ok(chunk) => (self.unread, self.last_heard) = (chunk, Instant::now()),
                Err(error) => return Some(Err(error)),
            }
        }
    }

    /// Carries on in a new response, with the same id and retry time. Half an event is dropped.
    pub(crate) fn resume(&mut self, body: Body) -> &mut Self {
        self.body = body;
        self.unread.clear();
        self.decoder.reconnect();
        self.skipper = self.skipper.take().map(|_| Box::default());
        self
    }

    pub(crate) fn last_id(&self) -> Option<&Arc<str>> {
        self.decoder.last_id()
    }

    /// How long the server asked us to wait before resuming.
    pub(crate) fn retry(&self) -> Option<Duration> {
        self.decoder.retry
    }

    /// When the last bytes arrived, even those of a comment.
    pub(crate) fn last_heard(&self) -> Instant {
        self.last_heard
    }

    /// Closes the response, and keeps what a resume needs.
    pub(crate) fn close(&mut self) {
        self.resume(Body::from_host(HttpBody::whole([])));
    }
}
