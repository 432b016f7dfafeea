//! What is wrong with a config, and at which line and column.

use std::{error::Error, fmt, path::Path, sync::Arc};

use crate::util::printable::{printable, shortened};

/// A generated file could otherwise yield a million warnings.
pub(super) const MAX_WARNINGS: usize = 1000;
/// How much of a name or key a message repeats. Real ones are far shorter.
const MAX_QUOTED_CHARS: usize = 100;
/// On a scale from 0 to 3. Names that score less only share a few letters by chance.
const MIN_SIMILARITY: f64 = 1.55;

/// Why a file, or one entry of it, cannot be used.
///
/// It prints the file, line, column and server, as far as they apply, and then the cause. It
/// names keys and variables, never their values.
#[derive(Clone, Debug)]
pub struct ConfigError {
    kind: ConfigErrorKind,
    pub(super) diagnostic: Box<Diagnostic>,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

pub(super) type Result<T> = std::result::Result<T, ConfigError>;

/// The sort of a [`ConfigError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigErrorKind {
    /// The file, or a file that an entry names, cannot be read.
    Unreadable,
    /// The file is too big, or too deeply nested or aliased.
    TooLarge,
    /// The file is not text in its format.
    Syntax,
    /// The format or transport is not compiled in, or is not one that this crate speaks.
    Unsupported,
    /// The file has none of the keys under which hosts list servers.
    NoServers,
    /// A variable or an input has no value.
    Variable,
    /// A key is missing, or its value cannot work.
    Invalid,
}

/// Something in a config that was skipped or guessed at. It prints like a [`ConfigError`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub(super) diagnostic: Diagnostic,
}

/// A reader gives the message and its byte offset. The loader then fills in the place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Diagnostic {
    pub(super) path: Option<Arc<Path>>,
    pub(super) position: Option<Position>,
    pub(super) server: Option<String>,
    pub(super) offset: Option<usize>,
    message: String,
}

impl Warning {
    pub(super) fn new(offset: impl Into<Option<usize>>, message: String) -> Self {
        Self { diagnostic: Diagnostic { offset: offset.into(), message, ..Diagnostic::default() } }
    }
}

impl ConfigError {
    /// The sort of error.
    pub fn kind(&self) -> ConfigErrorKind {
        self.kind
    }

    pub(super) fn new(kind: ConfigErrorKind, message: impl Into<String>) -> Self {
        let diagnostic = Box::new(Diagnostic { message: message.into(), ..Diagnostic::default() });
        Self { kind, diagnostic, source: None }
    }

    pub(super) fn invalid(offset: usize, message: impl Into<String>) -> Self {
        Self::new(ConfigErrorKind::Invalid, message).at(offset)
    }

    pub(super) fn at(mut self, offset: usize) -> Self {
        self.diagnostic.offset = Some(offset);
        self
    }

    pub(super) fn caused_by(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }
}

macro_rules! diagnostic_accessors {
    ($type:ty) => {
        impl $type {
            /// The file, unless the config was parsed from text.
            pub fn path(&self) -> Option<&Path> {
                self.diagnostic.path.as_deref()
            }

            /// The line, counted from 1.
            pub fn line(&self) -> Option<usize> {
                self.diagnostic.position.map(|position| position.line)
            }

            /// The column, counted in characters from 1.
            pub fn column(&self) -> Option<usize> {
                self.diagnostic.position.map(|position| position.column)
            }

            /// The name of the entry, if this is about one.
            pub fn server(&self) -> Option<&str> {
                self.diagnostic.server.as_deref()
            }

            /// The cause alone, without its place.
            pub fn message(&self) -> &str {
                &self.diagnostic.message
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.diagnostic.fmt(f)
            }
        }
    };
}

diagnostic_accessors!(ConfigError);
diagnostic_accessors!(Warning);

impl Error for ConfigError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.as_ref().map(|path| printable(path.display().to_string()));
        match (path, self.position) {
            (Some(path), Some(at)) => write!(f, "{path}:{}:{}: ", at.line, at.column)?,
            (Some(path), None) => write!(f, "{path}: ")?,
            (None, Some(at)) => write!(f, "line {}, column {}: ", at.line, at.column)?,
            (None, None) => {}
        }
        if let Some(server) = &self.server {
            write!(f, "server {}: ", quoted(server))?;
        }
        f.write_str(&self.message)
    }
}

/// A name from the file, in backticks, short, and safe to print on a terminal.
pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", printable(shortened(name, MAX_QUOTED_CHARS)))
}

/// The known name that `name` is most likely a typo for.
pub(super) fn closest_match<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let plain =
        |name: &str| shortened(name, MAX_QUOTED_CHARS).to_lowercase().replace(['_', '-'], "");
    let name = plain(name);
    let similarity = |known: &str| {
        let known = plain(known);
        // The edit distance weighs most. Jaro-Winkler breaks ties in favour of a shared prefix.
        2.0 * strsim::normalized_damerau_levenshtein(&name, &known)
            + strsim::jaro_winkler(&name, &known)
    };
    let scored = known.into_iter().map(|known| (similarity(known), known));
    let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (best.0 >= MIN_SIMILARITY).then_some(best.1)
}

/// A position is cached at each multiple of this, so no look-up scans more, even on a long line.
const STRIDE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Position {
    fn after(mut self, bytes: &[u8]) -> Self {
        for &byte in bytes {
            let starts_a_character = byte & 0xC0 != 0x80;
            if byte == b'\n' {
                self = Self { line: self.line + 1, column: 1 };
            } else if starts_a_character {
                self.column += 1;
            }
        }
        self
    }
}

pub(super) struct LineIndex<'a> {
    text: &'a [u8],
    /// Where each stride starts.
    strides: Vec<Position>,
}

impl<'a> LineIndex<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let (text, mut strides) = (text.as_bytes(), vec![Position { line: 1, column: 1 }]);
        for (index, bytes) in text.chunks(STRIDE_BYTES).enumerate() {
            strides.push(strides[index].after(bytes));
        }
        Self { text, strides }
    }

    pub(super) fn position(&self, offset: usize) -> Position {
        let offset = offset.min(self.text.len());
        let stride = offset / STRIDE_BYTES;
        self.strides[stride].after(&self.text[stride * STRIDE_BYTES..offset])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_characters_across_strides() {
        let text = format!("a\n{}x", "語".repeat(STRIDE_BYTES));
        let lines = LineIndex::new(&text);
        assert_eq!(lines.position(text.len() - 1), Position { line: 2, column: STRIDE_BYTES + 1 });
        assert_eq!(lines.position(2), Position { line: 2, column: 1 });
        assert_eq!(lines.position(usize::MAX), Position { line: 2, column: STRIDE_BYTES + 2 });
    }
}
