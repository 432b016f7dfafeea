//! A Unix socket, on which each side checks that the other is of its user.

use std::{
    fs, io,
    os::unix::fs::{PermissionsExt as _, symlink},
    path::{Path, PathBuf},
};

use rustix::process::{Pid, geteuid, test_kill_process};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

use super::directory::pid_of;

/// macOS has the least room in an address.
const MAX_ADDRESS_BYTES: usize = 103;

pub type Client = UnixStream;

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    pub fn bind(path: PathBuf) -> io::Result<Self> {
        // Under another name until it listens, or it could be taken for stale.
        let draft = path.with_extension("new");
        let (address, _link) = address_of(&draft)?;
        let mut listener = Self { socket: UnixListener::bind(address)?, path: draft };
        fs::set_permissions(&listener.path, fs::Permissions::from_mode(0o600))?;
        fs::rename(&listener.path, &path)?;
        listener.path = path;
        Ok(listener)
    }

    /// Cancel safe.
    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        of_this_user(self.socket.accept().await?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// `None` if its `serve` is gone.
pub async fn connect(path: &Path) -> io::Result<Option<UnixStream>> {
    let (address, _link) = address_of(path)?;
    // Other systems refuse too when a frozen process has a full queue.
    let may_be_frozen = || !cfg!(target_os = "linux") && has_process(path);
    match UnixStream::connect(address).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && !may_be_frozen() => {
            Ok(None)
        }
        stream => of_this_user(stream?).map(Some),
    }
}

/// Whether a process has the id of the one that made the socket.
pub fn has_process(path: &Path) -> bool {
    let pid = pid_of(path).and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    pid.is_some_and(|pid| test_kill_process(pid).is_ok())
}

fn of_this_user(stream: UnixStream) -> io::Result<UnixStream> {
    match stream.peer_cred()?.uid() == geteuid().as_raw() {
        true => Ok(stream),
        false => Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is another user's")),
    }
}

/// A path that is too long for an address is reached through a link, while that is kept.
fn address_of(path: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    let parts = path.parent().zip(path.file_name());
    let Some((directory, name)) = parts.filter(|_| path.as_os_str().len() > MAX_ADDRESS_BYTES)
    else {
        return Ok((path.into(), None));
    };
    // `TMPDIR` may be long too.
    let private = fs::Permissions::from_mode(0o700);
    let short = tempfile::Builder::new().permissions(private).tempdir_in("/tmp")?;
    let link = short.path().join("d");
    symlink(directory, &link)?;
    Ok((link.join(name), Some(short)))
}
