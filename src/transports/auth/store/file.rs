//! The default store: a private file for each key.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Seek as _, Write as _},
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    TokenStore,
    format::{FailedLogin, decode, encode},
};
use crate::util::{
    storage::{self, Durability},
    unwind::blocking,
};

/// A record is made from a few replies of at most 1 MiB each.
const MAX_FILE_BYTES: u64 = 8 << 20;
/// We poll, because a blocking wait for a file lock cannot be cancelled.
const LOCK_RETRY: Duration = Duration::from_millis(15);
/// This one is held for as long as a person takes.
const LOGIN_LOCK_RETRY: Duration = Duration::from_millis(100);

pub(crate) struct FileStore {
    directory: PathBuf,
}

/// Unlocks explicitly: a child process that is being started holds a copy of the descriptor.
pub(crate) struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The right to show a person one server's login. Its file tells the next holder how that ended.
pub(crate) struct LoginLock(FileLock);

impl LoginLock {
    pub async fn last_failure(&self) -> Option<FailedLogin> {
        let file = self.0.0.try_clone().ok()?;
        let bytes = blocking(move || storage::read_to_limit(file, MAX_FILE_BYTES)).await;
        decode(&bytes.flatten().ok()?).ok()
    }

    /// In place, since a new file would not be the one that the others are waiting to lock.
    pub async fn note_failure(&self, failed: &FailedLogin) -> io::Result<()> {
        let (mut file, bytes) = (self.0.0.try_clone()?, encode(failed)?);
        let write = move || {
            file.set_len(0)?;
            file.rewind()?;
            file.write_all(&bytes)
        };
        blocking(write).await?
    }
}

impl FileStore {
    pub fn new(state_dir: &Path) -> Self {
        Self { directory: state_dir.join("oauth") }
    }

    pub async fn lock_login(&self, key: &str) -> io::Result<LoginLock> {
        self.lock_file(key, "login.lock", LOGIN_LOCK_RETRY).await.map(LoginLock)
    }

    async fn lock_file(&self, key: &str, extension: &str, retry: Duration) -> io::Result<FileLock> {
        let directory = self.directory.clone();
        let open = move |path: &Path| {
            storage::create_private_dir(&directory)?;
            storage::private_file().read(true).write(true).create(true).open(path)
        };
        let file = self.on_file(key, extension, open).await?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(FileLock(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(retry).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    async fn on_file<T: Send + 'static>(
        &self,
        key: &str,
        extension: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.directory.join(format!("{key}.{extension}"));
        let named = |path: &Path, error: io::Error| {
            io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        };
        blocking(move || work(&path).map_err(|error| named(&path, error))).await?
    }
}

impl TokenStore for FileStore {
    type Guard = FileLock;

    async fn load(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.on_file(key, "json", read).await
    }

    async fn save(&self, key: &str, value: &[u8]) -> io::Result<()> {
        let value = value.to_vec();
        self.on_file(key, "json", move |path| storage::replace(path, &value, Durability::PowerLoss))
            .await
    }

    async fn remove(&self, key: &str) -> io::Result<()> {
        self.on_file(key, "json", remove_with_drafts).await
    }

    async fn lock(&self, key: &str) -> io::Result<FileLock> {
        self.lock_file(key, "lock", LOCK_RETRY).await
    }

    async fn set_aside(&self, key: &str, aside: &str) -> io::Result<()> {
        let aside = self.directory.join(aside);
        self.on_file(key, "json", move |path| fs::rename(path, aside)).await
    }
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let error = match storage::read_capped(path, MAX_FILE_BYTES) {
        Ok(contents) => return Ok(Some(contents)),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
        ErrorKind::FileTooLarge | ErrorKind::PermissionDenied if path.exists() => {
            Err(io::Error::new(ErrorKind::InvalidData, error))
        }
        _ => Err(error),
    }
}

/// A writer that was killed leaves a temporary file, which holds tokens too.
fn remove_with_drafts(path: &Path) -> io::Result<()> {
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(name.as_encoded_bytes()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
