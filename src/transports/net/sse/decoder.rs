//! Turns bytes into events.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use sse_core::{SseDecoder, SseEvent};

use crate::{protocol::Outline, transports::net::Error};

/// The decoder keeps a buffer as large as its last event. One above this size is freed.
const KEPT_BUFFER_BYTES: usize = 64 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// An event of the default type.
    Message(String),
    /// The `endpoint` event of the legacy transport.
    Endpoint(String),
    /// A message in an event over the limit, on a [shared](super::EventStream::shared) stream.
    Oversized(Outline),
}

/// Turns bytes into the events that MCP uses, wherever the bytes are split.
pub(crate) struct EventDecoder {
    decoder: SseDecoder,
    limit: NonZeroUsize,
    pub(super) retry: Option<Duration>,
}

impl EventDecoder {
    /// `limit` bounds the data of one event.
    pub(crate) fn new(limit: usize) -> Self {
        let limit = NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN);
        Self { decoder: SseDecoder::with_limit(limit), limit, retry: None }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.get()
    }

    pub(super) fn last_id(&self) -> Option<&Arc<str>> {
        self.decoder.last_event_id().filter(|id| !id.is_empty())
    }

    /// Drops half an event.
    pub(super) fn reconnect(&mut self) {
        self.decoder.reconnect();
    }

    /// Takes the next event off the front of `input`, or all of `input` if it completes none.
    pub(crate) fn next(&mut self, input: &mut Bytes) -> Option<Result<Event, Error>> {
        loop {
            let event = match self.decoder.next(input)? {
                Ok(SseEvent::Message(event)) => event,
                Ok(SseEvent::Retry(millis)) => {
                    self.retry = Some(Duration::from_millis(millis.into()));
                    continue;
                }
                Err(_) => return Some(Err(Error::too_large("an event", self.limit.get()))),
            };
            if event.data.len() > KEPT_BUFFER_BYTES {
                self.decoder = SseDecoder::with_limit(self.limit);
                self.decoder.reconnect_with_id(event.last_event_id);
            }
            match &*event.event {
                // Servers send an event without data to give the stream an id.
                _ if event.data.trim_ascii().is_empty() => {}
                "message" => return Some(Ok(Event::Message(event.data))),
                "endpoint" => return Some(Ok(Event::Endpoint(event.data))),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transports::net::ErrorKind;

    fn decode(stream: &[u8], chunk_size: usize, limit: usize) -> Vec<Result<Event, ErrorKind>> {
        let mut decoder = EventDecoder::new(limit);
        let mut events = Vec::new();
        for mut chunk in stream.chunks(chunk_size).map(Bytes::copy_from_slice) {
            while let Some(event) = decoder.next(&mut chunk) {
                events.push(event.map_err(|error| error.kind()));
            }
        }
        events
    }

    #[test]
    fn events_are_the_same_wherever_the_bytes_are_split() {
        let stream = "\u{feff}: hi\r\n\r\nid: 1\ndata:\n\nevent: endpoint\rdata: /é\r\r\
                      event: ping\ndata: x\n\ndata:a\r\ndata: b\r\n\r\ndata: unfinished\n";
        let expected = [Ok(Event::Endpoint("/é".into())), Ok(Event::Message("a\nb".into()))];
        for size in 1..=stream.len() {
            assert_eq!(decode(stream.as_bytes(), size, 100), expected, "in chunks of {size}");
        }
    }

    #[test]
    fn the_limit_bounds_each_event_and_not_the_stream() {
        let events = decode(b"data: 1234\n\ndata: 12\ndata: 34\n\ndata: 5678\n\n", 3, 4);
        let message = |text: &str| Ok(Event::Message(text.into()));
        assert_eq!(events, [message("1234"), Err(ErrorKind::TooLarge), message("5678")]);
    }

    #[test]
    fn the_id_outlives_the_buffer_of_a_large_event() {
        let mut decoder = EventDecoder::new(1 << 20);
        let mut input = Bytes::from(format!("id: 7\ndata: {}\r\n\r\n", "x".repeat(100_000)));
        assert!(matches!(decoder.next(&mut input), Some(Ok(Event::Message(_)))));
        assert!(decoder.next(&mut input).is_none());
        assert_eq!(decoder.decoder.last_event_id().map(|id| &**id), Some("7"));
    }
}
