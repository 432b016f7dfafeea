//! Reading JSON-RPC as real servers write it, and repairing what a strict reader would refuse.

use std::{borrow::Cow, sync::LazyLock};

use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::json::{self, MAX_DEPTH, scan_members, scanner::Scanner, string_in, unless_null};
use crate::{
    policy::{Failure, FailureKind},
    util::redaction::escapes::{UNIT_BYTES, code_unit},
};

/// One message from a server.
#[derive(Debug)]
pub(crate) enum Message<'a> {
    /// `id` is `None` if it cannot be one of ours.
    Reply {
        id: Option<u64>,
        outcome: Outcome<'a>,
    },
    Request {
        id: &'a RawValue,
        method: Cow<'a, str>,
        params: Option<&'a RawValue>,
    },
    Notification {
        method: Cow<'a, str>,
        params: Option<&'a RawValue>,
    },
}

#[derive(Debug)]
pub(crate) enum Outcome<'a> {
    /// Valid JSON.
    Result(&'a str),
    /// The `error` member, which is read only if a request waits for it.
    Error(&'a RawValue),
    Unreadable(Failure),
}

/// A message as it was written.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub text: &'a str,
    /// The slice that is its id, unless it bends the rules so that a strict reader would refuse it.
    pub id: Option<&'a str>,
}

impl Outcome<'_> {
    /// `problem` is the end of a sentence about the reply.
    pub fn malformed(problem: &str) -> Self {
        let message = format!("the server's reply {problem}");
        Self::Unreadable(Failure::new(FailureKind::Malformed, message))
    }
}

/// Shows `visit` each message in one line, body or event. False if there is none.
pub(crate) fn read_frame(frame: &[u8], mut visit: impl FnMut(Message<'_>, Source<'_>)) -> bool {
    let text = repaired(frame);
    read_text(&text, &mut visit)
        || without_non_finite(&text).is_some_and(|text| read_text(&text, &mut visit))
}

fn read_text(text: &str, mut visit: impl FnMut(Message<'_>, Source<'_>)) -> bool {
    let mut read = |text: &str| {
        let envelope = Envelope::open(text)?;
        let is_strict = envelope.says_jsonrpc && envelope.outcomes <= 1;
        let source = Source { text, id: envelope.id.filter(|_| is_strict) };
        envelope.message().map(|message| visit(message, source))
    };
    let mut scanner = Scanner::new(text);
    if scanner.peek() != Some(b'[') {
        return read(text).is_some();
    }
    let mut any = false;
    if scanner.skip().is_some() && scanner.peek().is_none() {
        Scanner::new(text).array(|batch| batch.value().map(|item| any |= read(item).is_some()));
    }
    any
}

/// One of our ids or progress tokens, even if the server has made a string or a float of it.
pub(crate) fn our_id(id: &RawValue) -> Option<u64> {
    number_in(id.get())
}

pub(crate) fn number_in(id: &str) -> Option<u64> {
    let digits = id.strip_prefix('"').and_then(|id| id.strip_suffix('"')).unwrap_or(id);
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}

#[derive(Default)]
struct Envelope<'a> {
    says_jsonrpc: bool,
    has_foreign_member: bool,
    /// How many of `result` and `error` it has, even as `null`.
    outcomes: usize,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    result: Option<&'a str>,
    result_depth: usize,
    error: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    fn open(text: &'a str) -> Option<Self> {
        let mut envelope = Self::default();
        let is_object = scan_members(text, &mut |key, value, depth| {
            let present = unless_null(value);
            envelope.outcomes += usize::from(matches!(key, "result" | "error"));
            match key {
                "jsonrpc" => envelope.says_jsonrpc = true,
                "id" => envelope.id = present,
                "method" => envelope.method = present,
                "params" => envelope.params = present,
                "result" => (envelope.result, envelope.result_depth) = (Some(value), depth),
                "error" => envelope.error = present,
                _ => envelope.has_foreign_member = true,
            }
        });
        is_object.then_some(envelope)
    }

    fn message(self) -> Option<Message<'a>> {
        // A line of a JSON log may well have an `id`, a `method` or an `error`.
        let is_reply = self.result.is_some_and(|result| result.starts_with('{'));
        if !self.says_jsonrpc && self.has_foreign_member && !is_reply {
            return None;
        }
        let Some(method) = self.method else {
            let is_message = self.id.is_some() || (self.says_jsonrpc && self.error.is_some());
            let id = self.id.and_then(number_in);
            return is_message.then(|| Message::Reply { id, outcome: self.outcome() });
        };
        let (method, params) = (string_in(method)?, self.params.map(raw));
        Some(match self.id {
            Some(id) => Message::Request { id: raw(id), method, params },
            None => Message::Notification { method, params },
        })
    }

    fn outcome(&self) -> Outcome<'a> {
        match (self.error, self.result) {
            (Some(error), _) => Outcome::Error(raw(error)),
            (None, Some(_)) if self.result_depth > MAX_DEPTH => {
                Outcome::malformed("is nested more than 127 levels deep")
            }
            (None, Some(result)) => Outcome::Result(result),
            (None, None) => Outcome::malformed("has neither a result nor an error"),
        }
    }
}

fn raw(valid: &str) -> &RawValue {
    serde_json::from_str(valid).unwrap_or(RawValue::NULL)
}

/// Drops a byte order mark, and puts U+FFFD for bad UTF-8 and for each lone surrogate escape.
pub(super) fn repaired(frame: &[u8]) -> Cow<'_, str> {
    let (mut text, _) = encoding_rs::UTF_8.decode_with_bom_removal(frame.trim_ascii());
    let mut from = 0;
    while let Some(at) = lone_surrogate(text.as_bytes(), from) {
        from = at + UNIT_BYTES;
        text.to_mut().replace_range(at + 2..from, "fffd");
    }
    text
}

/// The text with `null` for each of Python's `NaN` and `Infinity`, as JavaScript would write them.
pub(super) fn without_non_finite(text: &str) -> Option<String> {
    let null =
        |token: &str| matches!(token, "NaN" | "Infinity" | "-Infinity").then(|| "null".into());
    match json::replace_tokens(text, null) {
        Cow::Borrowed(_) => None,
        Cow::Owned(replaced) => Some(replaced),
    }
}

fn lone_surrogate(text: &[u8], mut from: usize) -> Option<usize> {
    static UNIT_START: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u"));
    let is_escaped = |at| text[..at].iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1;
    loop {
        let at = from + UNIT_START.find(text.get(from..)?)?;
        from = match code_unit(&text[at..]) {
            Some(0xd800..=0xdfff) if is_escaped(at) => at + 2,
            Some(0xd800..=0xdbff)
                if matches!(code_unit(&text[at + UNIT_BYTES..]), Some(0xdc00..=0xdfff)) =>
            {
                at + 2 * UNIT_BYTES
            }
            Some(0xd800..=0xdfff) => return Some(at),
            _ => at + 2,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(frame: &str) -> Vec<String> {
        let mut seen = Vec::new();
        let any = read_frame(frame.as_bytes(), |message, _| {
            seen.push(match message {
                Message::Reply { id, outcome: Outcome::Result(result) } => {
                    format!("{id:?} {result}")
                }
                Message::Reply { id, outcome: Outcome::Error(error) } => format!("{id:?} {error}"),
                Message::Reply { id, outcome: Outcome::Unreadable(_) } => format!("{id:?} broken"),
                Message::Request { id, method, .. } => format!("{method} {id}"),
                Message::Notification { method, .. } => method.into_owned(),
            });
        });
        assert_eq!(any, !seen.is_empty());
        seen
    }

    #[test]
    fn replies_are_read_however_the_rules_are_bent() {
        assert_eq!(read(r#"{"id":"7","result":{},"error":null}"#), ["Some(7) {}"]);
        assert_eq!(read(r#"{"id":7.0,"result":null,"error":"no"}"#), [r#"Some(7) "no""#]);
        assert_eq!(read(r#"{"jsonrpc":"2.0","id":7}"#), ["Some(7) broken"]);
    }

    #[test]
    fn each_message_of_an_array_is_read() {
        let frame =
            r#"[{"id":1,"method":"ping"}, 5, {"method":"note","id":null}, {"id":1,"result":2}]"#;
        assert_eq!(read(frame), ["ping 1", "note", "Some(1) 2"]);
    }

    #[test]
    fn json_logs_are_noise_even_with_one_of_our_ids() {
        for line in
            [r#"{"level":"warn","id":1,"error":"disk"}"#, r#"{"method":"GET","ms":1}"#, "{}", "42"]
        {
            assert_eq!(read(line), [""; 0], "{line}");
        }
    }

    fn repaired_string(json: &[u8]) -> String {
        serde_json::from_str(&repaired(json)).unwrap()
    }

    #[test]
    fn lone_surrogates_and_bad_bytes_become_the_replacement_character() {
        assert_eq!(
            repaired_string(br#""\ud83d \uDE00 \ud83d\ud83d\ude00""#),
            "\u{fffd} \u{fffd} \u{fffd}😀"
        );
        assert_eq!(repaired_string(b"\xef\xbb\xbf\"caf\xe9\"\r\n"), "caf\u{fffd}");
    }

    #[test]
    fn an_escaped_backslash_starts_no_escape() {
        assert_eq!(repaired_string(br#""\\ud83d""#), r"\ud83d");
        assert_eq!(repaired_string(br#""\\\ud83d \\ud83d\ude00""#), "\\\u{fffd} \\ud83d\u{fffd}");
    }
}
