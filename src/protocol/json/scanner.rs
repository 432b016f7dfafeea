//! Checks JSON and finds its parts, in one pass. It accepts exactly what a `RawValue` does.
//!
//! We scan by hand because serde_json reads a `RawValue` twice, and stops at each escape.

use std::borrow::Cow;

use super::escapes::{closing_quote, near_closing_quote, unescape};

/// A place in a text. A method gives `None` if what follows is not what it reads.
pub(in crate::protocol) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// How deeply the last [`value`](Self::value) was nested.
    pub depth: usize,
}

/// The objects and arrays that have yet to be closed, as one bit each: set for an object.
#[derive(Default)]
struct OpenBrackets {
    count: usize,
    inner: u64,
    /// Only a value of more than 64 levels allocates.
    outer: Vec<u64>,
}

impl OpenBrackets {
    fn push(&mut self, closing: u8) {
        if self.inner_is_full() {
            self.outer.push(self.inner);
        }
        self.inner = self.inner << 1 | u64::from(closing == b'}');
        self.count += 1;
    }

    fn pop(&mut self) {
        (self.inner, self.count) = (self.inner >> 1, self.count - 1);
        if self.inner_is_full() {
            self.inner = self.outer.pop().unwrap_or_default();
        }
    }

    /// The byte that closes it.
    fn innermost(&self) -> Option<u8> {
        (self.count > 0).then_some(if self.inner & 1 == 1 { b'}' } else { b']' })
    }

    fn inner_is_full(&self) -> bool {
        self.count > 0 && self.count.is_multiple_of(u64::BITS as usize)
    }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Shows `visit` each key of an object. It must read the value.
    pub fn object(&mut self, mut visit: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        self.list(b'{', b'}', |scanner| {
            let key = scanner.string()?;
            scanner.take(b':')?;
            visit(scanner, &key)
        })
    }

    /// Calls `visit` before each item of an array. It must read the item.
    pub fn array(&mut self, visit: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(b'[', b']', visit)
    }

    pub fn string(&mut self) -> Option<Cow<'a, str>> {
        self.peek()?;
        let start = self.at + 1;
        let is_plain = self.skip_string()?;
        let text = &self.text[start..self.at - 1];
        Some(if is_plain { text.into() } else { unescape(text) })
    }

    /// Any value, as it is written.
    pub fn value(&mut self) -> Option<&'a str> {
        self.peek()?;
        let (start, mut open) = (self.at, OpenBrackets::default());
        self.depth = 0;
        loop {
            match self.peek()? {
                b'"' => _ = self.skip_string()?,
                b't' => self.word("true")?,
                b'f' => self.word("false")?,
                b'n' => self.word("null")?,
                opening @ (b'{' | b'[') => {
                    let closing = if opening == b'{' { b'}' } else { b']' };
                    self.at += 1;
                    open.push(closing);
                    self.depth = self.depth.max(open.count);
                    if self.peek()? != closing {
                        self.skip_any_key(closing)?;
                        continue;
                    }
                }
                _ => self.number()?,
            }
            loop {
                let Some(closing) = open.innermost() else {
                    return Some(&self.text[start..self.at]);
                };
                if self.take(b',').is_some() {
                    break self.skip_any_key(closing)?;
                }
                self.take(closing)?;
                open.pop();
            }
        }
    }

    /// As [`value`](Self::value). If that is an object, `visit` is shown its members on the way.
    pub fn value_with_members(&mut self, mut visit: impl FnMut(&str, &'a str)) -> Option<&'a str> {
        if self.peek()? != b'{' {
            return self.value();
        }
        let (start, mut depth) = (self.at, 0);
        self.object(|scanner, key| {
            visit(key, scanner.value()?);
            depth = depth.max(scanner.depth);
            Some(())
        })?;
        self.depth = depth + 1;
        Some(&self.text[start..self.at])
    }

    pub fn skip(&mut self) -> Option<()> {
        self.value().map(drop)
    }

    fn list(
        &mut self,
        opening: u8,
        closing: u8,
        mut visit: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take(opening)?;
        let mut has_more = self.peek()? != closing;
        while has_more {
            visit(self)?;
            has_more = self.take(b',').is_some();
        }
        self.take(closing)
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Goes to the next value of the object or array that `closing` will end.
    #[inline(always)]
    fn skip_any_key(&mut self, closing: u8) -> Option<()> {
        if closing == b'}' {
            self.skip_string()?;
            self.take(b':')?;
        }
        Some(())
    }

    /// True if it is known to hold no escape.
    #[inline(always)]
    fn skip_string(&mut self) -> Option<bool> {
        self.take(b'"')?;
        let rest = &self.text.as_bytes()[self.at..];
        let near = near_closing_quote(rest);
        self.at += near.or_else(|| closing_quote(rest))? + 1;
        Some(near.is_some())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.text[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    fn number(&mut self) -> Option<()> {
        self.one_of(b"-");
        if !self.one_of(b"0") {
            self.digits()?;
        }
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> bool {
        let is_next = self.text.as_bytes().get(self.at).is_some_and(|next| bytes.contains(next));
        self.at += usize::from(is_next);
        is_next
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.text[self.at..].bytes().take_while(u8::is_ascii_digit).count();
        (count > 0).then(|| self.at += count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::value::RawValue;

    use super::*;

    const TOKENS: [&str; 16] = [
        "{", "}", "[", "]", ",", ":", r#""k""#, r#""k":"#, " ", "null", "0", "1", "-", ".", "e",
        "+",
    ];

    fn assert_as_serde_json(text: &str) {
        let mut scanner = Scanner::new(text);
        let ours = scanner.value().filter(|_| scanner.peek().is_none());
        assert_eq!(ours, serde_json::from_str(text).ok().map(RawValue::get), "{text}");
        let mut scanner = Scanner::new(text);
        let parts = match scanner.peek() {
            Some(b'{') => scanner.object(|scanner, _| scanner.skip()),
            Some(b'[') => scanner.array(Scanner::skip),
            _ => return,
        };
        assert_eq!(parts.is_some() && scanner.peek().is_none(), ours.is_some(), "{text}");
    }

    fn documents() -> impl Strategy<Value = String> {
        let leaves = [
            "true",
            "false",
            "null",
            "-0.50E+10",
            "12e-3",
            r#""é\n\u00e9""#,
            r#""a string of some length""#,
            "\r\n\t7 ",
        ];
        select(leaves.to_vec()).prop_map(String::from).prop_recursive(4, 24, 4, |inner| {
            (vec(inner, 0..4), any::<bool>()).prop_map(|(values, is_array)| match is_array {
                true => format!("[{}]", values.join(",")),
                false => format!(
                    "{{{}}}",
                    Vec::from_iter(values.iter().map(|it| format!(r#""k":{it}"#))).join(", ")
                ),
            })
        })
    }

    #[test]
    fn every_four_tokens_are_judged_as_serde_json_judges_them() {
        for number in 0..TOKENS.len().pow(4) {
            let text =
                [0, 1, 2, 3].map(|place| TOKENS[number / TOKENS.len().pow(place) % TOKENS.len()]);
            assert_as_serde_json(&text.concat());
        }
    }

    #[test]
    fn depth_counts_brackets_outside_strings_and_has_no_limit() {
        let text = format!(r#"{}{{"[":[]}}{}"#, "[[],".repeat(100_000), "]".repeat(100_000));
        let mut scanner = Scanner::new(&text);
        assert_eq!((scanner.skip(), scanner.depth), (Some(()), 100_002));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_bracket_of_the_wrong_kind_is_found_at_any_depth(
            objects in vec(any::<bool>(), 1..200),
            wrong: proptest::sample::Index,
        ) {
            let opening = String::from_iter(objects.iter().map(|it| if *it { r#"{"k":"# } else { "[[]," }));
            let text = |objects: &[bool]| {
                let closing = String::from_iter(objects.iter().rev().map(|it| if *it { '}' } else { ']' }));
                format!("{opening}1{closing}")
            };
            prop_assert_eq!(Scanner::new(&text(&objects)).skip(), Some(()));
            let mut changed = objects.clone();
            changed[wrong.index(objects.len())] ^= true;
            prop_assert_eq!(Scanner::new(&text(&changed)).skip(), None);
        }

        #[test]
        fn a_document_with_any_one_character_changed_is_judged_as_serde_json_judges_it(
            document in documents(),
            odd in prop_oneof![select(&TOKENS[..]), select(&["", "\"", "\\", "\x0c", "é"][..])],
        ) {
            assert_as_serde_json(&document);
            for (at, old) in document.char_indices() {
                assert_as_serde_json(&[&document[..at], odd, &document[at + old.len_utf8()..]].concat());
            }
        }
    }
}
