//! Finds whose message a text is without parsing or keeping it: it may be too large, or not JSON.

use std::ops::Range;

use memchr::{memchr, memchr2};
use serde_json::value::RawValue;

use crate::protocol::our_id;

/// A message of this many times `max_message_bytes` is taken for one that will never end.
pub(crate) const ENDLESS_FACTOR: usize = 8;
/// Holds any key that matters, and any id that gets an answer.
const MAX_TOKEN_BYTES: usize = 1 << 10;

/// A message that someone may be waiting on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outline {
    Reply(u64),
    /// With the JSON of its id.
    Request(Box<str>),
}

/// Reads the members of each outermost object in a text, wherever its bytes are split.
#[derive(Debug, Default)]
pub(crate) struct Skimmer {
    offset: usize,
    object: Option<Object>,
}

#[derive(Debug, Default)]
struct Object {
    start: usize,
    /// How many brackets are open inside it.
    depth: usize,
    quote: Option<u8>,
    is_escaped: bool,
    /// The key or the value that is being read.
    token: Vec<u8>,
    place: Place,
    id: Option<Box<RawValue>>,
    says_jsonrpc: bool,
    has_method: bool,
    has_outcome: bool,
    has_foreign_member: bool,
    is_reported: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    #[default]
    Key,
    Id,
    OtherValue,
}

impl Skimmer {
    /// Shows `visit` each message that ends in `bytes`, with its place in all that was fed.
    pub fn feed(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Outline, Range<usize>)) {
        while let Some(&byte) = bytes.first() {
            let mut length = 1;
            match &mut self.object {
                Some(object) if object.quote.is_some() => length = object.read_string(bytes),
                // An object or an array cannot stand for a key, so the earlier brace was only text.
                None | Some(Object { place: Place::Key, depth: 0, .. }) if byte == b'{' => {
                    self.object = Some(Object { start: self.offset, ..Object::default() });
                }
                Some(Object { place: Place::Key, depth: 0, .. }) if byte == b'[' => {
                    self.object = None;
                }
                None => length = memchr(b'{', bytes).unwrap_or(bytes.len()),
                Some(object) if byte == b'}' && object.depth == 0 => {
                    object.end_member();
                    if let Some(outline) = object.report() {
                        visit(outline, object.start..self.offset + 1);
                    }
                    self.object = None;
                }
                Some(object) => object.read(byte),
            }
            (bytes, self.offset) = (&bytes[length..], self.offset.saturating_add(length));
        }
    }

    /// The message that has not ended, if enough of it has come to tell. It is given only once.
    pub fn unfinished(&mut self) -> Option<(Outline, Range<usize>)> {
        let object = self.object.as_mut()?;
        Some((object.report()?, object.start..self.offset))
    }

    pub fn is_inside_an_object(&self) -> bool {
        self.object.is_some()
    }
}

impl Object {
    /// Gives how many of `bytes` it has taken.
    fn read_string(&mut self, bytes: &[u8]) -> usize {
        let length = match self.quote.filter(|_| !std::mem::take(&mut self.is_escaped)) {
            None => 1,
            Some(quote) => memchr2(quote, b'\\', bytes).map_or(bytes.len(), |at| {
                self.is_escaped = bytes[at] == b'\\';
                self.quote = self.is_escaped.then_some(quote);
                at + 1
            }),
        };
        self.note(&bytes[..length]);
        length
    }

    fn read(&mut self, byte: u8) {
        match (byte, self.place) {
            // Python prints a dictionary with single quotes.
            (b'"' | b'\'', _) => {
                self.quote = Some(byte);
                self.token.clear();
                self.note(&[byte]);
            }
            (b'{' | b'[', _) => self.depth += 1,
            (b'}' | b']', _) => self.depth = self.depth.saturating_sub(1),
            _ if self.depth > 0 => {}
            (b',', _) => self.end_member(),
            (b':', Place::Key) => self.end_key(),
            (_, Place::Id) if !byte.is_ascii_whitespace() => self.note(&[byte]),
            (_, Place::Id) if !self.token.is_empty() => self.end_member(),
            _ => {}
        }
    }

    fn note(&mut self, bytes: &[u8]) {
        if self.depth == 0 && self.place != Place::OtherValue {
            let room = MAX_TOKEN_BYTES - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    /// A word without quotes is no key: it may be the `data:` of an event.
    fn end_key(&mut self) {
        let [_, key @ .., _] = &self.token[..] else { return };
        match key {
            b"jsonrpc" => self.says_jsonrpc = true,
            b"method" => self.has_method = true,
            b"result" | b"error" => self.has_outcome = true,
            b"id" | b"params" => {}
            _ => self.has_foreign_member = true,
        }
        self.place = if key == b"id" { Place::Id } else { Place::OtherValue };
        self.token.clear();
    }

    fn end_member(&mut self) {
        if std::mem::take(&mut self.place) == Place::Id {
            self.id = serde_json::from_slice(&self.token).ok().flatten();
        }
        self.token.clear();
    }

    fn report(&mut self) -> Option<Outline> {
        // A log may well print an object that has an `id` and a `result`.
        let is_message = self.says_jsonrpc || (self.start == 0 && !self.has_foreign_member);
        let id = self.id.as_ref().filter(|_| is_message && !self.is_reported)?;
        let outline = match (self.has_outcome, self.has_method) {
            (true, _) => Outline::Reply(our_id(id)?),
            (false, true) => Outline::Request(id.get().into()),
            (false, false) => return None,
        };
        self.is_reported = true;
        Some(outline)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn skim(text: &str, chunk_size: usize) -> Vec<Outline> {
        let (mut skimmer, mut found) = (Skimmer::default(), Vec::new());
        for chunk in text.as_bytes().chunks(chunk_size) {
            skimmer.feed(chunk, |outline, _| found.push(outline));
            found.extend(skimmer.unfinished().map(|(outline, _)| outline));
        }
        found
    }

    #[test]
    fn each_message_is_found_among_other_text() {
        let text = r#"{x} { [{"jsonrpc":"2.0","id":"q","method":"m"},
            {'jsonrpc': '2.0', 'id': 7, 'error': "it's"}] {"id":8,"result":1}
            {"jsonrpc":"2.0","id":null,"method":"m"} {"log":{"jsonrpc":"2.0","id":9,"result":1}}"#;
        assert_eq!(skim(text, 1), [Outline::Request(r#""q""#.into()), Outline::Reply(7)]);
    }

    #[test]
    fn an_id_that_may_go_on_is_not_taken() {
        assert_eq!(skim(r#"{"result":1,"id":12"#, 1), []);
        assert_eq!(skim(r#"{"id":12,"result":"xx"#, 1), [Outline::Reply(12)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_id_of_a_reply_is_found_wherever_it_stands_and_whatever_the_result_says(
            text in r#"("id":5|[\\"'{}\[\],: é])*"#,
            id: u64,
            place in 0..4_usize,
            separator in "| |\ndata: ",
            chunk_size in 1..20_usize,
        ) {
            let result = json!({ "id": 5, text.clone(): [text, { "id": 6, "result": 1 }] });
            let mut members = vec![
                format!(r#""result":{result}"#),
                r#""jsonrpc":"2.0""#.to_owned(),
                format!(r#""note":{}"#, json!(text)),
            ];
            members.insert(place, format!(r#""id": {id}"#));
            let reply = format!("{{{}{separator}}}", members.join(&format!(",{separator}")));
            prop_assert_eq!(skim(&reply, chunk_size), [Outline::Reply(id)]);
        }
    }
}
