//! Reads small files whole, with a limit on their size.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// As [`read_capped`], decoded as UTF-8, or as UTF-16 if its byte order mark says so.
///
/// The mark is dropped, and bytes that do not decode become U+FFFD.
#[cfg_attr(not(any(feature = "stdio", feature = "http")), allow(dead_code))]
pub(crate) fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_capped(path, limit)?).0.into_owned())
}

/// Reads a regular file of at most `limit` bytes.
pub(crate) fn read_capped(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block until something writes to it.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a regular file"));
    }
    read_to_limit(File::open(path)?, limit)
}

/// Reads any source, such as a pipe, to its end. Past `limit` it stops, with `FileTooLarge`.
pub(crate) fn read_to_limit(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    if source.take(limit.saturating_add(1)).read_to_end(&mut contents)? as u64 <= limit {
        return Ok(contents);
    }
    let (size, unit) = if limit < 1 << 20 { (limit >> 10, "KiB") } else { (limit >> 20, "MiB") };
    let message = format!("it is too large, over {size} {unit}");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_without_its_mark_up_to_the_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            fs::write(&file, bytes).unwrap();
            read_text(file.path(), 1024).map_err(|error| error.to_string())
        };
        assert_eq!(read(b"\xEF\xBB\xBFcaf\xE9").unwrap(), "caf\u{FFFD}");
        assert_eq!(read(b"\xFF\xFE\xE9\0").unwrap(), "é");
        assert_eq!(read(&[b'x'; 1024]).unwrap().len(), 1024);
        assert_eq!(read(&[b'x'; 1025]).unwrap_err(), "it is too large, over 1 KiB");
    }
}
