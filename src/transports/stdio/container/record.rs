//! A file for each container that may still exist, from which a later launch ends it.
//!
//! The host locks the file for as long as it cares for the container, and the system frees the lock
//! when the host dies. The file holds no command, so nothing that is stored is ever run.
//!
//! Everything here blocks.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Container;
use crate::{settings::Identity, util::storage};

const DIRECTORY: &str = "containers";
const VERSION: u32 = 1;
/// Many times the size of a real record.
const MAX_FILE_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    container: Container,
}

/// Dropping it frees the lock, and leaves the file.
pub(super) struct Record {
    path: PathBuf,
    _lock: File,
}

impl Record {
    pub fn write(state_dir: &Path, engine: Identity, container: Container) -> io::Result<Self> {
        let directory = state_dir.join(DIRECTORY);
        storage::create_private_dir(&directory)?;
        // Locked before it has its name, or another host could take it for abandoned.
        let mut file = tempfile::NamedTempFile::new_in(&directory)?;
        file.as_file().try_lock()?;
        file.write_all(&serde_json::to_vec(&Contents { version: VERSION, container })?)?;
        let path = directory.join(format!("{engine}-{}.json", container.launch));
        Ok(Self { _lock: file.persist(&path)?, path })
    }

    pub fn delete(self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Takes over the records of `engine` that no host has locked.
pub(super) fn abandoned(state_dir: &Path, engine: Identity) -> Vec<(Record, Container)> {
    let prefix = engine.to_string();
    let take = |entry: fs::DirEntry| {
        entry.file_name().to_str().filter(|name| name.starts_with(&prefix))?;
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let file = File::options().read(true).write(true).open(entry.path()).ok()?;
        file.try_lock().ok()?;
        let bytes = storage::read_to_limit(&file, MAX_FILE_BYTES).ok()?;
        let Contents { version, container } = serde_json::from_slice(&bytes).ok()?;
        (version == VERSION).then(|| (Record { path: entry.path(), _lock: file }, container))
    };
    fs::read_dir(state_dir.join(DIRECTORY))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(take)
        .collect()
}
