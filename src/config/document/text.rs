//! From a file to text, in whichever Unicode encoding an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Hosts keep history in their settings files, which grow to a few megabytes.
pub(in crate::config) const MAX_FILE_BYTES: usize = 16 * 1024 * 1024;
pub(super) const NO_BREAK_SPACE: char = '\u{A0}';

/// Fails with `FileTooLarge` past the limit, without reading further.
pub(in crate::config) fn read_file(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

pub(in crate::config) fn too_large(limit: usize) -> io::Error {
    let message = format!("it is too large, over {} MiB", limit >> 20);
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// The text without its byte order mark and with `\n` ending each line, or else the text before
/// the first byte that does not decode.
pub(in crate::config) fn decode(bytes: &[u8]) -> Result<String, String> {
    // Without a mark, the zero bytes of a leading ASCII character give the encoding away.
    let decoded = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, ..] => utf32(bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    };
    decoded.map(|text| normalize(&text)).map_err(|start| normalize(&start))
}

fn normalize(text: &str) -> String {
    // Some tools end a file with Ctrl-Z, or pad it with zeros.
    let text = text.trim_start_matches('\u{FEFF}').trim_end_matches(['\u{1A}', '\0']);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = without_code_fence(&text).unwrap_or(text);
    if text.contains(NO_BREAK_SPACE) { with_plain_indentation(&text) } else { text }
}

/// Blanks the Markdown fence around a snippet, so that its lines keep their numbers.
fn without_code_fence(text: &str) -> Option<String> {
    let (before, fenced) = text.split_at(text.len() - text.trim_start().len());
    let inside = fenced.strip_prefix("```")?.trim_end().strip_suffix("```")?;
    Some(format!("{before}{}", &inside[inside.find('\n')?..]))
}

/// Text copied from a web page is often indented with no-break spaces, which YAML would take for
/// part of a key.
fn with_plain_indentation(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let rest = line.trim_start_matches([' ', NO_BREAK_SPACE]);
        plain.extend(line[..line.len() - rest.len()].chars().map(|_| ' '));
        plain.push_str(rest);
    }
    plain
}

fn utf8(bytes: &[u8]) -> Result<String, String> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.to_owned()),
        Err(error) => Err(String::from_utf8_lossy(&bytes[..error.valid_up_to()]).into_owned()),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (units, rest) = bytes.as_chunks();
    collect(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, String> {
    let (units, rest) = bytes.as_chunks();
    collect(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(characters: impl Iterator<Item = Option<char>>, rest: &[u8]) -> Result<String, String> {
    let mut text = String::new();
    for character in characters {
        match character {
            Some(character) => text.push(character),
            None => return Err(text),
        }
    }
    if rest.is_empty() { Ok(text) } else { Err(text) }
}
