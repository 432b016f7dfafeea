//! Gets a stream past an event that is too large, and finds out whose message that was.

use std::collections::VecDeque;

use bytes::Bytes;
use memchr::memchr2_iter;

use super::decoder::{Event, EventDecoder};
use crate::{
    protocol::{ENDLESS_FACTOR, Outline, Skimmer},
    transports::net::Error,
};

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

    fn decode(stream: &str, chunk_size: usize) -> Vec<Option<Event>> {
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
                assert_eq!(decode(&stream, size), expected, "{stream:?} in chunks of {size}");
            }
        }
    }

    #[test]
    fn only_one_event_of_eight_times_the_limit_is_an_error() {
        let event = |length| format!("data: {}\n\n", "x".repeat(length));
        assert_eq!(decode(&event(150).repeat(3), 1), []);
        assert_eq!(decode(&event(170), 1), [None]);
    }
}
