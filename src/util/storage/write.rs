//! Private directories, and files that are replaced whole or not at all.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::Path;

/// What a replaced file must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    /// The death of the process. Enough for whatever can be rebuilt.
    Crash,
    /// The loss of power too, at the price of waiting for the disk.
    PowerLoss,
}

/// Creates `path` and its missing parents, with access for the user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options that create a file with access for the user alone.
#[cfg(any(feature = "stdio", feature = "oauth"))]
pub(crate) fn private_file() -> std::fs::OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Replaces `path` atomically with a file that only the user can read, and creates its directory.
///
/// A writer that is killed half-way leaves `NAME.RANDOM.tmp` beside `NAME`. Logging out relies on
/// that name to remove every copy of a token.
pub(crate) fn replace(path: &Path, contents: &[u8], durability: Durability) -> io::Result<()> {
    replace_if(path, contents, durability, |_| Ok(()))
}

/// As [`replace`]. `approve` gets the new file just before it takes the place of the old one.
pub(crate) fn replace_if(
    path: &Path,
    contents: &[u8],
    durability: Durability,
    approve: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let (directory, name) =
        path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    create_private_dir(directory)?;
    let mut prefix = name.to_owned();
    prefix.push(".");
    let mut file =
        tempfile::Builder::new().prefix(&prefix).suffix(".tmp").tempfile_in(directory)?;
    file.write_all(contents)?;
    if durability == Durability::PowerLoss {
        file.as_file().sync_all()?;
    }
    approve(file.as_file())?;
    file.persist(path)?;
    if durability == Durability::PowerLoss {
        // Not every file system can sync a directory, and the file is in place either way.
        let _ = File::open(directory).and_then(|directory| directory.sync_all());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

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
    fn a_failed_replacement_leaves_no_temporary_file() {
        let root = tempfile::tempdir().unwrap();
        let taken = root.path().join("taken");
        fs::create_dir(&taken).unwrap();
        replace(&taken, b"x", Durability::Crash).unwrap_err();
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
