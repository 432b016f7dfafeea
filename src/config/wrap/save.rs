//! Replaces a user's file so that only its contents change.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::config::document::MAX_FILE_BYTES;
use crate::util::storage::{self, Durability};

pub(super) fn replace(path: &Path, before: &[u8], after: &[u8]) -> io::Result<()> {
    // The target of a symbolic link is replaced, and not the link.
    let path = path.canonicalize()?;
    let old = fs::metadata(&path)?;
    // A rename needs only the right to write to the folder, and would get past this.
    if old.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    storage::replace_if(&path, after, Durability::PowerLoss, |new| {
        #[cfg(unix)]
        keep_owner(&old, new)?;
        #[cfg(target_os = "linux")]
        keep_attributes(&path, new)?;
        File::set_permissions(new, old.permissions())?;
        // Hosts take no lock, so all that can be done is to look as late as possible.
        if storage::read_capped(&path, MAX_FILE_BYTES as u64)? != before {
            return Err(io::Error::other("another program wrote to it meanwhile; try again"));
        }
        Ok(())
    })
}

#[cfg(unix)]
fn keep_owner(old: &fs::Metadata, new: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    if old.nlink() > 1 {
        return Err(io::Error::other(
            "it has another hard link, which would keep the old contents",
        ));
    }
    let made = new.metadata()?;
    if (made.uid(), made.gid()) == (old.uid(), old.gid()) {
        return Ok(());
    }
    fchown(new, Some(old.uid()), Some(old.gid()))
        .map_err(|error| io::Error::new(error.kind(), format!("cannot keep its owner: {error}")))
}

/// An access control list is one of these. Without it, the same mode could open the file to a group.
#[cfg(target_os = "linux")]
fn keep_attributes(path: &Path, new: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fsetxattr, getxattr, listxattr};
    /// Linux's limit, for the list of names and for each value.
    const MAX_BYTES: usize = 64 * 1024;

    let (mut names, mut value) = (vec![0; MAX_BYTES], vec![0; MAX_BYTES]);
    // Not every file system has attributes.
    let length = listxattr(path, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let copied = getxattr(path, name, &mut value[..])
            .and_then(|length| fsetxattr(new, name, &value[..length], XattrFlags::empty()));
        // The system labels a new file itself, and may not let a user do it.
        if !name.starts_with(b"security.") {
            copied?;
        }
    }
    Ok(())
}
