//! Turns bytes into events. It gets past one that is too large, and finds out whose message that
//! was.

use std::{collections::VecDeque, num::NonZeroUsize, sync::Arc, time::Duration};

use bytes::Bytes;
use memchr::memchr2_iter;
use sse_core::{SseDecoder, SseEvent};

use crate::{
    protocol::{ENDLESS_FACTOR, Outline, Skimmer},
    transports::net::Error,
};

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

/// The messages of one batch that are remembered until the event proves too large.
const MAX_OUTLINES: usize = 4096;

/// The decoder drops what it has of an oversized event, so an event is skimmed as it arrives. One
/// that comes in a single chunk, and fits, is not.
#[derive(Default)]
pub(super) struct Skipper {
    skimmer: Skimmer,
    found: VecDeque<Outline>,
    last_byte: u8,
    /// How far the event has gone beyond the limit, once it has.
    excess: Option<usize>,
    has_ended: bool,
}

impl Skipper {
    /// As [`EventDecoder::next`], but only an event that seems endless is an error.
    pub fn next(
        &mut self,
        decoder: &mut EventDecoder,
        input: &mut Bytes,
    ) -> Option<Result<Event, Error>> {
        loop {
            let Some(excess) = self.excess else {
                let before = input.clone();
                let outcome = decoder.next(input);
                if let Some(Ok(event)) = outcome {
                    *self = Self::default();
                    return Some(Ok(event));
                }
                self.skim(&before[..before.len() - input.len()]);
                self.excess = Some(outcome.map(|_| 0)?);
                continue;
            };
            if let Some(outline) =
                self.found.pop_front().or_else(|| Some(self.skimmer.unfinished()?.0))
            {
                return Some(Ok(Event::Oversized(outline)));
            } else if excess >= decoder.limit().saturating_mul(ENDLESS_FACTOR - 1) {
                return Some(Err(Error::too_large("an endless event", decoder.limit())));
            } else if self.has_ended {
                *self = Self::default();
                continue;
            } else if input.is_empty() {
                return None;
            }
            let end = self.blank_line(input);
            let mut part = input.split_to(end.map_or(input.len(), |at| at + 1));
            self.skim(&part);
            (self.excess, self.has_ended) = (Some(excess + part.len()), end.is_some());
            // It ignores the rest of the event, but has to see its end.
            decoder.next(&mut part);
        }
    }

    fn skim(&mut self, bytes: &[u8]) {
        self.last_byte = bytes.last().copied().unwrap_or(self.last_byte);
        self.skimmer.feed(bytes, |outline, _| {
            self.found.extend((self.found.len() < MAX_OUTLINES).then_some(outline));
        });
    }

    fn blank_line(&self, bytes: &[u8]) -> Option<usize> {
        memchr2_iter(b'\r', b'\n', bytes).find(|&at| {
            let before = at.checked_sub(1).map_or(self.last_byte, |before| bytes[before]);
            matches!((before, bytes[at]), (b'\n', _) | (b'\r', b'\r'))
        })
    }
}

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

    fn decode_skipping(stream: &str, chunk_size: usize) -> Vec<Option<Event>> {
        let (mut skipper, mut decoder) = (Skipper::default(), EventDecoder::new(20));
        let mut events = Vec::new();
        for mut chunk in stream.as_bytes().chunks(chunk_size).map(Bytes::copy_from_slice) {
            while let Some(event) = skipper.next(&mut decoder, &mut chunk) {
                events.push(event.ok());
                if events.last() == Some(&None) {
                    return events;
                }
            }
        }
        events
    }

    #[test]
    fn an_oversized_event_gives_its_id_and_the_next_is_read_wherever_the_bytes_are_split() {
        let stream = "data: a\n\nid: 1\ndata: {\"result\":{\"id\":1,\"x\":\"0123456789\"},\n\
                      data: \"jsonrpc\":\"2.0\",\"id\":7}\n\n: hi\n\ndata: b\n\n";
        let message = |text: &str| Some(Event::Message(text.into()));
        let expected = [message("a"), Some(Event::Oversized(Outline::Reply(7))), message("b")];
        for stream in ["\n", "\r\n", "\r"].map(|ending| stream.replace('\n', ending)) {
            for size in 1..=stream.len() {
                assert_eq!(
                    decode_skipping(&stream, size),
                    expected,
                    "{stream:?} in chunks of {size}"
                );
            }
        }
    }

    #[test]
    fn only_one_event_of_eight_times_the_limit_is_an_error() {
        let event = |length| format!("data: {}\n\n", "x".repeat(length));
        assert_eq!(decode_skipping(&event(150).repeat(3), 1), []);
        assert_eq!(decode_skipping(&event(170), 1), [None]);
    }
}
