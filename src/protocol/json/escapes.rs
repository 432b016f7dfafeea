//! Escaping, checking and unescaping JSON strings, 64 bytes at a time.
//!
//! Source code has an escape in every few dozen bytes, and JSON in a string far more. A search for
//! each next one is a branch that the processor cannot predict, so all of a block's escapes are
//! found at once, as the bits of a mask.

use std::borrow::Cow;

use memchr::memchr;
use wide::u8x16;

use crate::util::redaction::escapes::{UNIT_BYTES, code_unit};

const BLOCK: usize = u64::BITS as usize;
/// A block and what follows it, so that a whole block can be copied from after any of its escapes.
const WINDOW: usize = 2 * BLOCK + 2;
/// What writing one block can touch.
pub(in crate::protocol) const ROOM: usize = WINDOW + BLOCK;

const BYTES: &[u8] = b"\"\\\x08\x0c\n\r\t/";
const LETTERS: &[u8] = b"\"\\bfnrt/";
/// Both give zero where there is no escape of two characters.
static LETTER_OF: [u8; 256] = table(BYTES, LETTERS);
static BYTE_OF: [u8; 256] = table(LETTERS, BYTES);

/// Appends `text` as serde_json writes it between quotes.
pub(in crate::protocol) fn escape(text: &str, out: &mut Vec<u8>) {
    let (mut at, mut end, mut padded) = (0, out.len(), [0; WINDOW]);
    'blocks: while at < text.len() {
        let window = window_at(text.as_bytes(), at, &mut padded);
        if out.len() < end + ROOM {
            out.resize(end + ROOM + (text.len() - at).min(4 * ROOM), 0);
        }
        let room = &mut out[end..][..ROOM];
        room[..BLOCK].copy_from_slice(&window[..BLOCK]);
        let mut added = 0;
        for from in bits(mask(window, is_special)) {
            let (byte, to) = (window[from], (from + added) % (2 * BLOCK));
            let letter = LETTER_OF[usize::from(byte)];
            if letter == 0 {
                let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
                let unit = [b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)];
                room[to..][..UNIT_BYTES].copy_from_slice(&unit);
                (at, end) = (at + from + 1, end + to + UNIT_BYTES);
                continue 'blocks;
            }
            room[to..][..2].copy_from_slice(&[b'\\', letter]);
            room[to + 2..][..BLOCK].copy_from_slice(&window[from + 1..][..BLOCK]);
            added += 1;
        }
        (at, end) = (at + BLOCK, end + BLOCK + added);
    }
    out.truncate(end - (at - text.len()));
}

/// As [`closing_quote`], but only for a short string without escapes, as most keys are.
#[inline]
pub(in crate::protocol) fn near_closing_quote(text: &[u8]) -> Option<usize> {
    let start: &[u8; 16] = text.first_chunk()?;
    let at = is_special(u8x16::from(*start)).to_bitmask().trailing_zeros() as usize;
    (*start.get(at)? == b'"').then_some(at)
}

/// Where a string's closing quote is in what follows its opening one. `None` if it is not JSON.
pub(in crate::protocol) fn closing_quote(text: &[u8]) -> Option<usize> {
    let (mut at, mut padded) = (0, [0; BLOCK]);
    while at < text.len() {
        let block = window_at(text, at, &mut padded);
        let (mut doubtful, mut step) = (mask(block, is_special), BLOCK);
        if doubtful != 0 {
            let backslashes = mask(block, |bytes| is_any(bytes, b"\\"));
            let starts = escape_starts(backslashes);
            let escaped = starts << 1;
            let usual = mask(block, |bytes| is_any(bytes, b"\"nrt")) | backslashes;
            doubtful = (doubtful & !backslashes & !escaped) | (escaped & !usual);
            // An escape that begins in the last byte is left to the next block.
            step -= (starts >> (BLOCK - 1)) as usize;
            for bit in bits(doubtful) {
                let here = at + bit;
                match (escaped & (1 << bit) != 0, block[bit]) {
                    (false, byte) => return (byte == b'"').then_some(here),
                    (true, b'u') => _ = code_unit(&text[here - 1..])?,
                    (true, letter) if BYTE_OF[usize::from(letter)] == 0 => return None,
                    (true, _) => {}
                }
            }
        }
        at += step;
    }
    None
}

/// The text that stands between the quotes of a valid string. A lone surrogate becomes U+FFFD.
#[inline]
pub(in crate::protocol) fn unescape(text: &str) -> Cow<'_, str> {
    match memchr(b'\\', text.as_bytes()) {
        None => text.into(),
        Some(_) => String::from_utf8(unescaped(text.as_bytes())).unwrap_or_default().into(),
    }
}

fn unescaped(text: &[u8]) -> Vec<u8> {
    let mut out = vec![0; text.len() + WINDOW];
    let (mut at, mut end, mut padded) = (0, 0, [0; WINDOW]);
    'blocks: while at < text.len() {
        let window = window_at(text, at, &mut padded);
        let starts = escape_starts(mask(window, |bytes| is_any(bytes, b"\\")));
        let room = &mut out[end..][..WINDOW];
        room[..BLOCK].copy_from_slice(&window[..BLOCK]);
        let mut removed = 0;
        for from in bits(starts) {
            let to = (from - removed) % BLOCK;
            if window[from + 1] == b'u' {
                (at, end) = (at + from, end + to);
                let units = std::iter::from_fn(|| {
                    let unit = code_unit(&text[at..])?;
                    at += UNIT_BYTES;
                    Some(unit as u16)
                });
                for character in char::decode_utf16(units) {
                    let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
                    end += character.encode_utf8(&mut out[end..]).len();
                }
                continue 'blocks;
            }
            room[to] = BYTE_OF[usize::from(window[from + 1])];
            room[to + 1..][..BLOCK].copy_from_slice(&window[from + 2..][..BLOCK]);
            removed += 1;
        }
        let step = BLOCK + (starts >> (BLOCK - 1)) as usize;
        (at, end) = (at + step, end + step - removed);
    }
    out.truncate(end - (at - text.len()));
    out
}

/// The bytes from `at` on, with spaces beyond the end of `text`.
#[inline]
fn window_at<'a, const N: usize>(
    text: &'a [u8],
    at: usize,
    padded: &'a mut [u8; N],
) -> &'a [u8; N] {
    let rest = &text[at..];
    rest.first_chunk().unwrap_or_else(|| {
        padded.fill(b' ');
        padded[..rest.len()].copy_from_slice(rest);
        padded
    })
}

/// One bit for each byte of the first block, the lowest for the first.
#[inline(always)]
fn mask(window: &[u8], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let vectors = window[..BLOCK].as_chunks().0.iter().rev();
    vectors.fold(0, |mask, bytes| (mask << 16) | u64::from(test(u8x16::from(*bytes)).to_bitmask()))
}

/// Control characters, quotes and backslashes.
#[inline(always)]
fn is_special(bytes: u8x16) -> u8x16 {
    bytes.min(u8x16::splat(0x1f)).simd_eq(bytes) | is_any(bytes, b"\"\\")
}

#[inline(always)]
fn is_any(bytes: u8x16, wanted: &[u8]) -> u8x16 {
    wanted.iter().fold(u8x16::splat(0), |found, byte| found | bytes.simd_eq(u8x16::splat(*byte)))
}

/// The first, third, fifth… of each run of backslashes. The subtraction borrows along a run, and
/// so inverts the alternating bits only in one that starts at an even place, as in simdjson.
fn escape_starts(backslashes: u64) -> u64 {
    const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    (((backslashes << 1) | ODD).wrapping_sub(backslashes) ^ ODD) & backslashes
}

/// The places of the bits that are set, from the lowest.
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(place)
    })
}

const fn table(keys: &[u8], values: &[u8]) -> [u8; 256] {
    let (mut table, mut index) = ([0; 256], 0);
    while index < keys.len() {
        table[keys[index] as usize] = values[index];
        index += 1;
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::value::RawValue;

    use super::*;

    const VALID: [&str; 14] = [
        "a",
        "n",
        "u",
        "é",
        "😀",
        r"\\",
        r#"\""#,
        r"\n",
        r"\r",
        r"\/",
        r"\b",
        r"\u0000",
        r"\u20AC",
        r"\ud83d\ude00",
    ];
    const DOUBTFUL: [&str; 8] = ["\"", "\\", "\n", "\x1f", r"\v", r"\u12", r"\u+123", r"\ud83d"];

    /// Runs of pieces, which put each at every place in a block and across its end.
    fn runs(pieces: &'static [&str]) -> impl Strategy<Value = String> {
        let run = (select(pieces), prop_oneof![1..3_usize, 0..70_usize]);
        vec(run, 0..12).prop_map(|runs| runs.iter().map(|(it, count)| it.repeat(*count)).collect())
    }

    fn assert_as_serde_json(text: &str) {
        let mut written = b"\"".to_vec();
        escape(text, &mut written);
        let json = String::from_utf8(written).unwrap() + "\"";
        assert_eq!(json, serde_json::to_string(text).unwrap());
        assert_eq!(closing_quote(&json.as_bytes()[1..]), Some(json.len() - 2));
        assert_eq!(unescape(&json[1..json.len() - 1]), text);
    }

    #[test]
    fn every_ascii_character_survives_at_every_place_in_a_block() {
        for character in (0..128).map(char::from) {
            for place in 0..=2 * BLOCK {
                assert_as_serde_json(&format!("{:x>place$}{character}", ""));
            }
            assert_as_serde_json(&character.to_string().repeat(20 * BLOCK));
        }
    }

    #[test]
    fn a_lone_surrogate_becomes_the_replacement_character() {
        assert_eq!(unescape(r"\ud83d\u0041\ude00 \ud83d"), "\u{fffd}A\u{fffd} \u{fffd}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_spelling_of_a_string_is_read_as_serde_json_reads_it(spelling in runs(&VALID)) {
            let text: String = serde_json::from_str(&format!("\"{spelling}\"")).unwrap();
            prop_assert_eq!(unescape(&spelling), text.as_str());
            assert_as_serde_json(&text);
        }

        #[test]
        fn a_string_ends_or_fails_where_serde_json_says(
            before in runs(&VALID), odd in select(&DOUBTFUL[..]), after in runs(&VALID), is_closed: bool,
        ) {
            let json = format!("\"{before}{odd}{after}{}", if is_closed { "\"" } else { "" });
            let mut reader = serde_json::Deserializer::from_str(&json);
            let first = <&RawValue as serde::Deserialize>::deserialize(&mut reader);
            prop_assert_eq!(closing_quote(&json.as_bytes()[1..]), first.ok().map(|it| it.get().len() - 2));
        }
    }
}
