//! Private directories, and files that are replaced whole or not at all.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// What a replaced file must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    /// The death of the process. Enough for whatever can be rebuilt.
    Crash,
    /// The loss of power too, at the price of waiting for the disk.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    PowerLoss,
}

/// Creates `path` and its missing parents, for the user alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options under which a new file is for the user alone.
pub(crate) fn private_file() -> OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Gives `path` new contents, creating its directory. A reader sees the old or the new, whole.
///
/// A writer that is killed half-way leaves a file whose name ends in `.tmp`.
pub(crate) fn replace(path: &Path, contents: &[u8], durability: Durability) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private_dir(directory)?;
    let draft = draft_of(path);
    write_new(&draft, contents, durability).and_then(|()| fs::rename(&draft, path)).inspect_err(
        |_| {
            let _ = fs::remove_file(&draft);
        },
    )?;
    if durability == Durability::PowerLoss {
        // Not every file system can sync a directory, and the file is in place either way.
        let _ = File::open(directory).and_then(|directory| directory.sync_all());
    }
    Ok(())
}

/// Reads a regular file of at most `limit` bytes.
pub(crate) fn read_capped(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a regular file"));
    }
    let mut contents = Vec::new();
    File::open(path)?.take(limit.saturating_add(1)).read_to_end(&mut contents)?;
    if contents.len() as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is larger than {limit} bytes"),
        ));
    }
    Ok(contents)
}

fn draft_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{:016x}.tmp", rand::random::<u64>()));
    name.into()
}

fn write_new(path: &Path, contents: &[u8], durability: Durability) -> io::Result<()> {
    let mut file = private_file().write(true).create_new(true).open(path)?;
    file.write_all(contents)?;
    match durability {
        Durability::Crash => Ok(()),
        Durability::PowerLoss => file.sync_all(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn a_file_and_its_new_directories_are_private() {
        use std::os::unix::fs::PermissionsExt;
        let root = tempfile::tempdir().unwrap();
        replace(&root.path().join("a/b/file"), b"x", Durability::PowerLoss).unwrap();
        let mode =
            |path| fs::metadata(root.path().join(path)).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode("a"), mode("a/b"), mode("a/b/file")], [0o700, 0o700, 0o600]);
    }

    #[test]
    fn a_failed_replacement_leaves_no_draft() {
        let root = tempfile::tempdir().unwrap();
        let taken = root.path().join("taken");
        fs::create_dir(&taken).unwrap();
        replace(&taken, b"x", Durability::Crash).unwrap_err();
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_file_over_the_limit_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("file");
        replace(&path, b"old", Durability::Crash).unwrap();
        replace(&path, b"four", Durability::Crash).unwrap();
        assert_eq!(read_capped(&path, 4).unwrap(), b"four");
        assert_eq!(read_capped(&path, 3).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
