//! Removes the cache files that nobody has used for months. A file's time of change is its last use.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use crate::util::lock::Lock;

/// The folders of the state directory whose files are named after a digest, and can be lost.
const CACHES: [&str; 4] = ["containers", "malware", "runs", "tools"];
const DIGEST_DIGITS: usize = 64;
const DAY: Duration = Duration::from_secs(24 * 3600);
const KEPT_FOR: Duration = DAY.saturating_mul(90);

/// Notes that a file has been used now.
pub(crate) fn touch(path: &Path) -> io::Result<()> {
    fs::File::options().write(true).open(path)?.set_modified(SystemTime::now())
}

/// Does nothing if this process has done it within a day.
pub(crate) fn remove_unused(state_dir: &Path) {
    static LAST_SCANS: Lock<BTreeMap<PathBuf, Instant>> = Lock::new(BTreeMap::new());
    let mut last_scans = LAST_SCANS.lock();
    last_scans.retain(|_, when| when.elapsed() < DAY);
    if last_scans.contains_key(state_dir) {
        return;
    }
    last_scans.insert(state_dir.to_owned(), Instant::now());
    drop(last_scans);
    let entries = CACHES.iter().flat_map(|folder| fs::read_dir(state_dir.join(folder))).flatten();
    entries.flatten().filter(is_unused).for_each(|entry| _ = fs::remove_file(entry.path()));
}

/// A host may have chosen a state directory that holds files of its own.
fn is_unused(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let digits = name.as_encoded_bytes().iter().take_while(|it| it.is_ascii_hexdigit()).count();
    digits == DIGEST_DIGITS && is_older_than(&entry.path(), KEPT_FOR)
}

/// By the time of its last change. A symbolic link is not followed.
pub(crate) fn is_older_than(path: &Path, age: Duration) -> bool {
    let changed = fs::symlink_metadata(path).and_then(|metadata| metadata.modified());
    changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|elapsed| elapsed > age))
}
