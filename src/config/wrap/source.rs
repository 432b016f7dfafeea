//! A file's bytes, its text as the parser sees it, and the way from that text back to the bytes.

use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::config::document::{self, Format, MAX_FILE_BYTES, Node};
use crate::config::error::{ConfigError, ConfigErrorKind, Result};
use crate::config::loader::{Loader, unreadable};
use crate::util::storage;

pub(super) struct Source {
    pub(super) bytes: Vec<u8>,
    /// With `\n` ending each line. The offsets of `root` and of a [`Splice`] are in this.
    pub(super) text: String,
    pub(super) format: Format,
    pub(super) root: Node,
}

/// A range of the text, and what takes its place.
pub(super) type Splice = (Range<usize>, String);

impl Source {
    pub(super) fn read(path: &Path, loader: &Loader) -> Result<Self> {
        let bytes = storage::read_capped(path, MAX_FILE_BYTES as u64)
            .map_err(|error| unreadable(error, Some(path.into())))?;
        let parsed = document::decode(&bytes).ok().and_then(|text| {
            let format = loader.format.unwrap_or_else(|| Format::of(Some(path), &text));
            Some((document::parse(&text, format).ok()?, format, text))
        });
        match parsed {
            Some((root, format, text)) => Ok(Self { bytes, text, format, root }),
            // The loader fails in the same way, and its error has the line and the column.
            None => Err((loader.read(&bytes[..], Some(path.into())).err())
                .unwrap_or_else(|| ConfigError::new(ConfigErrorKind::Syntax, document::NOT_TEXT))),
        }
    }

    /// The file's bytes with these splices, in its own encoding and line ends. `None` if two overlap.
    pub(super) fn with(&self, mut splices: Vec<&Splice>) -> Option<Vec<u8>> {
        let (encoding, mark) = Encoding::for_bom(&self.bytes).unwrap_or((UTF_8, 0));
        let saved = encoding.decode_without_bom_handling(&self.bytes[mark..]).0;
        let (saved_ends, ends) = (line_ends(&saved), line_ends(&self.text));
        // Decoding changes only how lines start and end, so a place keeps its distance from the end.
        let locate = |offset: usize| {
            let line = ends.partition_point(|(end, _)| *end < offset);
            let (saved_end, line_break) = *saved_ends.get(line)?;
            Some((saved_end.checked_sub(ends.get(line)?.0 - offset)?, line_break))
        };
        splices.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (range, replacement) in splices {
            let (start, line_break) = locate(range.start)?;
            edited += saved.get(copied..start)?;
            edited += &replacement.replace('\n', line_break);
            copied = locate(range.end)?.0;
        }
        edited += saved.get(copied..)?;

        let mut bytes = self.bytes[..mark].to_vec();
        if encoding == UTF_16LE {
            bytes.extend(edited.encode_utf16().flat_map(u16::to_le_bytes));
        } else if encoding == UTF_16BE {
            bytes.extend(edited.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend(edited.bytes());
        }
        Some(bytes)
    }
}

/// Where each line ends, and with what. The last line has the break of the one before it.
fn line_ends(text: &str) -> Vec<(usize, &str)> {
    let breaks = text.match_indices(['\r', '\n']).filter_map(|(at, found)| match found {
        "\n" if text[..at].ends_with('\r') => None,
        _ if text[at..].starts_with("\r\n") => Some((at, "\r\n")),
        _ => Some((at, found)),
    });
    let mut ends: Vec<_> = breaks.collect();
    ends.push((text.len(), ends.last().map_or("\n", |(_, line_break)| line_break)));
    ends
}
