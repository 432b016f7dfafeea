//! Turns what a server wrote into text that every JSON reader accepts.

use std::{borrow::Cow, sync::LazyLock};

use memchr::memmem::Finder;

use super::json;
use crate::util::redaction::escapes::{UNIT_BYTES, code_unit};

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

    fn read(json: &[u8]) -> String {
        serde_json::from_str(&repaired(json)).unwrap()
    }

    #[test]
    fn lone_surrogates_and_bad_bytes_become_the_replacement_character() {
        assert_eq!(read(br#""\ud83d \uDE00 \ud83d\ud83d\ude00""#), "\u{fffd} \u{fffd} \u{fffd}😀");
        assert_eq!(read(b"\xef\xbb\xbf\"caf\xe9\"\r\n"), "caf\u{fffd}");
    }

    #[test]
    fn an_escaped_backslash_starts_no_escape() {
        assert_eq!(read(br#""\\ud83d""#), r"\ud83d");
        assert_eq!(read(br#""\\\ud83d \\ud83d\ude00""#), "\\\u{fffd} \\ud83d\u{fffd}");
    }
}
