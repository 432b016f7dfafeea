//! Where the sockets of one user's `serve` processes are.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process,
};

use mcp_tether::internal::{create_private_dir, state_dir_in_home};

const EXTENSION: &str = "sock";

pub struct Directory(PathBuf);

impl Directory {
    /// It depends on the home alone, since hosts withhold other variables from `serve`.
    pub fn find() -> io::Result<Self> {
        let state =
            state_dir_in_home().ok_or_else(|| io::Error::other("there is no home directory"))?;
        let machine = match env::consts::OS {
            // A Mac changes its name with the network.
            "windows" | "macos" => String::new(),
            // In a shared home, the sockets of other machines would look stale.
            _ => gethostname::gethostname().to_string_lossy().replace('/', "-"),
        };
        // `sudo` may keep the home.
        #[cfg(unix)]
        let machine = format!("-{}-{machine}", rustix::process::geteuid().as_raw());
        Ok(Self(state.join(format!("run{machine}"))))
    }

    /// Makes the directory, and gives a path in it that no other process has had.
    pub fn new_socket(&self) -> io::Result<PathBuf> {
        let made = create_private_dir(&self.0).and_then(|()| self.make_private());
        made.map_err(|error| self.unusable(error))?;
        Ok(self.0.join(format!("{}-{:016x}.{EXTENSION}", process::id(), rand::random::<u64>())))
    }

    pub fn sockets(&self) -> io::Result<Vec<PathBuf>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.make_private().and_then(|()| fs::read_dir(&self.0)) {
            Ok(entries) => {
                let is_socket = |path: &PathBuf| path.extension().is_some_and(|it| it == EXTENSION);
                Ok(entries.flatten().map(|entry| entry.path()).filter(is_socket).collect())
            }
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
            Err(error) => Err(self.unusable(error)),
        }
    }

    /// On Windows, the home is private.
    fn make_private(&self) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
            let found = fs::symlink_metadata(&self.0)?;
            if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
                return Err(io::Error::other("it is not a directory of this user's; remove it"));
            } else if found.mode() & 0o077 != 0 {
                fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700))?;
            }
        }
        Ok(())
    }

    fn unusable(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot use {}: {error}", self.0.display()))
    }
}

/// The process that has made a socket.
pub fn pid_of(socket: &Path) -> Option<u32> {
    socket.file_name()?.to_str()?.split('-').next()?.parse().ok()
}
