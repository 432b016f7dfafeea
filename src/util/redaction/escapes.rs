//! Finding a text in another that has escaped it.

use std::ops::Range;

use memchr::{memchr, memmem};

/// The length of `\uXXXX`.
pub(crate) const UNIT_BYTES: usize = 6;

/// Decodes the escape that a text starts with, if it does, and gives the length that it had.
type Escape = fn(&[u8], &mut Vec<u8>) -> Option<usize>;

fn of_json(text: &[u8], decoded: &mut Vec<u8>) -> Option<usize> {
    let (character, length) = match text {
        [b'\\', byte @ (b'"' | b'/' | b'\\'), ..] => (char::from(*byte), 2),
        _ => (char::from_u32(code_unit(text)?)?, UNIT_BYTES),
    };
    decoded.extend(character.encode_utf8(&mut [0; 4]).bytes());
    Some(length)
}

fn of_url(text: &[u8], decoded: &mut Vec<u8>) -> Option<usize> {
    decoded.push(hex(text.strip_prefix(b"%")?.get(..2)?)?.try_into().ok()?);
    Some(3)
}

/// The value of the `\uXXXX` that `text` starts with, if it does.
pub(crate) fn code_unit(text: &[u8]) -> Option<u32> {
    hex(text.get(..UNIT_BYTES)?.strip_prefix(b"\\u")?)
}

fn hex(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, digit| Some(number * 16 + char::from(*digit).to_digit(16)?))
}

/// The places of each of `wanted` in `text`, as it is or as JSON or a URL would escape it.
pub(super) fn find<'a>(
    text: &str,
    wanted: impl Iterator<Item = &'a str> + Clone,
) -> Vec<Range<usize>> {
    let places_in = |text: &[u8]| {
        let mut places = Vec::new();
        for one in wanted.clone().filter(|one| memmem::find(text, one.as_bytes()).is_some()) {
            places.extend(memmem::find_iter(text, one).map(|start| start..start + one.len()));
        }
        places
    };
    let text = text.as_bytes();
    let mut places = places_in(text);
    for (mark, escape) in [(b'\\', of_json as Escape), (b'%', of_url)] {
        if wanted.clone().next().is_none() || memchr(mark, text).is_none() {
            continue;
        }
        let mut found = places_in(&unescape(text, escape, |_, _| {}));
        // A second pass moves the places to the original. A table would take many times the text.
        let mut ends: Vec<_> =
            found.iter_mut().flat_map(|it| [&mut it.start, &mut it.end]).collect();
        if !ends.is_empty() {
            ends.sort_unstable_by(|one, other| other.cmp(one));
            unescape(text, escape, |decoded, original| {
                while let Some(end) = ends.pop_if(|end| **end <= decoded) {
                    *end = original;
                }
            });
        }
        places.extend(found);
    }
    places
}

/// Tells `at_step` how far it has come in the result and in `text`, before each step and at the end.
fn unescape(text: &[u8], escape: Escape, mut at_step: impl FnMut(usize, usize)) -> Vec<u8> {
    let (mut decoded, mut at) = (Vec::new(), 0);
    loop {
        at_step(decoded.len(), at);
        let rest @ [byte, ..] = &text[at..] else { return decoded };
        at += escape(rest, &mut decoded).unwrap_or_else(|| {
            decoded.push(*byte);
            1
        });
    }
}
